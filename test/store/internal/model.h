/* A cache of numbered keys around the policy alone: one thread, no table, no values. */
#ifndef TEST_STORE_MODEL_H
#define TEST_STORE_MODEL_H

#include "store/policy.h"
#include "support/heap.h"

struct item {
    _Alignas(max_align_t) struct of_entry entry;
    uint64_t key;
    char end[2 * sizeof(max_align_t)]; /* where an entry without bytes has its cost */
};

struct model {
    struct of_policy policy;
    _Atomic uint8_t use_mark;
    struct heap heap;
    oneflight_allocator allocator;
    struct item *items; /* by key */
    size_t keys, limit;
    uint64_t random;
    /* What loading the key costs this time, or 0 if that is unknown. NULL for always 0. */
    oneflight_duration (*cost_of)(struct model *model, size_t key);
};

/* Keys run from 0 to keys - 1. The seed is fixed, so every run is the same. */
struct model *model_new(size_t keys, size_t limit, uint64_t eviction);
/* Asserts that the policy gives all its memory back. */
void model_free(struct model *model);

bool model_has(const struct model *model, size_t key);
/* Returns whether it was a hit. */
bool model_get(struct model *model, size_t key);
/* Gets `count` keys from `first` on, and returns the number of hits. */
size_t model_sweep(struct model *model, size_t first, size_t count);
void model_replace(struct model *model, size_t key);
void model_remove(struct model *model, size_t key);
size_t model_evict(struct model *model);
void model_resize(struct model *model, size_t limit);
size_t model_random(struct model *model, size_t below);
/* Number k comes up in proportion to about 1 / (k + 1). */
size_t model_zipf(struct model *model, size_t below);
/* Splits the policy in two, and merges the halves again. */
void model_regroup(struct model *model);

/* Asserts that queues, counts and entries agree. */
void model_check(struct model *model);

#endif
