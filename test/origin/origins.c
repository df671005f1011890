/* An origin's permits, shedding, breaker and pause, as its caches show them. The limits are fixed
 * here; what the origin learns is tested by the storms. */
#include "service.h"

static void open_with_origin(size_t calls, size_t flags)
{
    use_service();
    use_origin(calls, calls, flags);
    options.load_timeout = SECOND;
    open_cache();
}

static void check_origin_refused(oneflight_origin_options bad, const char *field)
{
    oneflight_origin *made = (void *)&bad;
    CHECK_EINVAL(oneflight_origin_new(&bad, &made));
    CHECK(!made && strstr(oneflight_origin_options_check(&bad), field));
}

TEST(origins, a_bad_option_is_refused_by_name)
{
    const oneflight_origin_options good = ONEFLIGHT_ORIGIN_OPTIONS_INIT;
    oneflight_origin_options made;
    CHECK_OK(oneflight_origin_options_init(&made, sizeof made));
    CHECK(memcmp(&made, &good, sizeof good) == 0 && !oneflight_origin_options_check(&good));
    check_origin_refused((oneflight_origin_options){0}, "struct_size");
    check_origin_refused((oneflight_origin_options){sizeof good, 0, 1, NULL, NULL, 0}, "min_calls");
    check_origin_refused((oneflight_origin_options){sizeof good, 2, 1, NULL, NULL, 0}, "max_calls");
    check_origin_refused((oneflight_origin_options){sizeof good, 1, 1, NULL, NULL, 2}, "flags");
    CHECK_EINVAL(oneflight_origin_new(NULL, NULL));
    CHECK_EINVAL(oneflight_origin_get_stats(NULL, &(oneflight_origin_stats){0}));
    oneflight_origin_free(NULL);

    oneflight_origin *on_real_time;
    CHECK_OK(oneflight_origin_new(NULL, &on_real_time));
    CHECK_OPTION_REFUSED(origin, on_real_time);
    CHECK_OPTION_REFUSED(max_batch_size, 10);
    CHECK_OPTION_REFUSED(batch_delay, -1);
    CHECK_OPTION_REFUSED(batch_delay, 1);
    oneflight_origin_free(on_real_time);
}

TEST(origins, caches_share_its_calls_and_take_turns)
{
    oneflight_cache *other;
    open_with_origin(2, 0);
    CHECK_OK(oneflight_new(&options, &other));
    ask_range(0, 10);
    ask_of(other, REQUEST("other"));
    oneflight_origin_stats figures = origin_stats();
    CHECK(figures.limit == 2 && figures.running == 2 && figures.queued == 9 && !figures.down);
    answer_oldest(ONEFLIGHT_OK);
    answer_oldest(ONEFLIGHT_NOT_FOUND);
    CHECK_TEXT(keys_of_call(3), "other");
    answer_oldest(ONEFLIGHT_ELOAD);
    while (calls_open()) {
        CHECK_RANGE(calls_open(), 1, 2);
        answer_oldest(ONEFLIGHT_OK);
    }
    figures = origin_stats();
    CHECK(figures.calls == 11 && figures.keys == 11 && figures.failed_calls == 1 && !figures.shed);
    oneflight_free(other);
    close_service();
}

TEST(origins, one_caches_own_limit_or_close_does_not_hold_up_another)
{
    oneflight_cache *other;
    options.max_loads = 1;
    open_with_origin(2, 0);
    options.max_loads = 0;
    CHECK_OK(oneflight_new(&options, &other));
    ask_range(0, 10);
    ask_of(other, REQUEST("a"));
    ask_of(other, REQUEST("b"));
    CHECK_TEXT(keys_of_call(1), "a");
    oneflight_close(cache);
    CHECK_EQ(origin_stats().queued, 1);
    answer_call(0, ONEFLIGHT_OK);
    CHECK_TEXT(keys_of_call(2), "b");
    answer_oldest(ONEFLIGHT_OK);
    answer_oldest(ONEFLIGHT_OK);
    oneflight_free(other);
    close_service();
}

TEST(origins, max_queued_loads_bounds_the_loads_that_wait_for_it)
{
    options.max_queued_loads = 3;
    open_with_origin(2, 0);
    ask_range(0, 10);
    CHECK(calls_made() == 2 && origin_stats().queued == 3 && answers.busy == 5);
    close_service();
}

