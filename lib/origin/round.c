/* The statistics of a round of calls. */
#include "origin/round.h"

#include "origin/logarithm.h"
#include "sys/clock.h"

/* Differences of a few microseconds come from this process and say nothing about the origin. This
 * also gives a latency to calls under a clock that stands still. */
#define NOISE_NANOSECONDS 10e3
/* The variance of the round before counts as much as this many calls. */
#define PRIOR_CALLS 8.0

double of_latency_of(const struct of_call_report *call)
{
    return of_log2((double)of_time_until(call->ended_at, call->started_at) + NOISE_NANOSECONDS);
}

void of_round_add(struct of_round *round, const struct of_call_report *call, double latency)
{
    if (round->calls++ == 0) {
        round->first_end = call->ended_at;
        round->last_latency = latency;
    }
    double step = latency - round->last_latency;
    round->squared_steps += step * step;
    round->last_latency = latency;
    round->last_end = call->ended_at;
    round->latencies += latency;
    round->running += (double)call->running;
    round->keys += (double)call->keys;
    round->binding += call->binding;
    round->full += call->full;
    round->timed_out += call->timed_out;
}

struct of_reading of_round_read(const struct of_round *round, double variance)
{
    double calls = (double)round->calls, prior = variance > 0 ? PRIOR_CALLS : 0;
    struct of_reading reading = {.latency = round->latencies / calls,
                                 .running = of_most(round->running / calls, 1),
                                 .keys = of_most(round->keys / calls, 1)};
    /* The variance comes from the steps between successive calls, so that an origin which has just
     * changed does not pass for a noisy one. */
    reading.variance = (round->squared_steps / 2 + variance * prior) / (calls - 1 + prior);
    double refusals = (double)round->refused / (calls + (double)round->refused);
    reading.error = of_square_root((reading.variance + 2 * refusals) / calls);
    reading.turns = calls / reading.running;
    /* Some origins refuse what others would queue. Each success is charged for the calls that it
     * took, so refusals look like slowness. Those that fewer calls do not cure end up in the base.
     */
    reading.latency += of_least(of_log2(1 + (double)round->refused / calls), 2);
    return reading;
}
