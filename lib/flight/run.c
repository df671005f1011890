/* Calls a flight's interceptor and loader, and acts on what they return. */
#include "flight/run.h"

#include "flight/crowd.h"
#include "flight/meter.h"
#include "flight/nesting.h"
#include "sys/unwind.h"

/* ---- Calling the program ---- */

/* Takes a load back from a call, unless the program has already finished it or passed it on. */
static bool take_back(oneflight_load *flight, int stage)
{
    return of_atomic_compare_exchange(&flight->stage, &stage, OF_FINISHED);
}

/* Runs when an exception or pthread_exit unwinds the program's function. */
OF_NOINLINE static void fail_unwound_call(void *argument)
{
    struct of_call *call = argument;
    of_call_end(call, call->loads, call->count, call->stage);
    for (size_t i = 0; i < call->count; i++)
        if (take_back(call->loads[i], call->stage))
            of_flight_finish(call->loads[i], ONEFLIGHT_ELOAD,
                             "the loader threw an exception or exited its thread", NULL);
}

/* For ONEFLIGHT_BATCH_DONE_ON_RETURN. */
OF_NOINLINE static void finish_the_rest(oneflight_load **loads, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!take_back(loads[i], OF_LOADING))
            continue;
        const struct of_draft *draft = &loads[i]->draft;
        oneflight_status status = draft->notes & OF_FAILED ? ONEFLIGHT_ELOAD : ONEFLIGHT_NOT_FOUND;
        of_flight_finish(loads[i],
                         draft->value || draft->notes & OF_NO_MEMORY ? ONEFLIGHT_OK : status, NULL,
                         NULL);
    }
}

OF_INLINE void call_program(oneflight_load **loads, size_t count, enum of_stage stage,
                            struct of_leader *leader, bool plain)
{
    oneflight_load *first = loads[0];
    const struct of_terms *terms = &first->terms;
    const oneflight_options *options = of_flight_options(first);
    struct of_call *call =
        stage == OF_LOADING ? &first->call : &of_flight_extras(first)->interception;
    if (count == 1) { /* the array must not be on the stack, and a larger one is not */
        call->only = first;
        loads = &call->only;
    }
    oneflight_status status;
    of_call_begin(call, loads, count, stage);
    OF_CLEANUP_PUSH(fail_unwound_call, call);
    status = ONEFLIGHT_PENDING;
    if (stage == OF_INTERCEPTED && options->interceptor)
        options->interceptor(loads, count, options->interceptor_context);
    else if (terms->loader)
        status = terms->loader(first, terms->loader_context);
    else
        options->batch_loader(loads, count, terms->loader_context);
    OF_CLEANUP_POP(false);
    of_call_end(call, loads, count, stage);
    if (status == ONEFLIGHT_PENDING) {
        if (stage == OF_LOADING && !terms->loader &&
            options->flags & ONEFLIGHT_BATCH_DONE_ON_RETURN)
            finish_the_rest(loads, count);
    } else if (of_flight_stage(first) == OF_LOADING) {
        /* A loader that gives a status has not handed the load to another thread. */
        of_flight_set_stage(first, OF_FINISHED);
        if (!plain || !of_flight_finish_plain(first, status, leader))
            of_flight_finish(first, status, NULL, leader);
    }
}

static void call_without_leader(void *argument)
{
    const struct of_call *call = argument;
    call_program(call->loads, call->count, call->stage, NULL, false);
}

static void call_guarded(oneflight_load **loads, size_t count, enum of_stage stage, bool for_caller)
{
    struct of_call call = {.loads = loads, .count = count, .stage = (uint8_t)stage};
    if (!for_caller && loads[0]->terms.guard)
        loads[0]->terms.guard(call_without_leader, &call);
    else
        call_without_leader(&call);
}

/* ---- Beginning ---- */

/* The release goes to a thread that ends the flight at its deadline, and reads `started_at`. */
OF_INLINE void enter_stage(oneflight_load *flight, enum of_stage stage, int64_t now)
{
    flight->draft.started_at = now;
    flight->draft.notes &= (uint16_t)~OF_NOT_STARTED;
    if (stage == OF_INTERCEPTED)
        of_flight_extras(flight)->intercepted_at = now;
    of_atomic_store(&flight->stage, (int)stage, release);
}

/*
 * A flight that has waited can be revived or renewed by a get until this moment, so it stops
 * waiting under the shard's lock. Returns false if it is of no use: it has been beaten and nobody
 * waits for it, or it is a refresh that is overdue. It is then out of reach of a get that has read
 * the clock earlier, and would otherwise join it.
 */
