/*
 * The controller keeps a short queue at the origin: long enough that it never idles, and too short
 * to cost it much. Calls that take `r` times as long as they do without a queue (the "base") show
 * that the origin could have done the same work with one `r`-th as many at once. So after each
 * round the limit moves toward
 *
 *     calls at once * tolerance / r.
 *
 * All processes that share the origin see the same `r`, so they back off together. The formula
 * starts from the calls that were running and not from the limit, so late reports repeat a
 * correction and do not compound it.
 *
 * The hard part is the base, because a more distant origin and other processes' queue look alike.
 * Whoever takes that queue for distance lengthens it, and then the next process does the same. So
 * the base falls freely, and rises in only three ways:
 *
 * 1. While no loads queue here, it follows the latency slowly.
 * 2. When the origin delivers less than it once did with ease, it has changed, since more demand
 *    from processes like this one cannot cause that. The limit is cut until the latency stops
 *    falling, and the base is what remains ("rebasing").
 * 3. While loads queue, the limit is halved for a moment now and then ("checking"). That happens at
 *    round times of day, so that all processes drain the origin's queue together. If that does not
 *    lower the latency, the storm has brought dearer queries.
 */
#include "origin/controller.h"

#include "origin/logarithm.h"
#include "sys/clock.h"

#define FIRST_LIMIT 8.0
/* The most that a round multiplies the calls by. It takes two durations to see the effect. */
#define FASTEST_GROWTH 4.0
/* Without a queue, the limit settles at this many times the running calls, plus one. That leaves
 * room for chance, and keeps the first moment of a storm small. */
#define HEADROOM 3.0
/* A shorter silence holds nobody up for long, and may be a pause of this process. */
#define LEAST_PATIENCE (100.0 * ONEFLIGHT_MILLISECOND)

/* The rest are differences of latency, in which 0.1 is 7%. */
#define PRECISE 0.08 /* the standard error of a round that is good enough to move the base */
#define SLIGHT 0.15
#define MARKED 0.3
#define GROSS 2.0

#define NO_RATE (-1000.0)

/* The periods of checks, as logarithms of calls' durations. A base that a calm spell has confirmed
 * is left alone for longer than one that was taken under load. */
#define UNSURE_PERIOD 5.0
#define SURE_PERIOD 8.0
#define LONGEST_PERIOD 12.0

enum {
    FIRST_BASE_CALLS = 64,
    FEWEST_CALLS = 6,
    FEWEST_CALLS_WHEN_CUT = 3,
    FEWEST_CALM_CALLS = 32,
    MOST_CALM_CALLS = 1024
};

/* ---- What a reading means ---- */

static double excess_of(const struct of_controller *controller, const struct of_reading *reading)
{
    return reading->latency - of_baseline_for(&controller->base, reading->keys);
}

/* The excess to aim for. It is higher for a process with few calls, so that one with many gives way
 * first and the shares even out. */
static double tolerance_of(const struct of_reading *reading)
{
    return of_log2(1.12 + 0.35 / of_square_root(reading->running));
}

/* By Little's law. */
static double rate_of(const struct of_reading *reading, double running)
{
    return of_log2(running * reading->keys) - reading->latency;
}

/* Near 1 for a precise reading and near 0 for a noisy one. */
static double weight_of(const struct of_reading *reading)
{
    return 1 / (1 + reading->error * reading->error / 0.01);
}

static bool spans(const struct of_round *round, const struct of_reading *reading, double durations)
{
    return (double)of_time_until(round->last_end, round->first_end) >=
           durations * of_exp2(reading->latency);
}

static bool most_of(const struct of_round *round, size_t calls)
{
    return calls > round->calls / 2;
}

/* ---- The limit and the base ---- */

static bool is_least(const struct of_controller *controller)
{
    return of_controller_limit(controller) == controller->min_calls;
}

static void set_limit(struct of_controller *controller, double limit)
{
    controller->limit =
        of_clamp(limit, (double)controller->min_calls, (double)controller->max_calls);
}

