/* Which queued loads start, in which order, and which never do. None of this needs an origin. */
#include "service.h"

static void open_line(size_t max_loads)
{
    close_service();
    use_service();
    options.max_loads = max_loads;
    options.load_timeout = SECOND;
    open_cache();
}

TEST(line, while_it_keeps_up_loads_start_in_order_whatever_their_waiters)
{
    open_line(1);
    teach_pace(MILLISECOND);
    ask(REQUEST("running"));
    ask(REQUEST("first"));
    for (int i = 0; i < 10; i++)
        ask(REQUEST("popular"));
    jump(MILLISECOND);
    answer_oldest(ONEFLIGHT_OK);
    CHECK_TEXT(keys_of_call(1), "first");
    close_service();
}

TEST(line, when_it_falls_behind_the_loads_with_most_waiters_go_first)
{
    static const char *const by_waiters[] = {"two", "three", "four"};
    open_line(1);
    teach_pace(10 * MILLISECOND);
    ask_range(0, 200);
    for (size_t i = 0; i < COUNT(by_waiters); i++)
        for (size_t waiter = 0; waiter < i + 2; waiter++)
            ask(REQUEST(by_waiters[i]));
    for (size_t call = 1; call <= 3; call++) {
        answer_oldest(ONEFLIGHT_OK);
        CHECK_TEXT(keys_of_call(call), by_waiters[3 - call]);
        CHECK_EQ(oneflight_load_waiters(load_of_call(call, 0)), 5 - call);
    }
    answer_oldest(ONEFLIGHT_OK);
    CHECK_TEXT(keys_of_call(4), numbered(1));
    close_service();
}

TEST(line, a_load_that_could_not_finish_in_time_is_shed_and_that_is_not_remembered)
{
    options.error_ttl = HOUR;
    open_line(1);
    teach_pace(100 * MILLISECOND);
    ask_range(0, 20);
    while (calls_open()) {
        jump(100 * MILLISECOND);
        answer_oldest(ONEFLIGHT_OK);
    }
    /* Every query that was sent was of use. */
    CHECK_RANGE(calls_made(), 8, 9);
    CHECK(answers.values == calls_made() && answers.busy == 20 - calls_made());
    CHECK(stats().rejected == answers.busy && stats().load_timeouts == 0);
    ask(REQUEST(numbered(19)));
    CHECK_EQ(calls_open(), 1);
    close_service();
}

/* Six times the load that it can serve comes for a minute. Returns the share of useful queries. */
static size_t percent_of_use_under_overload(oneflight_duration callers_timeout)
{
    size_t key = 0;
    for (int tick = 0; tick < 600; tick++) {
        for (int i = 0; i < 6; i++)
            ask(REQUEST(numbered(key++), .timeout = callers_timeout));
        advance(100 * MILLISECOND);
        answer_oldest(ONEFLIGHT_OK);
    }
    return 100 * answers.values / calls_made();
}

TEST(line, under_lasting_overload_the_queries_serve_gets_that_are_still_waiting)
{
    open_line(1);
    CHECK_RANGE(percent_of_use_under_overload(FOREVER), 98, 100);
    close_service();
    options.load_timeout = MINUTE;
    open_cache();
    CHECK_RANGE(percent_of_use_under_overload(SECOND), 98, 100);
    close_service();
}

TEST(line, a_load_whose_callers_have_left_goes_last_and_still_runs)
{
    oneflight_cancel *token = oneflight_cancel_new();
    open_line(1);
    ask(REQUEST("running"));
    ask(REQUEST("cancelled", .cancel = token));
    ask(REQUEST("timed out", .timeout = MILLISECOND));
    ask(REQUEST("rejoined", .timeout = MILLISECOND));
    oneflight_cancel_trigger(token);
    advance(MILLISECOND);
    ask(REQUEST("wanted"));
    answer_oldest(ONEFLIGHT_OK);
    ask(REQUEST("rejoined"));
    while (calls_open())
        answer_oldest(ONEFLIGHT_OK);
    CHECK_TEXT(keys_of_call(1), "wanted");
    CHECK_TEXT(keys_of_call(2), "rejoined");
    CHECK(is_cached("cancelled") && is_cached("timed out"));
    oneflight_cancel_free(token);
    close_service();
}

