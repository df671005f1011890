#include "cache/decide.h"

#include "flight/cancel.h"
#include "flight/ending.h"
#include "flight/frame.h"
#include "flight/start.h"
#include "store/lifetime.h"

static bool batched(const struct of_get *get)
{
    return get->manner == OF_MANY && !get->request->loader && get->cache->options.batch_loader;
}

bool of_can_load(const struct of_get *get)
{
    return get->request->loader || get->cache->options.loader || batched(get);
}

static struct of_plan plan_for(const struct of_get *get, enum of_priority priority)
{
    /* A blocking get may be holding up the very thread that runs the queue. */
    return (struct of_plan){.request = get->request,
                            .batched = batched(get),
                            .queue = get->manner == OF_ASYNC ? get->request->queue : NULL,
                            .priority = priority};
}

/* Answers from the failure that a value remembers of its reload, if that still stands. */
static bool recall_locked(oneflight_cache *cache, struct of_shard *shard, struct of_entry *entry,
                          int64_t now, oneflight_result *result) OF_REQUIRES(shard->lock)
{
    (void)shard;
    const struct of_shield *shield = entry ? of_entry_shield(entry) : NULL;
    if (!shield || !shield->failure || now >= shield->failure->expires_at)
        return false;
    struct of_outcome outcome = of_remembered(shield->failure);
    of_outcome_retain(&outcome);
    of_count(&cache->store.counters, OF_HITS, 1);
    if (of_servable(entry, cache->options.stale_if_error, now)) {
        of_outcome_cover(&outcome, entry);
        of_count(&cache->store.counters, OF_STALE_HITS, 1);
    }
    of_result_fill(result, &outcome, ONEFLIGHT_SOURCE_HIT, &cache->store.allocator);
    return true;
}

/* Joins `flight`, or leads if it is NULL. Anything but OK is the get's outcome. */
static oneflight_status board_locked(const struct of_get *get, struct of_shard *shard,
                                     oneflight_load *flight, enum of_priority priority,
                                     struct of_waiter *waiter, int64_t now) OF_REQUIRES(shard->lock)
{
    oneflight_cache *cache = get->cache;
    oneflight_source source = flight ? ONEFLIGHT_SOURCE_JOINED : ONEFLIGHT_SOURCE_LED;
    if (!flight) {
        if (!of_can_load(get))
            return ONEFLIGHT_EINVAL;
        if (of_cancelled(get->request->cancel))
            return ONEFLIGHT_ECANCELED;
        struct of_plan plan = plan_for(get, priority);
        oneflight_status status =
            of_flight_lead_locked(&cache->tower, shard, &get->key, &plan, now, &flight);
        if (status != ONEFLIGHT_OK)
            return status;
    }
    oneflight_status attached = of_waiter_attach(waiter, flight, get->request, source, now);
    if (attached != ONEFLIGHT_OK)
        return attached;
    flight->boarded_at = of_later(flight->boarded_at, now);
    of_count(&cache->store.counters, source == ONEFLIGHT_SOURCE_LED ? OF_LEADS : OF_JOINS, 1);
    return ONEFLIGHT_OK;
}

static void refuse(oneflight_cache *cache, oneflight_status status, oneflight_result *result)
{
    if (status == ONEFLIGHT_EBUSY)
        of_count(&cache->store.counters, OF_REJECTED, 1);
    else if (status == ONEFLIGHT_ECANCELED)
        of_count(&cache->store.counters, OF_CALLER_CANCELS, 1);
    of_result_bare(result, status, ONEFLIGHT_SOURCE_NONE);
}

/* False if it had to time out the key's flight first, and so has to look again. */
static bool look(const struct of_get *get, enum of_priority priority, struct of_waiter *waiter,
                 oneflight_result *result)
{
    oneflight_cache *cache = get->cache;
    struct of_store *store = &cache->store;
    struct of_shard *shard = of_store_shard(store, get->key.hash);
    of_store_expect(store, get->key.hash);
    of_prefetch_to_write(of_tower_registry(&cache->tower, get->key.hash));
    int64_t now = of_now(&store->clock);
    of_lock(&shard->lock);
    if (of_store_closed(store)) {
        of_unlock(&shard->lock);
        refuse(cache, ONEFLIGHT_ECLOSED, result);
        return true;
    }
    struct of_entry *entry = of_store_find(store, &get->key);
    if (entry && of_answers(cache, entry, now)) {
        of_entry_retain(entry);
        of_unlock(&shard->lock);
        of_hit_at(get, (struct of_found){entry, NULL}, now, result);
        return true;
    }
    if (recall_locked(cache, shard, entry, now, result)) {
        of_unlock(&shard->lock);
        return true;
    }
    oneflight_load *flight = of_flight_find_locked(&cache->tower, shard, &get->key);
    if (flight && now >= flight->deadline) {
        of_flight_retain(flight);
        of_unlock(&shard->lock);
        of_flight_abort(flight, now);
        of_flight_release(flight);
        return false;
    }
    oneflight_status status = board_locked(get, shard, flight, priority, waiter, now);
    of_unlock(&shard->lock);
    if (status != ONEFLIGHT_OK)
        refuse(cache, status, result);
    return true;
}

oneflight_load *of_decide(const struct of_get *get, struct of_waiter *waiter,
                          oneflight_result *result)
{
    bool waits = get->manner != OF_ASYNC && get->request->timeout > 0;
    enum of_priority priority = of_priority_here(&get->cache->tower, waits);
    while (!look(get, priority, waiter, result)) {
    }
    oneflight_load *flight = waiter->flight;
    if (!flight)
        return NULL;
    if (waiter->source == ONEFLIGHT_SOURCE_LED)
        return of_flight_prepare(flight, get->request) ? flight : NULL;
    of_flight_promote(flight, priority);
    return NULL;
}

void of_refresh(const struct of_get *get, struct of_entry *entry, int64_t now)
{
    oneflight_cache *cache = get->cache;
    struct of_store *store = &cache->store;
    struct of_shard *shard = of_store_shard(store, get->key.hash);
    struct of_plan plan = plan_for(get, OF_BACKGROUND);
    plan.refreshed = entry;
    oneflight_load *flight = NULL;
    of_lock(&shard->lock);
    /* If the entry has been replaced or removed, there is nothing to refresh. */
    if (!of_store_closed(store) && of_store_find(store, &get->key) == entry) {
        if (!of_flight_find_locked(&cache->tower, shard, &get->key) &&
            of_flight_lead_locked(&cache->tower, shard, &get->key, &plan, now, &flight) ==
                ONEFLIGHT_OK)
            of_count(&store->counters, OF_REFRESHES, 1);
        else
            of_lifetime_back_off_locked(store, shard, entry, now);
    }
    of_unlock(&shard->lock);
    if (!flight || !of_flight_prepare(flight, get->request))
        return;
    if (plan.batched)
        of_group_add(get->refreshes, &flight->task);
    else
        of_flights_depart(&flight->task, OF_DETACHED);
}
