/* Attaches waiters to flights, answers them and detaches them. */
#include "flight/waiter.h"

#include "flight/report.h"

#include "flight/event_queue.h"

#include <assert.h>

static bool counts_as_joiner(const struct of_waiter *waiter)
{
    return waiter->source == ONEFLIGHT_SOURCE_JOINED && !waiter->impatient;
}

static void schedule_waiter(struct of_waiter *waiter) OF_REQUIRES(of_flight_lock)
{
    int64_t time = of_earlier(waiter->timeout_at, waiter->stale_at);
    if (time != ONEFLIGHT_FOREVER)
        of_heap_add(&waiter->flight->waiters.timeouts, &waiter->timeout, time);
}

static void enlist(struct of_waiter *waiter, oneflight_load *flight) OF_REQUIRES(of_flight_lock)
{
    waiter->flight = flight;
    waiter->on_token = waiter->armed = false;
    waiter->first_due = of_waiter_due(waiter);
    waiter->own_cond = NULL;
    waiter->timeout.from = NULL;
    atomic_init(&waiter->answered, false);
    of_list_append(&flight->waiters.list, &waiter->link);
    flight->waiters.joiners += counts_as_joiner(waiter);
    flight->waiters.blocking += !waiter->notify;
    schedule_waiter(waiter);
}

static int64_t if_before_deadline(const struct of_waiter *waiter, const oneflight_load *flight,
                                  oneflight_duration wait)
{
    int64_t time = of_time_add(waiter->arrived_at, wait);
    return wait > 0 && time < of_flight_deadline(flight) ? time : ONEFLIGHT_FOREVER;
}

/* The first get to join a refresh is not counted, since it would otherwise have been the leader. */
static bool has_room_for_joiner(oneflight_load *flight) OF_REQUIRES(of_flight_lock)
{
    size_t limit = of_flight_options(flight)->max_waiters;
    size_t joiners = flight->waiters.joiners;
    return !limit || joiners - (of_is_refresh(flight) && joiners) < limit;
}

static unsigned doubts_of_joiner(const struct of_waiter *waiter, const oneflight_load *flight,
                                 const struct of_entry *entry) OF_REQUIRES(of_shard_lock)
{
    const struct of_terms *terms = &flight->terms;
    return OF_NOT_LEADER | (waiter->tag_writes > terms->mark.tag_writes ? OF_AFTER_TAG_WRITE : 0U) |
           (entry != terms->previous.value ? OF_AFTER_REMOVAL : 0U) |
           (of_flight_is_queued(flight) ? 0U : OF_AFTER_START);
}

/* Tells the line who wants the load, in the order that of_line_reconsider relies on. */
static void add_demand(struct of_ticket *ticket, const struct of_waiter *waiter)
    OF_REQUIRES(of_flight_lock)
{
    if (!waiter->impatient && waiter->timeout_at > atomic_load(&ticket->wanted_until))
        atomic_store(&ticket->wanted_until, waiter->timeout_at);
    of_atomic_fetch_add(&ticket->waiters, 1, seq_cst);
}

oneflight_status of_waiter_attach(struct of_waiter *waiter, oneflight_load *flight,
                                  struct of_shard *shard, struct of_entry *entry,
                                  const oneflight_request *request, oneflight_source source,
                                  bool sleeps)
{
    struct of_store *store = of_flight_store(flight);
    bool joins = source == ONEFLIGHT_SOURCE_JOINED;
    bool takes_stale = flight->terms.previous.value && (joins || !flight->terms.within_call);
    waiter->source = source;
    waiter->doubts = joins ? doubts_of_joiner(waiter, flight, entry) : 0;
    waiter->impatient = request->timeout <= 0;
    waiter->cancel = request->cancel;
    oneflight_status status = ONEFLIGHT_OK;
    of_flight_share(flight);
    OF_LOCK(&flight->lock, of_flight_lock);
    /* The token is read under the lock, since its firing may be what has made room. */
    if (joins && of_cancelled(waiter->cancel)) {
        status = ONEFLIGHT_ECANCELED;
    } else if (counts_as_joiner(waiter) && !has_room_for_joiner(flight)) {
        status = ONEFLIGHT_EBUSY;
    } else {
        waiter->timeout_at = if_before_deadline(waiter, flight, request->timeout);
        waiter->stale_at =
            if_before_deadline(waiter, flight, takes_stale ? store->options.stale_if_slow : 0);
        of_flight_retain(flight);
        enlist(waiter, flight);
        add_demand(&flight->ticket, waiter);
        /* A sleeping thread keeps real time by itself, but cannot see a custom clock jump. */
        if ((!sleeps || store->clock.read) && waiter->first_due < flight->listing.deadline.time)
            of_flight_table_reschedule(&shard->flights, &flight->listing, waiter->first_due);
    }
    OF_UNLOCK(&flight->lock, of_flight_lock);
    return status;
}

/* ---- Answering ---- */