static void set_base(struct of_controller *controller, double latency,
                     const struct of_reading *reading)
{
    controller->has_base = true;
    controller->base = of_baseline_at(latency, reading->keys, reading->variance);
}

static void move_base(struct of_controller *controller, double change,
                      const struct of_reading *reading)
{
    of_baseline_move(&controller->base, reading->keys, change, reading->variance);
}

/* The first calls to return are the quick ones. Where calls differ much, that would make the base
 * far too low, so a short first round is passed over. */
static bool take_first_base(struct of_controller *controller, const struct of_reading *reading)
{
    double spread = of_square_root(reading->variance);
    if (spread > 0.1 && !controller->warmed_up && !spans(&controller->round, reading, 4)) {
        controller->warmed_up = true;
        return false;
    }
    set_base(controller, reading->latency + reading->error, reading);
    controller->base_ceiling = controller->base.latency + 1;
    /* Calls that all take equally long spend their time on the way, and not in a queue. Such an
     * origin needs many calls at once, and each round that it takes to get there is long. */
    if (spread <= 0.1 && controller->round.binding > 0 && controller->round.full > 0)
        set_limit(controller, controller->limit * 2 * FASTEST_GROWTH);
    return true;
}

/* The first base may rest on a handful of calls, so the next rounds are averaged into it, as long
 * as most of their calls have met no queue here. */
static void refine_first_base(struct of_controller *controller, const struct of_reading *reading)
{
    const struct of_round *round = &controller->round;
    if (controller->base_calls >= FIRST_BASE_CALLS)
        return;
    controller->base_calls += round->calls;
    if (most_of(round, round->binding))
        controller->base_calls = FIRST_BASE_CALLS;
    else if (controller->base_calls > round->calls)
        controller->base.latency +=
            excess_of(controller, reading) * (double)round->calls / (double)controller->base_calls;
}

/* ---- Cutting the limit to see the base ---- */

/* The period grows with the time for which loads have queued. It is a power of two, so processes
 * that disagree on it still meet at the longer one's checks. */
static void schedule_check(struct of_controller *controller, const struct of_reading *reading)
{
    int64_t now = controller->round.last_end;
    double age = of_log2((double)of_time_until(now, controller->queueing_since));
    double bits = of_clamp(age, reading->latency + controller->shortest_period,
                           reading->latency + LONGEST_PERIOD);
    uint64_t period = UINT64_C(1) << (int)of_clamp(bits, 20, 42);
    uint64_t wait = period - ((uint64_t)now + (uint64_t)controller->clock_offset) % period;
    controller->next_check = of_time_add(now, (int64_t)(wait < period / 4 ? wait + period : wait));
}

/* Halves the calls between one and three times. */
static void cut(struct of_controller *controller, const struct of_reading *reading,
                enum of_controller_state state, double halvings)
{
    controller->state = state;
    controller->before_cut = *reading;
    controller->cut_at = controller->round.last_end;
    /* Again the quick calls return first, and would make the base too low. */
    controller->calls_to_skip = reading->running * of_least(reading->variance, 8);
    /* Half of an odd number is to round down. */
    double calls = reading->running / of_exp2(of_clamp(halvings, 1, 3)) - 0.1;
    set_limit(controller, of_least(controller->limit, calls));
}

/* Whether a check has shown an excess that is no queue. Other processes that have missed the check
 * can fake that, so it is believed only once in a storm. */
static bool shows_new_base(const struct of_controller *controller, const struct of_reading *reading)
{
    double excess = excess_of(controller, reading);
    if (controller->has_rebased)
        return false;
    if (controller->before_cut.running < 2.5)
        return excess > GROSS;
    double before =
        of_most(controller->mean_excess, excess_of(controller, &controller->before_cut));
    double depth = of_log2(controller->before_cut.running / reading->running);
    return excess - reading->error > MARKED &&
           before - excess < (excess > GROSS ? depth / 3 : SLIGHT);
}

