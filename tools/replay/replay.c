/* Runs a trace through a cache, and counts what hits. */
#include "replay.h"

#include "cache.h"

#include <float.h>

struct run {
    const struct trace *trace;
    const struct setup *setup;
    oneflight_cache *cache;
    size_t position;
    int64_t swept_at;
    struct outcome outcome;
    double least_cost, cost_scale;
};

/* The policy compares costs only with each other, so the log's unit does not matter. A cost of 0 is
 * one that was too small to log. */
static void scale_costs(struct run *run)
{
    const struct trace *trace = run->trace;
    float least = FLT_MAX, most = 0;
    for (size_t i = 0; trace->costs && i < trace->length; i++) {
        float cost = trace->costs[i];
        least = cost > 0 && cost < least ? cost : least;
        most = cost > most ? cost : most;
    }
    run->least_cost = most > 0 ? least / 2.0 : 1;
    run->cost_scale = ONEFLIGHT_HOUR / (most > 0 ? (double)most : 1);
}

static int64_t log_time(void *context)
{
    const struct run *run = context;
    return run->setup->ttl ? run->trace->times[run->position] : 0;
}

static oneflight_status load_value(oneflight_load *load, void *context)
{
    struct run *run = context;
    const struct trace *trace = run->trace;
    /* Left to itself, the store would remove a few of the expired, and others in each run. */
    if (run->swept_at != log_time(run)) {
        run->swept_at = log_time(run);
        oneflight_maintain(run->cache);
    }
    run->outcome.misses++;
    double cost = trace->costs ? trace->costs[run->position] : 1;
    run->outcome.cost += cost;
    oneflight_load_set_cost(
        load, 1 + (oneflight_duration)((cost > 0 ? cost : run->least_cost) * run->cost_scale));
    if (!run->setup->max_bytes)
        return oneflight_load_set(load, "", 0);
    /* An object has a weight and takes no memory. The key's number stands for part of its size. */
    size_t size = trace->sizes[trace->requests[run->position]], number = sizeof *trace->requests;
    return oneflight_load_set_object(load, run, size > number ? size - number : 0, NULL);
}

struct outcome replay(const struct trace *trace, const struct setup *setup)
{
    struct run run = {.trace = trace, .setup = setup};
    scale_costs(&run);
    oneflight_options options = cache_options(load_value, &run);
    options.clock = log_time;
    options.clock_context = &run;
    options.default_ttl = setup->ttl;
    options.max_entries = setup->resized_from ? setup->resized_from : setup->max_entries;
    options.eviction = setup->eviction;
    options.max_bytes = setup->max_bytes;
    check(oneflight_new(&options, &run.cache));
    if (setup->resized_from)
        check(oneflight_resize(run.cache, setup->max_entries, setup->max_bytes));
    for (size_t i = 0; i < trace->length; i++) {
        run.position = i;
        oneflight_result result;
        check(oneflight_get(run.cache, &trace->requests[i], sizeof *trace->requests, &result));
        oneflight_release(&result);
    }
    oneflight_free(run.cache);
    return run.outcome;
}
