/*
 * A flight's way from its leader to its loader:
 *
 *   leader ─► gate, if over max_loads ─► this thread, the pool or a queue ─► interceptor, if any
 *                                               ▲──────────── proceed ───────────┘  └─► loader
 *
 * These functions take a flight together with its task's siblings, which are loads for one call of
 * the batch loader. Whoever has a flight in hand either passes it on or finishes it. The caller
 * must hold something that keeps the cache alive, unless it is running a task.
 */
#ifndef OF_FLIGHT_START_H
#define OF_FLIGHT_START_H

#include "flight/flight.h"

/* What a leader does first, with no lock held: retains the input and has the deadline watched. If
 * that fails it finishes the flight and returns false. */
bool of_flight_prepare(oneflight_load *flight, const oneflight_request *request);

enum of_departure {
    /* On a loader thread even if it does not block. For a thread that is about to sleep inside a
     * loader: what ran on top of that loader could not wait for it. */
    OF_ELSEWHERE,
    OF_DETACHED,    /* a nonblocking loader runs here, and its exceptions are nobody's */
    OF_FOR_CALLER,  /* they are the caller's */
    OF_CALLER_LOADS /* and the caller offers its thread to a blocking loader as well */
};

void of_flights_depart(struct of_task *first, enum of_departure departure);

/* The task's `run`, and the pool's `refuse` for flights that are called off or lack resources. */
void of_flights_run(struct of_task *first);
void of_flights_refuse(struct of_task *first);

/* Starts what the gate lets through. Loads that finish at once would make this recurse as deep as
 * the backlog is long, so an inner call leaves the work to the outer one. */
void of_flights_let_through(struct of_tower *tower);

/* Does that work now, for a thread that is about to hold up such an outer call. */
void of_flights_hand_over(struct of_tower *tower);

/* For a get that has joined: the flight is at least this pressing from now on. */
void of_flight_promote(oneflight_load *flight, enum of_priority priority);

/* For a flight that has ended: keeps it out of the backlogs, and takes it in hand if it is in one.
 */
bool of_flight_withdraw(oneflight_load *flight);

#endif
