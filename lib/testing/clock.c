/* The test kit's fake clock, which moves only when a test moves it. */
#include <oneflight/testing.h>

#include <stdatomic.h>
#include <stdlib.h>

/* Relaxed throughout: a real clock does not order its readers either, and one that did would hide
 * the races of the program under test from ThreadSanitizer. */
struct oneflight_fake_clock {
    _Atomic int64_t now;
};

oneflight_fake_clock *oneflight_fake_clock_new(int64_t start)
{
    oneflight_fake_clock *clock = malloc(sizeof *clock);
    if (clock)
        atomic_init(&clock->now, start);
    return clock;
}

void oneflight_fake_clock_free(oneflight_fake_clock *clock)
{
    free(clock);
}

int64_t oneflight_fake_clock_now(const oneflight_fake_clock *clock)
{
    return atomic_load_explicit(&clock->now, memory_order_relaxed);
}

int64_t oneflight_fake_clock_advance(oneflight_fake_clock *clock, oneflight_duration duration)
{
    int64_t before = oneflight_fake_clock_now(clock);
    if (duration <= 0)
        return before;
    int64_t after;
    do {
        after = before > INT64_MAX - duration ? INT64_MAX : before + duration;
    } while (!atomic_compare_exchange_weak_explicit(&clock->now, &before, after,
                                                    memory_order_relaxed, memory_order_relaxed));
    return after;
}

static int64_t read_clock(void *clock)
{
    return oneflight_fake_clock_now(clock);
}

void oneflight_use_fake_clock(oneflight_options *options, oneflight_fake_clock *clock)
{
    options->clock = read_clock;
    options->clock_context = clock;
    options->manual_maintenance = true;
}
