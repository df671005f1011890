/*
 * How long an alarm waits behind rings that do not return. The linker diverts the timer's readings
 * of real time to this file, so that time passes only when a test says so.
 */
#include "sys/timer.h"

#include "support/check.h"
#include "support/latch.h"

#include <criterion/criterion.h>

enum { CROWD = 40 };

#define START ONEFLIGHT_HOUR
#define DUE (START + ONEFLIGHT_MILLISECOND)

static _Atomic int64_t real_time = START;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name. */
int64_t __wrap_of_monotonic_now(void);

int64_t __wrap_of_monotonic_now(void)
{
    return real_time;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static struct of_alarm crowd[CROWD], other;
static atomic_int first_rings, stuck, other_rings;
static struct latch unstuck;

/* An alarm rings once when it is started, and these then ask for DUE. */
static int64_t ring(struct of_alarm *alarm)
{
    if (real_time < DUE) {
        first_rings++;
        return alarm == &other ? DUE + 1 : DUE;
    }
    if (alarm == &other) {
        other_rings++;
    } else {
        stuck++;
        latch_wait(&unstuck);
    }
    return ONEFLIGHT_FOREVER;
}

static void start(struct of_alarm *alarm, bool urgent)
{
    static const struct of_clock clock;
    static struct of_scheduling scheduling;
    int rings = first_rings;
    if (!rings)
        of_scheduling_capture(&scheduling);
    of_alarm_init(alarm, &clock, &scheduling, ring);
    if (urgent)
        of_alarm_make_urgent(alarm);
    CHECK(of_alarm_start(alarm));
    AWAIT(first_rings > rings);
}

static void start_all(bool crowd_is_urgent, bool other_is_urgent)
{
    CHECK(of_fork_setup());
    for (int i = 0; i < CROWD; i++)
        start(&crowd[i], crowd_is_urgent);
    start(&other, other_is_urgent);
    real_time = DUE;
    AWAIT(stuck > 0);
    real_time = DUE + 1;
}

static void stop_all(void)
{
    latch_open(&unstuck);
    for (int i = 0; i < CROWD; i++)
        of_alarm_stop(&crowd[i]);
    of_alarm_stop(&other);
}

TestSuite(timer, .fini = stop_all, .timeout = 120);

Test(timer, an_urgent_alarm_waits_for_no_ring_and_no_alarm_that_was_due_before_it)
{
    start_all(false, true);
    AWAIT(other_rings == 1);
    CHECK_RANGE(stuck, 1, 2); /* the second if the urgent ring has ended as the latest */
}

Test(timer, an_urgent_alarm_does_not_wait_for_stuck_urgent_ones)
{
    start_all(true, true);
    AWAIT(other_rings == 1);
}

Test(timer, a_stuck_ring_holds_up_the_next_alarm_for_5_ms)
{
    start_all(false, false);
    real_time = DUE + 5 * ONEFLIGHT_MILLISECOND;
    AWAIT(stuck == 2);
    CHECK_EQ(other_rings, 0);
}

Test(timer, any_number_of_stuck_rings_hold_up_an_alarm_for_100_ms)
{
    start_all(false, false);
    real_time = DUE + 1 + 100 * ONEFLIGHT_MILLISECOND;
    AWAIT(other_rings == 1);
}
