/* Turns the record of a run into the figures that are reported. */
#ifndef STAMPEDE_FIGURES_H
#define STAMPEDE_FIGURES_H

#include "record.h"

enum { SLICES = 60, NEVER = -1 };

enum figure {
    REQUESTS,
    FAILED_REQUESTS,
    ABANDONED_REQUESTS,
    HOT_REQUESTS_WAITED,
    QUEUED_REQUESTS,
    QUERIES,
    HOT_QUERIES,
    DUPLICATE_QUERIES, /* for a key whose answer was on its way, or still fresh */
    PEAK_QUERIES,
    OUTAGE_ATTEMPTS,
    MOST_ATTEMPTS, /* for one key within one error_ttl */
    RESTORED,
    STEPS,
    P50, /* nanoseconds from here on */
    P99,
    P999,
    BUSY_TIME,
    ELAPSED,
    RECOVERY, /* from the clear to the last request that failed, or NEVER */
    FIGURE_COUNT
};

/* A series has a number for each slice of the run. */
enum series {
    HOT_QUERIES_AT_ONCE,
    QUERIES_AT_ONCE,
    QUERIES_BEGUN,
    HOT_QUERIES_BEGUN,
    FAILED_PERCENT, /* of the requests that fell due in the slice, rounded up */
    SERIES_COUNT
};

struct figures {
    int64_t value[FIGURE_COUNT];
    int64_t *hot_queries_by_expiry;
    size_t expiries;
    int64_t *queries_by_second;
    size_t seconds;
    int64_t series[SERIES_COUNT][SLICES];
};

struct yardsticks {
    oneflight_duration fresh_for; /* how long after a load the next one is due */
    oneflight_duration error_ttl;
    oneflight_duration span; /* of the slices together; later events are in none */
};

struct figures *figures_new(const struct record *record, struct yardsticks yardsticks);
void figures_free(struct figures *figures);

#endif
