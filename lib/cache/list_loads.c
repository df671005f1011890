/* oneflight_list_loads. Each shard is locked just long enough to take a reference to its flights,
 * so the program's visitor runs with no lock held. */
#include "cache/enter.h"
#include "flight/flight.h"
#include "sys/callout.h"

/* The flights of one shard, with a reference to each. */
struct held_flights {
    oneflight_load **at; /* NULL if there are none, or if there was no memory */
    size_t count;
    unsigned next_slot; /* the slot after the shard's last */
};

/* The shard may have merged with one that was listed before, so earlier slots are left out. */
static bool is_to_list(const oneflight_load *flight, unsigned first_slot)
{
    return flight->listing.key.slot >= first_slot && !of_flight_is(flight, OF_ENDED);
}

static struct held_flights hold_flights(struct of_store *store, unsigned first_slot)
{
    struct of_shard *shard = of_lock_slot(store, first_slot);
    struct held_flights held = {.next_slot = of_shard_end(shard)};
    OF_LIST_EACH (link, &shard->flights.listed)
        held.count += is_to_list(of_flight_at(link), first_slot);
    if (held.count)
        held.at = of_allocate(&store->allocator, held.count * sizeof(oneflight_load *));
    oneflight_load **next = held.at;
    OF_LIST_EACH (link, &shard->flights.listed)
        if (next && is_to_list(of_flight_at(link), first_slot))
            *next++ = of_flight_hold(of_flight_at(link));
    of_unlock_shard(shard);
    return held;
}

static oneflight_load_info describe_load(oneflight_load *flight, int64_t now)
{
    return (oneflight_load_info){.key = flight->listing.key.data,
                                 .key_size = flight->listing.key.size,
                                 .age = of_time_until(now, flight->terms.led_at),
                                 .waiters = atomic_load(&flight->ticket.waiters),
                                 .queued = of_flight_is_queued(flight),
                                 .refresh = of_is_refresh(flight),
                                 .beaten = of_flight_is(flight, OF_BEATEN)};
}

oneflight_status oneflight_list_loads(oneflight_cache *cache, oneflight_load_visitor *visit,
                                      void *context)
{
    if (!cache || !visit)
        return ONEFLIGHT_EINVAL;
    (void)of_cache_enter(cache);
    struct of_store *store = &cache->store;
    oneflight_status status = ONEFLIGHT_OK;
    for (unsigned slot = 0; slot < OF_SLOTS;) {
        int64_t now = of_now(&store->clock);
        struct held_flights held = hold_flights(store, slot);
        slot = held.next_slot;
        if (held.count && !held.at)
            status = ONEFLIGHT_ENOMEM;
        if (!held.at)
            continue;
        of_callout_begin();
        for (size_t i = 0; i < held.count; i++) {
            oneflight_load_info info = describe_load(held.at[i], now);
            if (now < of_flight_deadline(held.at[i]))
                visit(&info, context);
        }
        of_callout_end();
        for (size_t i = 0; i < held.count; i++)
            of_flight_release(held.at[i]);
        of_deallocate(&store->allocator, (void *)held.at, held.count * sizeof(oneflight_load *));
    }
    return status;
}
