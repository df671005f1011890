/* A caller's timeout ends its own wait, load_timeout ends the load, and the clock judges both. */
#include "support/rig.h"

static oneflight_request impatient(const char *key, oneflight_duration timeout)
{
    oneflight_request request = REQUEST(key);
    request.timeout = timeout;
    return request;
}

TEST(timeouts, each_caller_leaves_at_its_own_deadline_and_the_load_goes_on)
{
    origin.held = true;
    FOR_EACH_WAY (way) {
        struct call leader, joiner, patient;
        start(&leader, way, impatient("a", 10 * SECOND));
        start(&joiner, way, impatient("a", 20 * SECOND));
        start(&patient, way, REQUEST("a"));
        advance(10 * SECOND - 1);
        CHECK(!leader.done);
        advance(1);
        CHECK_STATUS(outcome(&leader), ONEFLIGHT_ETIMEDOUT, LED);
        CHECK(!joiner.done);
        advance(10 * SECOND);
        CHECK_STATUS(outcome(&joiner), ONEFLIGHT_ETIMEDOUT, JOINED);
        latch_open(&origin.latch);
        CHECK_VALUE(outcome(&patient), JOINED, "v1");
        CHECK_EQ(stats().caller_timeouts, 2);
        CHECK_EQ(stats().load_timeouts, 0);
    }
}

TEST(timeouts, a_zero_timeout_starts_the_load_and_does_not_wait_for_it)
{
    origin.held = true;
    FOR_EACH_WAY (way) {
        const oneflight_duration spent[] = {0, -1, INT64_MIN};
        struct call call;
        for (size_t i = 0; i < COUNT(spent); i++) {
            start(&call, way, impatient("a", spent[i]));
            CHECK(!call.went_pending);
            CHECK_STATUS(outcome(&call), ONEFLIGHT_ETIMEDOUT, i ? JOINED : LED);
        }
        CHECK_EQ(stats().caller_timeouts, COUNT(spent));
        latch_open(&origin.latch);
        settle();
        start(&call, way, impatient("a", 0));
        CHECK_VALUE(outcome(&call), HIT, "v1");
    }
}

TEST(timeouts, a_zero_timeout_gets_the_value_of_a_load_that_is_over_at_once)
{
    options.nonblocking_loader = true;
    FOR_EACH_WAY (way) {
        struct call call;
        start(&call, way, impatient("a", 0));
        CHECK(!call.went_pending);
        CHECK_VALUE(outcome(&call), LED, "v1");
    }
}

TEST(timeouts, a_load_held_past_load_timeout_fails_its_callers_and_frees_its_key)
{
    FOR_EACH_WAY (way) {
        struct object late = {0};
        struct script stuck = {.held = true, .object = &late};
        struct call leader, joiner;
        start(&leader, way, REQUEST("a", BY(&stuck)));
        start(&joiner, way, REQUEST("a"));
        AWAIT(stuck.calls == 1);
        advance(options.load_timeout - 1);
        CHECK_EQ(oneflight_in_flight_count(cache), 1);
        advance(1);
        CHECK_STATUS(outcome(&joiner), ONEFLIGHT_ELOADTIMEOUT, JOINED);
        if (way != PLAIN)
            AWAIT(leader.done);
        CHECK_EQ(oneflight_in_flight_count(cache), 0);
        CHECK_VALUE(get("a"), LED, "v1");
        CHECK_EQ(stats().unfinished, 1);

        latch_open(&stuck.latch);
        CHECK_STATUS(outcome(&leader), ONEFLIGHT_ELOADTIMEOUT, LED);
        settle();
        await_destruction(&late);
        CHECK_CACHED("a", "v1");
        CHECK_EQ(stats().load_timeouts, 1);
        CHECK_EQ(stats().load_errors + stats().caller_timeouts, 0);
    }
}

TEST(timeouts, no_get_joins_an_overdue_load_that_nobody_has_noticed)
{
    struct call first, second;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    start(&first, ASYNC, REQUEST("a"));
    jump(options.load_timeout);
    CHECK_EQ(oneflight_in_flight_count(cache), 0);
    start(&second, ASYNC, REQUEST("a"));
    finish_load(&origin, 0);
    CHECK_STATUS(outcome(&first), ONEFLIGHT_ELOADTIMEOUT, LED);
    CHECK(!second.done);
    CHECK_EQ(oneflight_in_flight_count(cache), 1);
    finish_load(&origin, 1);
    CHECK_VALUE(outcome(&second), LED, "v2");
    CHECK_CACHED("a", "v2");
    CHECK_EQ(stats().load_timeouts, 1);
}

TEST(timeouts, a_value_that_arrives_at_the_deadline_is_late_and_one_before_it_is_not)
{
    FOR_EACH_WAY (way) {
        struct script late = {.takes = options.load_timeout};
        struct script timely = {.takes = options.load_timeout - 1};
        struct call call;
        start(&call, way, REQUEST("a", BY(&late)));
        CHECK_STATUS(outcome(&call), ONEFLIGHT_ELOADTIMEOUT, LED);
        settle();
        CHECK_ABSENT("a");
        start(&call, way, REQUEST("a", BY(&timely)));
        CHECK_VALUE(outcome(&call), LED, "v1");
        CHECK_CACHED("a", "v1");
        settle();
    }
}

