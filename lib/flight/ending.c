#include "flight/ending.h"

#include "flight/gate.h"
#include "flight/record.h"
#include "flight/start.h"
#include "flight/waiter.h"

static void count_outcome(struct of_counters *counters, oneflight_status status)
{
    if (status == ONEFLIGHT_NOT_FOUND)
        of_count(counters, OF_NOT_FOUND, 1);
    else if (status == ONEFLIGHT_ELOAD || status == ONEFLIGHT_ENOMEM)
        of_count(counters, OF_LOAD_ERRORS, 1);
    else if (status == ONEFLIGHT_ELOADTIMEOUT)
        of_count(counters, OF_LOAD_TIMEOUTS, 1);
}

static void count_load_time(struct of_counters *counters, oneflight_duration time)
{
    int bucket = 0;
    while (bucket < OF_LOAD_BUCKETS - 1 && time > of_load_bucket_bound(bucket))
        bucket++;
    of_count(counters, OF_FIRST_LOAD_BUCKET + bucket, 1);
    of_count(counters, OF_LOAD_MICROSECONDS, (uint64_t)time / 1000);
}

/* Takes from the ending what the loader produced, since the callers are not to have it. */
static void overrule(struct of_store *store, struct of_ending *ending, oneflight_status status,
                     struct of_debris *debris)
{
    of_debris_add_unused(debris, ending->outcome.value);
    of_entry_release(&store->allocator, ending->outcome.negative);
    ending->outcome = (struct of_outcome){.status = status};
}

/* Ends the flight with `ending`, or with the timeout or close that overrules it. False if it had
 * already ended. */
static bool decide(oneflight_load *flight, struct of_ending *ending, struct of_debris *debris)
{
    struct of_store *store = flight->tower->store;
    struct of_shard *shard = of_store_shard(store, flight->key.hash);
    of_lock(&shard->lock);
    if (atomic_load_explicit(&flight->ended, memory_order_relaxed)) {
        of_unlock(&shard->lock);
        overrule(store, ending, ONEFLIGHT_ELOAD, debris);
        of_store_settle(store, debris);
        return false;
    }
    bool closed = of_store_closed(store);
    /* A get may have joined since the time was read, and the end cannot precede that. */
    ending->time = of_later(ending->time, flight->boarded_at);
    if (ending->time >= flight->deadline) {
        overrule(store, ending, ONEFLIGHT_ELOADTIMEOUT, debris);
        ending->outcome.message = oneflight_strerror(ONEFLIGHT_ELOADTIMEOUT);
        ending->time = flight->deadline;
        ending->ttl = flight->request_ttl;
        ending->expire_by = ONEFLIGHT_FOREVER;
    } else if (closed) {
        overrule(store, ending, ONEFLIGHT_ECLOSED, debris);
    }
    ending->outcome.expires_at = ending->time;
    count_outcome(&store->counters, ending->outcome.status);
    if (!closed && !atomic_load_explicit(&flight->beaten, memory_order_relaxed))
        of_record_locked(flight, shard, ending, debris);
    of_flight_unlist_locked(flight, shard);
    of_unlock(&shard->lock);
    of_store_settle(store, debris); /* the limits hold again before any caller returns */
    return true;
}

/*
 * Hands the outcome to the waiters if `ending` is given, and notes whether the flight has finished.
 *
 * It stops being unfinished when both have happened. That is under the flight's lock: a program
 * that has its outcome sees the count down, and one that sees the count down has its callbacks
 * queued.
 */
static void publish(oneflight_load *flight, struct of_ending *ending, bool finished)
{
    struct of_link due;
    of_list_init(&due);
    of_lock(&flight->lock);
    if (ending) {
        of_waiters_settle_locked(flight, &ending->outcome, ending->time, &due);
        flight->published = true;
    }
    flight->finished |= finished;
    if (flight->published && flight->finished) /* a release, to of_tower_unfinished */
        of_fetch_sub(&of_tower_registry(flight->tower, flight->key.hash)->unfinished, 1, release);
    bool wake = ending && flight->has_sleepers;
    of_unlock(&flight->lock);
    if (wake)
        of_cond_broadcast(&flight->changed);
    of_waiters_call_back(&due);
    if (ending)
        of_outcome_release(&flight->tower->store->allocator, &ending->outcome);
}

