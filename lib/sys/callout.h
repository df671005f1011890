/*
 * Every call into the program is bracketed with of_callout_begin and of_callout_end, holding no
 * lock. In between, fork does not wait for the thread, and cancellation cannot tear through work
 * that other callers depend on. Only the number of open brackets matters, so fibers may close them
 * in any order.
 */
#ifndef OF_SYS_CALLOUT_H
#define OF_SYS_CALLOUT_H

#include "sys/fork.h"

struct of_callouts {
    unsigned depth;
    int cancellation; /* as the thread had it before its outermost callout */
    /* A bit for each depth at which an active library thread has called out. */
    uint64_t from_background;
};

extern OF_THREAD_LOCAL struct of_callouts of_callouts;

/* The parts of the two below for a library thread. */
void of_callout_leave_background(void);
void of_callout_resume_background(void);

static inline void of_callout_begin(void)
{
    if (of_unlikely(of_in_background))
        of_callout_leave_background();
    if (!of_callouts.depth++)
        of_callouts.cancellation = of_cancellation_disable();
}

static inline void of_callout_end(void)
{
    unsigned depth = --of_callouts.depth;
    if (of_unlikely(of_callouts.from_background))
        of_callout_resume_background();
    if (!depth)
        of_cancellation_restore(of_callouts.cancellation);
}

/*
 * Calls `run`, which is library code that the program has called and that does not sleep. If this
 * is a loader on a library thread, fork waits for it meanwhile. The program cannot tell when its
 * loaders run there, so it could not itself keep fork from catching one with a lock held.
 */
void of_call_in(void (*run)(void *), void *argument);

/* Calls a function of the program's within the brackets. NULL is ignored. */
void of_callout(void (*function)(void *), void *argument);

#endif
