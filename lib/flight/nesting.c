/* Keeps track of each thread's running loaders, and finds the waits that would deadlock. */
#include "flight/nesting.h"

OF_THREAD_LOCAL struct of_hlink *of_calls;
OF_THREAD_LOCAL struct of_hlink *of_postponed;

/* A load never returns to a stage, so each is passed only once however often this is asked. */
static bool is_unfinished(struct of_call *call)
{
    while (call->done < call->count && of_flight_stage(call->loads[call->done]) != call->stage)
        call->done++;
    return call->done < call->count;
}

bool of_is_in_call_at(const struct of_gate *gate)
{
    for (struct of_hlink *link = of_calls; link; link = link->next) {
        struct of_call *call = OF_CONTAINER(link, struct of_call, link);
        if (call->loads[0]->loads->line.gate == gate && is_unfinished(call))
            return true;
    }
    return false;
}

/* The thread that has to return before the waiter can be answered, or 0. An ended flight or an
 * answered waiter waits for nobody. A thread sets `callers` before it takes the cycle lock. */
static uintptr_t awaited_thread(const struct of_waiter *waiter)
{
    oneflight_load *flight = waiter->flight;
    int stage = (int)of_flight_stage(flight);
    if (stage >= OF_CALL_STAGES || of_waiter_answered(waiter) || of_flight_is(flight, OF_ENDED))
        return 0;
    return atomic_load_explicit(&flight->callers[stage], memory_order_relaxed);
}

static const struct of_waiter *waiter_of(struct of_loads *loads, uintptr_t id)
    OF_REQUIRES(of_cycle_lock)
{
    for (struct of_link *link = loads->blocked_threads.next; id && link != &loads->blocked_threads;
         link = link->next) {
        const struct of_blocked_thread *thread = OF_CONTAINER(link, struct of_blocked_thread, link);
        if (thread->id == id)
            return thread->waiter;
    }
    return NULL;
}

/* A thread waits for one flight at a time, so following the waits is a walk along a chain. It ends,
 * because every wait that would have closed a loop was refused under this same lock. */
bool of_thread_block(struct of_loads *loads, struct of_blocked_thread *thread,
                     const struct of_waiter *waiter)
{
    *thread = (struct of_blocked_thread){.id = of_thread_id(), .waiter = waiter};
    OF_LOCK(&loads->cycle_mutex, of_cycle_lock);
    uintptr_t awaited = 0;
    for (const struct of_waiter *step = waiter; step && awaited != thread->id;
         step = waiter_of(loads, awaited))
        awaited = awaited_thread(step);
    bool cycle = awaited == thread->id;
    if (!cycle)
        of_list_append(loads->blocked_threads.next, &thread->link); /* ahead of an outer wait */
    OF_UNLOCK(&loads->cycle_mutex, of_cycle_lock);
    return !cycle;
}

void of_thread_unblock(struct of_loads *loads, struct of_blocked_thread *thread)
{
    OF_LOCK(&loads->cycle_mutex, of_cycle_lock);
    of_unlink(&thread->link);
    OF_UNLOCK(&loads->cycle_mutex, of_cycle_lock);
}
