/* Ends and finishes flights: it stores the outcome, and then tells the waiters. */
#include "flight/finish.h"

#include "flight/commit.h"
#include "flight/crowd.h"
#include "flight/dispatch.h"
#include "flight/meter.h"
#include "flight/report.h"
#include "flight/rows.h"
#include "flight/status.h"
#include "sys/callout.h"
#include "sys/unwind.h"

#include <assert.h>

/* ---- Ending ---- */

OF_NOINLINE static void count_failure(const oneflight_load *flight, struct of_shard *shard,
                                      oneflight_status status) OF_REQUIRES(of_shard_lock)
{
    oneflight_origin *origin = of_flight_options(flight)->origin;
    if (status == ONEFLIGHT_NOT_FOUND)
        shard->counts[OF_NOT_FOUND]++;
    else if (status == ONEFLIGHT_ELOAD || status == ONEFLIGHT_ENOMEM)
        shard->counts[OF_LOAD_ERRORS]++;
    else if (status == ONEFLIGHT_ELOADTIMEOUT)
        shard->counts[OF_LOAD_TIMEOUTS]++;
    else if (status == ONEFLIGHT_EBUSY && origin)
        atomic_fetch_add_explicit(&origin->shed, 1, memory_order_relaxed);
}

static void end_without_loader(const oneflight_load *flight, struct of_ending *ending,
                               oneflight_status status) OF_REQUIRES(of_shard_lock)
{
    ending->outcome.status = status;
    ending->outcome.message = status == ONEFLIGHT_ECLOSED ? NULL : of_status_text(status);
    ending->ttl = of_effective_ttl(of_flight_options(flight), flight->terms.ttl);
    ending->expire_by = ONEFLIGHT_FOREVER;
}

/* A load whose time has run out while it waited for an origin has been shed. */
OF_NOINLINE static void end_at_deadline(const oneflight_load *flight, struct of_ending *ending)
    OF_REQUIRES(of_shard_lock)
{
    enum of_stage stage = of_flight_stage(flight);
    bool shed = of_flight_options(flight)->origin && (stage == OF_QUEUED || stage == OF_PASSED_ON);
    ending->time = of_flight_deadline(flight);
    ending->excluded |= OF_AFTER_START;
    end_without_loader(flight, ending, shed ? ONEFLIGHT_EBUSY : ONEFLIGHT_ELOADTIMEOUT);
}

/* Whether the flight's deadline or close decides its outcome, at the ending's time. If so, it sets
 * up the ending. */
OF_INLINE bool overrule(const oneflight_load *flight, struct of_ending *ending)
    OF_REQUIRES(of_shard_lock)
{
    if (of_unlikely(ending->time >= of_flight_deadline(flight)))
        end_at_deadline(flight, ending);
    else if (of_unlikely(of_store_closed(of_flight_store(flight))))
        end_without_loader(flight, ending, ONEFLIGHT_ECLOSED);
    else
        return false;
    return true;
}

/* The time was read before the lock was taken, and the end cannot precede a get that has joined
 * since. Such a get shares a failure that was already on its way, whatever the load's cause. */
static void catch_up(const oneflight_load *flight, struct of_ending *ending)
    OF_REQUIRES(of_shard_lock)
{
    if (ending->time >= flight->joined_at)
        ending->excluded |= OF_AFTER_START;
    ending->time = of_later(ending->time, flight->joined_at);
}

/* For a cache that is closed, inherited or observed. Returns OF_TO_REPORT or 0. */
OF_NOINLINE static uint16_t commit_unless_closed(oneflight_load *flight, struct of_shard *shard,
                                                 struct of_ending *ending, struct of_change *change)
    OF_REQUIRES(of_shard_lock)
{
    struct of_store *store = of_flight_store(flight);
    ending->own_status = ending->outcome.status;
    if (ending->outcome.status != ONEFLIGHT_ECLOSED && !of_store_closed(store)) {
        of_commit(flight, shard, ending, change);
    } else {
        ending->pin = NULL;
        ending->excluded = ending->by_loader ? OF_NOT_LEADER : 0;
    }
    /* A load from before a fork is the parent's to report. */
    return of_observed(store) && !of_flight_is(flight, OF_INHERITED_LOAD) ? OF_TO_REPORT : 0;
}

