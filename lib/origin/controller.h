/*
 * The controller decides how many calls the origin gets at once, and how many keys go into a call.
 * It is a function of the reports that it has seen, and its caller provides the lock. It must see
 * every call that ends while loads are queueing. Of the others a sample is enough.
 */
#ifndef OF_ORIGIN_CONTROLLER_H
#define OF_ORIGIN_CONTROLLER_H

#include "origin/baseline.h"
#include "origin/round.h"

#include <oneflight/oneflight.h>

enum of_controller_state {
    OF_CONTROLLER_STEERING, /* the limit follows the latency */
    OF_CONTROLLER_CHECKING, /* the limit is cut, as a routine test of the base */
    OF_CONTROLLER_REBASING  /* the limit is cut, because the origin seems to have changed */
};

/* Latencies are logarithms, as round.h explains, and so is the rate. */
struct of_controller {
    size_t min_calls, max_calls;
    double limit; /* between those two; the fraction lets small corrections add up */
    enum of_controller_state state;
    struct of_round round;
    double variance; /* of the last round */

    /* What is known of the origin. */
    bool warmed_up; /* a first round has been passed over */
    bool has_base;
    struct of_baseline base;
    size_t base_calls;   /* that the first base rests on */
    double base_ceiling; /* how high the base may be if chance has misled the controller */
    double proven_rate;  /* keys a nanosecond that the origin has delivered with ease */
    double knee;         /* the calls at once from which it last had a queue; 0 if unknown */
    double mean_excess;  /* a moving average of how far rounds were above the base */

    /* When the base is checked. */
    int64_t clock_offset;
    bool queueing; /* the last round had loads queueing, and the next two fields are valid */
    int64_t queueing_since, next_check;
    double shortest_period;                /* in calls' durations, as a logarithm */
    bool has_rebased, has_checked_batches; /* since the last calm round */

    /* While the limit is cut. */
    int64_t cut_at;
    struct of_reading before_cut;
    double calls_to_skip;

    /* While loads queue and no call ends: the wait for the next rise, or 0, and when it is over. */
    oneflight_duration patience;
    int64_t rise_at;

    /* Moving averages over recent calls, for the size of batches. */
    double recent_duration, recent_keys;
};

void of_controller_init(struct of_controller *controller, size_t min_calls, size_t max_calls);

/* `offset` is what turns the reports' times into the time of day, on which hosts agree. */
void of_controller_align(struct of_controller *controller, int64_t offset);

void of_controller_observe(struct of_controller *controller, const struct of_call_report *call);

/* Says that loads are waiting for the limit, which may raise it. Returns when to say so again if
 * they still are, and no call has ended. */
int64_t of_controller_wait(struct of_controller *controller, int64_t now);

size_t of_controller_limit(const struct of_controller *controller);

/* Between 1 and `most`. */
size_t of_controller_batch_size(const struct of_controller *controller, size_t most,
                                oneflight_duration load_timeout);

#endif
