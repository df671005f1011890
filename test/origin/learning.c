/* How an origin whose limit is not fixed deals with calls that do not end. */
#include "service.h"

static void open_with_defaults(oneflight_duration load_timeout)
{
    use_service();
    use_origin(1, 4096, 0);
    options.load_timeout = load_timeout;
    open_cache();
}

TEST(learning, a_few_slow_calls_do_not_hold_up_the_others_until_they_time_out)
{
    open_with_defaults(HOUR);
    size_t limit = origin_stats().limit;
    ask_range(0, limit + 1);
    CHECK_EQ(calls_made(), limit);
    oneflight_duration wait = oneflight_maintain(cache);
    CHECK_RANGE(wait, MILLISECOND, SECOND);
    advance(wait);
    CHECK_EQ(calls_made(), limit + 1);
    /* With no load waiting, the limit has no reason to rise. */
    limit = origin_stats().limit;
    advance(MINUTE);
    CHECK_EQ(origin_stats().limit, limit);
    close_service();
}

TEST(learning, an_origin_that_hangs_gets_only_a_few_more_calls)
{
    open_with_defaults(MINUTE);
    ask_range(0, 500);
    for (int i = 0; i < 590; i++)
        advance(100 * MILLISECOND);
    CHECK_RANGE(calls_made(), 20, 100);
    close_service();
}
