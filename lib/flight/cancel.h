/* Cancel tokens. */
#ifndef OF_FLIGHT_CANCEL_H
#define OF_FLIGHT_CANCEL_H

#include "sys/atomic.h"
#include "sys/list.h"
#include "sys/os.h"

struct oneflight_cancel {
    struct of_mutex lock;
    /* Set under the lock. The release goes to of_cancelled, so that a caller which returns
     * ECANCELED has seen what came before the trigger. */
    _Atomic bool triggered;
    struct of_link waiters;
    /* The program's, a running trigger's and each watched waiter's. The program may free the token
     * once it knows that its gets are settled, which can be before they have left it. */
    _Atomic size_t references;
};

static inline void of_cancel_retain(oneflight_cancel *cancel)
{
    atomic_fetch_add_explicit(&cancel->references, 1, memory_order_relaxed);
}

void of_cancel_release(oneflight_cancel *cancel);

static inline bool of_cancelled(oneflight_cancel *cancel)
{
    return cancel && of_load(&cancel->triggered, acquire);
}

#endif