static bool stop_waiting(oneflight_load *flight, int64_t now)
{
    struct of_shard *shard = of_flight_lock_shard(flight);
    of_flight_renew_deadline(flight, now);
    bool overdue = atomic_load(&flight->ticket.renews) && now >= of_flight_deadline(flight);
    bool unwanted = of_flight_is(flight, OF_BEATEN) && of_flight_is(flight, OF_WAITING) &&
                    !atomic_load(&flight->ticket.waiters);
    if (overdue)
        of_flight_beat(flight, shard);
    atomic_store(&flight->ticket.renews, false);
    of_listing_unmark(&flight->listing, OF_WAITING);
    of_unlock_shard(shard);
    return !overdue && !unwanted;
}

/* False if the load has lost its purpose, and is finished instead. */
static bool begin_load(oneflight_load *flight, enum of_stage stage, int64_t now)
{
    bool may_have_waited = of_flight_is(flight, OF_WAITING) || of_is_refresh(flight);
    if ((may_have_waited && !stop_waiting(flight, now)) || now >= of_flight_deadline(flight) ||
        of_store_closed(of_flight_store(flight)) || of_flight_is(flight, OF_ENDED)) {
        of_flight_refuse(flight, ONEFLIGHT_ECANCELED);
        return false;
    }
    enter_stage(flight, stage, now);
    return true;
}

static enum of_stage next_stage(oneflight_load *flight)
{
    return of_flight_options(flight)->interceptor && of_flight_stage(flight) != OF_PASSED_ON
               ? OF_INTERCEPTED
               : OF_LOADING;
}

static void end_single_use(void *flight)
{
    of_flight_end_use(flight);
}

OF_NOINLINE static void run_single(oneflight_load *flight, bool for_caller)
{
    enum of_stage stage = next_stage(flight);
    of_flight_begin_use(flight);
    OF_CLEANUP_PUSH(end_single_use, flight);
    if (begin_load(flight, stage, of_now(&of_flight_store(flight)->clock))) {
        if (stage == OF_LOADING && flight->draft.notes & OF_METERED)
            of_meter_begin(flight);
        call_guarded(&flight, 1, stage, for_caller);
    }
    OF_CLEANUP_POP(true);
}

static void end_batch_use(void *argument)
{
    struct of_batch *batch = argument;
    oneflight_load *last = batch->loads[0]; /* it keeps the allocator alive */
    for (size_t i = 1; i < batch->capacity; i++)
        of_flight_end_use(batch->loads[i]);
    of_batch_release(&of_flight_store(last)->allocator, batch);
    of_flight_end_use(last);
}

/* The loads that start are moved to the front. */
static void call_with_batch(struct of_batch *batch, bool for_caller)
{
    oneflight_load **loads = batch->loads;
    struct of_loads *shared = loads[0]->loads;
    enum of_stage stage = next_stage(loads[0]);
    int64_t now = of_now(&shared->store->clock);
    for (size_t i = 0; i < batch->capacity; i++) {
        oneflight_load *flight = loads[i];
        if (begin_load(flight, stage, now)) {
            loads[i] = loads[batch->count];
            loads[batch->count++] = flight;
        }
    }
    if (batch->count) {
        if (stage == OF_LOADING)
            of_meter_begin_batch(batch);
        call_guarded(loads, batch->count, stage, for_caller);
    } else if (of_grant_flags(&batch->grant) &&
               of_origin_end_call(shared->store->options.origin, &batch->grant, NULL)) {
        of_dispatch_serve(shared);
    }
}

/* NULL without memory. */
static struct of_batch *make_batch(struct of_ticket *first)
{
    size_t count = 0;
    for (const struct of_ticket *ticket = first; ticket; ticket = ticket->sibling)
        count++;
    struct of_batch *batch =
        of_allocate(&of_flight_store(of_ticket_flight(first))->allocator, of_batch_size(count));
    if (!batch)
        return NULL;
    *batch = (struct of_batch){.references = 1, .grant.generation = first->grant.generation};
    of_grant_move(&batch->grant, &first->grant, OF_HOLDS_CALL);
    for (struct of_ticket *ticket = first; ticket; ticket = ticket->sibling) {
        of_flight_begin_use(of_ticket_flight(ticket));
        batch->loads[batch->capacity++] = of_ticket_flight(ticket);
    }
    return batch;
}

/* `reason` is for those whose tickets have none. */
static void refuse_all(struct of_ticket *first, oneflight_status reason)
{
    for (struct of_ticket *next; first; first = next) {
        next = first->sibling;
        of_flight_refuse(of_ticket_flight(first), first->refusal ? first->refusal : reason);
    }
}

