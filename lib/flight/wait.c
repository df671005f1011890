/* Puts a get's thread to sleep until its waiter has been answered. */
#include "flight/wait.h"

#include "flight/nesting.h"
#include "flight/run.h"
#include "sys/unwind.h"

static void watch_token(struct of_waiter *waiter)
{
    oneflight_cancel *cancel = waiter->cancel;
    OF_LOCK(&cancel->lock, of_cancel_lock);
    waiter->on_token = !of_cancelled(cancel);
    if (waiter->on_token) {
        of_cancel_retain(cancel);
        of_list_append(&cancel->waiters, &waiter->cancel_link);
    }
    OF_UNLOCK(&cancel->lock, of_cancel_lock);
    while (!waiter->on_token) {
        int64_t now = of_now(&of_flight_store(waiter->flight)->clock);
        if (of_waiter_cancel(waiter, now, NULL))
            break;
        of_flight_enforce_deadlines(waiter->flight, now);
    }
}

void of_waiter_watch(struct of_waiter *waiter, bool sleeps)
{
    struct of_loads *loads = waiter->flight->loads;
    if (waiter->impatient) {
        of_waiter_time_out(waiter);
        return;
    }
    if (waiter->cancel)
        watch_token(waiter);
    if (!sleeps || loads->store->clock.read)
        of_loads_wake_at(loads, waiter->first_due);
}

bool of_waiter_arm(struct of_waiter *waiter)
{
    oneflight_load *flight = waiter->flight;
    OF_LOCK(&flight->lock, of_flight_lock);
    bool armed = waiter->armed = !of_waiter_answered(waiter);
    OF_UNLOCK(&flight->lock, of_flight_lock);
    return armed;
}

oneflight_status of_waiter_collect(struct of_waiter *waiter, oneflight_result *result)
{
    oneflight_status status = waiter->outcome.status;
    oneflight_load *flight = of_waiter_detach(waiter, result);
    if (flight->terms.within_call && waiter->source == ONEFLIGHT_SOURCE_LED)
        of_flight_await_unused(flight);
    of_flight_release(flight);
    return status;
}

void of_waiter_abandon(struct of_waiter *waiter)
{
    if (!waiter->flight)
        return;
    oneflight_result result;
    of_waiter_give_up(waiter, ONEFLIGHT_ECANCELED);
    of_waiter_collect(waiter, &result);
    of_result_release(&result);
}

/* ---- Sleeping ---- */

/* What a thread has set up in order to sleep. */
struct sleep {
    struct of_waiter *waiter;
    struct of_blocked_thread thread;
    bool blocks_loads;
    struct of_loads *made_way;
    /* The end of a flight wakes its sleepers with one broadcast. But a token, or a custom clock,
     * has another thread answer one of them alone, and so that one has a condition variable of its
     * own. */
    bool alone;
    struct of_cond own_cond;
};

static void wake_up(void *argument)
{
    struct sleep *sleep = argument;
    oneflight_load *flight = sleep->waiter->flight;
    if (sleep->alone) {
        OF_LOCK(&flight->lock, of_flight_lock);
        sleep->waiter->own_cond = NULL;
        OF_UNLOCK(&flight->lock, of_flight_lock);
        of_cond_destroy(&sleep->own_cond);
    }
    if (sleep->blocks_loads)
        of_thread_unblock(flight->loads, &sleep->thread);
    of_dispatch_after_sleep(sleep->made_way);
}

/* Without a timer thread, a sleeper whose load waits for others to share its call ends that wait.
 */
static int64_t when_to_serve_line(oneflight_load *flight)
{
    bool may_be_in_line = of_flight_is_queued(flight) || of_flight_stage(flight) == OF_PASSED_ON;
    return may_be_in_line && of_flight_options(flight)->manual_maintenance
               ? of_atomic_load(&flight->loads->line.wake_at, seq_cst)
               : ONEFLIGHT_FOREVER;
}

/* Sleeps at most once, and at most until `until`. False if that or a deadline has come instead. */
static bool sleep_once(struct sleep *sleep, int64_t now, int64_t until) OF_REQUIRES(of_flight_lock)
{
    struct of_waiter *waiter = sleep->waiter;
    oneflight_load *flight = waiter->flight;
    oneflight_duration left = of_time_until(of_earlier(of_waiter_due(waiter), until), now);
    /* A flight that has ended has no deadlines, and its answer is on the way. */
    if (of_flight_is(flight, OF_ENDED))
        left = ONEFLIGHT_FOREVER;
    if (!left)
        return false;
    if (sleep->alone)
        waiter->own_cond = &sleep->own_cond;
    else
        flight->waiters.any_asleep = true;
    of_cond_wait_cancellable(sleep->alone ? &sleep->own_cond : &flight->changed, &flight->lock,
                             of_sleep_for(&of_flight_store(flight)->clock, left));
    return true;
}

