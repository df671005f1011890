/* Turning on refresh_ahead makes no get fail that would have succeeded without it. */
#include "support/rig.h"

static struct script failing = {.pending = true, .status = ONEFLIGHT_ELOAD};

/* "a" has a second left, and the test holds its refresh. */
static void start_a_refresh(void)
{
    options.refresh_ahead = 0.2;
    options.error_ttl = MINUTE;
    options.load_timeout = 5 * SECOND;
    options.nonblocking_loader = true;
    failing.calls = 0;
    open_cache();
    set("a", "old", 10 * SECOND);
    jump(9 * SECOND);
    CHECK_VALUE(get_with(REQUEST("a", BY(&failing))), HIT, "old");
}

TEST(refresh_failures, are_not_remembered_whether_they_come_before_or_after_the_expiry)
{
    for (int seconds = 0; seconds <= 6; seconds += 2) {
        start_a_refresh();
        advance(seconds * SECOND);
        finish_load(&failing, 0);
        jump(SECOND);
        CHECK_VALUE(get("a"), LED, "v1");
    }
}

TEST(refresh_failures, the_gets_that_joined_one_share_a_load_of_their_own)
{
    for (int times_out = 0; times_out < 2; times_out++) {
        struct call calls[3];
        start_a_refresh();
        jump(2 * SECOND);
        for (size_t i = 0; i < COUNT(calls); i++)
            start(&calls[i], i ? ASYNC : PLAIN, REQUEST("a"));
        advance(times_out ? 3 * SECOND : 0);
        finish_load(&failing, 0);
        for (size_t i = 0; i < COUNT(calls); i++)
            source_of(outcome(&calls[i]));
        CHECK(origin.calls == 1 && stats().failed_gets == 0);
    }
}

/* Hits the key once in each `step`, and returns the time that passed until that set off a load. */
static oneflight_duration time_to_next_load(oneflight_duration step)
{
    int64_t began = now();
    for (int calls = origin.calls; origin.calls == calls;) {
        jump(step);
        CHECK_VALUE(get("a"), HIT, "old");
    }
    return now() - began;
}

/* The first refresh of "a" has just failed, and its value can be served for `left` more. */
static void fail_a_refresh(oneflight_duration left)
{
    options.refresh_ahead = 0.75;
    options.nonblocking_loader = true;
    origin.status = ONEFLIGHT_ELOAD;
    open_cache();
    set("a", "old", 2 * left);
    CHECK_EQ(time_to_next_load(left), left);
}

TEST(refresh_failures, the_first_pause_is_a_sixteenth_to_an_eighth_of_what_is_left)
{
    for (oneflight_duration left = 16 * MILLISECOND; left <= 8 * SECOND; left += left / 4) {
        oneflight_duration step = left / 1000;
        fail_a_refresh(left);
        CHECK_RANGE(time_to_next_load(step), left / 16, left / 8 + step);
    }
}

TEST(refresh_failures, the_pause_is_a_second_at_most_and_then_doubles_up_to_a_minute)
{
    const oneflight_duration step = 10 * MILLISECOND;
    fail_a_refresh(HOUR);
    oneflight_duration pause = time_to_next_load(step);
    CHECK_RANGE(pause, SECOND / 2, SECOND);
    while (2 * pause < MINUTE) {
        oneflight_duration next = time_to_next_load(step);
        CHECK_RANGE(next, 2 * (pause - step), 2 * pause);
        pause = next;
    }
    CHECK_EQ(time_to_next_load(SECOND), MINUTE);
    CHECK_EQ(time_to_next_load(SECOND), MINUTE);
}

TEST(refresh_failures, the_pause_is_never_shorter_than_error_ttl)
{
    options.error_ttl = 2 * MINUTE;
    fail_a_refresh(HOUR);
    CHECK_EQ(time_to_next_load(SECOND), 2 * MINUTE);
}
