#include "flight/cancel.h"

#include "flight/ending.h"
#include "flight/waiter.h"

oneflight_cancel *oneflight_cancel_new(void)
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

void of_cancel_release(oneflight_cancel *cancel)
{
    /* Every holder's release goes to the last one's acquire. */
    if (of_fetch_sub(&cancel->references, 1, acq_rel) == 1) {
        of_mutex_destroy(&cancel->lock);
        free(cancel);
    }
}

void oneflight_cancel_trigger(oneflight_cancel *cancel)
{
    if (!cancel)
        return;
    struct of_link due;
    of_list_init(&due);
    of_cancel_retain(cancel);
    of_lock(&cancel->lock);
    of_store(&cancel->triggered, true, release);
    for (struct of_link *link; (link = of_list_pop(&cancel->waiters));) {
        struct of_waiter *waiter = OF_CONTAINER(link, struct of_waiter, cancel_link);
        oneflight_load *flight = waiter->flight;
        if (of_waiter_cancel(waiter, &due))
            continue;
        of_flight_retain(flight);
        of_unlock(&cancel->lock);
        of_flight_abort(flight, flight->deadline);
        of_flight_release(flight);
        of_lock(&cancel->lock);
    }
    of_unlock(&cancel->lock);
    of_cancel_release(cancel);
    of_waiters_call_back(&due);
}

void oneflight_cancel_free(oneflight_cancel *cancel)
{
    if (cancel)
        of_cancel_release(cancel);
}