/* `notes` gets OF_TO_REPORT if the caller has to call of_report_load. */
OF_INLINE void end_flight(oneflight_load *flight, struct of_shard *shard, struct of_ending *ending,
                          struct of_change *change, uint16_t *notes, bool plain)
    OF_REQUIRES(of_shard_lock)
{
    struct of_store *store = of_flight_store(flight);
    ending->outcome.expires_at = ending->time;
    if (of_unlikely(ending->outcome.status != ONEFLIGHT_OK))
        count_failure(flight, shard, ending->outcome.status);
    if (plain)
        of_commit_plain(flight, shard, ending, change);
    else if (of_likely(ending->outcome.status != ONEFLIGHT_ECLOSED &&
                       of_atomic_load(&store->state, relaxed) == OF_OPEN))
        of_commit(flight, shard, ending, change);
    else
        *notes |= commit_unless_closed(flight, shard, ending, change);
    of_note_written(store, &flight->listing.key); /* even if it has stored nothing */
    if (!plain && (flight->terms.tags || of_flight_extras(flight)) &&
        !of_flight_is(flight, OF_BEATEN))
        of_flight_unindex_tags(flight);
    if (!plain)
        of_flight_table_end(&shard->flights, &flight->listing);
}

/* A flight that was led before a fork has been counted as finished by the child already. */
static void count_finished_later(const oneflight_load *flight)
{
    if (!of_flight_is(flight, OF_INHERITED_LOAD)) /* this release goes to the stats */
        of_atomic_fetch_add(&flight->terms.led_in->finished_later, 1, release);
}

/*
 * Hands the outcome to the waiters if `ending` is given, and notes whether the flight has finished.
 *
 * It stops counting as unfinished when both have happened. That is under the flight's lock, so a
 * program that has its outcome sees the count down, and one that sees the count down has its
 * callbacks queued.
 */
OF_NOINLINE static void publish(oneflight_load *flight, struct of_ending *ending, bool finished,
                                struct of_link *to_notify)
{
    struct of_waiters *waiters = &flight->waiters;
    OF_LOCK(&flight->lock, of_flight_lock);
    if (ending)
        of_waiters_answer_all(flight, ending, to_notify);
    waiters->published |= ending != NULL;
    waiters->finished |= finished;
    if (waiters->published && waiters->finished)
        count_finished_later(flight);
    bool wake = (ending && waiters->any_asleep) || (finished && flight->terms.within_call);
    OF_UNLOCK(&flight->lock, of_flight_lock);
    if (wake)
        of_cond_broadcast(&flight->changed);
    of_waiters_notify(to_notify);
    if (ending)
        of_outcome_release(&of_flight_store(flight)->allocator, &ending->outcome);
}

struct unpublished {
    oneflight_load *flight;
    struct of_ending *ending;
    struct of_link *to_notify;
};

static void publish_ending(void *argument)
{
    const struct unpublished *unpublished = argument;
    publish(unpublished->flight, unpublished->ending, false, unpublished->to_notify);
}

/* Decides whether the flight ends now, and answers the waiters whose own time is up. */
static bool decide_early_end(oneflight_load *flight, struct of_shard *shard,
                             struct of_ending *ending, oneflight_status reason,
                             struct of_link *to_notify) OF_REQUIRES(of_shard_lock)
{
    of_flight_share(flight);
    ending->time = of_later(ending->time, flight->joined_at);
    bool ends = overrule(flight, ending);
    if (!ends && reason != ONEFLIGHT_OK)
        end_without_loader(flight, ending, reason);
    int64_t next = of_waiters_time_out(flight, shard, ending->time, to_notify);
    if (ends || reason != ONEFLIGHT_OK)
        return true;
    of_flight_table_reschedule(&shard->flights, &flight->listing,
                               of_earlier(next, of_flight_deadline(flight)));
    return false;
}

