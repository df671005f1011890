#include "flight/waiter.h"

#include "flight/cancel.h"
#include "flight/ending.h"
#include "flight/frame.h"
#include "flight/queue.h"
#include "flight/start.h"

static bool counts_as_joiner(const struct of_waiter *waiter)
{
    return waiter->source == ONEFLIGHT_SOURCE_JOINED && !waiter->impatient;
}

static bool is_settled(const struct of_waiter *waiter)
{
    return atomic_load_explicit(&waiter->settled, memory_order_relaxed);
}

static void enlist(struct of_waiter *waiter, oneflight_load *flight)
{
    of_flight_retain(flight);
    waiter->flight = flight;
    of_list_append(&flight->waiters, &waiter->link);
    flight->waiter_count++;
    flight->joiner_count += counts_as_joiner(waiter);
}

oneflight_status of_waiter_attach(struct of_waiter *waiter, oneflight_load *flight,
                                  const oneflight_request *request, oneflight_source source,
                                  int64_t now)
{
    int64_t deadline = of_time_add(now, request->timeout);
    waiter->source = source;
    waiter->impatient = request->timeout <= 0;
    waiter->deadline =
        !waiter->impatient && deadline < flight->deadline ? deadline : ONEFLIGHT_FOREVER;
    waiter->cancel = request->cancel;
    atomic_init(&waiter->settled, false);
    waiter->armed = waiter->timed = waiter->watched = false;
    if (source == ONEFLIGHT_SOURCE_LED) { /* no other thread can reach the flight yet */
        enlist(waiter, flight);
        return ONEFLIGHT_OK;
    }
    size_t limit = flight->tower->options->max_waiters;
    oneflight_status status = ONEFLIGHT_OK;
    of_lock(&flight->lock);
    /* The token is read under the lock, since its firing may be what has made room. */
    if (of_cancelled(waiter->cancel))
        status = ONEFLIGHT_ECANCELED;
    else if (limit && flight->joiner_count >= limit && !waiter->impatient)
        status = ONEFLIGHT_EBUSY;
    else
        enlist(waiter, flight);
    of_unlock(&flight->lock);
    return status;
}

/* ---- Completing ---- */

static void unwatch(struct of_waiter *waiter)
{
    struct of_tower *tower = waiter->flight->tower;
    if (waiter->watched) {
        of_lock(&waiter->cancel->lock);
        of_unlink(&waiter->cancel_link);
        of_unlock(&waiter->cancel->lock);
        of_cancel_release(waiter->cancel);
    }
    if (waiter->timed) {
        of_lock(&tower->timers_lock);
        of_heap_remove(&tower->timers, &waiter->timer);
        of_unlock(&tower->timers_lock);
    }
}

/* Turns a settled waiter into a result. Returns its flight, with the reference still to release. */
static oneflight_load *detach(struct of_waiter *waiter, oneflight_result *result)
{
    oneflight_load *flight = waiter->flight;
    const oneflight_allocator *allocator = &flight->tower->store->allocator;
    unwatch(waiter);
    of_result_fill(result, &waiter->outcome, waiter->source, allocator);
    waiter->flight = NULL;
    if (waiter->callback)
        of_deallocate(allocator, waiter, sizeof *waiter);
    return flight;
}

static oneflight_status complete(struct of_waiter *waiter, oneflight_result *result)
{
    oneflight_status status = waiter->outcome.status;
    of_flight_release(detach(waiter, result));
    return status;
}

static void call_back(struct of_waiter *waiter)
{
    oneflight_callback *callback = waiter->callback;
    void *context = waiter->context;
    oneflight_result result;
    oneflight_load *flight = detach(waiter, &result);
    struct of_callout callout = of_callout_begin();
    callback(&result, context);
    of_callout_end(callout);
    of_flight_release(flight); /* only now, so that oneflight_free waits for the callback */
}

void of_waiters_call_back(struct of_link *due)
{
    for (struct of_link *link; (link = of_list_pop(due));)
        call_back(OF_CONTAINER(link, struct of_waiter, link));
}

static void call_back_from_queue(struct of_task *task)
{
    struct of_waiter *waiter = OF_CONTAINER(task, struct of_waiter, task);
    /* It was posted under this lock, and the poster may have more to do there. */
    of_lock(&waiter->flight->lock);
    of_unlock(&waiter->flight->lock);
    call_back(waiter);
}

/* ---- Settling ---- */

