/*
 * Chooses what to evict. It takes no lock and knows no limit: its owner serialises the calls and
 * asks for victims until a new entry fits. No call fails, and each does a bounded amount of work.
 *
 * While an entry is in the policy, the policy owns entry->link and keeps entry->policy nonzero.
 */
#ifndef OF_STORE_POLICY_H
#define OF_STORE_POLICY_H

#include "store/entry.h"
#include "store/ghost.h"

struct of_policy {
    /* What adds and evictions write: 64 bytes. The queues are rings, NULL when empty. */
    struct of_link *oldest;  /* of the small queue */
    struct of_link *halfway; /* the oldest of its young entries */
    struct of_link *hand;    /* of the main queue */
    size_t count, small_count, young_count;
    uint64_t clock;      /* advanced by each new key */
    uint32_t main_clock; /* advanced by each eviction from the main queue */
    uint32_t share;      /* of `count`, that the small queue aims for */

    /* What they mostly only read. */
    size_t capacity; /* about the count at the latest eviction; 0 before the first */
    uint64_t clock_step;
    uint32_t share_step;
    struct of_ghost ghost;
    const oneflight_allocator *allocator;
    uint64_t seed; /* of_hash(seed, key) is an entry's hash */
};

void of_policy_init(struct of_policy *policy, const oneflight_allocator *allocator, uint64_t seed);

/* Frees the policy's own memory and leaves the entries alone. */
void of_policy_destroy(struct of_policy *policy);

/* Starts fetching what it will take to make room for the entry and add it. */
void of_policy_expect(const struct of_policy *policy, struct of_entry *entry);

/* `standing` is what of_policy_remove returned for the entry that this one replaces, else 0. */
void of_policy_add(struct of_policy *policy, struct of_entry *entry, unsigned standing);

/* Takes out an entry for a reason other than room, and returns the standing that it had earned. */
unsigned of_policy_remove(struct of_policy *policy, struct of_entry *entry);

/* Takes out and returns a victim, with its hash; the policy must not be empty. An entry that it
 * comes across with expires_at <= dead_by goes first. */
struct of_entry *of_policy_evict(struct of_policy *policy, int64_t dead_by, uint64_t *hash);

#endif
