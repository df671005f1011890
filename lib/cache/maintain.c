/* Enforces deadlines and does a cache's upkeep, for the timer and for oneflight_maintain. */
#include "cache/maintain.h"

#include "cache/enter.h"
#include "flight/deadlines.h"

enum {
    FLIGHTS_IN_A_STEP = 1024,
    /* Library threads that stay busy must not keep a caller of oneflight_maintain for ever. */
    MOST_ROUNDS = 3
};

/* Removes some of the entries that are dead at `now`. True if that was all of them. */
static bool reap_step(oneflight_cache *cache, int64_t now)
{
    return of_store_closed(&cache->store) || of_store_reap_some(&cache->store, now);
}

/* Frees what has been removed. Returns when there is next something to do. */
static int64_t conclude_upkeep(oneflight_cache *cache, int64_t now)
{
    struct of_store *store = &cache->store;
    int64_t upkeep_from = of_store_reclaim_all(store) ? now : ONEFLIGHT_FOREVER;
    if (!of_store_closed(store))
        upkeep_from = of_earlier(upkeep_from, of_atomic_load(&store->next_death, seq_cst));
    int64_t next = of_time_add(upkeep_from, of_upkeep_delay(store));
    if (!store->options.cache_nothing)
        next = of_earlier(next, of_time_add(now, store->options.cleanup_interval));
    return next;
}

int64_t of_cache_ring(struct of_alarm *alarm)
{
    oneflight_cache *cache = OF_CONTAINER(alarm, oneflight_cache, store.alarm);
    struct of_activities *activities = &cache->store.reclaimer.activities;
    struct of_activity activity;
    of_activity_begin(activities, &activity);
    int64_t now = of_now(&cache->store.clock);
    int64_t next = reap_step(cache, now) ? conclude_upkeep(cache, now) : now;
    of_activity_end(activities, &activity);
    return next;
}

int64_t of_cache_ring_for_deadlines(struct of_alarm *alarm)
{
    oneflight_cache *cache = OF_CONTAINER(alarm, oneflight_cache, store.deadline_alarm);
    struct of_activities *activities = &cache->store.reclaimer.activities;
    struct of_activity activity;
    of_activity_begin(activities, &activity);
    int64_t now = of_now(&cache->store.clock);
    int64_t next = of_deadlines_enforce(&cache->loads, now, FLIGHTS_IN_A_STEP)
                       ? of_deadlines_next(&cache->loads)
                       : now;
    of_activity_end(activities, &activity);
    return next;
}

static int64_t do_all_maintenance(oneflight_cache *cache)
{
    int64_t now = of_now(&cache->store.clock);
    of_deadlines_enforce(&cache->loads, now, SIZE_MAX);
    while (!reap_step(cache, now)) /* timeouts must not wait for all the dead */
        of_deadlines_enforce(&cache->loads, of_now(&cache->store.clock), FLIGHTS_IN_A_STEP);
    int64_t next = conclude_upkeep(cache, now);
    /* This comes last, because the callbacks and listeners above may have started gets. */
    return of_earlier(next, of_deadlines_next(&cache->loads));
}

oneflight_duration oneflight_maintain(oneflight_cache *cache)
{
    if (!cache)
        return ONEFLIGHT_FOREVER;
    (void)of_cache_enter(cache);
    struct of_activities *activities = &cache->store.reclaimer.activities;
    uint64_t mark = of_activities_mark(activities);
    int64_t next = do_all_maintenance(cache);
    /* A library thread may have taken part of the work. What it leaves behind is ours again. */
    for (int round = 0; round < MOST_ROUNDS && of_activities_wait(activities, mark); round++) {
        mark = of_activities_mark(activities);
        next = do_all_maintenance(cache);
    }
    return of_time_until(next, of_now(&cache->store.clock));
}
