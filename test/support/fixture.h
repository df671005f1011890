/*
 * The cache under test, and its clock. A test adjusts `options` and calls open_cache.
 *
 * By default the cache has the test kit's fake clock, no timer thread, the scripted loader `origin`
 * and the allocator `heap`, which must be empty again when the test ends.
 */
#ifndef TEST_SUPPORT_FIXTURE_H
#define TEST_SUPPORT_FIXTURE_H

#include "check.h"

#include <criterion/criterion.h>
#include <oneflight/oneflight.h>
#include <oneflight/testing.h>

#define MILLISECOND ONEFLIGHT_MILLISECOND
#define SECOND ONEFLIGHT_SECOND
#define MINUTE ONEFLIGHT_MINUTE
#define HOUR ONEFLIGHT_HOUR
#define FOREVER ONEFLIGHT_FOREVER
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Defines a test that runs with the fixture. Criterion knows it as "group/name". */
#define TEST(group, name)                                                                          \
    static void run_##name(void);                                                                  \
    Test(group, name, .timeout = 120)                                                              \
    {                                                                                              \
        run_test(run_##name);                                                                      \
    }                                                                                              \
    static void run_##name(void)

void run_test(void (*body)(void));

extern oneflight_options options;
extern oneflight_cache *cache;
extern oneflight_fake_clock *fake_clock;

/* Replaces the cache with a new one made from `options`, and rewinds `origin`. */
void open_cache(void);
/* Frees the cache, and checks that it has returned all its memory. */
void free_cache(void);
/* Gives the next cache the system's clock and a timer thread. */
void use_real_time(void);

/* Replaces the cache with one that loads from a new `fake_db`, which has the rows a=1, b=2 and c=3.
 * `use` is oneflight_use_fake_db or oneflight_use_stepped_db. */
void open_cache_on_db(void (*use)(oneflight_options *, oneflight_fake_db *), size_t latency_steps);
extern oneflight_fake_db *fake_db;
void put_row(const char *key, const char *value);

/* Checks that oneflight_new refuses this value of an option, and that the reason names the field.
 */
#define CHECK_OPTION_REFUSED(field, value)                                                         \
    do {                                                                                           \
        oneflight_options bad = options;                                                           \
        bad.field = (value);                                                                       \
        check_options_refused(HERE, &bad, #field);                                                 \
    } while (0)
void check_options_refused(const char *file, int line, const oneflight_options *bad,
                           const char *field);

#define START_TIME (1000 * SECOND)
int64_t now(void);
/* Moves the clock without telling the cache. */
void jump(oneflight_duration by);
/* Moves the clock, and runs the cache's maintenance. */
void advance(oneflight_duration by);
/* Advances by `duration`, and then far enough for maintenance to reap whatever has died. */
void outlive(oneflight_duration duration);

oneflight_stats stats(void);
/* Waits until every load has finished. */
void settle(void);

#endif