TEST(line, loads_that_wait_for_a_thread_are_ranked_too)
{
    struct script blocker = {.held = true};
    struct call first, wanted;
    options.max_loader_threads = 1;
    open_cache();
    start(&first, ASYNC, REQUEST("running", BY(&blocker)));
    for (size_t i = 0; i < 10; i++)
        ask(REQUEST(numbered(i), .timeout = MILLISECOND));
    advance(MILLISECOND);
    start(&wanted, ASYNC, REQUEST("wanted"));
    latch_open(&blocker.latch);
    CHECK_VALUE(outcome(&first), LED, "v1");
    CHECK_VALUE(outcome(&wanted), LED, "v1");
    settle();
    CHECK_EQ(origin.calls, 11);
}

static void write_in_some_way(int way)
{
    if (way == 0)
        invalidate("hot");
    else if (way == 1)
        expire("hot");
    else if (way == 2)
        invalidate_tag("tag");
    else
        CHECK_OK(oneflight_clear(cache));
}

TEST(line, writes_to_a_key_whose_load_is_queued_cost_one_query)
{
    for (int way = 0; way < 8; way++) {
        bool by_refresh = way >= 4;
        open_line(1);
        ask(REQUEST("running"));
        for (int i = 0; i < 100; i++) {
            write_in_some_way(way % 4);
            if (by_refresh)
                CHECK_OK(refresh(REQUEST("hot", TAGS("tag"))));
            else
                ask(REQUEST("hot", TAGS("tag")));
        }
        while (calls_open())
            answer_oldest(ONEFLIGHT_OK);
        CHECK(calls_made() == 2 && answers.values == (by_refresh ? 1 : 101));
        CHECK_CACHED("hot", "hot");
        invalidate_tag("tag");
        CHECK_ABSENT("hot");
    }
    close_service();
}

TEST(line, a_revived_load_does_not_see_the_value_that_was_invalidated)
{
    options.stale_if_error = HOUR;
    open_line(1);
    set("hot", "old", MILLISECOND);
    jump(MILLISECOND);
    ask(REQUEST("running"));
    ask(REQUEST("hot"));
    invalidate("hot");
    ask(REQUEST("hot"));
    answer_oldest(ONEFLIGHT_OK);
    CHECK(!oneflight_load_previous(load_of_call(1, 0), NULL));
    answer_oldest(ONEFLIGHT_ELOAD);
    CHECK(answers.other == 2 && answers.stale == 0);
    close_service();
}

TEST(line, without_stale_if_error_no_value_covers_the_failure_of_a_revived_load)
{
    open_line(1);
    ask(REQUEST("running"));
    ask(REQUEST("hot"));
    set("hot", "new", 0);
    CHECK_OK(refresh(REQUEST("hot")));
    answer_oldest(ONEFLIGHT_OK);
    answer_oldest(ONEFLIGHT_ELOAD);
    CHECK(answers.other == 1 && answers.stale == 0);
    CHECK_CACHED("hot", "new");
    close_service();
}

TEST(line, a_set_stays_over_a_queued_load_and_a_beaten_refresh_is_never_sent)
{
    open_line(1);
    ask(REQUEST("running"));
    ask(REQUEST("set"));
    CHECK_OK(refresh(REQUEST("refreshed")));
    set("set", "written", 0);
    invalidate("refreshed");
    while (calls_open())
        answer_oldest(ONEFLIGHT_OK);
    CHECK(calls_made() == 2 && answers.values == 2 && stats().unfinished == 0);
    CHECK_CACHED("set", "written");
    CHECK_EQ(stats().load_errors, 0);
    close_service();
}

