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
    /* The thread had these before its outermost callout. */
    int cancellation;
    bool in_background;
};

extern OF_THREAD_LOCAL struct of_callouts of_callouts;

static inline void of_callout_begin(void)
{
    if (of_callouts.depth++)
        return;
    of_callouts.cancellation = of_cancellation_disable();
    of_callouts.in_background = of_in_background;
    if (of_in_background)
        of_background_end();
}

static inline void of_callout_end(void)
{
    if (--of_callouts.depth)
        return;
    if (of_callouts.in_background)
        of_background_begin();
    of_cancellation_restore(of_callouts.cancellation);
}

/* Calls a function of the program's within the brackets. NULL is ignored. */
void of_callout(void (*function)(void *), void *argument);

#endif
