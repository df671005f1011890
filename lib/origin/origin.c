/* An origin's permits, and the reports by which its controller and breaker change them. */
#include "origin/origin.h"

#define SAMPLE_GAP (2 * ONEFLIGHT_MILLISECOND)

OF_UNCHECKED_LOCKING void of_gate_init(struct of_gate *gate, unsigned generation)
{
    *gate = (struct of_gate){.generation = generation};
    of_mutex_init(&gate->lock);
    of_list_init(&gate->lines);
}

/* Publishes what the controller and the breaker now say. */
static void apply_verdicts(oneflight_origin *origin, int64_t now) OF_REQUIRES(of_gate_lock)
{
    size_t limit = of_controller_limit(&origin->controller);
    size_t spare = origin->max_calls - limit;
    of_permits_set_limit(&origin->permits,
                         limit + (origin->overdue < spare ? origin->overdue : spare));
    atomic_store_explicit(&origin->troubled, !of_breaker_is_quiet(&origin->breaker),
                          memory_order_relaxed);
    of_origin_is_down(origin, now);
}

bool of_origin_is_down(oneflight_origin *origin, int64_t now)
{
    bool down = of_breaker_is_down(&origin->breaker, now);
    of_atomic_store(&origin->down, down, relaxed);
    return down;
}

int64_t of_origin_wait(oneflight_origin *origin, int64_t now)
{
    size_t limit = of_controller_limit(&origin->controller);
    if (limit == origin->max_calls)
        return ONEFLIGHT_FOREVER;
    int64_t again_at = of_controller_wait(&origin->controller, now);
    if (of_controller_limit(&origin->controller) == limit)
        return again_at;
    apply_verdicts(origin, now);
    return now;
}

/* What turns the time of the default clock into the time of day. */
static int64_t offset_to_time_of_day(void)
{
    struct timespec day;
    clock_gettime(CLOCK_REALTIME, &day);
    return day.tv_sec * ONEFLIGHT_SECOND + day.tv_nsec - of_monotonic_now();
}

/* A forked child has none of its parent's calls, but keeps what the parent has learnt. */
OF_UNCHECKED_LOCKING static void forget_parents_calls(struct of_fork_watch *watch)
{
    oneflight_origin *origin = OF_CONTAINER(watch, oneflight_origin, fork_watch);
    of_gate_init(&origin->gate, origin->gate.generation + 1);
    of_permits_init(&origin->permits, of_controller_limit(&origin->controller));
    origin->overdue = origin->queued = 0;
    atomic_store(&origin->retries, 0);
}

OF_UNCHECKED_LOCKING oneflight_origin *of_origin_new(const oneflight_origin_options *options)
{
    oneflight_origin *origin =
        of_fork_setup() ? aligned_alloc(OF_CACHE_LINE, sizeof *origin) : NULL;
    if (!origin)
        return NULL;
    *origin = (oneflight_origin){.max_calls = options->max_calls,
                                 .next_sample_at = INT64_MIN,
                                 .has_breaker = !(options->flags & ONEFLIGHT_ORIGIN_NO_BREAKER),
                                 .clock = {options->clock, options->clock_context},
                                 .fork_watch.in_child = forget_parents_calls};
    of_gate_init(&origin->gate, 0);
    of_controller_init(&origin->controller, options->min_calls, options->max_calls);
    if (!options->clock)
        of_controller_align(&origin->controller, offset_to_time_of_day());
    of_breaker_init(&origin->breaker);
    of_permits_init(&origin->permits, of_controller_limit(&origin->controller));
    of_lock_process();
    of_fork_watch(&origin->fork_watch);
    of_unlock_process();
    return origin;
}

void of_origin_free(oneflight_origin *origin)
{
    of_lock_process();
    of_fork_unwatch(&origin->fork_watch);
    of_unlock_process();
    of_mutex_destroy(&origin->gate.lock);
    free(origin);
}

