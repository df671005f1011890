/* Makes an event of the end of a flight, for a cache that is observed. */
#ifndef OF_FLIGHT_REPORT_H
#define OF_FLIGHT_REPORT_H

#include "flight/waiter.h"
#include "store/observe.h"

/* The observer is not told of the loads that it leads itself. The leader's thread calls this before
 * another thread can end the flight. */
static inline void of_flight_note_leader(oneflight_load *flight) OF_REQUIRES(of_shard_lock)
{
    struct of_store *store = of_flight_store(flight);
    if (of_observed(store) && of_in_observer(store))
        of_listing_mark(&flight->listing, OF_LED_BY_OBSERVER);
}

/* Comes after the outcome is stored, and before it is handed on. `is_finishing` says that the
 * caller has the flight, and so may read what its loader has set. No lock may be held. */
void of_report_load(const oneflight_load *flight, const struct of_ending *ending,
                    bool is_finishing);

#endif
