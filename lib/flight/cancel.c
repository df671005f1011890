#include "flight/cancel.h"

#include "flight/waiter.h"

oneflight_cancel *oneflight_cancel_new(void)
{
    oneflight_cancel *cancel = malloc(sizeof *cancel);
    if (cancel) {
        of_mutex_init(&cancel->lock);
        atomic_init(&cancel->triggered, false);
        of_list_init(&cancel->waiters);
    }
    return cancel;
}

void oneflight_cancel_trigger(oneflight_cancel *cancel)
{
    if (!cancel)
        return;
    struct of_link due;
    of_list_init(&due);
    of_lock(&cancel->lock);
    of_store(&cancel->triggered, true, release);
    for (struct of_link *link; (link = of_list_pop(&cancel->waiters));)
        of_waiter_interrupt(OF_CONTAINER(link, struct of_waiter, cancel_link), ONEFLIGHT_ECANCELED,
                            &due);
    of_unlock(&cancel->lock);
    of_waiters_call_back(&due);
}

void oneflight_cancel_free(oneflight_cancel *cancel)
{
    if (!cancel)
        return;
    /* A get may have seen the flag of a trigger that still holds the lock. */
    of_lock(&cancel->lock);
    of_unlock(&cancel->lock);
    of_mutex_destroy(&cancel->lock);
    free(cancel);
}
