/* Marks the times in which a thread runs the program's code. */
#include "sys/callout.h"

#include "sys/unwind.h"

OF_THREAD_LOCAL struct of_callouts of_callouts;

static uint64_t bit_for_depth(void)
{
    return of_callouts.depth < 64 ? UINT64_C(1) << of_callouts.depth : 0;
}

void of_callout_leave_background(void)
{
    of_callouts.from_background |= bit_for_depth();
    of_background_end();
}

void of_callout_resume_background(void)
{
    if (!(of_callouts.from_background & bit_for_depth()))
        return;
    of_callouts.from_background &= ~bit_for_depth();
    of_background_begin();
}

static void end_call_in(void *unused)
{
    (void)unused;
    of_background_end();
}

void of_call_in(void (*run)(void *), void *argument)
{
    if (!of_callouts.from_background || of_in_background || !bit_for_depth()) {
        run(argument);
        return;
    }
    of_background_begin();
    OF_CLEANUP_PUSH(end_call_in, NULL);
    run(argument);
    OF_CLEANUP_POP(true);
}

void of_callout(void (*function)(void *), void *argument)
{
    if (!function)
        return;
    of_callout_begin();
    function(argument);
    of_callout_end();
}
