/* The table `items`, behind a cache. */
#ifndef ROWS_H
#define ROWS_H

#include "common/protocol.h"
#include "database.h"

enum { MAX_BATCH = 100 };

struct rows_options {
    char *sqlite;  /* NULL if not given */
    char *redis;   /* NULL if not given */
    int max_loads; /* or NO_LIMIT */
    int no_merge;
    int no_coalesce;
};

struct rows {
    const struct settings *settings;
    struct database *database;
    const struct selects *selects;
    struct revalidations *revalidations;
    oneflight_origin *origin;
    oneflight_cache *cache;
    struct oneflight_redis *tier; /* owns the cache, if there is one */
    bool coalesce;
    atomic_uint_fast64_t misses; /* counted only with coalescing off */
};

/* Opens `rows`, which must be zero, and creates the table if it is missing. If that fails, it
 * prints why. Call rows_close in either case; it waits for the loads that are running. */
bool rows_open(struct rows *rows, const struct settings *settings,
               const struct rows_options *options);
void rows_close(struct rows *rows);

void rows_get(struct rows *rows, const struct row_id *id, oneflight_duration timeout,
              oneflight_result *result);

/* Gets up to MAX_BATCH rows. Those that are neither cached nor being loaded share a query. */
void rows_get_many(struct rows *rows, const struct row_id *ids, size_t count,
                   oneflight_duration timeout, oneflight_result *results);

struct row_write {
    const struct row_id *id;
    const char *value; /* NULL deletes the row */
    struct preconditions wanted;
    /* rows_write sets these: whether the preconditions held, and whether the invalidation is on its
     * way to all servers. */
    bool applied, everywhere;
};

/* Writes the row and invalidates it. Returns the outcome of the write: OK, ETIMEDOUT or ELOAD. */
oneflight_status rows_write(struct rows *rows, struct row_write *write, oneflight_duration timeout);

#endif