void of_flight_end_early(oneflight_load *flight, int64_t now, oneflight_status reason)
{
    struct of_store *store = of_flight_store(flight);
    struct of_ending ending = {.time = now};
    struct of_change change = {0};
    struct of_link to_notify;
    of_list_init(&to_notify);
    struct of_shard *shard = of_flight_lock_shard(flight);
    bool ends = !of_flight_is(flight, OF_ENDED) &&
                decide_early_end(flight, shard, &ending, reason, &to_notify);
    bool timed_out = ending.outcome.status == ONEFLIGHT_ELOADTIMEOUT;
    bool is_ours = !of_flight_is(flight, OF_INHERITED_LOAD);
    bool let_go = is_ours && of_crowd_let_go(flight, shard, ending.time, ends);
    uint16_t notes = 0;
    if (ends)
        end_flight(flight, shard, &ending, &change, &notes, false);
    of_unlock_shard(shard);
    if (!ends) {
        of_waiters_notify(&to_notify);
        if (let_go)
            of_dispatch_enter(&flight->ticket, OF_IN_TURN);
        return;
    }
    of_change_complete(store, &change);
    if (notes & OF_TO_REPORT)
        of_report_load(flight, &ending, false);
    /* This may start the next load here, whose loader may unwind this thread. */
    struct unpublished unpublished = {flight, &ending, &to_notify};
    OF_CLEANUP_PUSH(publish_ending, &unpublished);
    /* The acquire is from the start of the call, whose details the origin is told. */
    if (timed_out && of_atomic_load(&flight->stage, acquire) == OF_LOADING &&
        of_meter_time_out(flight, now))
        of_dispatch_serve(flight->loads);
    if (let_go)
        of_flight_refuse(flight, ONEFLIGHT_ELOAD);
    else if (is_ours && reason == ONEFLIGHT_OK)
        of_dispatch_withdraw(flight);
    OF_CLEANUP_POP(true);
    of_change_reclaim(store, &change);
}

/* ---- Finishing ---- */

/* The loads of a batch share its time. */
OF_INLINE void stop_timing(oneflight_load *flight, int64_t now, bool plain)
{
    struct of_draft *draft = &flight->draft;
    if (!plain && draft->loader_time >= 0)
        return;
    const struct of_batch *batch =
        plain ? NULL : atomic_load_explicit(&flight->batch, memory_order_relaxed);
    draft->loader_time = of_time_until(now, draft->started_at);
    if (batch)
        draft->loader_time /= (oneflight_duration)batch->count;
}

OF_INLINE void count_load_time(struct of_shard *shard, const oneflight_load *flight, int64_t now,
                               bool plain) OF_REQUIRES(of_shard_lock)
{
    oneflight_duration loader_time = flight->draft.loader_time;
    oneflight_duration time = plain ? loader_time : of_time_until(now, flight->terms.led_at);
    int bucket = 0;
    while (bucket < OF_LOAD_BUCKETS - 1 && time > of_load_bucket_bound(bucket))
        bucket++;
    shard->counts[OF_FIRST_LOAD_BUCKET + bucket]++;
    shard->counts[OF_LOAD_MICROSECONDS] += (uint64_t)time / 1000;
    shard->counts[OF_LOADER_MICROSECONDS] += (uint64_t)loader_time / 1000;
}

/* Gives the value what the loader has set beside it. False without memory. */
OF_INLINE bool complete_value(oneflight_load *flight, bool plain)
{
    struct of_draft *draft = &flight->draft;
    unsigned fields = plain ? 0 : of_draft_fields(flight);
    if (of_unlikely(fields & ~(unsigned)draft->value->flags) &&
        !of_entry_add_fields(&of_flight_store(flight)->allocator, &draft->value, fields))
        return false;
    uint16_t *cost = of_entry_cost(draft->value);
    if (plain || draft->cost || !*cost) /* a kept value costs what it did */
        *cost = of_draft_cost(draft);
    if (fields & (OF_EXPIRE_BY | OF_STALE_LIMIT) || (!plain && flight->terms.previous.value)) {
        of_entry_set_time(draft->value, OF_EXPIRE_BY, draft->expire_by);
        of_entry_set_time(draft->value, OF_STALE_LIMIT, draft->stale_limit);
    }
    return true;
}