static void sleep_until_answered(struct sleep *sleep)
{
    struct of_waiter *waiter = sleep->waiter;
    oneflight_load *flight = waiter->flight;
    for (bool answered = false; !answered;) {
        int64_t now = of_now(&of_flight_store(flight)->clock);
        int64_t serve_at = when_to_serve_line(flight);
        OF_LOCK(&flight->lock, of_flight_lock);
        bool due = !of_waiter_answered(waiter) && !sleep_once(sleep, now, serve_at);
        answered = of_waiter_answered(waiter);
        OF_UNLOCK(&flight->lock, of_flight_lock);
        if (due && serve_at <= now)
            of_dispatch_serve_while_waiting(flight->loads);
        else if (due)
            of_flight_enforce_deadlines(flight, now);
    }
}

OF_NOINLINE static void block_on(struct of_waiter *waiter)
{
    oneflight_load *flight = waiter->flight;
    struct of_loads *loads = flight->loads;
    struct sleep sleep = {.waiter = waiter};
    /* The outer calls that would start these are about to be held up. */
    for (struct of_hlink *link = of_postponed; link; link = link->next) {
        struct of_postponed *postponed = OF_CONTAINER(link, struct of_postponed, link);
        postponed->start(postponed);
    }
    sleep.made_way = of_dispatch_before_sleep(loads);
    if (of_is_nested(loads, true)) {
        sleep.blocks_loads = of_thread_block(loads, &sleep.thread, waiter);
        if (!sleep.blocks_loads)
            of_waiter_give_up(waiter, ONEFLIGHT_EDEADLK);
    }
    sleep.alone = waiter->cancel ||
                  (loads->store->clock.read && waiter->first_due < of_flight_deadline(flight));
    if (sleep.alone)
        of_cond_init(&sleep.own_cond);
    OF_CLEANUP_PUSH(wake_up, &sleep);
    sleep_until_answered(&sleep);
    OF_CLEANUP_POP(true);
}

void of_waiter_wait(struct of_waiter *waiter)
{
    oneflight_load *flight = waiter->flight;
    OF_LOCK(&flight->lock, of_flight_lock);
    bool answered = of_waiter_answered(waiter);
    OF_UNLOCK(&flight->lock, of_flight_lock);
    if (!answered)
        block_on(waiter);
}

/* ---- Leaders that load ---- */

/* The thread was cancelled, or a loader threw. */
OF_NOINLINE static void abandon_lead_role(void *argument)
{
    struct of_leader *leader = argument;
    if (leader->flight) {
        struct of_waiter waiter;
        of_waiter_attach_leader(&waiter, leader->flight);
        of_waiter_abandon(&waiter);
    } else {
        of_result_release(leader->result);
    }
    of_result_unwound(leader->result);
}

static void abandon_waiter(void *waiter)
{
    of_waiter_abandon(waiter);
}

/* Others have joined, or the outcome is still to come. */
OF_NOINLINE static void wait_as_leader(oneflight_load *flight, oneflight_result *result)
{
    struct of_waiter waiter;
    of_result_unwound(result);
    of_waiter_attach_leader(&waiter, flight);
    OF_CLEANUP_PUSH(abandon_waiter, &waiter);
    of_waiter_wait(&waiter);
    OF_CLEANUP_POP(false);
    of_waiter_collect(&waiter, result);
}

OF_INLINE void load_as_leader(oneflight_load *flight, const oneflight_request *request,
                              oneflight_result *result, bool plain)
{
    struct of_leader leader = {flight, result};
    OF_CLEANUP_PUSH(abandon_lead_role, &leader);
    if (plain)
        of_flight_watch_deadline(flight);
    if (plain || of_flight_prepare(flight, request) == ONEFLIGHT_OK)
        of_flight_run_here(&leader, plain);
    OF_CLEANUP_POP(false);
    if (of_unlikely(leader.flight))
        wait_as_leader(flight, result);
}

OF_NOINLINE OF_FLATTEN void of_flight_load_here(oneflight_load *flight,
                                                const oneflight_request *request,
                                                oneflight_result *result)
{
    load_as_leader(flight, request, result, false);
}

OF_HOT void of_flight_load_plain(oneflight_load *flight, oneflight_result *result)
{
    load_as_leader(flight, NULL, result, true);
}
