/*
 * The index from each tag to the entries and loads that carry it.
 *
 * A tagset is what one of them carries. It enters and leaves the index only under the lock of its
 * key's shard, so that a holder of that lock who finds it there can rely on its owner.
 */
#ifndef OF_STORE_TAGS_H
#define OF_STORE_TAGS_H

#include "store/key.h"
#include "sys/chain.h"
#include "sys/list.h"
#include "sys/os.h"

struct of_tags {
    struct of_mutex lock;
    struct of_chains by_name[OF_SHARDS]; /* many, so that no rebuild takes long */
    uint64_t next_serial;
    const oneflight_allocator *allocator;
    uint64_t seed;
};

struct of_membership {
    struct of_link link; /* among its tag's, which are in order of their sets' serials */
    struct of_tag *tag;
    struct of_tagset *set;
};

struct of_tagset {
    /* Its owner is one of these. Guarded by the shard's lock. */
    struct of_entry *entry;
    oneflight_load *load;

    uint64_t key_hash;
    uint64_t serial;
    size_t charge;    /* toward max_bytes */
    unsigned holders; /* guarded by the index's lock */
    size_t count;
    struct of_membership members[];
};

void of_tags_init(struct of_tags *tags, const oneflight_allocator *allocator, uint64_t seed);
void of_tags_destroy(struct of_tags *tags);

size_t of_tags_charge(const char *const *names, size_t count);

/* Both return a set that is in the index, with one holder and no owner; NULL without memory. A copy
 * is as old as its original, so an invalidation that is under way covers both. */
struct of_tagset *of_tagset_new(struct of_tags *tags, const char *const *names, size_t count,
                                uint64_t key_hash);
struct of_tagset *of_tagset_copy(struct of_tags *tags, struct of_tagset *original);

void of_tagset_retain(struct of_tags *tags, struct of_tagset *set);
/* The last holder must find it out of the index. */
void of_tagset_release(struct of_tags *tags, struct of_tagset *set);

/* Takes the set out of the index. Its names stay readable. */
void of_tagset_unindex(struct of_tags *tags, struct of_tagset *set);

const char *of_tagset_name(const struct of_tagset *set, size_t index);

/* Sets that are made from now on have at least this serial. */
uint64_t of_tags_mark(struct of_tags *tags);

/* The oldest set with this tag, if it is from before `mark`, and the hash of its key. The set may
 * be used only if the caller holds the lock of that key's shard. */
struct of_tagset *of_tags_oldest(struct of_tags *tags, const char *name, uint64_t mark,
                                 uint64_t *key_hash);

#endif
