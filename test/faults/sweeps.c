/* These scripts together use every feature, and each runs once for each fault that can strike. */
#include "trial.h"

#include <criterion/criterion.h>
#include <stdio.h>

static const char *const tags[] = {"red", "green", "blue", "cyan", "grey", "pink"};

static oneflight_request timed(const char *key)
{
    oneflight_request request = request_for(key);
    request.timeout = ONEFLIGHT_HOUR;
    return request;
}

static oneflight_request tagged(const char *key, size_t count)
{
    oneflight_request request = request_for(key);
    request.tags = tags;
    request.tag_count = count;
    return request;
}

static void get(oneflight_cache *cache, oneflight_request request, oneflight_status expected)
{
    expect_get(cache, &request, expected);
}

static void get_async(oneflight_cache *cache, oneflight_request request, oneflight_status expected)
{
    expect_async(cache, &request, expected);
}

static void set(oneflight_cache *cache, oneflight_request request)
{
    expect_set(cache, &request);
}

static void play_basics(oneflight_cache *cache)
{
    for (int round = 0; round < 2; round++) {
        get(cache, request_for("value"), ONEFLIGHT_OK);
        get(cache, request_for("object"), ONEFLIGHT_OK);
        get(cache, request_for("missing"), ONEFLIGHT_NOT_FOUND);
        get(cache, timed("error"), ONEFLIGHT_ELOAD);
        set(cache, request_for("value"));
        expect_set_object(cache, "object");
    }
    cr_expect_eq(oneflight_invalidate(cache, "value", 5), ONEFLIGHT_OK);
    advance(cache, ONEFLIGHT_HOUR);
    get(cache, timed("object"), ONEFLIGHT_OK);
    cr_expect_eq(oneflight_clear(cache), ONEFLIGHT_OK);
}

static void ignore_load(const oneflight_load_info *load, void *context)
{
    (void)load;
    (void)context;
}

static void play_waiting(oneflight_cache *cache)
{
    oneflight_cancel *cancel = oneflight_cancel_new();
    oneflight_queue *queue = oneflight_queue_new();
    oneflight_request request = request_for("pending");
    request.queue = queue;
    get_async(cache, request, ONEFLIGHT_OK);
    request.cancel = cancel;
    get_async(cache, request, cancel ? ONEFLIGHT_ECANCELED : ONEFLIGHT_OK);
    request.cancel = NULL;
    request.timeout = ONEFLIGHT_SECOND;
    get_async(cache, request, ONEFLIGHT_ETIMEDOUT);
    request.timeout = 0;
    get(cache, request, ONEFLIGHT_ETIMEDOUT);
    expect_status(oneflight_list_loads(cache, ignore_load, NULL), ONEFLIGHT_OK);
    oneflight_cancel_trigger(cancel);
    advance(cache, ONEFLIGHT_SECOND);
    settle(cache, queue);

    get_async(cache, request_for("pending long"), ONEFLIGHT_ELOADTIMEOUT);
    advance(cache, ONEFLIGHT_MINUTE);
    static char text[16384];
    size_t size = sizeof text;
    oneflight_named_cache named = {cache, "faults"};
    expect_status(oneflight_format_metrics(&named, 1, text, &size), ONEFLIGHT_OK);
    oneflight_queue_free(queue);
    oneflight_cancel_free(cancel);
}

static void one_thread(oneflight_options *options)
{
    options->max_loader_threads = 1;
    options->max_loads = 1;
}

static void play_nesting(oneflight_cache *cache)
{
    get_async(cache, request_for("nnfirst"), ONEFLIGHT_OK);
    get_async(cache, request_for("first"), ONEFLIGHT_OK);
    get(cache, timed("nnlast"), ONEFLIGHT_OK);
}

static void listen_idly(const void *key, size_t key_size, const void *data, size_t size,
                        oneflight_removal why, void *context)
{
    (void)key, (void)key_size, (void)data, (void)size, (void)why, (void)context;
}

static void bounded(oneflight_options *options)
{
    options->max_entries = 8;
    options->on_remove = listen_idly;
}

static void play_churn(oneflight_cache *cache)
{
    for (int i = 0; i < 24; i++) {
        char key[16];
        snprintf(key, sizeof key, "%s%d", i % 3 ? "key" : "object", i % 16);
        get(cache, request_for(key), ONEFLIGHT_OK);
    }
    cr_expect_eq(oneflight_resize(cache, 2, 0), ONEFLIGHT_OK);
    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    oneflight_get_stats(cache, &stats);
    cr_expect_leq(stats.entries, 2);
}

static void shielded(oneflight_options *options)
{
    options->default_ttl = 10 * ONEFLIGHT_SECOND;
    options->refresh_ahead = 0.5;
    options->stale_while_revalidate = ONEFLIGHT_SECOND;
    options->stale_if_error = ONEFLIGHT_MINUTE;
    options->error_ttl = options->not_found_ttl = ONEFLIGHT_SECOND;
}

