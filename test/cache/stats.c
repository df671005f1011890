/* The stats and the list of loads are exact. Other files check the counters of their features. */
#include "support/rig.h"

TEST(stats, one_leader_nine_joiners_and_five_later_gets)
{
    origin.held = true;
    FOR_EACH_WAY (way) {
        struct call calls[10];
        for (size_t i = 0; i < 10; i++)
            start(&calls[i], way, REQUEST("a"));
        CHECK(stats().leads == 1 && stats().joins == 9 && stats().unfinished == 1);
        latch_open(&origin.latch);
        for (size_t i = 0; i < 10; i++)
            CHECK_VALUE(outcome(&calls[i]), i ? JOINED : LED, "v1");
        for (size_t i = 0; i < 5; i++) {
            start(&calls[i], way, REQUEST("a"));
            CHECK_VALUE(outcome(&calls[i]), HIT, "v1");
        }
        CHECK_CACHED("a", "v1");
        CHECK_ABSENT("b");
        const oneflight_stats actual = stats(),
                              expected = {.struct_size = sizeof expected,
                                          .leads = 1,
                                          .joins = 9,
                                          .hits = 5,
                                          .entries = 1,
                                          .bytes = 1 + 2 + ONEFLIGHT_ENTRY_OVERHEAD};
        CHECK(memcmp(&actual, &expected, sizeof actual) == 0);
    }
}

TEST(stats, failures_count_loads_and_not_their_callers)
{
    struct call calls[9];
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    for (size_t i = 0; i < 9; i++)
        start(&calls[i], ASYNC, REQUEST(numbered(i % 3)));
    oneflight_load_finish(origin.loads[0], ONEFLIGHT_NOT_FOUND);
    oneflight_load_finish(origin.loads[1], ONEFLIGHT_ELOAD);
    advance(options.load_timeout);
    CHECK_EQ(stats().unfinished, 1);
    oneflight_load_finish(origin.loads[2], ONEFLIGHT_ELOAD);
    CHECK(stats().not_found == 1 && stats().load_errors == 1 && stats().load_timeouts == 1);
    CHECK_EQ(stats().unfinished + stats().caller_timeouts, 0);
    for (size_t i = 0; i < 9; i++)
        oneflight_release(&calls[i].result);
}

TEST(stats, bytes_are_those_of_the_stored_entries_only)
{
    open_cache();
    set("key", "value", 0);
    CHECK_EQ(stats().bytes, 3 + 5 + ONEFLIGHT_ENTRY_OVERHEAD);
    oneflight_result held = get("key");
    set("key", "v", 0);
    CHECK_EQ(stats().bytes, 3 + 1 + ONEFLIGHT_ENTRY_OVERHEAD);
    CHECK_OK(oneflight_clear(cache));
    CHECK_EQ(stats().bytes + stats().entries, 0);
    CHECK_EQ(stats().hits, 1);
    oneflight_release(&held);
}

static void hit_a_thousand_times(size_t thread)
{
    (void)thread;
    for (int i = 0; i < 1000; i++)
        expiry_of(get("a"));
}

TEST(stats, no_hit_is_lost_among_many_threads_nor_when_they_exit)
{
    open_cache();
    set("a", "v", 0);
    run_threads(70, hit_a_thousand_times);
    run_threads(3, hit_a_thousand_times);
    CHECK_EQ(stats().hits, 73 * 1000);
}

static oneflight_load_info seen[26];
static size_t visits;

static void note_load(const oneflight_load_info *load, void *context)
{
    CHECK(context == seen && load->key_size == 1 && load->key[1] == '\0');
    seen[load->key[0] - 'a'] = *load;
    visits++;
    invalidate("unrelated"); /* no lock is held */
}

static size_t list_loads(void)
{
    visits = 0;
    CHECK_OK(oneflight_list_loads(cache, note_load, seen));
    return visits;
}

static void check_seen(char key, oneflight_load_info expected)
{
    const oneflight_load_info *load = &seen[key - 'a'];
    CHECK_EQ(load->age, expected.age);
    CHECK_EQ(load->waiters, expected.waiters);
    CHECK_EQ(load->queued, expected.queued);
    CHECK_EQ(load->refresh, expected.refresh);
    CHECK_EQ(load->beaten, expected.beaten);
}

TEST(stats, the_list_of_loads_has_key_age_waiters_and_state)
{
    struct call calls[5];
    options.max_loads = 3;
    options.refresh_ahead = 0.5;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    CHECK_EQ(list_loads(), 0);
    set("r", "old", 10 * SECOND);
    start(&calls[0], ASYNC, REQUEST("a"));
    start(&calls[1], PLAIN, REQUEST("a"));
    start(&calls[2], ASYNC, REQUEST("a", .timeout = SECOND));
    advance(6 * SECOND);
    CHECK_VALUE(get("r"), HIT, "old");
    start(&calls[3], ASYNC, REQUEST("b"));
    invalidate("b");
    jump(SECOND);
    start(&calls[4], ASYNC, REQUEST("q"));

    CHECK_EQ(list_loads(), 4);
    check_seen('a', (oneflight_load_info){.age = 7 * SECOND, .waiters = 2});
    check_seen('r', (oneflight_load_info){.age = SECOND, .refresh = true});
    check_seen('b', (oneflight_load_info){.age = SECOND, .waiters = 1, .beaten = true});
    check_seen('q', (oneflight_load_info){.waiters = 1, .queued = true});

    heap.refuse = true;
    oneflight_status status = oneflight_list_loads(cache, note_load, seen);
    CHECK(status == ONEFLIGHT_ENOMEM || visits == 8);
    heap.refuse = false;

    jump(53 * SECOND);
    CHECK_EQ(list_loads(), 3);
    for (int i = 0; i < 4; i++) {
        finish_load(&origin, i);
        CHECK_EQ(list_loads(), 3 - i);
    }
    for (size_t i = 0; i < COUNT(calls); i++) {
        oneflight_result result = outcome(&calls[i]);
        oneflight_release(&result);
    }
}

