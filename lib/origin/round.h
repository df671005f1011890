/*
 * A round is a run of call reports that the controller judges together. This file sums them up, and
 * says how far the sum can be trusted.
 *
 * A latency is the base-2 logarithm of a duration in nanoseconds, so a difference of 1 means twice
 * as slow. The mean of latencies is the geometric mean of the durations, which a few dear queries
 * hardly move, whereas a queue at the origin slows every call and moves it fully.
 */
#ifndef OF_ORIGIN_ROUND_H
#define OF_ORIGIN_ROUND_H

#include "origin/call_report.h"

struct of_round {
    size_t calls; /* those that succeeded or timed out, which the sums are over */
    size_t binding, full, timed_out;
    size_t refused; /* calls that failed at once while loads were queueing */
    double latencies, running, keys;
    double last_latency, squared_steps;
    int64_t first_end, last_end;
};

/* What a round has shown. */
struct of_reading {
    double latency;
    double variance;      /* of one call's latency */
    double error;         /* the standard error of `latency` */
    double running, keys; /* the means over its calls */
    double turns;         /* how many calls each permit has made */
};

double of_latency_of(const struct of_call_report *call);

void of_round_add(struct of_round *round, const struct of_call_report *call, double latency);

/* The round must have two calls. `variance` is that of the round before it, or 0. */
struct of_reading of_round_read(const struct of_round *round, double variance);

#endif
