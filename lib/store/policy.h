/*
 * Chooses what to evict. It takes no lock and knows no limit: its owner serialises the calls and
 * asks for victims until a new entry fits. No call fails, and each does a bounded amount of work.
 *
 * While an entry is in the policy, the policy owns entry->link and keeps entry->policy nonzero, and
 * the entry's charge must not change.
 */
#ifndef OF_STORE_POLICY_H
#define OF_STORE_POLICY_H

#include "store/ghost.h"
#include "store/queues.h"
#include "store/recency.h"
#include "store/worth.h"

struct of_policy {
    /* Every add and eviction writes to these, which take 64 bytes. */
    struct of_queues queues; /* of the values */
    uint64_t clock;          /* advanced by each new key */
    uint32_t main_clock;     /* advanced by each eviction from the main queue */
    uint32_t share;          /* the part of the values that the small queue aims to hold */

    /* They mostly only read the rest. */
    uint32_t capacity; /* about the count at the latest eviction; 0 before the first */
    /* An eviction at a count in this range need not adjust the capacity or the ghost's pages. */
    uint32_t least_steady, steady_counts;
    uint32_t share_step;
    uint64_t clock_step;
    struct of_ghost ghost;
    const oneflight_allocator *allocator;
    uint8_t eviction; /* one of ONEFLIGHT_EVICTION_ */
    bool by_size;     /* its owner keeps this true while there is a limit on bytes */

    /* Remembered failures and missing rows have a CLOCK of their own. */
    struct of_negatives {
        uint32_t count;
        uint32_t turn; /* their hand moves when this reaches the number of values */
        struct of_link *hand;
        uint64_t bytes; /* the sum of their charges */
    } negatives;

    struct of_recency recency;

    /* For eviction by cost. */
    struct of_costs {
        struct of_worth_scale scale;
        int32_t trust;       /* below 0 while the differences in cost seem to be chance */
        uint32_t credit_sum; /* of about the last CREDIT_SAMPLES entries that the hand passed */
    } costs;
};

/* `use_mark` is what the hits of this policy's cache write to their entries. */
void of_policy_init(struct of_policy *policy, const oneflight_allocator *allocator,
                    uint64_t eviction, _Atomic uint8_t *use_mark);

/* Frees the policy's own memory and leaves the entries alone. */
void of_policy_destroy(struct of_policy *policy);

static inline size_t of_policy_count(const struct of_policy *policy)
{
    return policy->queues.count + policy->negatives.count;
}

/* Starts fetching what it will take to make room for this key and add it. */
void of_policy_expect(const struct of_policy *policy, const struct of_key *key);

/* `standing` is what of_policy_remove returned for the entry that this one replaces, else 0. */
void of_policy_add(struct of_policy *policy, struct of_entry *entry, uint64_t fixed_hash,
                   unsigned standing);

/* Takes out an entry for a reason other than room, and returns the standing that it had earned. */
unsigned of_policy_remove(struct of_policy *policy, struct of_entry *entry);

/* Takes out and returns a victim; the policy must not be empty. */
struct of_entry *of_policy_evict(struct of_policy *policy);

/* The same, but the victim is a negative entry, of which the policy must have one. */
struct of_entry *of_policy_evict_negative(struct of_policy *policy);

/* These two take time for each entry. The first moves about half of them to an empty policy, and
 * the second moves all of `from`'s. Entries keep their queue, their credit and their order. */
void of_policy_split(struct of_policy *policy, struct of_policy *to, of_entry_test *moves,
                     const void *context);
void of_policy_merge(struct of_policy *policy, struct of_policy *from);

/* How much the policy values an entry that it has: from 0 to OF_RANKS - 1. */
unsigned of_policy_rank(const struct of_policy *policy, struct of_entry *entry);

/* Credits an entry that has just been added for the rank that it had elsewhere. The most valued are
 * added first, and would otherwise be the first to go. */
void of_policy_restore_rank(struct of_policy *policy, struct of_entry *entry, unsigned rank);

/* ---- For recordings; see record/policy_state.h ---- */

/* What a policy has learnt from its traffic. */
struct of_lessons {
    int64_t share, trust, credit_sum;
};

struct of_lessons of_policy_lessons(const struct of_policy *policy);
/* Takes any numbers, since they come from a file. */
void of_policy_teach(struct of_policy *policy, const struct of_lessons *lessons);

/* A value's place is its standing, whether it has been used, and its age. Recordings store it. */
enum { OF_PLACE_USED = 1 << 8, OF_PLACE_AGE_SHIFT = 9 };
uint32_t of_policy_place(const struct of_policy *policy, struct of_entry *value);

/* Moves a value to the end of the queue that the place names, so the oldest must be moved first. */
void of_policy_move(struct of_policy *policy, struct of_entry *value, uint32_t place);

#endif
