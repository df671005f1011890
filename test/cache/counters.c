/* failed_gets and not_present, which show an outage that the hits hide. */
#include "support/rig.h"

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

TEST(counters, of_all_threads_are_in_the_stats_and_the_metrics)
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
