/* What the flights of one cache share. */
#ifndef OF_FLIGHT_LOADS_H
#define OF_FLIGHT_LOADS_H

#include "origin/line.h"
#include "store/change.h"
#include "sys/pool.h"

OF_LOCK_KIND(of_cycle_lock);

struct of_loads {
    struct of_store *store;
    /* This is of_flights_run. Finishing one load starts the next, whose run finishes that in turn,
     * so one call of that circle has to go through a pointer. */
    void (*run)(struct of_ticket *first, bool for_caller);
    unsigned generation; /* forks so far */
    /* The thread that made the latest fork, and whether it was inside a loader then. */
    uintptr_t forking_thread;
    bool forked_in_call;
    struct of_line line;
    _Atomic uint64_t caller_timeouts, caller_cancels, rejected; /* counts, which order nothing */
    struct of_pool pool;
    struct of_mutex cycle_mutex;
    struct of_link blocked_threads OF_GUARDED_BY(of_cycle_lock); /* see nesting.h */
};

/* Asks the timer to enforce the deadlines, and to serve the line, at this time. */
static inline void of_loads_wake_at(struct of_loads *loads, int64_t time)
{
    of_alarm_request(&loads->store->deadline_alarm, time);
}

/* False if no thread can be had for that. */
static inline bool of_loads_start_timer(struct of_loads *loads)
{
    return of_alarm_start(&loads->store->deadline_alarm);
}

#endif