TEST(origins, a_load_whose_time_runs_out_in_the_queue_has_been_shed)
{
    options.error_ttl = options.stale_if_error = HOUR;
    open_with_origin(1, 0);
    set("stale", "old", MILLISECOND);
    jump(MILLISECOND);
    ask(REQUEST("hangs"));
    ask(REQUEST("stale"));
    ask(REQUEST("new"));
    advance(SECOND);
    CHECK(answers.timed_out == 1 && answers.stale == 1 && answers.busy == 1);
    CHECK(calls_made() == 1 && origin_stats().shed == 2 && origin_stats().failed_calls == 1);
    /* The call that hangs still has its connection. */
    ask(REQUEST("new"));
    CHECK_EQ(calls_made(), 1);
    answer_oldest(ONEFLIGHT_OK);
    CHECK_TEXT(keys_of_call(1), "new");
    CHECK_EQ(origin_stats().failed_calls, 1);
    close_service();
}

static size_t next_key;

static void fail_until_down(void)
{
    while (!origin_stats().down) {
        CHECK_RANGE(calls_made(), 0, 200);
        ask(REQUEST(numbered(next_key++)));
        answer_oldest(ONEFLIGHT_ELOAD);
    }
}

TEST(origins, one_that_is_down_gets_twenty_probes_a_second_until_one_succeeds)
{
    options.error_ttl = options.stale_if_error = HOUR;
    open_with_origin(8, 0);
    set("stale", "old", MILLISECOND);
    fail_until_down();
    size_t before = calls_made();
    for (int ms = 0; ms < 2000; ms++) {
        jump(MILLISECOND);
        ask(REQUEST(numbered(next_key++)));
        while (calls_open())
            answer_oldest(ONEFLIGHT_ELOAD);
    }
    CHECK_RANGE(calls_made() - before, 2, 41);
    CHECK_EQ(answers.unavailable, 2000 - (calls_made() - before));

    while (!calls_open()) {
        jump(MILLISECOND);
        ask(REQUEST(numbered(next_key++)));
    }
    CHECK_VALUE(get("stale"), STALE, "old");
    oneflight_result refused = get("refused");
    CHECK(refused.status == ONEFLIGHT_EUNAVAILABLE && refused.error_code == 0);
    CHECK_TEXT(refused.error_message, oneflight_strerror(ONEFLIGHT_EUNAVAILABLE));
    oneflight_release(&refused);

    answer_oldest(ONEFLIGHT_NOT_FOUND);
    CHECK_EQ(origin_stats().down, 0);
    ask(REQUEST("refused"));
    ask(REQUEST("stale"));
    CHECK_EQ(calls_open(), 2);
    close_service();
}

TEST(origins, the_loads_that_are_queued_when_it_goes_down_are_refused_at_once)
{
    open_with_origin(1, 0);
    ask_range(0, 1000);
    while (calls_open())
        answer_oldest(ONEFLIGHT_ELOAD);
    CHECK_RANGE(calls_made(), 1, 100);
    CHECK(answers.unavailable == 1000 - calls_made() && stats().unfinished == 0);
    close_service();
}

TEST(origins, a_few_keys_that_always_fail_do_not_bring_it_down_and_nor_does_any_without_a_breaker)
{
    for (size_t flags = 0; flags <= ONEFLIGHT_ORIGIN_NO_BREAKER; flags++) {
        open_with_origin(8, flags);
        for (size_t i = 0; i < 500; i++) {
            ask(REQUEST(numbered(flags ? i : i % 3)));
            answer_oldest(ONEFLIGHT_ELOAD);
        }
        CHECK(calls_made() == 500 && !origin_stats().down);
    }
    close_service();
}

TEST(origins, a_pause_allows_no_probe_and_lasts_an_hour_at_most)
{
    const oneflight_duration pauses[] = {5 * SECOND, FOREVER};
    for (size_t i = 0; i < COUNT(pauses); i++) {
        open_with_origin(1, i ? ONEFLIGHT_ORIGIN_NO_BREAKER : 0);
        ask_range(0, 3);
        oneflight_load_pause_origin(load_of_call(0, 0), pauses[i]);
        answer_oldest(ONEFLIGHT_OK);
        CHECK(answers.values == 1 && answers.unavailable == 2);
        jump((i ? HOUR : pauses[i]) - 1);
        ask(REQUEST("a"));
        CHECK(calls_made() == 1 && origin_stats().down);
        jump(1);
        CHECK(!origin_stats().down);
        ask(REQUEST("a"));
        CHECK_EQ(calls_made(), 2);
    }
    close_service();
    open_cache();
    ask(REQUEST("without an origin"));
    oneflight_load_pause_origin(load_of_call(0, 0), HOUR);
    ask(REQUEST("b"));
    CHECK_EQ(calls_made(), 2);
    close_service();
}

