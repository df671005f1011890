/*
 * One timer serves the whole process, and the caches have alarms in it.
 *
 * One thread is enough while rings are short. But a ring may run the program's code, such as a slow
 * listener, and the alarms that are due behind it then get threads of their own:
 *
 *   - an urgent alarm at once, so that it never waits for another alarm's ring;
 *   - any other once the latest ring has taken 5 ms, or it is itself 100 ms late.
 *
 * The threads end when the last alarm is stopped.
 */
#ifndef OF_SYS_TIMER_H
#define OF_SYS_TIMER_H

#include "sys/atomic.h"
#include "sys/clock.h"
#include "sys/fork.h"
#include "sys/heap.h"

struct of_alarm {
    /* The alarm rings no later than this time on its clock. The timer raises it before each ring,
     * and others lower it after they publish work. All of that is seq_cst, so that one side sees
     * the other. */
    _Atomic int64_t planned;
    _Atomic bool ready; /* it is started, stopped or not wanted; this orders nothing */
    bool urgent;
    const struct of_clock *clock;
    const struct of_scheduling *scheduling;
    /* Does a short piece of work, and returns when it is next due. No two rings overlap. */
    int64_t (*ring)(struct of_alarm *alarm);

    /* This is in real time, which a custom clock is taken to follow. */
    int64_t wake_at OF_GUARDED_BY(of_process_lock);
    struct of_heap_node node OF_GUARDED_BY(of_process_lock);
    bool started OF_GUARDED_BY(of_process_lock);
    bool ringing OF_GUARDED_BY(of_process_lock);
};

/* An alarm whose `ring` is NULL never uses the timer. After fork, a child has to call this again.
 */
void of_alarm_init(struct of_alarm *alarm, const struct of_clock *clock,
                   const struct of_scheduling *scheduling, int64_t (*ring)(struct of_alarm *));

/* This is for an alarm that keeps a caller's deadline, and comes before its start. */
static inline void of_alarm_make_urgent(struct of_alarm *alarm)
{
    alarm->urgent = true;
}

/* Waits for a ring that is under way, and allows no other. */
void of_alarm_stop(struct of_alarm *alarm);

bool of_alarm_start_now(struct of_alarm *alarm);
void of_alarm_bring_forward(struct of_alarm *alarm, int64_t time);

/* Has the alarm ring for the first time, unless it has. Returns false if no thread can be had. */
static inline bool of_alarm_start(struct of_alarm *alarm)
{
    return atomic_load_explicit(&alarm->ready, memory_order_relaxed) || of_alarm_start_now(alarm);
}

/* Asks for a ring at `time`, for work that the caller has published. If no thread can be had, the
 * next request tries again. */
static inline void of_alarm_request(struct of_alarm *alarm, int64_t time)
{
    if (alarm->ring && of_alarm_start(alarm) && time < of_atomic_load(&alarm->planned, seq_cst))
        of_alarm_bring_forward(alarm, time);
}

#endif