void of_count_outcome(struct of_loads *loads, const struct of_outcome *outcome)
{
    if (outcome->stale || outcome->status < 0)
        of_count_shared(&loads->store->counters, outcome->stale ? OF_STALE_HITS : OF_FAILED_GETS);
    if (outcome->status == ONEFLIGHT_EBUSY)
        atomic_fetch_add_explicit(&loads->rejected, 1, memory_order_relaxed);
    if (outcome->status == ONEFLIGHT_ECANCELED)
        atomic_fetch_add_explicit(&loads->caller_cancels, 1, memory_order_relaxed);
}

/* The leader of a refresh is a hit, and has been counted as that. */
static void count_leaders_outcome(oneflight_load *flight, const struct of_outcome *outcome)
{
    if (!of_is_refresh(flight))
        of_count_outcome(flight->loads, outcome);
}

static void notify_from_queue(struct of_task *task)
{
    struct of_waiter *waiter = OF_CONTAINER(task, struct of_waiter, task);
    /* It was posted under this lock, and the poster may have more to do there. */
    OF_LOCK(&waiter->flight->lock, of_flight_lock);
    OF_UNLOCK(&waiter->flight->lock, of_flight_lock);
    waiter->notify(waiter);
}

/* `to_notify` may be NULL for a waiter that is not armed. */
static void answer_waiter(struct of_waiter *waiter, const struct of_outcome *outcome,
                          struct of_link *to_notify) OF_REQUIRES(of_flight_lock)
{
    struct of_waiters *waiters = &waiter->flight->waiters;
    assert(!of_waiter_answered(waiter));
    of_unlink(&waiter->link);
    of_heap_remove(&waiters->timeouts, &waiter->timeout);
    atomic_fetch_sub_explicit(&waiter->flight->ticket.waiters, 1, memory_order_relaxed);
    waiters->joiners -= counts_as_joiner(waiter);
    waiters->blocking -= !waiter->notify;
    waiter->outcome = *outcome;
    atomic_store_explicit(&waiter->answered, true, memory_order_relaxed);
    if (waiter->own_cond)
        of_cond_broadcast(waiter->own_cond);
    if (!waiter->armed)
        return;
    waiter->task = (struct of_task){.run = notify_from_queue};
    assert(to_notify);
    if (!(waiter->queue && of_queue_post(waiter->queue, &waiter->task)) && to_notify)
        of_list_append(to_notify, &waiter->link);
}

static void count_and_answer(struct of_waiter *waiter, const struct of_outcome *outcome,
                             struct of_link *to_notify) OF_REQUIRES(of_flight_lock)
{
    if (waiter->source == ONEFLIGHT_SOURCE_LED)
        count_leaders_outcome(waiter->flight, outcome);
    else
        of_count_outcome(waiter->flight->loads, outcome);
    answer_waiter(waiter, outcome, to_notify);
}

static void answer_with(struct of_waiter *waiter, oneflight_status status,
                        struct of_link *to_notify) OF_REQUIRES(of_flight_lock)
{
    count_and_answer(waiter, &(struct of_outcome){.status = status}, to_notify);
}

void of_waiter_attach_leader(struct of_waiter *waiter, oneflight_load *flight)
{
    of_waiter_init(waiter, NULL, NULL);
    waiter->source = ONEFLIGHT_SOURCE_LED;
    waiter->doubts = 0;
    waiter->impatient = false;
    waiter->cancel = NULL;
    struct of_shard *shard = of_flight_lock_shard(flight);
    of_flight_share(flight);
    of_flight_note_leader(flight);
    OF_LOCK(&flight->lock, of_flight_lock);
    flight->waiters.leader_away = false;
    waiter->timeout_at = waiter->stale_at = ONEFLIGHT_FOREVER;
    enlist(waiter, flight);
    if (flight->waiters.published)
        answer_waiter(waiter, &flight->waiters.for_leader, NULL);
    OF_UNLOCK(&flight->lock, of_flight_lock);
    of_unlock_shard(shard);
}

void of_waiter_give_up(struct of_waiter *waiter, oneflight_status status)
{
    OF_LOCK(&waiter->flight->lock, of_flight_lock);
    if (!of_waiter_answered(waiter))
        answer_with(waiter, status, NULL);
    OF_UNLOCK(&waiter->flight->lock, of_flight_lock);
}

bool of_waiter_cancel(struct of_waiter *waiter, int64_t now, struct of_link *to_notify)
{
    oneflight_load *flight = waiter->flight;
    OF_LOCK(&flight->lock, of_flight_lock);
    if (!of_waiter_answered(waiter) && now < of_waiter_due(waiter))
        answer_with(waiter, ONEFLIGHT_ECANCELED, to_notify);
    /* Once the flight has ended, its answer is on the way. */
    bool done = of_waiter_answered(waiter) || of_flight_is(flight, OF_ENDED);
    OF_UNLOCK(&flight->lock, of_flight_lock);
    return done;
}

/* Answers with the value that the flight is to replace, if that is still stored and may be served.
 */
