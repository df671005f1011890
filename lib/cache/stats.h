/* A cache's counters, added up for oneflight_get_stats and for the metrics. */
#ifndef OF_CACHE_STATS_H
#define OF_CACHE_STATS_H

#include "cache/cache.h"

struct of_totals {
    oneflight_stats stats;
    uint64_t counts[OF_SHARD_COUNTERS];
};

void of_totals_take(oneflight_cache *cache, struct of_totals *totals);

#endif