/* ---- failed_gets and not_present, which show an outage that the hits hide ---- */

static void check_fails(enum way way, oneflight_request request, oneflight_status status)
{
    struct call call;
    uint64_t before = stats().failed_gets;
    start(&call, way, request);
    oneflight_result result = outcome(&call);
    CHECK_EQ(result.status, status);
    CHECK_EQ(stats().failed_gets - before, status < 0);
    oneflight_release(&result);
}

TEST(failed_gets, count_remembered_failures_which_are_still_hits)
{
    options.error_ttl = options.not_found_ttl = options.stale_if_error = HOUR;
    FOR_EACH_WAY (way) {
        set("covered", "old", 1);
        jump(1);
        for (int round = 0; round < 3; round++) {
            origin.status = ONEFLIGHT_ELOAD;
            check_fails(way, REQUEST("failed"), ONEFLIGHT_ELOAD);
            check_fails(way, REQUEST("covered"), ONEFLIGHT_OK);
            origin.status = ONEFLIGHT_NOT_FOUND;
            check_fails(way, REQUEST("missing"), ONEFLIGHT_NOT_FOUND);
        }
        CHECK(origin.calls == 3 && stats().hits == 6 && stats().not_present == 0);
    }
}

TEST(failed_gets, count_each_caller_of_a_load_that_fails_or_times_out_or_is_closed)
{
    const oneflight_status endings[] = {ONEFLIGHT_ELOAD, ONEFLIGHT_ELOADTIMEOUT, ONEFLIGHT_ECLOSED};
    origin.pending = true;
    origin.status = ONEFLIGHT_ELOAD;
    for (size_t i = 0; i < COUNT(endings); i++) {
        struct call calls[WAYS];
        open_cache();
        for (enum way way = PLAIN; way < WAYS; way++)
            start(&calls[way], way, REQUEST("a"));
        AWAIT(origin.calls == 1);
        if (endings[i] == ONEFLIGHT_ELOADTIMEOUT)
            advance(options.load_timeout);
        if (endings[i] == ONEFLIGHT_ECLOSED)
            oneflight_close(cache);
        finish_load(&origin, 0);
        for (enum way way = PLAIN; way < WAYS; way++)
            CHECK_STATUS(outcome(&calls[way]), endings[i], way ? JOINED : LED);
        CHECK_EQ(stats().failed_gets, WAYS);
    }
}

TEST(failed_gets, count_the_gets_that_leave_or_are_turned_away)
{
    oneflight_cancel *token = oneflight_cancel_new();
    oneflight_cancel_trigger(token);
    options.max_waiters = 1;
    FOR_EACH_WAY (way) {
        struct held_load held;
        struct call waiter;
        lead(&held, REQUEST("a"));
        check_fails(way, REQUEST("a", .timeout = -1), ONEFLIGHT_ETIMEDOUT);
        check_fails(way, REQUEST("b", .cancel = token), ONEFLIGHT_ECANCELED);
        start(&waiter, way, REQUEST("a", .timeout = SECOND));
        check_fails(way, REQUEST("a"), ONEFLIGHT_EBUSY);
        advance(SECOND);
        CHECK_STATUS(outcome(&waiter), ONEFLIGHT_ETIMEDOUT, JOINED);
        source_of(finish_with(&held, "v"));
        CHECK_EQ(stats().failed_gets, 4);
        heap.refuse = true;
        check_fails(way, REQUEST("c", TAGS("t")), ONEFLIGHT_ENOMEM);
        heap.refuse = false;
    }
    oneflight_cancel_free(token);
}

TEST(failed_gets, do_not_count_a_failed_refresh_or_write)
{
    options.nonblocking_loader = true;
    options.refresh_ahead = 0.5;
    origin.status = ONEFLIGHT_ELOAD;
    open_cache();
    set("a", "v", 10);
    get_repeatedly(REQUEST("a"), 1, 9);
    CHECK_OK(refresh(REQUEST("b")));
    CHECK_CONFLICT(try_set(REQUEST("a", .flags = ONEFLIGHT_IF_ABSENT), "v"));
    CHECK(stats().load_errors == 2 && stats().failed_gets == 0);
}

static void fail_and_look(size_t thread)
{
    for (size_t i = 0; i < 10; i++) {
        CHECK_STATUS(get("failed"), ONEFLIGHT_ELOAD, HIT);
        if (thread > 0)
            CHECK_STATUS(get_if_present("absent"), ONEFLIGHT_NOT_FOUND, NONE);
    }
}

TEST(stats, the_counts_of_all_threads_are_in_the_stats_and_the_metrics)
{
    static char text[16 * 1024];
    size_t size = sizeof text;
    options.error_ttl = HOUR;
    open_cache();
    remember(REQUEST("failed"), ONEFLIGHT_ELOAD);
    run_threads(4, fail_and_look);
    CHECK(stats().failed_gets == 42 && stats().not_present == 30);
    CHECK_OK(oneflight_format_metrics(&(oneflight_named_cache){cache, "c"}, 1, text, &size));
    CHECK(strstr(text, "\noneflight_failed_gets_total{cache=\"c\"} 42\n"));
    CHECK(strstr(text, "\noneflight_not_present_total{cache=\"c\"} 30\n"));
}