static oneflight_load *parked[16];
static size_t parked_count;
static int hooks_run;

static void finish_after_hook(oneflight_load *load, oneflight_status status, void *context)
{
    (void)context;
    hooks_run++;
    oneflight_load_finish(load, status);
}

static void park_with_hook(oneflight_load *const *loads, size_t count, void *context)
{
    (void)context;
    for (size_t i = 0; i < count; i++) {
        CHECK_OK(oneflight_load_on_finish(loads[i], finish_after_hook, NULL));
        parked[parked_count++] = loads[i];
    }
}

TEST(origins, only_a_load_that_passes_the_interceptor_is_a_call_and_those_merge)
{
    options.interceptor = park_with_hook;
    options.max_batch_size = 10;
    open_with_origin(1, 0);
    ask_range(0, 6);
    CHECK(parked_count == 6 && origin_stats().running == 0 && origin_stats().queued == 0);
    oneflight_load_finish(parked[0], oneflight_load_set(parked[0], "shared", 6));
    for (size_t i = 1; i < 5; i++)
        oneflight_load_proceed(&parked[i], 1);
    answer_oldest(ONEFLIGHT_OK);
    CHECK(calls_made() == 2 && size_of_call(1) == 3);

    /* The interceptor hears of a load that is refused, so that it can give up what it holds. */
    oneflight_load_pause_origin(load_of_call(1, 0), SECOND);
    oneflight_load_proceed(&parked[5], 1);
    answer_oldest(ONEFLIGHT_OK);
    CHECK(hooks_run == 6 && answers.values == 5 && answers.unavailable == 1);
    CHECK(origin_stats().calls == 2 && origin_stats().keys == 4);
    close_service();
}

static atomic_int calls_at_once;

static oneflight_status count_calls_at_once(oneflight_load *load, void *context)
{
    (void)context;
    CHECK_RANGE(++calls_at_once, 1, 3);
    sched_yield();
    calls_at_once--;
    return oneflight_load_set(load, "v", 1);
}

static void miss_in_all_ways(size_t thread)
{
    for (size_t i = 0; i < 100; i++) {
        char key[16];
        (void)snprintf(key, sizeof key, "%zu.%zu", thread, i);
        CHECK_VALUE(get_by((enum way)(i % WAYS), REQUEST(key)), LED, "v");
    }
}

TEST(origins, many_threads_never_exceed_its_limit_and_none_is_stranded)
{
    options.loader = count_calls_at_once;
    use_origin(3, 3, 0);
    open_cache();
    run_threads(12, miss_in_all_ways);
    CHECK_EQ(origin_stats().calls, 1200);
    close_service();
}

/* Such a refresh cannot queue, and the stale hits that set it off may be all that the origin gets.
 */
static void check_that_a_refresh_within_a_call_runs(void)
{
    struct script script = {.value = "new"};
    set("a", "old", SECOND);
    jump(2 * SECOND);
    CHECK_VALUE(get_with(REQUEST("a", BY(&script), .flags = ONEFLIGHT_LOAD_WITHIN_CALL)), STALE,
                "old");
    CHECK_CACHED("a", "new");
    CHECK(!origin_stats().down);
}

TEST(origins, a_refresh_within_a_call_runs_after_a_pause_and_as_a_probe)
{
    use_service();
    use_origin(4, 4, 0);
    options.stale_while_revalidate = HOUR;
    open_cache();
    ask(REQUEST("throttled"));
    oneflight_load_pause_origin(load_of_call(0, 0), SECOND);
    answer_oldest(ONEFLIGHT_OK);
    check_that_a_refresh_within_a_call_runs();

    for (size_t i = 0; !origin_stats().down; i++) {
        ask(REQUEST(numbered(i)));
        answer_oldest(ONEFLIGHT_ELOAD);
    }
    check_that_a_refresh_within_a_call_runs();
    close_service();
}