/* Returns whether the base was markedly too high. */
static bool end_check(struct of_controller *controller, const struct of_reading *reading)
{
    /* The excess that remains may be the queue of other processes. So frequent checks make up only
     * for chance, and rare ones add little to what is tolerated. */
    double excess = excess_of(controller, reading);
    double rise = controller->base_ceiling - controller->base.latency;
    double age = (double)of_time_until(controller->cut_at, controller->queueing_since);
    if (of_log2(age) >= controller->before_cut.latency + SURE_PERIOD)
        rise = of_most(rise, of_most(excess - tolerance_of(reading), 0) + SLIGHT);
    double change = excess < 0 ? of_least(excess + reading->error, 0) : of_clamp(rise, 0, excess);
    move_base(controller, change, reading);
    controller->base_ceiling =
        of_least(controller->base_ceiling, controller->base.latency + 3 * reading->error);
    return change < -MARKED;
}

static void end_rebasing(struct of_controller *controller, const struct of_reading *reading)
{
    /* A base that is too low starves the origin, which is worse than a slightly longer queue. */
    set_base(controller, reading->latency + reading->error / 2, reading);
    controller->base_ceiling = controller->base.latency + 2 * reading->error;
    controller->has_rebased = true;
}

static void judge_cut(struct of_controller *controller, const struct of_reading *reading)
{
    const struct of_reading *before = &controller->before_cut;
    bool rebasing = controller->state == OF_CONTROLLER_REBASING;
    double excess = excess_of(controller, reading), tolerance = tolerance_of(reading);
    double depth = of_log2(before->running / reading->running);
    double relief = excess_of(controller, before) - excess;

    /* If the cut has helped, and not by arriving at the known base, some queue may be left. */
    bool off_base = rebasing ? excess > tolerance : excess + reading->error < -MARKED;
    if (off_base && relief > depth / 3 + reading->error && controller->round.binding > 0 &&
        !is_least(controller)) {
        cut(controller, reading, controller->state, relief > 0.8 * depth ? excess : 1);
        return;
    }

    rebasing |= shows_new_base(controller, reading);
    if (rebasing)
        end_rebasing(controller, reading);
    bool changed = rebasing || end_check(controller, reading);
    controller->mean_excess = 0;
    controller->state = OF_CONTROLLER_STEERING;
    if (rebasing || controller->proven_rate <= NO_RATE)
        controller->proven_rate = rate_of(reading, reading->running / 2);
    if (changed) {
        controller->shortest_period = UNSURE_PERIOD;
        controller->queueing_since = controller->round.last_end;
    }
    schedule_check(controller, reading);

    double knee = of_most(reading->running, before->running / of_exp2(of_most(relief, 0)));
    if (rebasing && relief < SLIGHT && depth > 0.5) {
        /* The origin has only moved away, and needs more calls for the same work. */
        controller->knee = 0;
        set_limit(controller, 2 * knee);
        return;
    }
    if (changed)
        controller->knee = knee;
    set_limit(controller, of_least(before->running, knee * of_exp2(tolerance)));
}

/* ---- Steering ---- */

/* No load has queued, so the limit had no effect. It must not grow now: a storm would find it high.
 */
