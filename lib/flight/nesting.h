/*
 * The loaders that are running on this thread. They tell a get that it is nested, and whom its wait
 * would hold up. The records are in the flights and may leave in any order, so a loader can yield
 * to another fiber, and nothing points into its stack.
 */
#ifndef OF_FLIGHT_NESTING_H
#define OF_FLIGHT_NESTING_H

#include "flight/waiter.h"
#include "sys/callout.h"

/* Of struct of_call. */
extern OF_THREAD_LOCAL struct of_hlink *of_calls;

/* Loads that a call on this thread has led and will start later. A get that is nested in that call
 * may need one of them, so it has them started before it sleeps. */
struct of_postponed {
    struct of_hlink link;
    void (*start)(struct of_postponed *postponed);
};

extern OF_THREAD_LOCAL struct of_hlink *of_postponed;

/* Never 0. */
static inline uintptr_t of_thread_id(void)
{
    return (uintptr_t)of_thread_self().native + 1;
}

/* These bracket a call of the program's with these loads, whose array must last as long. */
OF_INLINE void of_call_begin(struct of_call *call, oneflight_load **loads, size_t count,
                             enum of_stage stage)
{
    uintptr_t thread = of_thread_id();
    for (size_t i = 0; i < count; i++)
        atomic_store_explicit(&loads[i]->callers[stage], thread, memory_order_relaxed);
    call->loads = loads;
    call->count = count;
    call->done = 0;
    call->stage = (uint8_t)stage;
    call->lends = false;
    of_hlist_push(&of_calls, &call->link);
    call->callout_depth = of_callouts.depth + 1;
    of_callout_begin();
}

OF_INLINE void of_call_end(struct of_call *call, oneflight_load **loads, size_t count,
                           enum of_stage stage)
{
    of_callout_end();
    of_hlist_remove(&call->link);
    for (size_t i = 0; i < count; i++)
        atomic_store_explicit(&loads[i]->callers[stage], 0, memory_order_relaxed);
}

/* Whether an unfinished load of a cache at this gate is waiting for this thread to return to it. */
bool of_is_in_call_at(const struct of_gate *gate);

/* Whether a get on this thread is nested. One that a loader makes is. So is one that will wait in a
 * callback or listener which a loader has set off, for it holds that loader up. */
static inline bool of_is_nested(const struct of_loads *loads, bool waits)
{
    return of_unlikely(of_calls) && of_is_in_call_at(loads->line.gate) &&
           (waits ||
            OF_CONTAINER(of_calls, struct of_call, link)->callout_depth == of_callouts.depth);
}

/* A thread that sleeps inside a loader. */
struct of_blocked_thread {
    struct of_link link;
    uintptr_t id;
    const struct of_waiter *waiter;
};

/* Records that this thread's loads are held up until `waiter` is answered. False if that can never
 * be, because its flight is held up by them. Otherwise of_thread_unblock has to follow. */
bool of_thread_block(struct of_loads *loads, struct of_blocked_thread *thread,
                     const struct of_waiter *waiter);
void of_thread_unblock(struct of_loads *loads, struct of_blocked_thread *thread);

#endif
