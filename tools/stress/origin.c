/* The origin: it counts the calls that are made to it, and has a second cache compete for them. */
#include "stress.h"

#include <sched.h>

enum { NEIGHBOUR_KEYS = 16 };

/* ---- Calls ---- */

void call_begin(void)
{
    counter_add(&stress.calls_made, 1);
    uint64_t permits = counter_add(&stress.call_permits, 1);
    CHECK(!stress.plan.max_calls || permits <= stress.plan.max_calls,
          "more than max_calls calls ran at once");
    if (stress.plan.max_calls && one_in(4))
        sched_yield(); /* so that other calls can meet this one */
}

void call_end(void)
{
    counter_add(&stress.call_permits, -1);
}

/* ---- The neighbour, whose values are their keys ---- */

static void load_for_neighbour(oneflight_load *const *loads, size_t count, void *unused)
{
    (void)unused;
    call_begin();
    for (size_t i = 0; i < count; i++) {
        size_t size;
        const char *name = oneflight_load_key(loads[i], &size);
        oneflight_status status = oneflight_load_set(loads[i], name, size);
        if (i == count - 1)
            call_end();
        oneflight_load_finish(loads[i], status);
    }
}

void get_from_neighbour(void)
{
    if (!stress.plan.neighbour)
        return;
    char name = (char)below(NEIGHBOUR_KEYS);
    oneflight_request request = oneflight_request_for(&name, 1);
    request.timeout = one_in(4) ? 0 : ONEFLIGHT_FOREVER;
    oneflight_result result;
    oneflight_status status = oneflight_get_with(stress.neighbour, &request, &result);
    if (status == ONEFLIGHT_OK)
        CHECK(result.size == 1 && *(const char *)result.data == name,
              "the second cache gave the wrong value");
    else
        CHECK(status == ONEFLIGHT_ETIMEDOUT ? !request.timeout
                                            : status == ONEFLIGHT_EUNAVAILABLE && !stress.plan.calm,
              "the second cache gave \"%s\"", oneflight_strerror(status));
    oneflight_release(&result);
}

/* It has no load timeout, so a load that the origin has forgotten stalls the run. */
static void neighbour_open(void)
{
    const oneflight_options *first = &stress.plan.options;
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.origin = first->origin;
    options.clock = first->clock;
    options.cache_nothing = true;
    options.load_timeout = ONEFLIGHT_FOREVER;
    options.manual_maintenance = true;
    options.nonblocking_loader = one_in(2);
    options.max_loads = below(3);
    options.batch_loader = load_for_neighbour;
    options.max_batch_size = 1 + below(4);
    CHECK(oneflight_new(&options, &stress.neighbour) == ONEFLIGHT_OK, "there is no second cache");
}

void neighbour_free(void)
{
    oneflight_free(stress.neighbour);
    stress.neighbour = NULL;
}

/* ---- The origin ---- */

void origin_open(void)
{
    plan *chosen = &stress.plan;
    if (!chosen->max_calls)
        return;
    oneflight_origin_options options = ONEFLIGHT_ORIGIN_OPTIONS_INIT;
    options.min_calls = chosen->min_calls;
    options.max_calls = chosen->max_calls;
    options.clock = chosen->options.clock;
    CHECK(oneflight_origin_new(&options, &chosen->options.origin) == ONEFLIGHT_OK,
          "there is no origin");
    if (chosen->neighbour)
        neighbour_open();
}

const char *origin_audit(void)
{
    const plan *chosen = &stress.plan;
    if (!chosen->options.origin)
        return NULL;
    oneflight_origin_stats stats = ONEFLIGHT_ORIGIN_STATS_INIT;
    oneflight_origin_get_stats(chosen->options.origin, &stats);
    if (stats.running || stats.queued)
        return "the origin still counts a call or a queued load";
    if (stats.limit < chosen->min_calls || stats.limit > chosen->max_calls)
        return "the origin's limit is outside its bounds";
    /* A loader that exits its thread does so before it has counted its call. */
    uint64_t made = counter_read(&stress.calls_made);
    if (stats.calls < made || stats.calls > made + counter_read(&stress.exits))
        return "calls in the origin's stats is not the number of calls";
    return NULL;
}

void origin_close(void)
{
    oneflight_origin_free(stress.plan.options.origin);
}
