#ifndef OF_CACHE_WATCH_H
#define OF_CACHE_WATCH_H

#include "cache/cache.h"

struct of_snapshot {
    oneflight_stats stats;
    uint64_t counts[OF_COUNTERS];
};

void of_snapshot_take(oneflight_cache *cache, struct of_snapshot *snapshot);

#endif
