/* Making, closing and freeing a cache. */
#include "cache/cache.h"

#include "cache/arguments.h"
#include "cache/enter.h"
#include "cache/maintain.h"
#include "flight/deadlines.h"
#include "flight/inherit.h"
#include "flight/run.h"
#include "store/observe.h"
#include "store/regroup.h"

#define BLOCK_SIZE (sizeof(oneflight_cache) + OF_CACHE_LINE)

/* Shards split as their entries grow, which in a cache that stores nothing they never would. */
enum { SHARDS_WITHOUT_ENTRIES = 16 };

/* All that belongs to the cache's threads. A forked child has none of those, and begins anew. */
static void init_threads(oneflight_cache *cache)
{
    struct of_store *store = &cache->store;
    const oneflight_options *options = &store->options;
    of_alarm_init(&store->alarm, &store->clock, &cache->scheduling,
                  options->manual_maintenance ? NULL : of_cache_ring);
    of_alarm_init(&store->deadline_alarm, &store->clock, &cache->scheduling,
                  options->manual_maintenance ? NULL : of_cache_ring_for_deadlines);
    of_alarm_make_urgent(&store->deadline_alarm);
    of_pool_init(&cache->loads.pool,
                 (struct of_pool_settings){.name = "oneflight-load",
                                           .scheduling = &cache->scheduling,
                                           .max_threads = options->max_loader_threads,
                                           .lent = &cache->loads.line.threads.lent,
                                           .stack_size = options->thread_stack_size,
                                           .on_start = options->on_thread_start,
                                           .on_stop = options->on_thread_stop,
                                           .context = options->thread_context,
                                           .refuse = of_dispatch_without_thread});
}

/* It takes no lock, since a child that only execs may have inherited any of them locked. */
static void reset_after_fork(struct of_fork_watch *watch)
{
    oneflight_cache *cache = OF_CONTAINER(watch, oneflight_cache, fork_watch);
    struct of_store *store = &cache->store;
    init_threads(cache);
    of_activities_init(&store->reclaimer.activities);
    of_loads_after_fork(&cache->loads);
    atomic_fetch_or(&store->state, OF_INHERITED);
}

OF_UNCHECKED_LOCKING static void init_loads(oneflight_cache *cache)
{
    struct of_loads *loads = &cache->loads;
    *loads = (struct of_loads){.store = &cache->store, .run = of_flights_run};
    of_line_init(&loads->line, &cache->store.options, 0);
    of_mutex_init(&loads->cycle_mutex);
    of_list_init(&loads->blocked_threads);
}

oneflight_status oneflight_new(const oneflight_options *given, oneflight_cache **created)
{
    if (!created)
        return ONEFLIGHT_EINVAL;
    *created = NULL;
    oneflight_options options;
    if (of_options_read(given, &options))
        return ONEFLIGHT_EINVAL;
    uint64_t seed;
    if (!of_fork_setup() || !of_readers_setup() || !of_random_seed(&seed))
        return ONEFLIGHT_ENOMEM;
    oneflight_allocator allocator =
        options.allocator ? *options.allocator : (oneflight_allocator){0};
    void *block = of_allocate(&allocator, BLOCK_SIZE);
    if (!block)
        return ONEFLIGHT_ENOMEM;
    oneflight_cache *cache = of_first_line(block);
    if (!of_store_init(&cache->store, &options, seed)) {
        of_deallocate(&allocator, block, BLOCK_SIZE);
        return ONEFLIGHT_ENOMEM;
    }

    cache->block = block;
    cache->write_hook = NULL;
    init_loads(cache);
    of_scheduling_capture(&cache->scheduling);
    init_threads(cache);
    if (options.cache_nothing)
        of_presplit(&cache->store, SHARDS_WITHOUT_ENTRIES);
    cache->fork_watch.in_child = reset_after_fork;
    of_lock_process();
    of_fork_watch(&cache->fork_watch);
    of_unlock_process();
    *created = cache;
    return ONEFLIGHT_OK;
}

void oneflight_close(oneflight_cache *cache)
{
    if (!cache)
        return;
    of_atomic_fetch_or(&cache->store.state, OF_CLOSED, relaxed);
    (void)of_cache_enter(cache);
    of_flights_end_all(&cache->loads);
}

void oneflight_free(oneflight_cache *cache)
{
    if (!cache)
        return;
    oneflight_close(cache);
    of_flights_await_freed(&cache->loads);
    if (cache->loads.generation)
        of_loads_abandon_inherited(&cache->loads);
    of_alarm_stop(&cache->store.deadline_alarm);
    of_alarm_stop(&cache->store.alarm);
    of_store_empty(&cache->store);
    oneflight_record_stop(cache);
    of_observers_free(&cache->store);

    of_lock_process();
    of_fork_unwatch(&cache->fork_watch);
    of_unlock_process();
    of_pool_destroy(&cache->loads.pool);
    of_mutex_destroy(&cache->loads.cycle_mutex);
    of_line_destroy(&cache->loads.line);
    of_store_destroy(&cache->store);
    oneflight_allocator allocator = cache->store.allocator;
    of_deallocate(&allocator, cache->block, BLOCK_SIZE);
}

int64_t oneflight_now(oneflight_cache *cache)
{
    return cache ? of_now(&cache->store.clock) : 0;
}
