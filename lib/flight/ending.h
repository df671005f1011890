/*
 * The one way in which a flight ends. Whoever finds it still listed under the shard's lock decides
 * its outcome, and records that and unlists it in the same step, so that a get finds the flight or
 * its value and never neither. Only then are the waiters told.
 *
 * None of these is called with a lock held.
 */
#ifndef OF_FLIGHT_ENDING_H
#define OF_FLIGHT_ENDING_H

#include "flight/flight.h"

/* Finishes a flight that the caller has moved to OF_FINISHED, or lets its hook do so. `message`
 * explains an error for which the loader recorded none. */
void of_flight_conclude(oneflight_load *flight, oneflight_status status, const char *message);

/* Finishes a flight in hand whose loader is not going to run. */
void of_flight_drop(oneflight_load *flight, oneflight_status status);

/* Ends a flight that is overdue at `now`, or whose cache is closed, unless it has ended. The caller
 * holds a reference. */
void of_flight_abort(oneflight_load *flight, int64_t now);

#endif
