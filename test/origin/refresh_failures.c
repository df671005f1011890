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
