/* Ends the loads that a forked child has inherited and could never finish. */
#include "flight/inherit.h"

#include "flight/finish.h"
#include "flight/nesting.h"
#include "store/upkeep.h"

#include <assert.h>

OF_UNCHECKED_LOCKING void of_loads_after_fork(struct of_loads *loads)
{
    loads->generation++;
    loads->forking_thread = of_thread_id();
    loads->forked_in_call = of_calls != NULL;
    of_line_init(&loads->line, &loads->store->options, loads->generation);
    of_list_init(&loads->blocked_threads);
    of_store_drop_reservations(loads->store);
    for (struct of_shard *shard = of_newest_shard(loads->store); shard; shard = shard->next)
        atomic_store(&shard->flights.shared, 0);
}

/* Whether it is certain that no thread of this process will finish the flight. */
static bool is_lost(const oneflight_load *flight)
{
    enum of_stage stage = of_flight_stage(flight);
    if ((int)stage >= OF_CALL_STAGES)
        return stage != OF_HOOKED;
    uintptr_t caller = atomic_load_explicit(&flight->callers[stage], memory_order_relaxed);
    return caller && caller != flight->loads->forking_thread;
}

/* Threads that were waiting did not come along, and their stacks may have been reused. Event queues
 * share their descriptors with the parent, so the callbacks that would use one are never made. */
static void forget_parents_waiters(oneflight_load *flight)
{
    struct of_waiters *waiters = &flight->waiters;
    OF_LOCK(&flight->lock, of_flight_lock);
    if (waiters->blocking && !flight->loads->forked_in_call) {
        *waiters = (struct of_waiters){.published = waiters->published};
        of_list_init(&waiters->list);
        of_cond_init(&flight->changed);
    }
    OF_LIST_EACH (link, &waiters->list) {
        struct of_waiter *waiter = OF_CONTAINER(link, struct of_waiter, link);
        waiter->armed = waiter->armed && !waiter->queue;
    }
    OF_UNLOCK(&flight->lock, of_flight_lock);
}

/* Returns the flight, with a reference, if it has to be ended. Moving it to the back of the list
 * lets the search for the next one begin at the front. */
static oneflight_load *disown_flight(oneflight_load *flight, struct of_shard *shard)
    OF_REQUIRES(of_shard_lock)
{
    struct of_listing *listing = &flight->listing;
    of_unlink(&listing->link);
    of_list_append(&shard->flights.listed, &listing->link);
    of_flight_beat(flight, shard);
    of_flight_table_unchain(&shard->flights, listing, &of_flight_store(flight)->allocator);
    of_listing_mark(listing, OF_INHERITED_LOAD);
    atomic_fetch_add(&flight->terms.led_in->finished_later, 1);
    if (!of_flight_is(flight, OF_SHARED)) {
        of_flight_share(flight);
        flight->generation--;
        atomic_fetch_sub(&flight->terms.led_in->flights.shared, 1);
    }
    if (flight->draft.notes & OF_RESERVED)
        flight->reserved = 0; /* of_store_drop_reservations has given that room back */
    forget_parents_waiters(flight);
    return is_lost(flight) ? of_flight_hold(flight) : NULL;
}

static oneflight_load *next_to_disown(struct of_shard *shard) OF_REQUIRES(of_shard_lock)
{
    OF_LIST_EACH (link, &shard->flights.listed)
        if (!of_flight_is(of_flight_at(link), OF_INHERITED_LOAD))
            return of_flight_at(link);
    return NULL;
}

void of_loads_disown(struct of_loads *loads)
{
    struct of_store *store = loads->store;
    for (unsigned slot = 0; slot < OF_SLOTS;) {
        struct of_shard *shard = of_lock_slot(store, slot);
        bool done = !(of_atomic_load(&store->state, relaxed) & OF_INHERITED);
        oneflight_load *flight = done ? NULL : next_to_disown(shard);
        oneflight_load *lost = flight ? disown_flight(flight, shard) : NULL;
        if (!flight)
            slot = done ? OF_SLOTS : of_shard_end(shard);
        of_unlock_shard(shard);
        if (lost) {
            of_flight_end_early(lost, of_now(&store->clock), ONEFLIGHT_ELOAD);
            of_flight_release(lost);
        }
    }
}

void of_loads_abandon_inherited(struct of_loads *loads)
{
    for (struct of_shard *shard = of_newest_shard(loads->store); shard; shard = shard->next) {
        of_lock_shard(shard);
        while (!of_list_empty(&shard->flights.listed)) {
            assert(of_flight_is(of_flight_at(shard->flights.listed.next), OF_INHERITED_LOAD));
            of_list_pop(&shard->flights.listed);
        }
        of_unlock_shard(shard);
    }
}