TEST(line, a_get_that_is_refused_or_shed_or_has_no_time_receives_the_old_value)
{
    options.stale_if_error = HOUR;
    options.max_queued_loads = options.max_waiters = 1;
    open_line(1);
    teach_pace(100 * MILLISECOND);
    set_range(0, 3, MILLISECOND);
    jump(MILLISECOND);
    ask_range(0, 3);
    CHECK_EQ(answers.stale, 1); /* the queue was full */
    ask(REQUEST(numbered(0)));
    ask(REQUEST(numbered(0)));
    CHECK_EQ(answers.stale, 2); /* the load had all its waiters */
    oneflight_request impatient = REQUEST(numbered(1));
    impatient.timeout = 0;
    ask(impatient);
    CHECK_EQ(answers.stale, 3);
    jump(950 * MILLISECOND);
    answer_oldest(ONEFLIGHT_OK);
    CHECK(answers.stale == 4 && answers.values == 2 && calls_made() == 1);
    CHECK(stats().stale_hits == 4 && stats().failed_gets == 0);
    close_service();
}

/* ---- Batches under max_loads ---- */

enum { KEYS = 1000 };
static atomic_int batch_calls;

static void *get_all_keys(void *unused)
{
    static char keys[KEYS][9];
    static oneflight_request requests[KEYS];
    static oneflight_result results[KEYS];
    for (size_t i = 0; i < KEYS; i++)
        requests[i] = REQUEST(memcpy(keys[i], numbered(i), sizeof keys[i]));
    CHECK_OK(oneflight_get_many(cache, requests, KEYS, results));
    for (size_t i = 0; i < KEYS; i++)
        CHECK_VALUE(results[i], LED, keys[i]);
    return unused;
}

static void echo_each(oneflight_load *const *loads, size_t count, void *context)
{
    (void)context;
    batch_calls++;
    for (size_t i = 0; i < count; i++) {
        size_t size;
        const char *key = oneflight_load_key(loads[i], &size);
        oneflight_status status = oneflight_load_set(loads[i], key, size);
        if (!options.flags)
            oneflight_load_finish(loads[i], status);
    }
}

static void pass_all_on(oneflight_load *const *loads, size_t count, void *context)
{
    (void)context;
    oneflight_load_proceed(loads, count);
}

TEST(line, a_batch_of_a_thousand_under_a_limit_of_a_hundred_takes_ten_calls)
{
    options.max_loads = 100;
    options.batch_loader = echo_each;
    for (int kind = 0; kind < 8; kind++) {
        options.nonblocking_loader = kind & 1;
        options.flags = kind & 2 ? ONEFLIGHT_BATCH_DONE_ON_RETURN : 0;
        options.interceptor = kind & 4 ? pass_all_on : NULL;
        batch_calls = 0;
        open_cache();
        get_all_keys(NULL);
        CHECK_EQ(batch_calls, 10);
    }
}

TEST(line, so_does_one_whose_loads_finish_later_and_a_straggler_holds_it_up_only_briefly)
{
    open_line(100);
    pthread_t thread = spawn(get_all_keys, NULL);
    for (size_t call = 0; call < 8; call++) {
        AWAIT(calls_made() == call + 1);
        CHECK_EQ(size_of_call(call), 100);
        answer_call(call, ONEFLIGHT_OK);
    }
    AWAIT(calls_made() == 9);
    for (size_t i = 1; i < 100; i++)
        answer_load(8, i, ONEFLIGHT_OK);
    CHECK_EQ(calls_made(), 9);
    advance(oneflight_maintain(cache));
    AWAIT(calls_made() == 10);
    CHECK(size_of_call(9) == 99 && now() <= START_TIME + 10 * MILLISECOND);
    answer_call(8, ONEFLIGHT_OK);
    AWAIT(calls_made() == 11);
    answer_call(9, ONEFLIGHT_OK);
    answer_call(10, ONEFLIGHT_OK);
    join(thread);
    close_service();
}
