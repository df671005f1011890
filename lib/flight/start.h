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
    OF_DETACHED,    /* the loader's exceptions are nobody's */
    OF_FOR_CALLER,  /* they are the caller's, if it is a nonblocking one and so runs here */
    OF_CALLER_LOADS /* and the caller offers its thread to a blocking one as well */
};

void of_flights_depart(struct of_task *first, enum of_departure departure);

/* The task's `run` and the pool's `refuse`. */
void of_flights_run(struct of_task *first);
void of_flights_refuse(struct of_task *first);

/* Starts what the gate lets through. Loads that finish at once would make this recurse as deep as
 * the backlog is long, so an inner call leaves the work to the outer one, unless `now` is set. */
void of_flights_let_through(struct of_tower *tower, bool now);

/* For a get that has joined: the flight is at least this pressing from now on. */
void of_flight_promote(oneflight_load *flight, enum of_priority priority);

/* For a flight that has ended: keeps it out of the backlogs, and takes it in hand if it is in one.
 */
bool of_flight_withdraw(oneflight_load *flight);

#endif