/* Each field is set by name, or gcc would first clear them all with a slow string instruction. */
OF_INLINE void begin_ending(struct of_ending *ending, int64_t now, oneflight_duration ttl,
                            int64_t expire_by)
{
    ending->outcome = (struct of_outcome){0};
    ending->time = now;
    ending->excluded = 0;
    ending->by_loader = false;
    ending->ttl = ttl;
    ending->expire_by = expire_by;
    ending->pin = NULL;
}

/* Moves the loader's work out of the flight. */
OF_INLINE void take_outcome(oneflight_load *flight, oneflight_status status, const char *message,
                            unsigned notes, struct of_ending *ending)
{
    struct of_draft *draft = &flight->draft;
    struct of_outcome *outcome = &ending->outcome;
    ending->by_loader = true;
    outcome->status = status;
    if (status == ONEFLIGHT_OK) {
        outcome->value = draft->value;
        outcome->stale = notes & OF_STALE_VALUE;
        draft->value = NULL;
    }
    if (of_unlikely(status < 0 || outcome->stale)) {
        outcome->error_code = draft->error_code;
        outcome->message = message;
        outcome->negative = draft->failure;
        draft->failure = NULL;
    }
}

/* One finish of a flight, from the lock to the last of its consequences. */
struct finishing {
    oneflight_load *flight;
    struct of_ending ending;
    bool alone; /* its leader is finishing it, and no other thread has met it */
    bool to_serve;
    oneflight_load *let_go; /* another flight of the key, which has been waiting for this */
};

/* Takes the flight off its shard's table. `in_time` says whether it has shown that the key works.
 */
OF_INLINE void unlist_flight(struct finishing *finishing, struct of_shard *shard, int64_t now,
                             bool in_time) OF_REQUIRES(of_shard_lock)
{
    oneflight_load *flight = finishing->flight;
    of_flight_table_remove(&shard->flights, &flight->listing, &of_flight_store(flight)->allocator);
    if (of_unlikely(of_flight_is(flight, OF_CROWDED)))
        finishing->let_go = of_crowd_leave(flight, shard, now, in_time);
}

/* What follows the unlock for a load that has used more than a plain one does. */
OF_NOINLINE static void settle_features(struct finishing *finishing, int64_t now)
{
    oneflight_load *flight = finishing->flight;
    const struct of_ending *ending = &finishing->ending;
    if (flight->draft.notes & OF_METERED)
        finishing->to_serve |= of_meter_release(flight, now);
    if (flight->draft.notes & OF_TO_REPORT)
        of_report_load(flight, ending, true);
    /* The rows are stored before any caller returns, who may well ask for them next. */
    if (of_flight_extras(flight) && ending->by_loader && ending->outcome.value &&
        !ending->outcome.stale && !of_flight_is(flight, OF_OUTDATED))
        of_flight_offer_rows(flight);
}

OF_INLINE void deliver(struct finishing *finishing, struct of_leader *leader)
{
    struct of_loads *loads = finishing->flight->loads;
    const oneflight_allocator *allocator = &loads->store->allocator;
    const struct of_outcome *outcome = &finishing->ending.outcome;
    if (of_likely(finishing->ending.pin)) {
        of_result_pinned(leader->result, ONEFLIGHT_SOURCE_LED, of_entry_data(outcome->value),
                         of_entry_size(outcome->value), outcome->expires_at, finishing->ending.pin,
                         allocator);
    } else {
        struct of_outcome escaping = *outcome; /* so that the ending can stay in registers */
        of_count_outcome(loads, &escaping);
        of_result_fill(leader->result, &escaping, ONEFLIGHT_SOURCE_LED, NULL, allocator);
    }
    leader->flight = NULL;
}

static void let_go_of_flight(void *argument)
{
    const struct finishing *finishing = argument;
    if (finishing->alone)
        of_flight_free(finishing->flight);
    else
        of_flight_release(finishing->flight);
}

