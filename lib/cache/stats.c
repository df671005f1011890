/* Adds up the counters of a cache's threads and shards. */
#include "cache/stats.h"

#include "cache/enter.h"
#include "flight/flight.h"
#include "sys/sized.h"

static uint64_t count_unfinished(struct of_store *store)
{
    uint64_t unfinished = 0;
    for (struct of_shard *shard = of_newest_shard(store); shard; shard = shard->next) {
        of_lock_shard(shard);
        unfinished +=
            shard->counts[OF_UNFINISHED] - of_atomic_load(&shard->finished_later, acquire);
        of_unlock_shard(shard);
    }
    return unfinished;
}

void of_totals_take(oneflight_cache *cache, struct of_totals *totals)
{
    struct of_store *store = &cache->store;
    (void)of_cache_enter(cache);
    /* First, so that a program which sees no load unfinished also sees all that the loads did. */
    uint64_t unfinished = count_unfinished(store);
    uint64_t *counts = memset(totals->counts, 0, sizeof totals->counts);
    for (struct of_shard *shard = of_newest_shard(store); shard; shard = shard->next) {
        of_lock_shard(shard);
        for (int i = 0; i < OF_SHARD_COUNTERS; i++)
            counts[i] += shard->counts[i];
        of_unlock_shard(shard);
    }
    uint64_t by_threads[OF_THREAD_COUNTERS];
    of_counters_sum(&store->counters, by_threads);
    struct of_usage usage = of_store_contents(store);
    totals->stats = (oneflight_stats){
        .struct_size = sizeof(oneflight_stats),
        .hits = by_threads[OF_HITS],
        .joins = counts[OF_JOINS],
        .leads = counts[OF_LEADS],
        .not_found = counts[OF_NOT_FOUND],
        .load_errors = counts[OF_LOAD_ERRORS],
        .load_timeouts = counts[OF_LOAD_TIMEOUTS],
        .caller_timeouts =
            atomic_load_explicit(&cache->loads.caller_timeouts, memory_order_relaxed),
        .caller_cancels = atomic_load_explicit(&cache->loads.caller_cancels, memory_order_relaxed),
        .expirations = counts[OF_EXPIRATIONS],
        .entries = (uint64_t)usage.entries,
        .bytes = of_usage_bytes(usage),
        .unfinished = unfinished,
        .evictions = counts[OF_EVICTIONS],
        .stale_hits = by_threads[OF_STALE_HITS],
        .refreshes = counts[OF_REFRESHES],
        .rejected = atomic_load_explicit(&cache->loads.rejected, memory_order_relaxed),
        .not_present = by_threads[OF_NOT_PRESENT],
        .failed_gets = by_threads[OF_FAILED_GETS]};
}

oneflight_status oneflight_get_stats(oneflight_cache *cache, oneflight_stats *stats)
{
    if (!cache || !stats)
        return ONEFLIGHT_EINVAL;
    struct of_totals totals;
    of_totals_take(cache, &totals);
    return of_sized_write(stats, &totals.stats, offsetof(oneflight_stats, evictions))
               ? ONEFLIGHT_OK
               : ONEFLIGHT_EINVAL;
}

size_t oneflight_in_flight_count(oneflight_cache *cache)
{
    if (!cache)
        return 0;
    (void)of_cache_enter(cache);
    int64_t now = of_now(&cache->store.clock);
    size_t count = 0;
    for (unsigned slot = 0; slot < OF_SLOTS;) {
        struct of_shard *shard = of_lock_slot(&cache->store, slot);
        OF_LIST_EACH (link, &shard->flights.listed) {
            const oneflight_load *flight = of_flight_at(link);
            count += of_is_joinable(&flight->listing) && flight->listing.key.slot >= slot &&
                     now < of_flight_deadline(flight);
        }
        slot = of_shard_end(shard);
        of_unlock_shard(shard);
    }
    return count;
}
