/*
 * Going through the keys of a cache that stays in use, a bounded number at a time.
 *
 * Each key has a fixed position within its slot, which comes from its hash. A step locks one shard
 * and lets its caller gather the keys in a region: a run of slots and a range of positions. If they
 * are too many, the step tries again with half the range. The walk remembers how far it has come in
 * each slot, so it meets every position once however the shards split and merge between steps.
 */
#ifndef OF_CACHE_WALK_H
#define OF_CACHE_WALK_H

#include "store/shard.h"

/* A gatherer takes at most this many keys, which keeps each hold of a lock short. */
enum { OF_STEP_KEYS = 2048 };

struct of_region {
    uint64_t seed;
    unsigned first_slot, end_slot;
    bool is_whole_shard;
    /* The size is a power of two, and the first position a multiple of it. */
    uint64_t first_position, size;
};

bool of_region_has(const struct of_region *region, const struct of_key *key);

/* Finds the region's entries, expired ones too. False if there are more than OF_STEP_KEYS. */
bool of_region_entries(const struct of_region *region, struct of_shard *shard,
                       struct of_entry **entries, size_t *count) OF_REQUIRES(of_shard_lock);

/* Entries lie all over the heap, so a loop over them fetches one a few turns ahead. Three cache
 * lines hold the whole of a small entry. */
static inline void of_prefetch_ahead(struct of_entry *const *entries, size_t index, size_t count)
{
    enum { DISTANCE = 8 };
    if (index + DISTANCE >= count)
        return;
    uintptr_t entry = (uintptr_t)&entries[index + DISTANCE]->expires_at;
    for (uintptr_t line = 0; line < 3; line++)
        __builtin_prefetch((const void *)(entry + line * OF_CACHE_LINE));
}

enum of_gathered {
    OF_GATHERED,
    OF_GATHERED_LITTLE, /* under a quarter of what it has room for, so the next region may grow */
    OF_TOO_MUCH,        /* it has taken nothing */
};

/* It is called with the shard locked. */
typedef enum of_gathered of_gatherer(const struct of_region *region, struct of_shard *shard,
                                     void *context);

struct of_walk {
    struct of_store *store;
    unsigned slot;                    /* the first that has positions left */
    uint64_t size;                    /* of the next region */
    uint64_t next_position[OF_SLOTS]; /* for each slot */
};

void of_walk_begin(struct of_walk *walk, struct of_store *store);

static inline bool of_walk_is_over(const struct of_walk *walk)
{
    return walk->slot == OF_SLOTS;
}

/* Gathers the next region. If a single position is too much, which takes many keys with one hash,
 * the step passes over it and returns false. */
bool of_walk_step(struct of_walk *walk, of_gatherer *gather, void *context);

#endif
