/* Reports the loads of an observed cache as events. */
#include "flight/report.h"

static unsigned flags_of_load(const oneflight_load *flight, const struct of_ending *ending)
{
    return (ending->outcome.expires_at > ending->time ? OF_EVENT_STORED : 0U) |
           (of_flight_is(flight, OF_BEATEN) ? OF_EVENT_BEATEN : 0U) |
           (of_is_refresh(flight) ? OF_EVENT_REFRESH : 0U) |
           (flight->terms.cause == OF_REFRESH_BY_PROGRAM ? OF_EVENT_REQUESTED : 0U) |
           (of_flight_is(flight, OF_LED_BY_OBSERVER) ? OF_EVENT_BY_OBSERVER : 0U);
}

void of_report_load(const oneflight_load *flight, const struct of_ending *ending, bool is_finishing)
{
    const struct of_outcome *outcome = &ending->outcome;
    struct of_event event = {.kind = OF_EVENT_LOAD};
    if (outcome->value && ending->own_status == ONEFLIGHT_OK) {
        event = of_event_of(OF_EVENT_LOAD, outcome->value);
        event.cost = of_cost_decode(*of_entry_cost(outcome->value));
    }
    event.flags = flags_of_load(flight, ending);
    event.status = ending->own_status;
    event.key = flight->listing.key.data;
    event.key_size = flight->listing.key.size;
    event.time = ending->time;
    event.duration = of_time_until(ending->time, flight->terms.led_at);
    /* A larger cache, or one with other timing, might have stored what this one did not. */
    event.ttl = event.flags & OF_EVENT_STORED ? of_time_until(outcome->expires_at, ending->time)
                                              : of_later(ending->ttl, 0);
    if (is_finishing) {
        event.loader_time = of_later(flight->draft.loader_time, 0);
        event.tagged_load = flight;
    } else if (!of_flight_is_queued(flight)) {
        event.loader_time = event.duration; /* only the loader's thread knows when it started */
    }
    of_report(of_flight_store(flight), &event);
}
