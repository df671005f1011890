/*
 * A flight's way from its leader to its loader:
 *
 *   leader ─► the line, if it must wait ─► a thread (dispatch.h) ─► interceptor, if any ─► loader
 *                  ▲─────────────────────── proceed ────────────────────┘
 *
 * No lock is held for any of these.
 */
#ifndef OF_FLIGHT_RUN_H
#define OF_FLIGHT_RUN_H

#include "flight/dispatch.h"
#include "flight/finish.h"

/* Without a timer thread, blocking gets still time out, and the next lead tries again. */
OF_INLINE void of_flight_watch_deadline(oneflight_load *flight)
{
    of_alarm_request(&of_flight_store(flight)->deadline_alarm, of_flight_deadline(flight));
}

/* What a leader does first: retains the input and has the deadline watched. Gives OK if the flight
 * is still the caller's, PENDING if it is held back, and ENOMEM if it has failed. */
oneflight_status of_flight_prepare(oneflight_load *flight, const oneflight_request *request);

/* Starts a prepared flight with its ticket's siblings, which are loads for one call, or queues
 * them.
 */
void of_flights_start(struct of_ticket *first, enum of_where where);

/* Runs the loader on the leader's thread, under the leader's reference. cache/get.c says what is
 * `plain`. */
void of_flight_run_here(struct of_leader *leader, bool plain);

/* Makes one call, on this thread, with a flight and its ticket's siblings. If their tickets have a
 * refusal it finishes them instead. `for_caller` says that the call comes straight from the get
 * that wants it, which also wants its exceptions. */
void of_flights_run(struct of_ticket *first, bool for_caller);

/* Passes intercepted loads on to their loaders. NULL and loads at any other stage are ignored. */
void of_flights_proceed(oneflight_load *const *loads, size_t count);

#endif
