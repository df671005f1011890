/* Cancel tokens, which end the waits of all gets that carry them. */
#include "flight/cancel.h"

#include "flight/finish.h"
#include "flight/waiter.h"

OF_UNCHECKED_LOCKING oneflight_cancel *of_cancel_new(void)
{
    oneflight_cancel *cancel = malloc(sizeof *cancel);
    if (cancel) {
        of_mutex_init(&cancel->lock);
        atomic_init(&cancel->triggered, false);
        of_list_init(&cancel->waiters);
        atomic_init(&cancel->references, 1);
    }
    return cancel;
}

void of_cancel_trigger(oneflight_cancel *cancel)
{
    struct of_link to_notify;
    of_list_init(&to_notify);
    of_cancel_retain(cancel);
    OF_LOCK(&cancel->lock, of_cancel_lock);
    of_atomic_store(&cancel->triggered, true, release);
    while (!of_list_empty(&cancel->waiters)) {
        struct of_waiter *waiter =
            OF_CONTAINER(cancel->waiters.next, struct of_waiter, cancel_link);
        oneflight_load *flight = waiter->flight;
        int64_t now = of_now(&of_flight_store(flight)->clock);
        bool cancelled = of_waiter_cancel(waiter, now, &to_notify);
        if (cancelled)
            of_unlink(&waiter->cancel_link);
        else
            of_flight_retain(flight);
        if (cancelled && of_list_empty(&to_notify))
            continue;
        OF_UNLOCK(&cancel->lock, of_cancel_lock);
        /* Before the next is answered, for this callback may free the next one's cache. */
        of_waiters_notify(&to_notify);
        if (!cancelled) {
            of_flight_enforce_deadlines(flight, now);
            of_flight_release(flight);
        }
        OF_LOCK(&cancel->lock, of_cancel_lock);
    }
    OF_UNLOCK(&cancel->lock, of_cancel_lock);
    of_cancel_release(cancel);
}
