/* Reports the duration and outcome of calls to the line, and gives back their permits. */
#include "flight/meter.h"

static void count_call(oneflight_load *first, size_t keys)
{
    oneflight_origin *origin = of_flight_options(first)->origin;
    if (origin)
        of_origin_count_call(origin, keys);
}

OF_HOT void of_meter_begin(oneflight_load *flight)
{
    count_call(flight, 1);
    flight->draft.notes |= OF_CALLING;
}

void of_meter_begin_batch(struct of_batch *batch)
{
    count_call(batch->loads[0], batch->count);
    atomic_store(&batch->unfinished, batch->count);
    atomic_fetch_add(&batch->references, batch->count);
    for (size_t i = 0; i < batch->count; i++) {
        batch->loads[i]->draft.notes |= OF_CALLING;
        of_atomic_store(&batch->loads[i]->batch, batch, release); /* to of_call_grant */
    }
}

/* The flight's `started_at` was set before its stage, under the shard's lock if it was shared. */
static struct of_call_report report_of(oneflight_load *flight, struct of_batch *batch, int64_t now)
{
    return (struct of_call_report){.started_at = flight->draft.started_at,
                                   .ended_at = now,
                                   .keys = batch ? batch->count : 1,
                                   .key_hash = flight->listing.key.hash};
}

bool of_meter_end(oneflight_load *flight, oneflight_status status, int64_t now)
{
    struct of_draft *draft = &flight->draft;
    struct of_batch *batch = atomic_load_explicit(&flight->batch, memory_order_relaxed);
    bool late = now >= of_flight_deadline(flight);
    bool succeeded = !late && status >= ONEFLIGHT_OK;
    draft->notes &= (uint16_t)~OF_CALLING;
    if (batch) {
        if (succeeded)
            atomic_store_explicit(&batch->succeeded, true, memory_order_relaxed);
        if (of_atomic_fetch_sub(&batch->unfinished, 1, acq_rel) != 1)
            return draft->notes & OF_SAMPLED; /* a pause refuses the queue without waiting */
        succeeded = atomic_load_explicit(&batch->succeeded, memory_order_relaxed);
    }
    of_pace_observe(&flight->loads->line.loader_pace, of_time_until(now, draft->started_at));
    oneflight_origin *origin = of_flight_options(flight)->origin;
    if (!origin)
        return false;
    struct of_grant *grant = batch ? &batch->grant : &flight->ticket.grant;
    /* A failure for want of memory, or after close, says nothing about the origin. */
    bool of_interest =
        succeeded ? draft->notes & OF_SAMPLED || of_origin_is_watching(origin, now)
                  : status != ONEFLIGHT_ENOMEM && !of_store_closed(of_flight_store(flight));
    if (of_likely(!of_interest))
        return of_origin_end_call(origin, grant, NULL);
    struct of_call_report call = report_of(flight, batch, now);
    call.failed = !succeeded;
    call.timed_out = late;
    return of_origin_end_call(origin, grant, &call);
}

bool of_meter_time_out(oneflight_load *flight, int64_t now)
{
    oneflight_origin *origin = of_flight_options(flight)->origin;
    if (!origin)
        return false;
    struct of_batch *batch = of_atomic_load(&flight->batch, acquire); /* of_meter_begin_batch */
    struct of_call_report call = report_of(flight, batch, now);
    call.failed = !batch || !atomic_load_explicit(&batch->succeeded, memory_order_relaxed);
    call.timed_out = true;
    return of_origin_time_out(origin, batch ? &batch->grant : &flight->ticket.grant, &call);
}

bool of_meter_release(oneflight_load *flight, int64_t now)
{
    struct of_line *line = &flight->loads->line;
    bool started = !(flight->draft.notes & OF_NOT_STARTED);
    int64_t started_at = flight->draft.started_at;
    if (started && line->options->interceptor) {
        started_at = of_flight_extras(flight)->intercepted_at;
        of_pace_observe(&line->interceptor_pace, of_time_until(now, started_at));
    }
    /* It still has a call's permit only if it was dropped before the call. */
    bool to_serve = of_grant_flags(&flight->ticket.grant) & OF_HOLDS_CALL &&
                    of_origin_end_call(line->options->origin, &flight->ticket.grant, NULL);
    if (!of_grant_flags(&flight->ticket.grant))
        return to_serve;
    oneflight_duration took = started ? of_time_until(now, started_at) : 0;
    return of_line_release(line, &flight->ticket, now, took) || to_serve;
}

OF_NOINLINE OF_FLATTEN bool of_meter_finish_plain(oneflight_load *flight, int64_t now)
{
    bool to_serve = of_meter_end(flight, ONEFLIGHT_OK, now);
    return (of_grant_flags(&flight->ticket.grant) && of_meter_release(flight, now)) || to_serve;
}
