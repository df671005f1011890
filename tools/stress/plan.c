/* Turns a seed into the options and the temper of a round. */
#include "stress.h"

#include <inttypes.h>

#define ONE_OF(...)                                                                                \
    ((const unsigned[]){                                                                           \
        __VA_ARGS__}[below(sizeof((const unsigned[]){__VA_ARGS__}) / sizeof(unsigned))])

enum { FEWEST_OPERATIONS = 3000, OPERATIONS_EACH = 12 };
enum { LEAST_MAX_BYTES = 2000, BYTES_PER_KEY = 200 };

size_t plan_any_max_bytes(const plan *chosen)
{
    return LEAST_MAX_BYTES + below(chosen->keys * BYTES_PER_KEY);
}

/* It is no larger than it has to be, so that a cache's weights add up within 32 bits. */
size_t plan_oversize(const plan *chosen)
{
    return LEAST_MAX_BYTES + (size_t)chosen->keys * BYTES_PER_KEY;
}

bool plan_may_evict(const plan *chosen)
{
    return chosen->resizing || chosen->options.max_entries || chosen->options.max_bytes;
}

bool plan_may_refresh(const plan *chosen)
{
    return chosen->refreshing || chosen->options.refresh_ahead > 0 ||
           chosen->options.stale_while_revalidate;
}

static oneflight_duration perhaps_milliseconds(unsigned limit)
{
    return one_in(3) ? milliseconds_up_to(limit) : 0;
}

static void choose_bounds(plan *chosen)
{
    oneflight_options *options = &chosen->options;
    bool many = chosen->keys >= MANY_KEYS;
    if (many || one_in(2))
        options->max_entries = !many && one_in(3) ? 1 + below(3) : 1 + below(chosen->keys);
    if (one_in(3))
        options->max_bytes = plan_any_max_bytes(chosen);
    chosen->resizing = one_in(many ? 2 : 3);
    options->eviction = below(ONEFLIGHT_EVICTION_RECENCY + 1);
}

static void choose_shield(plan *chosen)
{
    oneflight_options *options = &chosen->options;
    options->refresh_ahead = one_in(3) ? (1 + below(10)) / 10.0 : 0;
    options->ttl_jitter = one_in(3) ? (1 + below(10)) / 10.0 : 0;
    options->stale_while_revalidate = perhaps_milliseconds(200);
    options->stale_if_error = perhaps_milliseconds(400);
    options->stale_if_slow = options->stale_if_error && one_in(2) ? milliseconds_up_to(4) : 0;
    options->not_found_ttl = perhaps_milliseconds(50);
    options->error_ttl = perhaps_milliseconds(30);
    if ((options->max_loads || chosen->max_calls) && one_in(2))
        options->max_queued_loads = 1 + below(8);
    if (one_in(4))
        options->max_waiters = 1 + below(8);
}

static void choose_origin(plan *chosen)
{
    oneflight_options *options = &chosen->options;
    chosen->max_calls = ONE_OF(0, 0, 0, 1, 3, 64);
    chosen->min_calls = chosen->max_calls && one_in(2) ? 1 : chosen->max_calls;
    if (options->batch_loader && one_in(2)) {
        options->max_batch_size = ONE_OF(1, 2, 5, 100);
        options->batch_delay = perhaps_milliseconds(2);
    }
}

static void choose_trouble(plan *chosen, unsigned keys)
{
    oneflight_options *options = &chosen->options;
    chosen->keys = ONE_OF(1, 3, 8, 8, 40, 40, 200, 1500, MANY_KEYS);
    if (keys)
        chosen->keys = keys;
    chosen->jobs = !one_in(3);
    chosen->privacy = chosen->jobs && one_in(3);
    chosen->refreshing = one_in(3);
    options->idle_ttl = chosen->jobs ? perhaps_milliseconds(40) : 0;
    chosen->writes = ONE_OF(2, 20, 100, 100);
    chosen->faults = ONE_OF(0, 0, 0, 0, 8, 100);
    chosen->nesting = one_in(2);
    chosen->closing = one_in(4);
    options->cache_nothing = one_in(16);
    if (!one_in(5))
        options->default_ttl = milliseconds_up_to(300);
    /* Without a load timeout, nothing rescues a caller that the library has forgotten. */
    if (one_in(2))
        options->load_timeout = milliseconds_up_to(60);
    choose_bounds(chosen);
    if (!one_in(4))
        choose_shield(chosen);
}

