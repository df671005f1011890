#ifndef OF_CACHE_CACHE_H
#define OF_CACHE_CACHE_H

#include "flight/tower.h"
#include "store/store.h"

struct oneflight_cache {
    struct of_store store;
    struct of_tower tower;
    oneflight_options options;
    _Atomic int64_t next_sweep; /* orders nothing: sweeping twice does no harm */
    struct of_fork_watch fork_watch;
    void *block; /* what the allocator returned */
};

/* The timer thread's work. */
int64_t of_cache_tick(struct of_ticker *ticker);

/* When the sweep after one at `now` is due. */
int64_t of_cache_sweep_after(const oneflight_cache *cache, int64_t now);

#endif
