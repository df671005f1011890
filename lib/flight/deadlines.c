/* Times out the loads and waiters whose deadlines have passed, and sets the next alarm. */
#include "flight/deadlines.h"

#include "flight/dispatch.h"
#include "flight/finish.h"

static oneflight_load *first_due(struct of_shard *shard) OF_REQUIRES(of_shard_lock)
{
    struct of_heap_node *first = shard->flights.deadlines.first;
    return first ? OF_CONTAINER(first, oneflight_load, listing.deadline) : NULL;
}

/* Enforces the first deadline of the shard, if that is at most `through`. Unlocks the shard. */
static bool enforce_first(struct of_shard *shard, int64_t through, int64_t now)
    OF_RELEASES(of_shard_lock)
{
    oneflight_load *flight = first_due(shard);
    bool due = flight && flight->listing.deadline.time <= through;
    if (due)
        of_flight_hold(flight);
    of_unlock_shard(shard);
    if (due) {
        of_flight_enforce_deadlines(flight, now);
        of_flight_release(flight);
    }
    return due;
}

bool of_deadlines_enforce(struct of_loads *loads, int64_t now, size_t most)
{
    if (of_line_due(&loads->line) <= now)
        of_dispatch_serve(loads);
    for (struct of_shard *shard = of_newest_shard(loads->store); shard; shard = shard->next) {
        for (bool more = of_shard_next_deadline(shard) <= now; more; most -= more) {
            if (!most)
                return false;
            of_lock_shard(shard);
            more = enforce_first(shard, now, now);
        }
    }
    return true;
}

void of_flights_end_all(struct of_loads *loads)
{
    int64_t now = of_now(&loads->store->clock);
    for (unsigned slot = 0; slot < OF_SLOTS;) {
        struct of_shard *shard = of_lock_slot(loads->store, slot);
        unsigned end = of_shard_end(shard);
        if (!enforce_first(shard, ONEFLIGHT_FOREVER, now))
            slot = end;
    }
}

static int64_t next_of(oneflight_load *flight) OF_REQUIRES(of_shard_lock)
{
    int64_t next = of_flight_deadline(flight);
    if (of_flight_is(flight, OF_SHARED)) {
        next = of_earlier(next, flight->resume_at);
        OF_LOCK(&flight->lock, of_flight_lock);
        next = of_earlier(next, of_heap_earliest(&flight->waiters.timeouts));
        OF_UNLOCK(&flight->lock, of_flight_lock);
    }
    return next;
}

/* The times in the heap stay as they are when a waiter leaves or a deadline is renewed. */
static int64_t update_next_deadline(struct of_shard *shard) OF_REQUIRES(of_shard_lock)
{
    for (oneflight_load *flight; (flight = first_due(shard));) {
        int64_t next = next_of(flight);
        if (next <= flight->listing.deadline.time)
            break;
        of_flight_table_reschedule(&shard->flights, &flight->listing, next);
    }
    int64_t next = of_heap_earliest(&shard->flights.deadlines);
    of_atomic_store(&shard->flights.next_deadline, next, seq_cst);
    return next;
}

int64_t of_deadlines_next(struct of_loads *loads)
{
    int64_t next = of_line_due(&loads->line);
    for (struct of_shard *shard = of_newest_shard(loads->store); shard; shard = shard->next) {
        if (of_shard_next_deadline(shard) >= next)
            continue;
        of_lock_shard(shard);
        next = of_earlier(next, update_next_deadline(shard));
        of_unlock_shard(shard);
    }
    return next;
}