/* The loaders that this starts may run here, and may unwind this thread. */
OF_NOINLINE static void start_successors(oneflight_load *flight, bool alone, oneflight_load *let_go)
{
    struct finishing finishing = {.flight = flight, .alone = alone};
    OF_CLEANUP_PUSH(let_go_of_flight, &finishing);
    if (let_go)
        of_dispatch_enter(&let_go->ticket, OF_IN_TURN);
    else
        of_dispatch_serve(flight->loads);
    OF_CLEANUP_POP(false);
}

/* Whether a flight that was plain when its loader returned still is, and so ends as it began. */
OF_INLINE bool is_still_plain(const oneflight_load *flight, const struct of_shard *shard,
                              int64_t now) OF_REQUIRES(of_shard_lock)
{
    bool untouched = of_likely(shard->flights.lone == &flight->listing) ||
                     (!of_listing_state(&flight->listing) && flight->terms.led_in == shard);
    return untouched && now < of_flight_deadline(flight) &&
           of_atomic_load(&of_flight_store(flight)->state, relaxed) == OF_OPEN;
}

/* Returns false, and leaves the flight to the general copy, if it is no longer `plain`. */
OF_INLINE bool finish_flight(oneflight_load *flight, oneflight_status status, const char *message,
                             int64_t now, bool to_serve, struct of_leader *leader, bool plain)
{
    struct of_store *store = of_flight_store(flight);
    struct of_draft *draft = &flight->draft;
    struct finishing finishing;
    struct of_ending *ending = &finishing.ending;
    struct of_change change;
    struct of_link to_notify;
    of_change_init(&change);
    finishing.flight = flight;
    finishing.to_serve = to_serve;
    finishing.let_go = NULL;
    bool completed = status != ONEFLIGHT_OK || complete_value(flight, plain);

    struct of_shard *shard =
        plain ? of_lock_slot_as_is(store, flight->listing.key.slot) : of_flight_lock_shard(flight);
    if (plain && of_unlikely(!is_still_plain(flight, shard, now))) {
        of_unlock_shard(shard);
        return false;
    }
    unsigned state = plain ? 0 : of_listing_state(&flight->listing);
    unsigned notes = plain ? 0 : draft->notes;
    bool ends = !(state & OF_ENDED);
    begin_ending(ending, now, completed ? of_draft_ttl(flight) : ONEFLIGHT_NO_CACHE,
                 draft->expire_by);
    bool alone = finishing.alone = plain || (leader && !(state & (OF_SHARED | OF_INHERITED_LOAD)));
    if (!(notes & OF_NOT_STARTED))
        count_load_time(shard, flight, now, plain);
    if (of_unlikely(notes & OF_RESERVED))
        of_store_unreserve(store, flight->reserved);
    if (of_unlikely(!alone)) {
        of_list_init(&to_notify);
        of_flight_share(flight);
        catch_up(flight, ending);
    }
    if (plain || (ends && !overrule(flight, ending))) {
        take_outcome(flight, status, message, notes, ending);
        ending->excluded |= state & OF_OUTDATED ? OF_AFTER_TAG_WRITE : 0U;
    }
    if (of_likely(alone)) {
        assert(ends);
        if (plain || of_likely(of_own_reader && !ending->outcome.stale))
            ending->pin = of_pin_unused(of_own_reader);
        if (plain || of_likely(flight->terms.led_in == shard))
            shard->counts[OF_UNFINISHED]--;
        else
            count_finished_later(flight);
    } else if (ends) {
        of_waiters_time_out(flight, shard, ending->time, &to_notify);
    }
    if (ends)
        end_flight(flight, shard, ending, &change, &draft->notes, plain);
    if (plain)
        of_flight_table_drop_plain(&shard->flights, &flight->listing, &store->allocator);
    else
        unlist_flight(&finishing, shard, now, ending->by_loader && status >= ONEFLIGHT_OK);
    of_unlock_shard(shard);

    of_change_complete(store, &change); /* the limits hold before any caller returns */
    if (!plain && (draft->notes & (OF_METERED | OF_TO_REPORT) || of_flight_extras(flight)))
        settle_features(&finishing, now);
    else if (plain && draft->notes & OF_METERED)
        finishing.to_serve = of_meter_finish_plain(flight, now);
    if (of_likely(alone))
        deliver(&finishing, leader);
    else
        publish(flight, ends ? ending : NULL, true, &to_notify);
    if (of_unlikely(finishing.to_serve || finishing.let_go))
        start_successors(flight, alone, finishing.let_go);
    of_change_reclaim(store, &change);
    if (plain)
        of_flight_deallocate(flight);
    else
        let_go_of_flight(&finishing);
    return true;
}

