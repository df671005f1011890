/*
 * The one way in which a flight ends. Whoever finds it not yet ended under the shard's lock decides
 * its outcome, and stores that in the same step, so that a get finds the flight or its value and
 * never neither. Only then are the waiters told.
 *
 * None of these is called with a lock held.
 */
#ifndef OF_FLIGHT_FINISH_H
#define OF_FLIGHT_FINISH_H

#include "flight/flight.h"

/* A leader that runs the loader itself. If that finishes a flight which is still alone, the outcome
 * goes straight to `result`, and `flight` becomes NULL. */
struct of_leader {
    oneflight_load *flight;
    oneflight_result *result;
};

/* Finishes a flight that the caller has moved to OF_FINISHED, or lets its hook do so. `message`
 * explains an error for which the loader recorded none. `leader` is NULL on any other thread. */
void of_flight_finish(oneflight_load *flight, oneflight_status status, const char *message,
                      struct of_leader *leader);

/* The same for a flight that was led as a plain miss (cache/get.c). If its loader has done more
 * than set a value, or anything else has happened to it, this returns false and of_flight_finish
 * has to follow. */
bool of_flight_finish_plain(oneflight_load *flight, oneflight_status status,
                            struct of_leader *leader);

/* Finishes a flight that the caller has, and whose loader is not going to run. Its waiters receive
 * `reason`, unless its deadline or close has come first. */
void of_flight_refuse(oneflight_load *flight, oneflight_status reason);

/* Ends the flight with `reason`, unless it has ended or its deadline or close has come first. With
 * OK it ends only for those two. Either way, this answers the waiters whose own time is up at
 * `now`. The caller holds a reference. */
void of_flight_end_early(oneflight_load *flight, int64_t now, oneflight_status reason);

/* The one way in which a deadline takes effect, whichever thread notices it. */
static inline void of_flight_enforce_deadlines(oneflight_load *flight, int64_t now)
{
    of_flight_end_early(flight, now, ONEFLIGHT_OK);
}

#endif
