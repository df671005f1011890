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
};

static inline bool of_cancelled(oneflight_cancel *cancel)
{
    return cancel && of_load(&cancel->triggered, acquire);
}

#endif
