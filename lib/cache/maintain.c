/* The work that time brings, whether the timer thread or the program does it. */
#include "cache/cache.h"

/* Library threads that stay busy must not keep a caller of oneflight_maintain for ever. */
enum { MAX_ROUNDS = 3 };

int64_t of_cache_sweep_after(const oneflight_cache *cache, int64_t now)
{
    if (cache->options.cache_nothing)
        return ONEFLIGHT_FOREVER;
    return of_time_add(now, cache->options.cleanup_interval);
}

static void sweep(oneflight_cache *cache, int64_t now)
{
    struct of_store *store = &cache->store;
    for (size_t i = 0; i < OF_SHARDS && !of_store_closed(store); i++)
        if (of_store_sweep(store, &store->shards[i], now,
                           false)) /* timeouts must not wait for them all */
            of_tower_serve_deadlines(&cache->tower, of_now(&store->clock));
    /* Only now, so that a sweep which fork cuts short is still due in the child. */
    int64_t next = of_cache_sweep_after(cache, now);
    int64_t planned = of_load(&cache->next_sweep, relaxed);
    while (planned < next && !of_compare_exchange(&cache->next_sweep, &planned, next)) {
    }
}

/* Returns when there is next something to do. */
static int64_t do_what_is_due(oneflight_cache *cache)
{
    struct of_store *store = &cache->store;
    int64_t now = of_now(&store->clock);
    of_tower_serve_deadlines(&cache->tower, now);
    if (now >= of_load(&cache->next_sweep, relaxed))
        sweep(cache, now);
    of_limbo_drain(&store->limbo);
    /* Last, because the callbacks and listeners above may have started gets. */
    return of_earlier(of_tower_next_deadline(&cache->tower), of_load(&cache->next_sweep, relaxed));
}

int64_t of_cache_tick(struct of_ticker *ticker)
{
    oneflight_cache *cache = OF_CONTAINER(ticker, oneflight_cache, tower.ticker);
    struct of_errand errand;
    of_errand_begin(&cache->store.limbo.errands, &errand);
    int64_t next = do_what_is_due(cache);
    of_errand_end(&cache->store.limbo.errands, &errand);
    return next;
}

oneflight_duration oneflight_maintain(oneflight_cache *cache)
{
    if (!cache)
        return ONEFLIGHT_FOREVER;
    struct of_errands *errands = &cache->store.limbo.errands;
    uint64_t mark = of_errands_mark(errands);
    int64_t next = do_what_is_due(cache);
    /* A library thread may have taken part of the work. What it leaves behind is ours again. */
    for (int round = 0; round < MAX_ROUNDS && of_errands_wait(errands, mark); round++) {
        mark = of_errands_mark(errands);
        next = do_what_is_due(cache);
    }
    return of_time_until(next, of_now(&cache->store.clock));
}
