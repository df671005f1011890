/* A cancel token, with the list of the waiters whose gets carry it. */
#ifndef OF_FLIGHT_CANCEL_H
#define OF_FLIGHT_CANCEL_H

#include "sys/atomic.h"
#include "sys/list.h"
#include "sys/os.h"

#include <stdlib.h>

OF_LOCK_KIND(of_cancel_lock);

struct oneflight_cancel {
    struct of_mutex lock;
    /* Set under the lock. The release goes to of_cancelled, so that a caller which returns
     * ECANCELED has seen what came before the trigger. */
    _Atomic bool triggered;
    struct of_link waiters OF_GUARDED_BY(of_cancel_lock);
    /* The program's, a running trigger's and each listed waiter's. The program may free the token
     * once it knows that its gets have their outcome, which can be before they have left it. */
    _Atomic size_t references;
};

/* NULL without memory. */
oneflight_cancel *of_cancel_new(void);
void of_cancel_trigger(oneflight_cancel *cancel);

static inline void of_cancel_retain(oneflight_cancel *cancel)
{
    atomic_fetch_add_explicit(&cancel->references, 1, memory_order_relaxed);
}

static inline void of_cancel_release(oneflight_cancel *cancel)
{
    /* Every holder's release goes to the last one's acquire. */
    if (of_atomic_fetch_sub(&cancel->references, 1, acq_rel) == 1) {
        of_mutex_destroy(&cancel->lock);
        free(cancel);
    }
}

static inline bool of_cancelled(oneflight_cancel *cancel)
{
    return cancel && of_atomic_load(&cancel->triggered, acquire);
}

#endif