static void judge_calm(struct of_controller *controller, const struct of_reading *reading)
{
    const struct of_round *round = &controller->round;
    bool comparable =
        reading->keys < 2 * controller->base.keys && 2 * reading->keys > controller->base.keys;
    set_base(controller, comparable ? controller->base.latency : reading->latency, reading);
    double excess = excess_of(controller, reading);
    /* An overload builds its queue much faster than the base may rise here. */
    controller->base.latency +=
        excess < -3 * reading->error ? excess / 2 : of_least(excess * weight_of(reading) / 4, 0.02);
    if (excess < tolerance_of(reading)) {
        /* The reports are a sample, so counting them is right only at low rates. At high ones the
         * calls that each found running tell the rate. */
        double span = (double)of_time_until(round->last_end, round->first_end);
        double counted = span > 0 ? of_log2(round->keys / span) : NO_RATE;
        controller->proven_rate = of_most(counted, rate_of(reading, reading->running - 1));
        controller->knee *= 0.75;
    }
    double enough = HEADROOM * reading->running + 1;
    if (enough < controller->limit)
        set_limit(controller, controller->limit + (enough - controller->limit) / 4);
    controller->shortest_period = SURE_PERIOD;
    controller->base_ceiling = controller->base.latency + reading->error;
    controller->queueing = controller->has_rebased = controller->has_checked_batches = false;
    controller->mean_excess = 0;
}

/* Only the average lowers the base. The lowest of many noisy rounds would be far too low. */
static void lower_base(struct of_controller *controller, const struct of_reading *reading)
{
    double change = controller->mean_excess + PRECISE;
    if (change >= 0)
        return;
    move_base(controller, change, reading);
    controller->mean_excess -= change;
    if (change < -MARKED && controller->shortest_period > UNSURE_PERIOD) {
        controller->shortest_period = UNSURE_PERIOD;
        controller->queueing = false;
    }
}

/* With no queue at the origin, the formula would add only the tolerance. So the limit returns to
 * the knee at once, is careful near it, and speeds up the farther it has left it behind. */
static double search_goal(const struct of_controller *controller, double running)
{
    double knee = of_most(controller->knee, 1 / FASTEST_GROWTH);
    return running * of_least(of_most(knee / running, running / knee), FASTEST_GROWTH);
}

static void steer(struct of_controller *controller, const struct of_reading *reading, double excess)
{
    double tolerance = tolerance_of(reading), room = tolerance - excess, error = reading->error;
    if (room + error < 0)
        controller->knee = reading->running / of_exp2(excess);
    /* The limit goes all the way to its goal only if noise cannot explain the difference. */
    double trust = room * room / (room * room + 4 * error * error + 0.05);
    trust = of_most(trust, weight_of(reading) / 2);

    double goal = reading->running * of_exp2(of_clamp(room, -3, 1));
    if (room < 0) {
        goal = of_least(goal, controller->limit);
    } else {
        bool full = most_of(&controller->round, controller->round.full);
        if (excess < 0.4 * tolerance && room > error) {
            goal = of_most(search_goal(controller, reading->running),
                           of_most(goal, reading->running + 1));
            trust = controller->knee < 1 ? of_most(trust, weight_of(reading)) : trust;
        }
        /* A call that had room for more keys has emptied the queue, so more calls would only make
         * the batches smaller. A few are still worth it, or each load would wait a whole call. */
        goal = of_most(full ? goal : of_least(goal, HEADROOM + 1), controller->limit);
    }
    set_limit(controller, controller->limit * of_exp2(of_log2(goal / controller->limit) * trust));
}

/* Full batches that take much longer than the calls of the base may have dear keys, or may be in
 * each other's way. In the latter case fewer and bigger ones would do far more, so a check has to
 * tell. */
static bool may_hide_a_queue(const struct of_controller *controller,
                             const struct of_reading *reading)
{
    return !controller->has_checked_batches && reading->running >= 2.5 &&
           most_of(&controller->round, controller->round.full) &&
           reading->keys >= 2 * controller->base.keys &&
           reading->latency - controller->base.latency > GROSS &&
           /* That could be a queue only if the calls are not slower than running them in turn. */
           reading->latency - controller->base.latency < of_log2(2 * reading->running);
}

