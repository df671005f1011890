/* Starts the loads that replace a value while it is still being served. */
#include "cache/refresh.h"

#include "cache/arguments.h"
#include "cache/enter.h"
#include "cache/key_flights.h"
#include "flight/run.h"

struct of_entry *of_standing_failure(struct of_entry *entry, int64_t now)
{
    struct of_entry *failure = entry;
    if (of_is_value(entry))
        failure = of_is_idle(entry, now) ? NULL : of_entry_failure(entry);
    return failure && now < of_expiry(failure) && of_remembered(failure).status < 0 ? failure
                                                                                    : NULL;
}

/* What an attempt to refresh leaves for after the unlock. */
struct refreshing {
    oneflight_status status;
    oneflight_load *led;
    struct of_entry *outdated;
};

/* A beaten load that is still waiting serves as the refresh, so that no second one queues. */
static struct refreshing lead_refresh(const struct of_get *get, struct of_shard *shard,
                                      struct of_key_flights flights, struct of_lead lead)
    OF_REQUIRES(of_shard_lock)
{
    struct refreshing refreshing = {ONEFLIGHT_OK, NULL, NULL};
    if (flights.current) {
        if (!of_flight_revive(flights.current, &lead, &refreshing.outdated))
            refreshing.status = ONEFLIGHT_ENOMEM;
        return refreshing;
    }
    lead.others = flights.any;
    lead.can_load = lead.within_call;
    lead.grouped = lead.grouped && !lead.within_call;
    refreshing.status =
        of_flight_lead(&get->cache->loads, shard, &get->key, &lead, &refreshing.led);
    shard->counts[OF_REFRESHES] += refreshing.status == ONEFLIGHT_OK;
    return refreshing;
}

static void follow_up_refresh(oneflight_cache *cache, struct refreshing refreshing)
{
    of_entry_release(&cache->store.allocator, refreshing.outdated);
    if (refreshing.status == ONEFLIGHT_EBUSY)
        of_dispatch_serve(&cache->loads);
}

static bool has_joinable(struct of_key_flights flights)
{
    return flights.current && of_is_joinable(&flights.current->listing);
}

/* Of all the hits that find the refresh due, the one that swaps FOREVER in takes the lock. */
oneflight_load *of_refresh_if_due(const struct of_get *get, struct of_entry *entry, int64_t now)
{
    struct of_store *store = &get->cache->store;
    int64_t due = of_entry_time(entry, OF_REFRESH_AT);
    if (now < due || now < of_refresh_due(store, entry) || !of_get_has_loader(get) ||
        !of_atomic_compare_exchange(&of_field(entry, OF_REFRESH_AT)->time, &due, ONEFLIGHT_FOREVER))
        return NULL;
    struct refreshing refreshing = {ONEFLIGHT_OK, NULL, NULL};
    struct of_key_flights flights;
    struct of_shard *shard = of_lock_key(store, &get->key, INT64_MIN, &flights);
    /* If the entry has been replaced or removed, there is nothing to refresh. */
    if (!of_store_closed(store) && of_shard_find(shard, &get->key) == entry) {
        if (!has_joinable(flights))
            refreshing =
                lead_refresh(get, shard, flights, of_get_lead(get, OF_REFRESH_BY_HIT, entry, now));
        /* Without a load of its own, it lets a later hit try, unless a write has set the time. */
        if (!refreshing.led && of_entry_time(entry, OF_REFRESH_AT) == ONEFLIGHT_FOREVER)
            of_back_off(store, entry, now);
    }
    of_unlock_shard(shard);
    follow_up_refresh(get->cache, refreshing);
    return refreshing.led;
}

oneflight_status oneflight_refresh(oneflight_cache *cache, const oneflight_request *given)
{
    oneflight_request copy;
    const oneflight_request *request = of_request_read(given, &copy);
    oneflight_status status = request && !(request->flags & ONEFLIGHT_LOAD_WITHIN_CALL)
                                  ? of_cache_enter(cache)
                                  : ONEFLIGHT_EINVAL;
    if (status != ONEFLIGHT_OK)
        return status;
    struct of_store *store = &cache->store;
    struct of_get get = {.cache = cache,
                         .request = request,
                         .key = of_store_key(store, request->key, request->key_size),
                         .kind = OF_ASYNC};
    if (!of_get_has_loader(&get))
        return ONEFLIGHT_EINVAL;
    int64_t now = of_now(&store->clock);
    struct refreshing refreshing = {ONEFLIGHT_OK, NULL, NULL};
    struct of_key_flights flights;
    struct of_shard *shard = of_lock_key(store, &get.key, now, &flights);
    struct of_entry *entry = of_shard_find(shard, &get.key);
    if (of_store_closed(store))
        refreshing.status = ONEFLIGHT_ECLOSED;
    else if (!has_joinable(flights) && !of_standing_failure(entry, now) &&
             !(of_servable(entry, store->stale_for, now) && of_backing_off(entry, now)))
        refreshing = lead_refresh(&get, shard, flights,
                                  of_get_lead(&get, OF_REFRESH_BY_PROGRAM, entry, now));
    of_unlock_shard(shard);
    follow_up_refresh(cache, refreshing);
    if (!refreshing.led)
        return refreshing.status;
    status = of_flight_prepare(refreshing.led, request);
    if (status == ONEFLIGHT_OK)
        of_flights_start(&refreshing.led->ticket, OF_DETACHED);
    return status < 0 ? status : ONEFLIGHT_OK;
}