OF_NOINLINE OF_FLATTEN bool of_flight_finish_plain(oneflight_load *flight, oneflight_status status,
                                                   struct of_leader *leader)
{
    const struct of_draft *draft = &flight->draft;
    if (of_unlikely(status != ONEFLIGHT_OK || !draft->value ||
                    draft->notes & ~(OF_METERED | OF_CALLING) ||
                    draft->expire_by != ONEFLIGHT_FOREVER || of_flight_extras(flight)))
        return false;
    int64_t now = of_now(&of_flight_store(flight)->clock);
    stop_timing(flight, now, true);
    return finish_flight(flight, ONEFLIGHT_OK, NULL, now, false, leader, true);
}

/* Reduces what a loader may say to OK with a value, NOT_FOUND, ELOAD or ENOMEM. */
OF_NOINLINE static oneflight_status normalise(const struct of_draft *draft, oneflight_status status,
                                              const char **message)
{
    if (status == ONEFLIGHT_OK) {
        if (draft->notes & OF_NO_MEMORY)
            return ONEFLIGHT_ENOMEM;
        *message = "the loader reported success without setting a value";
        return ONEFLIGHT_ELOAD;
    }
    if (status == ONEFLIGHT_NOT_FOUND || status == ONEFLIGHT_ELOAD || status == ONEFLIGHT_ENOMEM)
        return status;
    *message = of_status_text(status);
    return ONEFLIGHT_ELOAD;
}

static void end_hooks_use(void *flight)
{
    of_flight_end_use(flight);
}

OF_NOINLINE static void run_hook(oneflight_load *flight, oneflight_status status,
                                 const char *message, bool to_serve)
{
    struct of_extras *extras = of_flight_extras(flight);
    if (message && !flight->draft.failure)
        of_draft_fail(flight, flight->draft.error_code, message);
    struct of_hook hook = extras->hooks[--extras->hook_count];
    of_flight_set_stage(flight, OF_HOOKED);
    of_flight_begin_use(flight); /* so that oneflight_free waits for the hook to return */
    of_callout_begin();
    hook.run(flight, status, hook.context);
    of_callout_end();
    OF_CLEANUP_PUSH(end_hooks_use, flight);
    if (to_serve)
        of_dispatch_serve(flight->loads);
    OF_CLEANUP_POP(true);
}

OF_NOINLINE OF_FLATTEN void of_flight_finish(oneflight_load *flight, oneflight_status status,
                                             const char *message, struct of_leader *leader)
{
    struct of_draft *draft = &flight->draft;
    if (of_unlikely(status != ONEFLIGHT_OK || !draft->value))
        status = normalise(draft, status, &message);
    int64_t now = of_now(&of_flight_store(flight)->clock);
    bool to_serve = false;
    if (!(draft->notes & OF_NOT_STARTED))
        stop_timing(flight, now, false);
    else
        to_serve = true; /* it may have tried for permits, and put them back */
    if (draft->notes & OF_CALLING)
        to_serve = of_meter_end(flight, status, now);
    if (of_unlikely(of_flight_extras(flight) && of_flight_extras(flight)->hook_count))
        run_hook(flight, status, message, to_serve);
    else
        finish_flight(flight, status, message, now, to_serve, leader, false);
}

OF_NOINLINE void of_flight_refuse(oneflight_load *flight, oneflight_status reason)
{
    if (!of_flight_is(flight, OF_ENDED))
        of_flight_end_early(flight, of_now(&of_flight_store(flight)->clock), reason);
    of_flight_set_stage(flight, OF_FINISHED);
    of_flight_finish(flight, reason == ONEFLIGHT_ENOMEM ? reason : ONEFLIGHT_ELOAD, NULL, NULL);
}