static void judge_queueing(struct of_controller *controller, const struct of_reading *reading)
{
    const struct of_round *round = &controller->round;
    double excess = excess_of(controller, reading);
    controller->mean_excess += (excess - controller->mean_excess) * weight_of(reading) / 2;
    /* Batches with room to spare vary too much in size to say what a key costs. */
    if (!most_of(round, round->full)) {
        controller->mean_excess = of_most(controller->mean_excess, 0);
        if (reading->keys < 2 * controller->base.keys)
            controller->base =
                of_baseline_at(controller->base.latency, controller->base.keys, reading->variance);
    }
    lower_base(controller, reading);
    if (!controller->queueing) {
        controller->queueing = true;
        controller->queueing_since = round->last_end;
        schedule_check(controller, reading);
    }
    if (may_hide_a_queue(controller, reading)) {
        controller->has_checked_batches = true;
        cut(controller, reading, OF_CONTROLLER_CHECKING, 2);
        return;
    }
    if (excess - reading->error > tolerance_of(reading) &&
        rate_of(reading, reading->running) + 2 * reading->error <
            controller->proven_rate - MARKED) {
        /* A cut to a handful of calls would take long to judge. */
        cut(controller, reading, OF_CONTROLLER_REBASING, of_log2(reading->running / 8));
        return;
    }
    if (is_least(controller) && !controller->has_rebased && excess > GROSS &&
        reading->running < controller->limit + 0.5) {
        /* The limit can go no lower, so the check only waits for other processes to come down. */
        cut(controller, reading, OF_CONTROLLER_CHECKING, 1);
        controller->calls_to_skip = 2 * FEWEST_CALLS * controller->limit;
        return;
    }
    steer(controller, reading, excess);
    if (round->last_end < controller->next_check || !most_of(round, round->binding))
        return;
    /* A check costs throughput, and is of use only where the latency holds the limit back.
     * Batches with room to spare are meeting the demand. */
    if (most_of(round, round->full) && controller->knee > 0 && controller->mean_excess > PRECISE)
        cut(controller, reading, OF_CONTROLLER_CHECKING, 1);
    else
        schedule_check(controller, reading);
}

/* ---- Rounds ---- */

static bool is_complete(const struct of_controller *controller, const struct of_reading *reading)
{
    const struct of_round *round = &controller->round;
    if (round->binding == 0) {
        /* A quiet process must have some base before its first storm. */
        bool enough = !controller->has_base ||
                      (round->calls >= FEWEST_CALM_CALLS && reading->error <= PRECISE);
        return round->calls >= MOST_CALM_CALLS || (enough && spans(round, reading, 8));
    }
    /* Every permit has had a turn, or several if calls differ, so that the slow ones are in it. */
    if (reading->turns < 1 + of_least(reading->variance, 8))
        return false;
    if (controller->state == OF_CONTROLLER_STEERING)
        return true;
    /* A cut lasts until its reading is precise, has taken too long, or shows plain relief. */
    return reading->error <= PRECISE ||
           (reading->turns >= 8 &&
            (double)round->calls >= 8 * (1 + of_least(reading->variance, 3))) ||
           controller->before_cut.latency - reading->latency - 3 * reading->error > 0.5;
}

static void judge(struct of_controller *controller, const struct of_reading *reading)
{
    const struct of_round *round = &controller->round;
    if (most_of(round, round->timed_out)) {
        /* These durations show only the timeout, so they must not become the base. */
        set_limit(controller, of_least(controller->limit, reading->running / 4));
        controller->state = OF_CONTROLLER_STEERING;
        return;
    }
    if (!controller->has_base && !take_first_base(controller, reading))
        return;
    refine_first_base(controller, reading);
    if (controller->state != OF_CONTROLLER_STEERING)
        judge_cut(controller, reading);
    else if (round->binding == 0)
        judge_calm(controller, reading);
    else
        judge_queueing(controller, reading);
}

