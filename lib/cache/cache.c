/* Making, closing and freeing a cache. */
#include "cache/cache.h"

#include "cache/arguments.h"

#define BLOCK_SIZE (sizeof(oneflight_cache) + OF_CACHE_LINE)

static void after_fork(struct of_fork_watch *watch)
{
    oneflight_cache *cache = OF_CONTAINER(watch, oneflight_cache, fork_watch);
    of_tower_after_fork(&cache->tower);
    of_errands_init(&cache->store.limbo.errands);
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
    if (!of_process_setup() || !of_random_seed(&seed))
        return ONEFLIGHT_ENOMEM;
    void *block =
        of_allocate(options.allocator ? options.allocator : &(oneflight_allocator){0}, BLOCK_SIZE);
    if (!block)
        return ONEFLIGHT_ENOMEM;

    oneflight_cache *cache = of_first_line(block);
    cache->block = block;
    cache->options = options;
    of_store_init(&cache->store, &cache->options, seed);
    cache->options.allocator = &cache->store.allocator;
    of_tower_init(&cache->tower, &cache->store, options.manual_maintenance ? NULL : of_cache_tick);
    atomic_init(&cache->next_sweep, of_cache_sweep_after(cache, of_now(&cache->store.clock)));
    cache->fork_watch.in_child = after_fork;
    of_lock(&of_process_lock);
    of_fork_watch_locked(&cache->fork_watch);
    of_unlock(&of_process_lock);
    *created = cache;
    return ONEFLIGHT_OK;
}

void oneflight_close(oneflight_cache *cache)
{
    if (!cache)
        return;
    of_store(&cache->store.closed, true, relaxed);
    of_tower_close(&cache->tower);
}

void oneflight_free(oneflight_cache *cache)
{
    if (!cache)
        return;
    oneflight_close(cache);
    of_tower_await_empty(&cache->tower);
    of_store_empty(&cache->store);

    of_lock(&of_process_lock);
    of_fork_unwatch_locked(&cache->fork_watch);
    of_unlock(&of_process_lock);
    of_tower_destroy(&cache->tower);
    of_store_destroy(&cache->store);
    oneflight_allocator allocator = cache->store.allocator;
    of_deallocate(&allocator, cache->block, BLOCK_SIZE);
}

int64_t oneflight_now(oneflight_cache *cache)
{
    return cache ? of_now(&cache->store.clock) : 0;
}
