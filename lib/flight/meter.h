/*
 * Tells the line and the origin how the calls of loaders go. A flight is metered if it has needed
 * any permit. Each function that returns a bool tells whether the caller has to serve the queue.
 */
#ifndef OF_FLIGHT_METER_H
#define OF_FLIGHT_METER_H

#include "flight/batch.h"
#include "flight/flight.h"

/* What holds the origin's permit for the flight's call. */
static inline struct of_grant *of_call_grant(oneflight_load *flight)
{
    struct of_batch *batch = of_atomic_load(&flight->batch, acquire); /* of_meter_begin_batch */
    return batch ? &batch->grant : &flight->ticket.grant;
}

/* A loader is about to be called with this one load, or with the started loads of the batch. */
void of_meter_begin(oneflight_load *flight);
void of_meter_begin_batch(struct of_batch *batch);

/* The loader has finished the load with this status. */
bool of_meter_end(oneflight_load *flight, oneflight_status status, int64_t now);

/* The flight has ended at its deadline while its loader still has it. */
bool of_meter_time_out(oneflight_load *flight, int64_t now);

/* The flight has finished, whether or not it has started. Gives back all that it holds. */
bool of_meter_release(oneflight_load *flight, int64_t now);

/* Both of_meter_end and of_meter_release, for a plain miss that has succeeded. */
bool of_meter_finish_plain(oneflight_load *flight, int64_t now);

#endif