void of_flights_run(struct of_ticket *first, bool for_caller)
{
    if (!first->refusal && !first->sibling) {
        run_single(of_ticket_flight(first), for_caller);
        return;
    }
    struct of_batch *batch = first->refusal ? NULL : make_batch(first);
    if (!batch) {
        refuse_all(first, ONEFLIGHT_ENOMEM);
        return;
    }
    OF_CLEANUP_PUSH(end_batch_use, batch);
    call_with_batch(batch, for_caller);
    OF_CLEANUP_POP(true);
}

OF_HOT void of_flight_run_here(struct of_leader *leader, bool plain)
{
    oneflight_load *flight = leader->flight;
    if (!plain && of_unlikely(of_flight_options(flight)->interceptor || of_is_refresh(flight))) {
        run_single(flight, !of_is_refresh(flight));
    } else if (of_unlikely(of_store_closed(of_flight_store(flight)))) {
        of_flight_refuse(flight, ONEFLIGHT_ECLOSED);
    } else {
        enter_stage(flight, OF_LOADING, flight->terms.led_at);
        if (flight->draft.notes & OF_METERED)
            of_meter_begin(flight);
        call_program(&flight, 1, OF_LOADING, leader, plain);
    }
}

/* ---- Starting ---- */

OF_NOINLINE static bool retain_input(oneflight_load *flight, const oneflight_request *request)
{
    of_callout_begin();
    bool retained = request->input_retain(flight->terms.input);
    of_callout_end();
    if (retained)
        flight->input_release = request->input_release;
    else
        of_flight_refuse(flight, ONEFLIGHT_ENOMEM);
    return retained;
}

oneflight_status of_flight_prepare(oneflight_load *flight, const oneflight_request *request)
{
    of_flight_watch_deadline(flight);
    if (request->input_retain && !retain_input(flight, request))
        return ONEFLIGHT_ENOMEM;
    if (of_unlikely(flight->draft.notes & OF_TO_HOLD_BACK) && of_crowd_hold_back(flight))
        return ONEFLIGHT_PENDING;
    return ONEFLIGHT_OK;
}

void of_flights_start(struct of_ticket *first, enum of_where where)
{
    if (of_flight_is(of_ticket_flight(first), OF_WAITING))
        of_dispatch_enter(first, where);
    else
        of_dispatch_call(first, where);
}

/* ---- Past the interceptor ---- */

static bool is_intercepted_here(const oneflight_load *flight)
{
    return atomic_load_explicit(&flight->callers[OF_INTERCEPTED], memory_order_relaxed) ==
               of_thread_id() &&
           OF_CONTAINER(of_calls, struct of_call, link)->stage == OF_INTERCEPTED;
}

static bool pass_on(oneflight_load *flight)
{
    int stage = OF_INTERCEPTED;
    if (!of_atomic_compare_exchange(&flight->stage, &stage, OF_PASSED_ON))
        return false;
    flight->ticket.sibling = NULL;
    return true;
}

/* Whether the loads can have their call at once, on the interceptor's thread. */
static bool may_call_here(struct of_ticket *first)
{
    oneflight_load *flight = of_ticket_flight(first);
    const oneflight_options *options = of_flight_options(flight);
    if (of_flight_merges(flight) && (first->sibling || options->batch_delay))
        return false;
    struct of_demand demand = {.call = true, .nested = atomic_load(&first->nested)};
    return !options->origin || of_line_take(&flight->loads->line, &first->grant, demand);
}

static void proceed_with(struct of_ticket *first, bool here)
{
    if (here && may_call_here(first))
        of_flights_run(first, true);
    else
        of_dispatch_enter(first, here ? OF_FOR_CALLER : OF_IN_TURN);
}

void of_flights_proceed(oneflight_load *const *loads, size_t count)
{
    struct of_group together = {0}, apart = {0};
    bool all_here = true;
    for (size_t i = 0; i < count; i++) {
        if (!loads[i] || !pass_on(loads[i]))
            continue;
        bool batched = of_flight_options(loads[i])->max_batch_size ? of_flight_merges(loads[i])
                                                                   : of_flight_is_batched(loads[i]);
        of_group_add(batched ? &together : &apart, &loads[i]->ticket);
        all_here = all_here && (!batched || is_intercepted_here(loads[i]));
    }
    /* A load may be gone as soon as it has been started. */
    for (struct of_ticket *ticket = apart.first, *next; ticket; ticket = next) {
        next = ticket->sibling;
        ticket->sibling = NULL;
        proceed_with(ticket, is_intercepted_here(of_ticket_flight(ticket)));
    }
    if (together.first)
        proceed_with(together.first, all_here);
}