void of_origin_read_stats(oneflight_origin *origin, oneflight_origin_stats *stats)
{
    int64_t now = of_now(&origin->clock);
    uint64_t calls = atomic_load(&origin->calls);
    OF_LOCK(&origin->gate.lock, of_gate_lock);
    *stats = (oneflight_origin_stats){.struct_size = sizeof *stats,
                                      .limit = of_controller_limit(&origin->controller),
                                      .running = of_permits_taken(&origin->permits),
                                      .queued = origin->queued,
                                      .down = of_breaker_is_down(&origin->breaker, now),
                                      .calls = calls,
                                      .keys = calls + atomic_load(&origin->further_keys),
                                      .failed_calls = origin->failed_calls,
                                      .shed = atomic_load(&origin->shed)};
    OF_UNLOCK(&origin->gate.lock, of_gate_lock);
}

/* The duration of a call that has waited for nested loads says nothing about the origin's load.
 * Nor do probes that time out, which would leave the limit at its least for the origin's return. */
static void learn_from(oneflight_origin *origin, const struct of_grant *grant, unsigned flags,
                       struct of_call_report *call) OF_REQUIRES(of_gate_lock)
{
    /* Calls that hang are no part of the traffic that the limit is about. */
    size_t hung = call->timed_out ? 0 : origin->overdue;
    call->running = grant->running > hung ? grant->running - hung : 1;
    call->full = grant->full;
    call->binding = of_permits_wanted(&origin->permits);
    origin->failed_calls += call->failed;
    atomic_store_explicit(&origin->next_sample_at, of_time_add(call->ended_at, SAMPLE_GAP),
                          memory_order_relaxed);
    if (!(flags & OF_LENDS_CALL) &&
        !(call->failed && of_breaker_is_down(&origin->breaker, call->ended_at)))
        of_controller_observe(&origin->controller, call);
    if (origin->has_breaker)
        of_breaker_observe(&origin->breaker, call);
}

static bool give_back_call(oneflight_origin *origin, unsigned flags)
{
    if (flags & OF_LENDS_CALL)
        atomic_fetch_sub(&origin->permits.lent, 1);
    return of_permits_give_back(&origin->permits, 1);
}

OF_NOINLINE static bool end_call_with_lock(oneflight_origin *origin, const struct of_grant *grant,
                                           unsigned flags, struct of_call_report *call)
{
    int64_t now = call ? call->ended_at : of_now(&origin->clock);
    OF_LOCK(&origin->gate.lock, of_gate_lock);
    if (flags & OF_CALL_OVERDUE)
        origin->overdue--;
    else if (call)
        learn_from(origin, grant, flags, call);
    apply_verdicts(origin, now);
    bool to_serve = give_back_call(origin, flags) || origin->queued;
    OF_UNLOCK(&origin->gate.lock, of_gate_lock);
    return to_serve;
}

bool of_origin_end_call(oneflight_origin *origin, struct of_grant *grant,
                        struct of_call_report *call)
{
    unsigned flags = of_grant_take(grant, OF_HOLDS_CALL | OF_LENDS_CALL | OF_CALL_OVERDUE);
    if (!(flags & OF_HOLDS_CALL) || grant->generation != origin->gate.generation)
        return false;
    if (call || flags & OF_CALL_OVERDUE)
        return end_call_with_lock(origin, grant, flags, call);
    return give_back_call(origin, flags);
}

bool of_origin_time_out(oneflight_origin *origin, struct of_grant *grant,
                        struct of_call_report *call)
{
    OF_LOCK(&origin->gate.lock, of_gate_lock);
    unsigned flags = of_atomic_load(&grant->flags, seq_cst);
    bool marked = false;
    while (!marked && (flags & (OF_HOLDS_CALL | OF_CALL_OVERDUE)) == OF_HOLDS_CALL &&
           grant->generation == origin->gate.generation)
        marked = of_atomic_compare_exchange(&grant->flags, &flags, flags | OF_CALL_OVERDUE);
    if (marked) {
        origin->overdue++;
        learn_from(origin, grant, flags, call);
        apply_verdicts(origin, call->ended_at);
    }
    bool to_serve = marked && origin->queued;
    OF_UNLOCK(&origin->gate.lock, of_gate_lock);
    return to_serve;
}

void of_origin_pause(oneflight_origin *origin, oneflight_duration pause)
{
    int64_t now = of_now(&origin->clock);
    OF_LOCK(&origin->gate.lock, of_gate_lock);
    of_breaker_pause(&origin->breaker, of_time_add(now, of_earlier(pause, ONEFLIGHT_HOUR)));
    apply_verdicts(origin, now);
    OF_UNLOCK(&origin->gate.lock, of_gate_lock);
}