static void play_outage(oneflight_cache *cache)
{
    get(cache, tagged("value", 6), ONEFLIGHT_OK);
    get(cache, tagged("missing", 1), ONEFLIGHT_NOT_FOUND);
    set(cache, tagged("written", 2));
    set(cache, tagged("written", 3));
    for (int down = 0; down < 2; down++) {
        set_origin_down(down);
        advance(cache, 6 * ONEFLIGHT_SECOND);
        get(cache, request_for("value"), ONEFLIGHT_OK);
        settle(cache, NULL);
    }
    advance(cache, 10 * ONEFLIGHT_SECOND);
    for (int round = 0; round < 2; round++) {
        get(cache, tagged("value", 1), ONEFLIGHT_OK);
        get(cache, tagged("error", 1), ONEFLIGHT_ELOAD);
    }
    set_origin_down(false);
    set(cache, tagged("written", 1));
    cr_expect_eq(oneflight_invalidate_tag(cache, "red"), ONEFLIGHT_OK);
    oneflight_result result;
    cr_expect_eq(oneflight_peek(cache, "written", 7, &result), ONEFLIGHT_NOT_FOUND);
}

static void pass_hooked(oneflight_load *load, oneflight_status status, void *context)
{
    (void)context;
    oneflight_load_finish(load, status);
}

static void intercept(oneflight_load *const *loads, size_t count, void *context)
{
    for (size_t i = 0; i < count; i++)
        oneflight_load_on_finish(loads[i], pass_hooked, context);
    oneflight_load_proceed(loads, count);
}

static void batching(oneflight_options *options)
{
    options->batch_loader = scripted_batch_loader;
    options->interceptor = intercept;
    options->max_loads = 3;
}

static void play_batch(oneflight_cache *cache)
{
    static const char *const keys[] = {"a", "object", "a", "missing", "error", "b", "own"};
    static const oneflight_status expected[] = {ONEFLIGHT_OK,        ONEFLIGHT_OK,    ONEFLIGHT_OK,
                                                ONEFLIGHT_NOT_FOUND, ONEFLIGHT_ELOAD, ONEFLIGHT_OK,
                                                ONEFLIGHT_OK};
    enum { COUNT = sizeof keys / sizeof *keys };
    oneflight_request requests[COUNT];
    oneflight_result results[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        requests[i] = request_for(keys[i]);
    requests[COUNT - 1].loader = scripted_loader;
    cr_expect_eq(oneflight_get_many(cache, requests, COUNT, results), ONEFLIGHT_OK);
    for (size_t i = 0; i < COUNT; i++)
        expect_result(&results[i], keys[i], expected[i]);
}

static void event_loop(oneflight_options *options)
{
    options->nonblocking_loader = true;
    options->max_loads = 1;
    options->max_queued_loads = 2;
}

static void play_flood(oneflight_cache *cache)
{
    static const char *const keys[] = {"p1", "p2", "p3", "p4"};
    oneflight_queue *queue = oneflight_queue_new();
    for (size_t i = 0; i < 4; i++) {
        oneflight_request request = request_for(keys[i]);
        request.queue = queue;
        get_async(cache, request, i < 3 ? ONEFLIGHT_OK : ONEFLIGHT_EBUSY);
    }
    settle(cache, queue);
    oneflight_queue_free(queue);
}

static const struct script scripts[] = {
    {NULL, play_basics},      {NULL, play_waiting},    {one_thread, play_nesting},
    {bounded, play_churn},    {shielded, play_outage}, {batching, play_batch},
    {event_loop, play_flood},
};
enum { SCRIPTS = sizeof scripts / sizeof *scripts };

TestSuite(faults, .timeout = 120);

Test(faults, each_allocation_in_turn)
{
    for (size_t i = 0; i < SCRIPTS; i++)
        sweep(&scripts[i], MEMORY);
}

Test(faults, each_thread_start_in_turn)
{
    for (size_t i = 0; i < SCRIPTS; i++)
        sweep(&scripts[i], THREADS);
}

Test(faults, memory_and_threads_run_out_together)
{
    for (size_t i = 0; i < SCRIPTS; i++)
        sweep(&scripts[i], MEMORY | THREADS);
}

/* A record is made once and kept, so each of these needs a process in which there is none yet. It
 * takes two allocations: the record, and then its counters. */
static void without_records(const struct script *script, long number)
{
    inject(RECORDS, number, true);
    run_trial(script);
    cr_assert(has_struck());
}

Test(faults, no_record_for_a_thread)
{
    without_records(&scripts[0], 0);
}

Test(faults, no_counters_for_a_thread)
{
    without_records(&scripts[0], 1);
}