/* Adds the call to the round, unless it would mislead. */
static bool add_to_round(struct of_controller *controller, const struct of_call_report *call)
{
    struct of_round *round = &controller->round;
    bool is_cut = controller->state != OF_CONTROLLER_STEERING;
    if (is_cut && call->started_at < controller->cut_at)
        return false;
    double latency = of_latency_of(call);
    if (call->failed && !call->timed_out) {
        /* A failure that takes half the base or more has had its query run, and is the key's own.
         * Without a queue successes are only sampled, so the refusals would be too many. */
        round->refused += call->binding && latency < controller->base.latency - 1;
        return false;
    }
    /* A call that timed out because it started late says nothing about the origin. */
    if (call->timed_out && controller->has_base &&
        latency < of_baseline_for(&controller->base, of_most((double)call->keys, 1)) + MARKED)
        return false;
    if (is_cut && controller->calls_to_skip >= 1) {
        controller->calls_to_skip--;
        return false;
    }
    /* A storm must not wait for a long, calm round to end, nor be averaged with it. */
    if (call->binding && round->binding == 0 && round->calls >= FEWEST_CALLS)
        *round = (struct of_round){0};
    of_round_add(round, call, latency);
    return round->calls >= (is_cut ? FEWEST_CALLS_WHEN_CUT : FEWEST_CALLS);
}

void of_controller_init(struct of_controller *controller, size_t min_calls, size_t max_calls)
{
    *controller = (struct of_controller){.min_calls = min_calls,
                                         .max_calls = max_calls,
                                         .proven_rate = NO_RATE,
                                         .shortest_period = UNSURE_PERIOD};
    set_limit(controller, FIRST_LIMIT);
}

void of_controller_align(struct of_controller *controller, int64_t offset)
{
    controller->clock_offset = offset;
}

void of_controller_observe(struct of_controller *controller, const struct of_call_report *call)
{
    controller->patience = 0;
    if (!call->failed || call->timed_out) {
        double duration = (double)of_time_until(call->ended_at, call->started_at);
        controller->recent_duration += (duration - controller->recent_duration) / 16;
        controller->recent_keys += ((double)call->keys - controller->recent_keys) / 16;
    }
    if (!add_to_round(controller, call))
        return;
    struct of_reading reading = of_round_read(&controller->round, controller->variance);
    if (!is_complete(controller, &reading))
        return;
    controller->variance = reading.variance;
    judge(controller, &reading);
    controller->round = (struct of_round){0};
}

/* A few very slow calls can hold all the permits of a small limit, and then no report comes that
 * could raise it. So silence raises it too, but ever more slowly, since the origin may be hanging.
 */
int64_t of_controller_wait(struct of_controller *controller, int64_t now)
{
    if (controller->patience == 0) {
        controller->patience =
            (int64_t)of_clamp(8 * controller->recent_duration, LEAST_PATIENCE, ONEFLIGHT_HOUR);
    } else if (now >= controller->rise_at) {
        set_limit(controller, controller->limit * 1.25 + 1);
        controller->patience = of_earlier(2 * controller->patience, ONEFLIGHT_HOUR);
    } else {
        return controller->rise_at;
    }
    controller->rise_at = of_time_add(now, controller->patience);
    return controller->rise_at;
}

size_t of_controller_limit(const struct of_controller *controller)
{
    /* A double cannot hold the largest sizes exactly, so the bounds apply once more. */
    double rounded = controller->limit + 0.5;
    if (rounded >= (double)controller->max_calls)
        return controller->max_calls;
    return (size_t)rounded > controller->min_calls ? (size_t)rounded : controller->min_calls;
}

/* A call may take its base and a sixth of the time beyond, and under half in all, because its loads
 * have queued, and calls vary. The size assumes that the duration is in proportion to the keys. If
 * keys are cheaper than that, the next calls show it, and the size grows again. */
size_t of_controller_batch_size(const struct of_controller *controller, size_t most,
                                oneflight_duration load_timeout)
{
    double timeout = (double)load_timeout;
    double fixed = of_least(of_exp2(controller->base.latency), timeout / 3);
    double allowed = (fixed + (timeout - fixed) / 6) * controller->recent_keys;
    if (controller->recent_duration * (double)(most - 1) <= allowed)
        return most;
    return 1 + (size_t)(allowed / controller->recent_duration);
}
