/* The test kit's clock moves only when a test tells it to. */
#include "support/rig.h"

TEST(fake_clock, moves_forward_only_and_saturates)
{
    oneflight_fake_clock *clock = oneflight_fake_clock_new(-5);
    CHECK_EQ(oneflight_fake_clock_now(clock), -5);
    CHECK_EQ(oneflight_fake_clock_advance(clock, 12), 7);
    CHECK_EQ(oneflight_fake_clock_advance(clock, -3), 7);
    CHECK_EQ(oneflight_fake_clock_advance(clock, FOREVER), INT64_MAX);
    CHECK_EQ(oneflight_fake_clock_advance(clock, 1), INT64_MAX);
    oneflight_fake_clock_free(clock);
    oneflight_fake_clock_free(NULL);
}

enum { ADVANCES = 20000 };

static void *advance_often(void *clock)
{
    for (int i = 0; i < ADVANCES; i++)
        oneflight_fake_clock_advance(clock, 1);
    return NULL;
}

TEST(fake_clock, loses_no_advance_between_threads)
{
    oneflight_fake_clock *clock = oneflight_fake_clock_new(0);
    pthread_t other = spawn(advance_often, clock);
    advance_often(clock);
    join(other);
    CHECK_EQ(oneflight_fake_clock_now(clock), 2 * ADVANCES);
    oneflight_fake_clock_free(clock);
}

TEST(fake_clock, decides_when_a_value_expires)
{
    oneflight_use_fake_clock(&options, fake_clock); /* in place of the rig's wrapper */
    open_cache_on_db(oneflight_use_fake_db, 0);
    int64_t began = oneflight_fake_clock_now(fake_clock);
    CHECK_VALUE(get("a"), LED, "1");
    oneflight_fake_clock_advance(fake_clock, 300 * SECOND - 1);
    CHECK_EQ(oneflight_now(cache) - began, 300 * SECOND - 1);
    CHECK_VALUE(get("a"), HIT, "1");
    oneflight_fake_clock_advance(fake_clock, 1);
    CHECK_VALUE(get("a"), LED, "1");
}
