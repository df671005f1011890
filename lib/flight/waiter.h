/*
 * A get that is attached to a flight. Blocking, async and batch gets are all this.
 *
 * A waiter is settled once, under its flight's lock, by whatever comes first: the flight's end, its
 * timeout or its token. One thread then completes it: the get's own, or after of_waiter_arm the one
 * that settled it or that runs its queue. Completing begins by leaving the token and the timers
 * under their locks, so a holder of either lock can rely on the waiters that it finds there.
 */
#ifndef OF_FLIGHT_WAITER_H
#define OF_FLIGHT_WAITER_H

#include "flight/flight.h"
#include "flight/outcome.h"

struct of_waiter {
    oneflight_load *flight; /* NULL when not attached */
    oneflight_source source;
    bool impatient;   /* it leaves as soon as the load has been started */
    int64_t deadline; /* FOREVER unless it comes before the flight's */
    oneflight_cancel *cancel;
    /* An async waiter has a callback, and its memory is from the cache's allocator. */
    oneflight_callback *callback;
    void *context;
    oneflight_queue *queue;

    /* Guarded by the flight's lock. Cycle detection reads `settled` without it, as a hint. */
    struct of_link link;
    _Atomic bool settled;
    bool armed;
    struct of_outcome outcome;

    struct of_link cancel_link; /* guarded by the token's lock */
    struct of_heap_node timer;  /* guarded by the tower's timers_lock */
    bool timed, watched;
    struct of_task task;
};

/* Makes `waiter` the flight's leader or a joiner; its callback, context and queue must be set. The
 * shard's lock is held. A joiner may get ECANCELED, or EBUSY if the flight has all the joiners that
 * it may have. */
oneflight_status of_waiter_attach(struct of_waiter *waiter, oneflight_load *flight,
                                  const oneflight_request *request, oneflight_source source,
                                  int64_t now);

/* Once the load has been started: puts the waiter where its token and its timeout reach it.
 * `attended`: its thread is going to sleep for this waiter and no other. */
void of_waiter_watch(struct of_waiter *waiter, bool attended);

/* Blocks until the waiter is settled, and completes it. A cancellation point. */
oneflight_status of_waiter_wait(struct of_waiter *waiter, oneflight_result *result);

/* Completes an async waiter if it is settled. Otherwise gives it up to its callback: PENDING. */
oneflight_status of_waiter_arm(struct of_waiter *waiter, oneflight_result *result);

/* Completes a waiter whose get is being unwound. It has the type of a cleanup handler. */
void of_waiter_abandon(void *argument);

/* These two settle waiters, and add the armed ones whose callback this thread is to run to `due`.
 */

/* False, with nothing done, if the flight is overdue: the caller then has to abort that. */
bool of_waiter_cancel(struct of_waiter *waiter, struct of_link *due);

/* If any waiter takes the outcome, its references are passed on and it is cleared. */
void of_waiters_settle_locked(oneflight_load *flight, struct of_outcome *outcome, int64_t time,
                              struct of_link *due) OF_REQUIRES(flight->lock);

/* No lock may be held. */
void of_waiters_call_back(struct of_link *due);

void of_waiters_time_out(struct of_tower *tower, int64_t now);
int64_t of_waiters_next_timeout(struct of_tower *tower);

#endif
