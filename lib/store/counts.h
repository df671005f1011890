/* What a cache counts. */
#ifndef OF_STORE_COUNTS_H
#define OF_STORE_COUNTS_H

#include "sys/counters.h"

/* Load times are counted up to 0.1, 1, 2.5, 5, 10, 25 ms and so on; the last bucket has no bound.
 */
enum { OF_LOAD_BUCKETS = 16 };

static inline oneflight_duration of_load_bucket_bound(int bucket)
{
    static const int microseconds[OF_LOAD_BUCKETS - 1] = {
        100,    1000,   2500,    5000,    10000,   25000,    50000,   100000,
        250000, 500000, 1000000, 2500000, 5000000, 10000000, 60000000};
    return microseconds[bucket] * INT64_C(1000);
}

/* What happens without a lock is counted by each thread for itself. */
enum of_thread_counter {
    OF_HITS,
    OF_STALE_HITS,
    OF_NOT_PRESENT,
    OF_FAILED_GETS,
    OF_THREAD_COUNTERS
};

_Static_assert((int)OF_THREAD_COUNTERS == (int)OF_ROW_COUNTERS, "a row holds these");

/* The rest is counted in a shard, under its lock. What a plain miss adds to comes first. */
enum of_shard_counter {
    OF_LEADS,
    OF_EVICTIONS,
    OF_UNFINISHED,          /* plus the shard's finished_later */
    OF_LOAD_MICROSECONDS,   /* from the lead */
    OF_LOADER_MICROSECONDS, /* from the loader's start, with a batch counted once */
    OF_FIRST_LOAD_BUCKET,
    OF_JOINS = OF_FIRST_LOAD_BUCKET + OF_LOAD_BUCKETS,
    OF_NOT_FOUND,
    OF_LOAD_ERRORS,
    OF_LOAD_TIMEOUTS,
    OF_EXPIRATIONS,
    OF_REFRESHES,
    OF_TOO_LARGE, /* values that were not stored because they alone exceed max_bytes */
    OF_SHARD_COUNTERS
};

#endif