TEST(timeouts, a_caller_whose_deadline_passed_unnoticed_gets_no_later_value)
{
    origin.pending = true;
    FOR_EACH_WAY (way) {
        struct call call;
        start(&call, way, impatient("a", 10 * SECOND));
        jump(10 * SECOND);
        finish_load(&origin, 0);
        CHECK_STATUS(outcome(&call), ONEFLIGHT_ETIMEDOUT, LED);
        CHECK_CACHED("a", "v1");
        CHECK_EQ(stats().caller_timeouts, 1);
    }
}

TEST(timeouts, where_two_deadlines_have_passed_the_earlier_one_is_reported)
{
    origin.pending = true;
    FOR_EACH_WAY (way) {
        struct call sooner, later;
        start(&sooner, way, impatient("a", options.load_timeout - 1));
        start(&later, way, impatient("a", options.load_timeout + 1));
        AWAIT(origin.calls == 1);
        advance(ONEFLIGHT_HOUR);
        CHECK_STATUS(outcome(&sooner), ONEFLIGHT_ETIMEDOUT, LED);
        CHECK_STATUS(outcome(&later), ONEFLIGHT_ELOADTIMEOUT, JOINED);
        finish_load(&origin, 0);
    }
}

TEST(timeouts, a_beaten_load_still_times_out)
{
    origin.pending = true;
    FOR_EACH_WAY (way) {
        struct call call;
        start(&call, way, REQUEST("a"));
        AWAIT(origin.calls == 1);
        invalidate("a");
        advance(options.load_timeout);
        CHECK_STATUS(outcome(&call), ONEFLIGHT_ELOADTIMEOUT, LED);
        finish_load(&origin, 0);
    }
}

TEST(timeouts, time_left_counts_down_to_zero)
{
    struct call call;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    start(&call, ASYNC, impatient("a", SECOND));
    CHECK_EQ(oneflight_load_time_left(origin.loads[0]), 60 * SECOND);
    advance(45 * SECOND);
    CHECK_EQ(oneflight_load_time_left(origin.loads[0]), 15 * SECOND);
    jump(16 * SECOND);
    CHECK_EQ(oneflight_load_time_left(origin.loads[0]), 0);
    finish_load(&origin, 0);
    CHECK_STATUS(outcome(&call), ONEFLIGHT_ETIMEDOUT, LED);
}

TEST(timeouts, maintain_returns_the_time_to_the_next_deadline)
{
    struct call call;
    options.nonblocking_loader = origin.pending = true;
    options.cleanup_interval = ONEFLIGHT_HOUR;
    open_cache();
    start(&call, ASYNC, impatient("a", 7 * SECOND));
    CHECK_EQ(oneflight_maintain(cache), 7 * SECOND);
    jump(7 * SECOND);
    CHECK_EQ(oneflight_maintain(cache), 53 * SECOND);
    CHECK(call.done);
    CHECK_STATUS(outcome(&call), ONEFLIGHT_ETIMEDOUT, LED);
    finish_load(&origin, 0);
}

TEST(timeouts, many_deadlines_end_in_their_order_whatever_order_they_came_in)
{
    enum { CALLS = 50 };
    struct call calls[CALLS];
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    for (size_t i = 0; i < CALLS; i++) {
        size_t place = i * 37 % CALLS;
        start(&calls[place], ASYNC, impatient(numbered(i % 7), (int64_t)(place + 1) * SECOND));
    }
    for (size_t i = 0; i < CALLS; i++) {
        CHECK(!calls[i].done);
        advance(SECOND);
        CHECK(calls[i].done);
        CHECK_STATUS(outcome(&calls[i]), ONEFLIGHT_ETIMEDOUT, calls[i].result.source);
    }
    for (int i = 0; i < 7; i++)
        finish_load(&origin, i);
}

static void check_real_timeouts(enum way way)
{
    const oneflight_duration wait = 2 * ONEFLIGHT_MILLISECOND;
    struct call call;
    options.clock = NULL;
    options.manual_maintenance = way != ASYNC;
    options.nonblocking_loader = origin.pending = true;
    for (int of_load = 0; of_load < 2; of_load++) {
        options.load_timeout = of_load ? wait : FOREVER;
        open_cache();
        int64_t began = now();
        start(&call, way, impatient("a", of_load ? FOREVER : wait));
        CHECK_STATUS(outcome(&call), of_load ? ONEFLIGHT_ELOADTIMEOUT : ONEFLIGHT_ETIMEDOUT, LED);
        CHECK(now() - began >= wait);
        /* A load that is overdue before it can start is never started. */
        if (origin.calls)
            finish_load(&origin, 0);
    }
}

TEST(timeouts, on_the_real_clock_blocking_gets_need_no_maintenance_and_async_ones_the_timer)
{
    FOR_EACH_WAY (way)
        check_real_timeouts(way);
}

TEST(timeouts, a_nearer_deadline_wakes_the_timer_thread)
{
    struct call far, near;
    use_real_time();
    options.load_timeout = options.cleanup_interval = ONEFLIGHT_HOUR;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    start(&far, ASYNC, impatient("a", ONEFLIGHT_HOUR / 2));
    for (int i = 0; i < 3; i++) {
        start(&near, ASYNC, impatient("a", ONEFLIGHT_MILLISECOND));
        CHECK_STATUS(outcome(&near), ONEFLIGHT_ETIMEDOUT, JOINED);
    }
    finish_load(&origin, 0);
    CHECK_VALUE(outcome(&far), LED, "v1");
}
