/* A cache's clock, and arithmetic on its times. */
#ifndef OF_SYS_CLOCK_H
#define OF_SYS_CLOCK_H

#include "sys/os.h"

#include <time.h>

struct of_clock {
    int64_t (*read)(void *context); /* NULL for CLOCK_MONOTONIC */
    void *context;
};

/* The result is always before FOREVER, so that no deadline needs a special case for it. */
static inline int64_t of_now(const struct of_clock *clock)
{
    if (of_likely(!clock->read))
        return of_monotonic_now();
    int64_t now = clock->read(clock->context);
    return now < ONEFLIGHT_FOREVER ? now : ONEFLIGHT_FOREVER - 1;
}

/* Returns a time that CLOCK_MONOTONIC has not yet reached. It reads the coarse clock, which is
 * several times cheaper and normally lags by a tick. It adds a whole second, because the ticks of a
 * virtual machine can be held up. */
OF_INLINE int64_t of_time_bound(void)
{
    struct timespec coarse;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &coarse);
    return (coarse.tv_sec + 1) * ONEFLIGHT_SECOND + coarse.tv_nsec;
}

static inline int64_t of_earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t of_later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t of_time_add(int64_t time, oneflight_duration duration)
{
    int64_t sum;
    if (duration == ONEFLIGHT_FOREVER)
        return ONEFLIGHT_FOREVER;
    if (__builtin_add_overflow(time, duration, &sum))
        return duration > 0 ? INT64_MAX : INT64_MIN;
    return sum;
}

/* Returns the time from `now` to `time`, or 0 if that has passed. */
static inline oneflight_duration of_time_until(int64_t time, int64_t now)
{
    int64_t difference;
    if (time <= now)
        return 0;
    if (time == ONEFLIGHT_FOREVER || __builtin_sub_overflow(time, now, &difference))
        return ONEFLIGHT_FOREVER;
    return difference;
}

/* Returns how long to sleep for `duration` to pass on the clock. A custom clock may stand still
 * just short of a deadline, which must not make the sleeper spin. */
static inline oneflight_duration of_sleep_for(const struct of_clock *clock,
                                              oneflight_duration duration)
{
    return clock->read ? of_later(duration, ONEFLIGHT_MILLISECOND) : duration;
}

#endif
