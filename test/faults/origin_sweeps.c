/* The sweeps for origins, merged loads, and the calls with which a loader shapes its outcome. After
 * each trial the origin must have all its permits back. */
#include "support/check.h"
#include "trial.h"

#include <criterion/criterion.h>
#include <string.h>

static oneflight_origin *shared_origin;

static void check_and_free_origin(void)
{
    oneflight_origin_stats stats = ONEFLIGHT_ORIGIN_STATS_INIT;
    if (shared_origin) {
        CHECK(oneflight_origin_get_stats(shared_origin, &stats) == ONEFLIGHT_OK);
        CHECK(stats.running == 0 && stats.queued == 0);
    }
    oneflight_origin_free(shared_origin);
    shared_origin = NULL;
}

/* If the origin cannot be had, the trial goes on without one. */
static void with_origin(oneflight_options *options)
{
    oneflight_origin_options given = ONEFLIGHT_ORIGIN_OPTIONS_INIT;
    check_and_free_origin();
    given.min_calls = given.max_calls = 1;
    given.clock = options->clock;
    given.clock_context = options->clock_context;
    given.flags = ONEFLIGHT_ORIGIN_NO_BREAKER;
    expect_status(oneflight_origin_new(&given, &shared_origin), ONEFLIGHT_OK);
    options->origin = shared_origin;
    options->refresh_ahead = 0.5;
    options->batch_loader = scripted_batch_loader;
}

static void merging(oneflight_options *options)
{
    with_origin(options);
    options->max_batch_size = 3;
    options->max_loads = 4;
}

static void pass_on(oneflight_load *const *loads, size_t count, void *context)
{
    (void)context;
    oneflight_load_proceed(loads, count);
}

static void merging_behind_an_interceptor(oneflight_options *options)
{
    merging(options);
    options->interceptor = pass_on;
    options->nonblocking_loader = true;
}

static void play_queue(oneflight_cache *cache)
{
    static const char *const tags[] = {"tag"};
    static const char *const keys[] = {"pending", "a", "b", "c", "d"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        oneflight_request request = request_for(keys[i]);
        request.tags = tags;
        request.tag_count = 1;
        expect_async(cache, &request, ONEFLIGHT_OK);
        expect_status(oneflight_invalidate_tag(cache, "tag"), ONEFLIGHT_OK);
        if (i)
            expect_async(cache, &request, ONEFLIGHT_OK);
    }
    settle(cache, NULL);

    oneflight_request requests[] = {request_for("w"), request_for("x"), request_for("y"),
                                    request_for("z")};
    oneflight_result results[4];
    oneflight_request nested = request_for("ninner");
    nested.loader = scripted_loader;
    expect_get(cache, &nested, ONEFLIGHT_OK);
    for (int round = 0; round < 2; round++) {
        expect_status(oneflight_get_many(cache, requests, 4, results), ONEFLIGHT_OK);
        for (size_t i = 0; i < 4; i++)
            expect_result(&results[i], requests[i].key, ONEFLIGHT_OK);
        advance(cache, 200 * ONEFLIGHT_SECOND);
    }
    advance(cache, 2 * ONEFLIGHT_SECOND); /* the refreshes linger */
}

static oneflight_status reserve_and_offer(oneflight_load *load, void *context)
{
    (void)context;
    size_t size;
    const char *key = oneflight_load_key(load, &size);
    expect_status(oneflight_load_also_set(load, "row", 3, "row", 3), ONEFLIGHT_OK);
    char *bytes = oneflight_load_reserve(load, 1) ? oneflight_load_reserve(load, size) : NULL;
    if (!bytes)
        return ONEFLIGHT_ENOMEM;
    memcpy(bytes, key, size);
    return ONEFLIGHT_OK;
}

static oneflight_status load_privately(oneflight_load *load, void *context)
{
    oneflight_load_set_private(load, ONEFLIGHT_MINUTE);
    return scripted_loader(load, context);
}

static void within_a_byte_limit(oneflight_options *options)
{
    options->max_bytes = 4096;
    options->refresh_ahead = 0.5;
}

static void play_loaders_calls(oneflight_cache *cache)
{
    static const char *const tags[] = {"tag"};
    oneflight_request list = request_for("list");
    list.loader = reserve_and_offer;
    list.tags = tags;
    list.tag_count = 1;
    list.flags = ONEFLIGHT_LOAD_WITHIN_CALL;
    oneflight_request row = request_for("row");
    oneflight_request page = request_for("page");
    page.loader = load_privately;
    for (int round = 0; round < 2; round++) {
        expect_get(cache, &list, ONEFLIGHT_OK);
        expect_get(cache, &row, ONEFLIGHT_OK);
        expect_async(cache, &page, ONEFLIGHT_OK);
        expect_async(cache, &page, ONEFLIGHT_OK);
        settle(cache, NULL);
        advance(cache, 200 * ONEFLIGHT_SECOND);
    }
}

static const struct script scripts[] = {
    {with_origin, play_queue},
    {merging, play_queue},
    {merging_behind_an_interceptor, play_queue},
    {within_a_byte_limit, play_loaders_calls},
};

TestSuite(origin_faults, .timeout = 120);

Test(origin_faults, each_allocation_and_each_thread_start_in_turn)
{
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++)
        sweep(&scripts[i], MEMORY | THREADS);
    check_and_free_origin();
}
