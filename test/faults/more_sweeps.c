/* Each script here uses calls beyond get and set, and runs once for each fault that can strike. */
#include "trial.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>

static const char *const tags[] = {"red", "green", "blue"};

static oneflight_request tagged(const char *key)
{
    oneflight_request request = request_for(key);
    request.tags = tags;
    request.tag_count = 2;
    return request;
}

static bool has_value(oneflight_cache *cache, const char *key)
{
    oneflight_result result, clone;
    bool found = oneflight_get_if_present(cache, key, strlen(key), &result) == ONEFLIGHT_OK;
    oneflight_result_clone(&result, &clone);
    oneflight_release(&result);
    expect_result(&clone, key, found ? ONEFLIGHT_OK : ONEFLIGHT_NOT_FOUND);
    return found;
}

static void every_window(oneflight_options *options)
{
    options->default_ttl = 10 * ONEFLIGHT_SECOND;
    options->idle_ttl = options->stale_if_error = ONEFLIGHT_HOUR;
    options->stale_if_slow = options->error_ttl = ONEFLIGHT_SECOND;
}

static void play_conditions(oneflight_cache *cache)
{
    oneflight_request request = tagged("value");
    request.flags = ONEFLIGHT_IF_ABSENT;
    expect_set(cache, &request);
    oneflight_result seen;
    if (oneflight_peek(cache, "value", 5, &seen) != ONEFLIGHT_OK)
        return;
    expect_status(oneflight_set_with(cache, &request, "refused", 7), ONEFLIGHT_ECONFLICT);
    expect_status(oneflight_touch(cache, "value", 5, ONEFLIGHT_MINUTE), ONEFLIGHT_OK);
    cr_expect(has_value(cache, "value"), "a write that changes nothing took the value");

    request.flags = 0;
    request.if_same = &seen;
    oneflight_status status = set_object_with(cache, &request);
    expect_status(status, ONEFLIGHT_OK);
    if (status == ONEFLIGHT_OK) {
        expect_status(set_object_with(cache, &request), ONEFLIGHT_ECONFLICT);
        oneflight_release(&seen);
        cr_expect_eq(oneflight_peek(cache, "value", 5, &seen), ONEFLIGHT_OK);
        cr_expect_eq(oneflight_invalidate_if_same(cache, "value", 5, &seen), ONEFLIGHT_OK);
    }
    oneflight_release(&seen);
}

static oneflight_status revalidate(oneflight_load *load, void *context)
{
    oneflight_load_limit_stale(load, ONEFLIGHT_MINUTE);
    oneflight_load_set_cost(load, ONEFLIGHT_SECOND);
    oneflight_load_expire_by(load, ONEFLIGHT_HOUR);
    expect_status(oneflight_load_add_tag(load, tags[2]), ONEFLIGHT_OK);
    if (!oneflight_load_previous(load, NULL))
        return scripted_loader(load, context);
    oneflight_load_keep(load); /* a careless loader must be safe as well */
    return ONEFLIGHT_OK;
}

/* Whatever was lost on the way, no value is cached without a tag that it should have. */
static void play_revalidation(oneflight_cache *cache)
{
    static const char *const keys[] = {"value", "object"};
    for (size_t i = 0; i < 2; i++) {
        oneflight_request request = tagged(keys[i]);
        request.loader = revalidate;
        expect_get(cache, &request, ONEFLIGHT_OK);
        cr_expect_eq(oneflight_expire_tag(cache, tags[2]), ONEFLIGHT_OK);
        cr_expect(!has_value(cache, keys[i]));
        request.tag_count = 1;
        expect_get(cache, &request, ONEFLIGHT_OK);
        expect_status(oneflight_refresh(cache, &request), ONEFLIGHT_OK);
        settle(cache, NULL);
        cr_expect_eq(oneflight_expire(cache, keys[i], strlen(keys[i])), ONEFLIGHT_OK);
        expect_get(cache, &request, ONEFLIGHT_OK);
        cr_expect_eq(oneflight_invalidate_tag(cache, tags[2 * i]), ONEFLIGHT_OK);
        cr_expect(!has_value(cache, keys[i]));
    }
}

static oneflight_status fail_with_an_object(oneflight_load *load, void *context)
{
    (void)context;
    return fail_object(load);
}

static void play_error_objects(oneflight_cache *cache)
{
    oneflight_request request = tagged("error");
    request.loader = fail_with_an_object;
    for (int round = 0; round < 2; round++)
        expect_get(cache, &request, ONEFLIGHT_ELOAD);
}

static oneflight_load *held;

static oneflight_status hold(oneflight_load *load, void *context)
{
    (void)context;
    held = load;
    return ONEFLIGHT_PENDING;
}

static void without_threads(oneflight_options *options)
{
    every_window(options);
    options->nonblocking_loader = true;
}

/* The gets that join after the write have to start over. */
static void play_late_tag(oneflight_cache *cache)
{
    oneflight_request leader = request_for("value"), late = tagged("value");
    leader.loader = hold;
    held = NULL;
    expect_async(cache, &leader, ONEFLIGHT_OK);
    cr_expect_eq(oneflight_invalidate_tag(cache, tags[2]), ONEFLIGHT_OK);
    expect_async(cache, &late, ONEFLIGHT_OK);
    expect_async(cache, &late, ONEFLIGHT_OK);
    if (held) {
        expect_status(oneflight_load_add_tag(held, tags[2]), ONEFLIGHT_OK);
        oneflight_load_finish(held, oneflight_load_set(held, "value, outdated", 15));
    }
    settle(cache, NULL);
    oneflight_result result;
    if (oneflight_peek(cache, "value", 5, &result) == ONEFLIGHT_OK)
        cr_expect_str_eq(result.data, "value");
    oneflight_release(&result);
}

