/* The stats, and the loads in flight. */
#include "cache/watch.h"

#include "cache/arguments.h"
#include "flight/flight.h"

void of_snapshot_take(oneflight_cache *cache, struct of_snapshot *snapshot)
{
    const uint64_t *counts = snapshot->counts;
    /* First, so that a program which sees no load unfinished also sees all that the loads did. */
    uint64_t unfinished = of_tower_unfinished(&cache->tower);
    of_counters_sum(&cache->store.counters, snapshot->counts);
    snapshot->stats = (oneflight_stats){.struct_size = sizeof(oneflight_stats),
                                        .hits = counts[OF_HITS],
                                        .joins = counts[OF_JOINS],
                                        .leads = counts[OF_LEADS],
                                        .not_found = counts[OF_NOT_FOUND],
                                        .load_errors = counts[OF_LOAD_ERRORS],
                                        .load_timeouts = counts[OF_LOAD_TIMEOUTS],
                                        .caller_timeouts = counts[OF_CALLER_TIMEOUTS],
                                        .caller_cancels = counts[OF_CALLER_CANCELS],
                                        .expirations = counts[OF_EXPIRATIONS],
                                        .unfinished = unfinished,
                                        .evictions = counts[OF_EVICTIONS],
                                        .stale_hits = counts[OF_STALE_HITS],
                                        .refreshes = counts[OF_REFRESHES],
                                        .rejected = counts[OF_REJECTED]};
    of_store_usage(&cache->store, &snapshot->stats.entries, &snapshot->stats.bytes);
}

oneflight_status oneflight_get_stats(oneflight_cache *cache, oneflight_stats *stats)
{
    if (!cache || !stats ||
        !of_struct_acceptable(stats, offsetof(oneflight_stats, evictions), sizeof *stats))
        return ONEFLIGHT_EINVAL;
    struct of_snapshot snapshot;
    of_snapshot_take(cache, &snapshot);
    size_t size = snapshot.stats.struct_size = stats->struct_size;
    memcpy(stats, &snapshot.stats, size < sizeof *stats ? size : sizeof *stats);
    return ONEFLIGHT_OK;
}

size_t oneflight_in_flight_count(oneflight_cache *cache)
{
    if (!cache)
        return 0;
    int64_t now = of_now(&cache->store.clock);
    size_t count = 0;
    for (size_t i = 0; i < OF_SHARDS; i++) {
        struct of_registry *registry = &cache->tower.registries[i];
        if (!of_registry_in_use(registry))
            continue;
        of_lock(&cache->store.shards[i].lock);
        count += registry->joinable.count;
        OF_LIST_EACH (link, &registry->listed) {
            const oneflight_load *flight = OF_CONTAINER(link, oneflight_load, link);
            if (now < flight->deadline)
                break;
            count -= !oneflight_load_beaten(flight);
        }
        of_unlock(&cache->store.shards[i].lock);
    }
    return count;
}

static void visit_one(oneflight_load *flight, int64_t now, oneflight_load_visitor *visit,
                      void *context)
{
    oneflight_load_info info = {
        .key = flight->key.data,
        .key_size = flight->key.size,
        .age = of_time_until(now, flight->led_at),
        .queued = !atomic_load_explicit(&flight->started, memory_order_relaxed),
        .refresh = flight->is_refresh,
        .beaten = oneflight_load_beaten(flight),
    };
    of_lock(&flight->lock);
    info.waiters = flight->waiter_count;
    of_unlock(&flight->lock);
    struct of_callout callout = of_callout_begin();
    visit(&info, context);
    of_callout_end(callout);
}

static bool visit_shard(oneflight_cache *cache, size_t index, oneflight_load_visitor *visit,
                        void *context)
{
    struct of_shard *shard = &cache->store.shards[index];
    struct of_link *listed = &cache->tower.registries[index].listed;
    int64_t now = of_now(&cache->store.clock);
    size_t size = 0;
    size_t count = 0;
    of_lock(&shard->lock);
    OF_LIST_EACH (link, listed)
        size += sizeof(oneflight_load *);
    oneflight_load **flights = size ? of_allocate(&cache->store.allocator, size) : NULL;
    for (struct of_link *link = listed->next; flights && link != listed; link = link->next) {
        flights[count] = OF_CONTAINER(link, oneflight_load, link);
        of_flight_retain(flights[count++]);
    }
    of_unlock(&shard->lock);
    if (!flights)
        return !size;
    for (size_t i = 0; i < count; i++) {
        if (now < flights[i]->deadline)
            visit_one(flights[i], now, visit, context);
        of_flight_release(flights[i]);
    }
    of_deallocate(&cache->store.allocator, flights, size);
    return true;
}

oneflight_status oneflight_list_loads(oneflight_cache *cache, oneflight_load_visitor *visit,
                                      void *context)
{
    if (!cache || !visit)
        return ONEFLIGHT_EINVAL;
    for (size_t i = 0; i < OF_SHARDS; i++)
        if (of_registry_in_use(&cache->tower.registries[i]) &&
            !visit_shard(cache, i, visit, context))
            return ONEFLIGHT_ENOMEM;
    return ONEFLIGHT_OK;
}
