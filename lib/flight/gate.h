/*
 * max_loads and max_queued_loads. A flight is admitted under its shard's lock, so that a get which
 * is refused leaves no trace, but enters the backlog only when its leader has prepared it.
 */
#ifndef OF_FLIGHT_GATE_H
#define OF_FLIGHT_GATE_H

#include "flight/flight.h"

/* Gives the flight a slot or a reservation, if there is a limit. False if the backlog is full. */
bool of_gate_admit(oneflight_load *flight, enum of_priority priority);

/* Turns the reservations of a flight and its siblings into places in the backlog. Returns those
 * that have ended meanwhile, for the caller to drop. */
struct of_task *of_gate_enter(struct of_tower *tower, struct of_task *first);

/* Gives up the flight's slot or reservation. */
void of_gate_leave(oneflight_load *flight);

/* The next flights that may start, now holding slots; NULL if there are none. Whoever enters,
 * leaves or promotes has to see to it that this is called until then. */
struct of_task *of_gate_next(struct of_tower *tower);

void of_gate_promote(oneflight_load *flight);
bool of_gate_withdraw(oneflight_load *flight);

#endif
