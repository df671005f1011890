/* Visiting a cache's entries with no lock held, for oneflight_for_each and for a save. A visit
 * takes references to the entries of one step of a walk at a time, and so keeps at most 1 MiB of
 * them alive, plus the largest. */
#ifndef OF_CACHE_VISIT_H
#define OF_CACHE_VISIT_H

#include "cache/cache.h"
#include "store/lifetime.h"

/* A value or a missing row, with all that belongs to it. */
struct of_exported {
    const char *key; /* in a visit, it has a NUL behind it */
    size_t key_size;
    const void *data;
    size_t size;
    size_t weight; /* its size, or the weight of an object; only a visit sets it */
    bool is_object;
    bool is_missing_row; /* it then has no data */
    const char *const *tags;
    size_t tag_count;
    size_t added_tag_count; /* the last so many were added by a loader */
    struct of_life_so_far times;
    int64_t expire_by;              /* FOREVER for none */
    oneflight_duration stale_limit; /* FOREVER for none */
    oneflight_duration cost;        /* 0 if unknown */
    unsigned rank;                  /* of_policy_rank */
};

enum of_export_scope {
    OF_UNEXPIRED_VALUES, /* objects too */
    OF_SAVED_ENTRIES,    /* byte values that can still be served, stale or not, and missing rows */
};

/* Returns whether to go on. */
typedef bool of_export_visitor(const struct of_exported *value, void *context);

/* Visits the entries on the terms of oneflight_for_each. */
oneflight_status of_export(oneflight_cache *cache, enum of_export_scope scope,
                           of_export_visitor *visitor, void *context);

#endif
