#include "rig.h"

#include <pthread.h>

TestSuite(fake_clock, .timeout = 60);

Test(fake_clock, moves_forward_only_and_saturates)
{
    oneflight_fake_clock *clock = oneflight_fake_clock_new(-5);
    cr_expect_eq(oneflight_fake_clock_now(clock), -5);
    cr_expect_eq(oneflight_fake_clock_advance(clock, 12), 7);
    cr_expect_eq(oneflight_fake_clock_advance(clock, -3), 7);
    cr_expect_eq(oneflight_fake_clock_advance(clock, ONEFLIGHT_FOREVER), INT64_MAX);
    cr_expect_eq(oneflight_fake_clock_advance(clock, 1), INT64_MAX);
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

Test(fake_clock, loses_no_advance_between_threads)
{
    oneflight_fake_clock *clock = oneflight_fake_clock_new(0);
    pthread_t other;
    cr_assert_eq(pthread_create(&other, NULL, advance_often, clock), 0);
    advance_often(clock);
    pthread_join(other, NULL);
    cr_expect_eq(oneflight_fake_clock_now(clock), 2 * ADVANCES);
    oneflight_fake_clock_free(clock);
}

Test(fake_clock, decides_when_a_value_expires, .fini = rig_close)
{
    rig_open(oneflight_use_fake_db, 0);
    oneflight_result result;
    oneflight_get(cache, "a", 1, &result);
    expect_value(&result, "1", ONEFLIGHT_SOURCE_LED);
    oneflight_fake_clock_advance(fake_clock, 300 * ONEFLIGHT_SECOND - 1);
    cr_expect_eq(oneflight_now(cache), 300 * ONEFLIGHT_SECOND - 1);
    oneflight_get(cache, "a", 1, &result);
    expect_value(&result, "1", ONEFLIGHT_SOURCE_HIT);
    oneflight_fake_clock_advance(fake_clock, 1);
    oneflight_get(cache, "a", 1, &result);
    expect_value(&result, "1", ONEFLIGHT_SOURCE_LED);
}