void of_flight_abort(oneflight_load *flight, int64_t now)
{
    struct of_ending ending = {.time = now};
    struct of_debris debris = {0};
    if (!decide(flight, &ending, &debris))
        return;
    if (of_flight_withdraw(flight))
        of_flight_drop(flight, ONEFLIGHT_ELOAD);
    publish(flight, &ending, false);
    of_store_tidy(flight->tower->store, &debris);
}

/* Moves the loader's work out of the flight. */
static void take_outcome(oneflight_load *flight, oneflight_status status, const char *message,
                         struct of_outcome *outcome, struct of_debris *debris)
{
    outcome->status = status;
    if (status == ONEFLIGHT_OK)
        outcome->value = flight->value;
    else
        of_debris_add_unused(debris, flight->value);
    flight->value = NULL;
    if (status == ONEFLIGHT_OK || status == ONEFLIGHT_NOT_FOUND)
        return;
    outcome->error_code = flight->error_code;
    outcome->message = flight->failure ? of_entry_data(flight->failure) : message;
    outcome->negative = flight->failure;
    flight->failure = NULL;
}

static void release_flight(void *flight)
{
    of_flight_release(flight);
}

static void finish(oneflight_load *flight, oneflight_status status, const char *message)
{
    struct of_tower *tower = flight->tower;
    struct of_store *store = tower->store;
    struct of_ending ending = {.time = of_now(&store->clock),
                               .ttl = oneflight_load_ttl(flight),
                               .expire_by = flight->expire_by};
    struct of_debris debris = {0};
    take_outcome(flight, status, message, &ending.outcome, &debris);
    if (atomic_load_explicit(&flight->started, memory_order_relaxed))
        count_load_time(&store->counters, of_time_until(ending.time, flight->led_at));

    bool ours = decide(flight, &ending, &debris);
    of_gate_leave(flight);
    publish(flight, ours ? &ending : NULL, true);
    pthread_cleanup_push(release_flight, flight);
    of_flights_let_through(tower);
    of_store_tidy(store, &debris);
    pthread_cleanup_pop(1);
}

/* Reduces what a loader may say to OK with a value, NOT_FOUND, ELOAD or ENOMEM. */
static oneflight_status judge(const oneflight_load *flight, oneflight_status status,
                              const char **message)
{
    if (status == ONEFLIGHT_OK && !flight->value) {
        if (flight->out_of_memory)
            return ONEFLIGHT_ENOMEM;
        *message = "the loader reported success without setting a value";
        return ONEFLIGHT_ELOAD;
    }
    if (status == ONEFLIGHT_OK || status == ONEFLIGHT_NOT_FOUND || status == ONEFLIGHT_ELOAD ||
        status == ONEFLIGHT_ENOMEM)
        return status;
    *message = oneflight_strerror(status);
    return ONEFLIGHT_ELOAD;
}

void of_flight_conclude(oneflight_load *flight, oneflight_status status, const char *message)
{
    status = judge(flight, status, &message);
    if (!flight->hook_count) {
        finish(flight, status, message);
        return;
    }
    if (message && !flight->failure)
        oneflight_load_fail(flight, flight->error_code, message);
    struct of_hook hook = flight->hooks[--flight->hook_count];
    of_store(&flight->stage, OF_HOOKED, relaxed);
    of_flight_retain(flight); /* so that oneflight_free waits for the hook to return */
    struct of_callout callout = of_callout_begin();
    hook.run(flight, status, hook.context);
    of_callout_end(callout);
    of_flight_release(flight);
}

void of_flight_drop(oneflight_load *flight, oneflight_status status)
{
    of_store(&flight->stage, OF_FINISHED, relaxed);
    of_flight_conclude(flight, status, NULL);
}

void oneflight_load_finish(oneflight_load *load, oneflight_status status)
{
    /* Relaxed: the program orders its own hand-over of the load. */
    if (load && of_exchange(&load->stage, OF_FINISHED, relaxed) != OF_FINISHED)
        of_flight_conclude(load, status, NULL);
}