static void settle_locked(oneflight_load *flight, struct of_waiter *waiter,
                          const struct of_outcome *outcome, struct of_link *due)
    OF_REQUIRES(flight->lock)
{
    struct of_counters *counters = &flight->tower->store->counters;
    if (outcome->stale)
        of_count(counters, OF_STALE_HITS, 1);
    else if (outcome->status == ONEFLIGHT_ETIMEDOUT)
        of_count(counters, OF_CALLER_TIMEOUTS, 1);
    else if (outcome->status == ONEFLIGHT_ECANCELED)
        of_count(counters, OF_CALLER_CANCELS, 1);
    of_unlink(&waiter->link);
    flight->waiter_count--;
    flight->joiner_count -= counts_as_joiner(waiter);
    waiter->outcome = *outcome;
    atomic_store_explicit(&waiter->settled, true, memory_order_relaxed);
    if (!waiter->armed)
        return;
    if (waiter->queue) {
        waiter->task = (struct of_task){.priority = OF_AWAITED, .run = call_back_from_queue};
        if (of_queue_post(waiter->queue, &waiter->task))
            return;
    }
    of_list_append(due, &waiter->link);
}

void of_waiters_settle_locked(oneflight_load *flight, struct of_outcome *outcome, int64_t time,
                              struct of_link *due)
{
    bool taken = false;
    while (!of_list_empty(&flight->waiters)) {
        struct of_waiter *waiter = OF_CONTAINER(flight->waiters.next, struct of_waiter, link);
        /* Its timeout or its token came first, even if no thread has acted on that yet. */
        if (time >= waiter->deadline) {
            settle_locked(flight, waiter, &(struct of_outcome){.status = ONEFLIGHT_ETIMEDOUT}, due);
        } else if (time < flight->deadline && of_cancelled(waiter->cancel)) {
            settle_locked(flight, waiter, &(struct of_outcome){.status = ONEFLIGHT_ECANCELED}, due);
        } else {
            if (taken)
                of_outcome_retain(outcome);
            taken = true;
            settle_locked(flight, waiter, outcome, due);
        }
    }
    if (taken)
        *outcome = (struct of_outcome){0};
}

static void interrupt(struct of_waiter *waiter, oneflight_status status, struct of_link *due)
{
    oneflight_load *flight = waiter->flight;
    of_lock(&flight->lock);
    bool wake = !is_settled(waiter) && !waiter->callback && flight->has_sleepers;
    if (!is_settled(waiter))
        settle_locked(flight, waiter, &(struct of_outcome){.status = status}, due);
    of_unlock(&flight->lock);
    if (wake)
        of_cond_broadcast(&flight->changed);
}

bool of_waiter_cancel(struct of_waiter *waiter, struct of_link *due)
{
    int64_t now = of_now(&waiter->flight->tower->store->clock);
    if (now >= waiter->deadline)
        interrupt(waiter, ONEFLIGHT_ETIMEDOUT, due);
    else if (now < waiter->flight->deadline)
        interrupt(waiter, ONEFLIGHT_ECANCELED, due);
    else
        return false;
    return true;
}

/* For a waiter's own thread, before it is armed. */
static void give_up(struct of_waiter *waiter, oneflight_status status)
{
    struct of_link none = {&none, &none};
    interrupt(waiter, status, &none);
}

void of_waiter_abandon(void *argument)
{
    struct of_waiter *waiter = argument;
    if (!waiter->flight)
        return;
    oneflight_result result;
    give_up(waiter, ONEFLIGHT_ECANCELED);
    complete(waiter, &result);
    oneflight_release(&result);
}

/* ---- Timeouts and tokens ---- */

void of_waiter_watch(struct of_waiter *waiter, bool attended)
{
    struct of_tower *tower = waiter->flight->tower;
    oneflight_cancel *cancel = waiter->cancel;
    if (waiter->impatient) {
        give_up(waiter, ONEFLIGHT_ETIMEDOUT);
        return;
    }
    if (cancel) {
        of_lock(&cancel->lock);
        waiter->watched = !of_cancelled(cancel);
        if (waiter->watched) {
            of_cancel_retain(cancel);
            of_list_append(&cancel->waiters, &waiter->cancel_link);
        }
        of_unlock(&cancel->lock);
        struct of_link none = {&none, &none};
        if (!waiter->watched && !of_waiter_cancel(waiter, &none))
            of_flight_abort(waiter->flight, waiter->flight->deadline);
    }
    /* A sleeping thread keeps real time by itself, but cannot see a custom clock jump. */
    if (waiter->deadline != ONEFLIGHT_FOREVER && (!attended || tower->store->clock.read)) {
        waiter->timed = true;
        of_lock(&tower->timers_lock);
        of_heap_add(&tower->timers, &waiter->timer, waiter->deadline);
        of_unlock(&tower->timers_lock);
        of_ticker_request(&tower->ticker, waiter->deadline);
    }
}