static bool answer_with_old_value(struct of_waiter *waiter, struct of_shard *shard, int64_t now,
                                  struct of_link *to_notify)
    OF_REQUIRES(of_shard_lock, of_flight_lock)
{
    oneflight_load *flight = waiter->flight;
    struct of_store *store = of_flight_store(flight);
    struct of_entry *previous = flight->terms.previous.value;
    struct of_entry *old = previous ? of_shard_find(shard, &flight->listing.key) : NULL;
    if (!store->options.stale_if_error || !of_servable(old, store->options.stale_if_error, now) ||
        of_entry_original(old) != of_entry_original(previous) || !of_use(store, old, now))
        return false;
    struct of_outcome outcome = {0};
    of_outcome_serve_stale(&outcome, old);
    count_and_answer(waiter, &outcome, to_notify);
    return true;
}

static void answer_out_of_time(struct of_waiter *waiter, struct of_shard *shard, int64_t now,
                               struct of_link *to_notify) OF_REQUIRES(of_shard_lock, of_flight_lock)
{
    atomic_fetch_add_explicit(&waiter->flight->loads->caller_timeouts, 1, memory_order_relaxed);
    if (!answer_with_old_value(waiter, shard, now, to_notify))
        answer_with(waiter, ONEFLIGHT_ETIMEDOUT, to_notify);
}

void of_waiter_time_out(struct of_waiter *waiter)
{
    oneflight_load *flight = waiter->flight;
    int64_t now = of_now(&of_flight_store(flight)->clock);
    struct of_shard *shard = of_flight_lock_shard(flight);
    OF_LOCK(&flight->lock, of_flight_lock);
    if (!of_waiter_answered(waiter))
        answer_out_of_time(waiter, shard, now, NULL);
    OF_UNLOCK(&flight->lock, of_flight_lock);
    of_unlock_shard(shard);
}

int64_t of_waiters_time_out(oneflight_load *flight, struct of_shard *shard, int64_t now,
                            struct of_link *to_notify)
{
    OF_LOCK(&flight->lock, of_flight_lock);
    struct of_heap *timeouts = &flight->waiters.timeouts;
    while (of_heap_earliest(timeouts) <= now) {
        struct of_waiter *waiter = OF_CONTAINER(timeouts->first, struct of_waiter, timeout);
        if (waiter->timeout_at < waiter->stale_at) {
            answer_out_of_time(waiter, shard, now, to_notify);
        } else if (!answer_with_old_value(waiter, shard, now, to_notify)) {
            of_heap_remove(timeouts, &waiter->timeout);
            waiter->stale_at = ONEFLIGHT_FOREVER;
            schedule_waiter(waiter);
        }
    }
    int64_t next = of_heap_earliest(timeouts);
    OF_UNLOCK(&flight->lock, of_flight_lock);
    return next;
}

void of_waiters_answer_all(oneflight_load *flight, struct of_ending *ending,
                           struct of_link *to_notify)
{
    struct of_waiters *waiters = &flight->waiters;
    struct of_outcome *outcome = &ending->outcome;
    bool in_time = ending->time < of_flight_deadline(flight);
    bool taken = waiters->leader_away;
    if (taken) {
        count_leaders_outcome(flight, outcome);
        waiters->for_leader = *outcome;
    }
    while (!of_list_empty(&waiters->list)) {
        struct of_waiter *waiter = OF_CONTAINER(waiters->list.next, struct of_waiter, link);
        /* Its token came first, even if no thread has acted on that yet. */
        if (in_time && of_cancelled(waiter->cancel)) {
            answer_with(waiter, ONEFLIGHT_ECANCELED, to_notify);
        } else if (waiter->doubts & ending->excluded) {
            waiter->restarts |= waiter->doubts & ending->excluded;
            answer_with(waiter, OF_START_OVER, to_notify);
        } else {
            if (taken)
                of_outcome_retain(outcome);
            taken = true;
            count_and_answer(waiter, outcome, to_notify);
        }
    }
    if (taken)
        *outcome = (struct of_outcome){0};
}

void of_waiters_notify(struct of_link *to_notify)
{
    for (struct of_link *link; (link = of_list_pop(to_notify));) {
        struct of_waiter *waiter = OF_CONTAINER(link, struct of_waiter, link);
        waiter->notify(waiter);
    }
}

oneflight_load *of_waiter_detach(struct of_waiter *waiter, oneflight_result *result)
{
    oneflight_load *flight = waiter->flight;
    assert(of_waiter_answered(waiter));
    if (waiter->on_token) {
        OF_LOCK(&waiter->cancel->lock, of_cancel_lock);
        of_unlink(&waiter->cancel_link);
        OF_UNLOCK(&waiter->cancel->lock, of_cancel_lock);
        of_cancel_release(waiter->cancel);
    }
    of_result_fill(result, &waiter->outcome, waiter->source, NULL,
                   &of_flight_store(flight)->allocator);
    waiter->flight = NULL;
    return flight;
}
