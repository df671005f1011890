/* What the thread of a get does until it has its outcome. No lock is held for any of these. */
#ifndef OF_FLIGHT_WAIT_H
#define OF_FLIGHT_WAIT_H

#include "flight/waiter.h"

/* For the leader of a flight with terms.leader_loads: runs the loader, and waits if the outcome is
 * still to come. If it is unwound, `result` holds nothing. */
void of_flight_load_here(oneflight_load *flight, const oneflight_request *request,
                         oneflight_result *result);
/* The same for a plain miss (cache/get.c). */
void of_flight_load_plain(oneflight_load *flight, oneflight_result *result);

/* Puts the waiter where its token and the timer reach it. `sleeps` is as for of_waiter_attach. */
void of_waiter_watch(struct of_waiter *waiter, bool sleeps);

/* Blocks until the waiter is answered. This is a cancellation point. */
void of_waiter_wait(struct of_waiter *waiter);

/* Detaches an answered waiter, and returns the status of its result. */
oneflight_status of_waiter_collect(struct of_waiter *waiter, oneflight_result *result);

/* Gives an async waiter up to its `notify`. False if it has been answered, and is still the
 * caller's. */
bool of_waiter_arm(struct of_waiter *waiter);

/* Detaches a waiter, if it is attached, whose get is being unwound. */
void of_waiter_abandon(struct of_waiter *waiter);

#endif