plan plan_make(uint64_t seed, unsigned threads, unsigned keys)
{
    self.random = ~seed;
    plan chosen = {
        .seed = seed, .threads = threads, .keys_wanted = keys, .options = ONEFLIGHT_OPTIONS_INIT};
    chosen.operations = FEWEST_OPERATIONS + OPERATIONS_EACH * threads;
    chosen.yields = ONE_OF(0, 10, 100);
    chosen.impatient = !one_in(3);
    chosen.calm = one_in(8) && !keys;

    oneflight_options *options = &chosen.options;
    options->default_ttl = 0;
    options->load_timeout = ONEFLIGHT_FOREVER;
    options->cleanup_interval = milliseconds_up_to(100);
    options->manual_maintenance = one_in(2);
    options->nonblocking_loader = one_in(3);
    options->max_loader_threads = ONE_OF(1, 2, 8, 32);
    options->max_loads = ONE_OF(0, 0, 0, 0, 1, 3, 16);
    chosen.stepped = options->nonblocking_loader ? 100 : ONE_OF(0, 30);
    loaders_install(options);
    environment_install(options);
    choose_origin(&chosen);

    if (chosen.calm)
        chosen.keys = 500;
    else
        choose_trouble(&chosen, keys);
    if (!chosen.faults && one_in(2))
        options->allocator = NULL; /* the library's own arenas */
    /* After a close the first cache's loads keep their permits until the round is over. */
    chosen.neighbour = chosen.max_calls && !chosen.closing && one_in(2);
    return chosen;
}

static void print_number(FILE *out, const char *name, double value)
{
    if (value > 0)
        fprintf(out, " %s=%.10g", name, value);
}

static void print_duration(FILE *out, const char *name, oneflight_duration value)
{
    if (value > 0 && value != ONEFLIGHT_FOREVER)
        fprintf(out, " %s=%" PRId64 "ms", name, value / ONEFLIGHT_MILLISECOND);
}

static void print_flag(FILE *out, const char *name, bool value)
{
    if (value)
        fprintf(out, " %s", name);
}

#define PRINT(kind, owner, field) print_##kind(out, #field, (owner)->field)

void plan_print(const plan *chosen, FILE *out)
{
    const oneflight_options *options = &chosen->options;
    fprintf(out, "Round with seed %" PRIu64 ":", chosen->seed);
    PRINT(number, chosen, keys);
    PRINT(number, chosen, stepped);
    PRINT(number, chosen, writes);
    PRINT(number, chosen, faults);
    PRINT(number, chosen, yields);
    PRINT(number, chosen, min_calls);
    PRINT(number, chosen, max_calls);
    PRINT(flag, chosen, neighbour);
    PRINT(flag, chosen, jobs);
    PRINT(flag, chosen, privacy);
    PRINT(flag, chosen, refreshing);
    PRINT(flag, chosen, calm);
    PRINT(flag, chosen, nesting);
    PRINT(flag, chosen, impatient);
    PRINT(flag, chosen, resizing);
    PRINT(flag, chosen, closing);
    fputs("\n  options:", out);
    PRINT(duration, options, default_ttl);
    PRINT(duration, options, load_timeout);
    PRINT(duration, options, cleanup_interval);
    PRINT(duration, options, stale_while_revalidate);
    PRINT(duration, options, stale_if_error);
    PRINT(duration, options, stale_if_slow);
    PRINT(duration, options, idle_ttl);
    PRINT(duration, options, not_found_ttl);
    PRINT(duration, options, error_ttl);
    PRINT(duration, options, batch_delay);
    PRINT(number, options, refresh_ahead);
    PRINT(number, options, ttl_jitter);
    print_number(out, "max_loader_threads", (double)options->max_loader_threads);
    print_number(out, "max_entries", (double)options->max_entries);
    print_number(out, "max_bytes", (double)options->max_bytes);
    print_number(out, "max_loads", (double)options->max_loads);
    print_number(out, "max_queued_loads", (double)options->max_queued_loads);
    print_number(out, "max_waiters", (double)options->max_waiters);
    print_number(out, "max_batch_size", (double)options->max_batch_size);
    print_number(out, "eviction", (double)options->eviction);
    print_number(out, "flags", (double)options->flags);
    PRINT(flag, options, cache_nothing);
    PRINT(flag, options, nonblocking_loader);
    PRINT(flag, options, manual_maintenance);
    PRINT(flag, options, allocator);
    PRINT(flag, options, on_remove);
    PRINT(flag, options, on_thread_start);
    PRINT(flag, options, batch_loader);
    PRINT(flag, options, interceptor);
    fputc('\n', out);
}