void of_waiters_time_out(struct of_tower *tower, int64_t now)
{
    struct of_link due;
    of_list_init(&due);
    of_lock(&tower->timers_lock);
    for (struct of_heap_node *timer; (timer = tower->timers.first) && timer->time <= now;) {
        of_heap_remove(&tower->timers, timer);
        interrupt(OF_CONTAINER(timer, struct of_waiter, timer), ONEFLIGHT_ETIMEDOUT, &due);
    }
    of_unlock(&tower->timers_lock);
    of_waiters_call_back(&due);
}

int64_t of_waiters_next_timeout(struct of_tower *tower)
{
    of_lock(&tower->timers_lock);
    int64_t next = tower->timers.first ? tower->timers.first->time : ONEFLIGHT_FOREVER;
    of_unlock(&tower->timers_lock);
    return next;
}

/* ---- Waiting ---- */

oneflight_status of_waiter_arm(struct of_waiter *waiter, oneflight_result *result)
{
    oneflight_load *flight = waiter->flight;
    of_result_bare(result, ONEFLIGHT_PENDING, waiter->source);
    of_lock(&flight->lock);
    bool armed = waiter->armed = !is_settled(waiter);
    of_unlock(&flight->lock);
    return armed ? ONEFLIGHT_PENDING : complete(waiter, result);
}

/* What a thread has set up in order to sleep. */
struct sleep {
    struct of_waiter *waiter;
    bool blocking_loads, aside;
};

static void wake_up(void *argument)
{
    const struct sleep *sleep = argument;
    struct of_tower *tower = sleep->waiter->flight->tower;
    if (sleep->blocking_loads)
        of_frames_unblock(tower, sleep->waiter);
    if (sleep->aside)
        of_pool_step_back(&tower->pool);
}

static void sleep_until_settled(struct of_waiter *waiter)
{
    oneflight_load *flight = waiter->flight;
    const struct of_clock *clock = &flight->tower->store->clock;
    for (bool settled = false; !settled;) {
        int64_t now = of_now(clock);
        oneflight_duration left =
            of_time_until(of_earlier(waiter->deadline, flight->deadline), now);
        if (now >= waiter->deadline)
            give_up(waiter, ONEFLIGHT_ETIMEDOUT);
        else if (!left)
            of_flight_abort(flight, now);
        of_lock(&flight->lock);
        if (!is_settled(waiter)) {
            /* With no time left, another thread has ended the flight and is about to say so. */
            flight->has_sleepers = true;
            of_cond_wait_cancellable(&flight->changed, &flight->lock,
                                     left ? of_sleep_for(clock, left) : ONEFLIGHT_FOREVER);
        }
        settled = is_settled(waiter);
        of_unlock(&flight->lock);
    }
}

OF_NOINLINE static void block(struct of_waiter *waiter)
{
    struct of_tower *tower = waiter->flight->tower;
    struct sleep sleep = {.waiter = waiter};
    /* The outer calls that would see to these are about to be held up. */
    for (struct of_postponed *postponed = of_postponed; postponed; postponed = postponed->outer)
        postponed->start(postponed);
    of_flights_hand_over(tower);
    if (of_nested(tower)) {
        sleep.blocking_loads = of_frames_block(tower, waiter);
        if (!sleep.blocking_loads)
            give_up(waiter, ONEFLIGHT_EDEADLK);
    } else {
        sleep.aside = of_pool_step_aside(&tower->pool); /* a listener's get, say */
    }
    pthread_cleanup_push(wake_up, &sleep);
    sleep_until_settled(waiter);
    pthread_cleanup_pop(1);
}

oneflight_status of_waiter_wait(struct of_waiter *waiter, oneflight_result *result)
{
    oneflight_load *flight = waiter->flight;
    of_lock(&flight->lock);
    bool settled = is_settled(waiter);
    of_unlock(&flight->lock);
    if (!settled)
        block(waiter);
    return complete(waiter, result);
}