static void play_slow_origin(oneflight_cache *cache)
{
    oneflight_request request = request_for("pending");
    expect_set(cache, &request);
    cr_expect_eq(oneflight_expire_all(cache), ONEFLIGHT_OK);
    expect_async(cache, &request, ONEFLIGHT_OK);
    expect_async(cache, &request, ONEFLIGHT_OK);
    advance(cache, ONEFLIGHT_SECOND);
}

static bool count_entry(const oneflight_entry_info *entry, void *count)
{
    cr_expect(entry->tag_count == 2 && strncmp(entry->data, entry->key, entry->key_size) == 0);
    return ++*(size_t *)count;
}

static bool is_odd(const char *key, size_t key_size, void *context)
{
    (void)context;
    return key[key_size - 1] % 2;
}

static void play_visits(oneflight_cache *cache)
{
    char keys[6][16];
    for (int i = 0; i < 6; i++) {
        snprintf(keys[i], sizeof keys[i], "%s%d", i < 4 ? "key" : "p", i);
        oneflight_request request = tagged(keys[i]);
        expect_async(cache, &request, ONEFLIGHT_OK);
    }
    size_t count = 0;
    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    oneflight_get_stats(cache, &stats);
    oneflight_status status = oneflight_for_each(cache, count_entry, &count);
    expect_status(status, ONEFLIGHT_OK);
    cr_expect(status == ONEFLIGHT_ENOMEM || count == stats.entries);

    cr_expect_eq(oneflight_invalidate_matching(cache, is_odd, NULL), ONEFLIGHT_OK);
    settle(cache, NULL);
    for (int i = 0; i < 6; i++)
        cr_expect(has_value(cache, keys[i]) ? i % 2 == 0 : i % 2 == 1 || has_struck());
}

static void skip_missing_rows(oneflight_load *const *loads, size_t count, void *context)
{
    for (size_t i = 0; i < count; i++) {
        if (*oneflight_load_key(loads[i], NULL) != 'm')
            scripted_batch_loader(&loads[i], 1, context);
    }
}

static _Atomic int hooked_threads;

static void count_start(void *context)
{
    (void)context;
    hooked_threads++;
}

static void count_stop(void *context)
{
    (void)context;
    hooked_threads--;
}

static void batches_on_hooked_threads(oneflight_options *options)
{
    cr_expect_eq(hooked_threads, 0, "the last trial left a thread without on_thread_stop");
    options->batch_loader = skip_missing_rows;
    options->flags = ONEFLIGHT_BATCH_DONE_ON_RETURN;
    options->not_found_ttl = ONEFLIGHT_SECOND;
    options->on_thread_start = count_start;
    options->on_thread_stop = count_stop;
    options->thread_stack_size = 1 << 20;
}

static void play_batch_with_gaps(oneflight_cache *cache)
{
    const oneflight_request requests[] = {tagged("missing"), request_for("value")};
    oneflight_result results[2];
    cr_expect_eq(oneflight_get_many(cache, requests, 2, results), ONEFLIGHT_OK);
    expect_result(&results[0], "missing", ONEFLIGHT_NOT_FOUND);
    expect_result(&results[1], "value", ONEFLIGHT_OK);
}

static void by_cost(oneflight_options *options)
{
    options->max_entries = 4;
    options->eviction = ONEFLIGHT_EVICTION_COST;
}

/* The limits in force are exact, whether or not a resize had the memory to regroup the entries. */
static void play_resizes(oneflight_cache *cache)
{
    static const size_t limits[] = {100000, 3, 5000, 0, 2};
    size_t limit = 4;
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
        oneflight_status status = oneflight_resize(cache, limits[i], 0);
        expect_status(status, ONEFLIGHT_OK);
        limit = status == ONEFLIGHT_OK ? limits[i] : limit;
        for (size_t j = 0; j < 4; j++) {
            char key[16];
            snprintf(key, sizeof key, "key%zu", 3 * i + j);
            oneflight_request request = request_for(key);
            expect_get(cache, &request, ONEFLIGHT_OK);
        }
        oneflight_stats stats = ONEFLIGHT_STATS_INIT;
        oneflight_get_stats(cache, &stats);
        cr_expect(limit == 0 || stats.entries <= limit);
    }
}

static const struct script scripts[] = {
    {every_window, play_conditions},
    {every_window, play_revalidation},
    {every_window, play_error_objects},
    {without_threads, play_late_tag},
    {every_window, play_slow_origin},
    {without_threads, play_visits},
    {batches_on_hooked_threads, play_batch_with_gaps},
    {by_cost, play_resizes},
};

TestSuite(job_faults, .timeout = 120);

Test(job_faults, each_allocation_and_each_thread_start_in_turn)
{
    for (size_t i = 0; i < sizeof scripts / sizeof *scripts; i++) {
        sweep(&scripts[i], MEMORY);
        sweep(&scripts[i], MEMORY | THREADS);
    }
}
