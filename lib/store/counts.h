/* What a cache counts. */
#ifndef OF_STORE_COUNTS_H
#define OF_STORE_COUNTS_H

#include "sys/counters.h"

/* Load times are counted up to 1, 2.5, 5, 10, 25 ms and so on; the last bucket has no bound. */
enum { OF_LOAD_BUCKETS = 16 };

static inline oneflight_duration of_load_bucket_bound(int bucket)
{
    static const int microseconds[OF_LOAD_BUCKETS - 1] = {
        100,    1000,   2500,    5000,    10000,   25000,    50000,   100000,
        250000, 500000, 1000000, 2500000, 5000000, 10000000, 60000000};
    return microseconds[bucket] * INT64_C(1000);
}

enum of_counter {
    OF_HITS,
    OF_JOINS,
    OF_LEADS,
    OF_NOT_FOUND,
    OF_LOAD_ERRORS,
    OF_LOAD_TIMEOUTS,
    OF_CALLER_TIMEOUTS,
    OF_CALLER_CANCELS,
    OF_EXPIRATIONS,
    OF_EVICTIONS,
    OF_STALE_HITS,
    OF_REFRESHES,
    OF_REJECTED,
    OF_LOAD_MICROSECONDS,
    OF_FIRST_LOAD_BUCKET,
};

_Static_assert(OF_FIRST_LOAD_BUCKET + OF_LOAD_BUCKETS <= OF_COUNTERS, "a row holds every counter");

#endif
