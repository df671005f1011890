/*
 * Serves the line, and finds a thread for each call whose turn has come: an event loop's, this one
 * if the loader does not block, or a loader thread.
 *
 * No lock is held for any of these, and the caller holds something that keeps the cache alive.
 */
#ifndef OF_FLIGHT_DISPATCH_H
#define OF_FLIGHT_DISPATCH_H

#include "flight/flight.h"

/* Where a nonblocking loader runs. A blocking one always gets a loader thread. */
enum of_where {
    OF_FOR_CALLER, /* here, and its exceptions are the caller's */
    OF_DETACHED,   /* here, and they are nobody's */
    OF_IN_TURN,    /* through its leader's event queue, or without one here */
    /* Through that queue, or else on a loader thread. This one is about to sleep, perhaps inside a
     * loader, and what ran on top of that loader could not wait for it. */
    OF_ELSEWHERE,
};

/* Starts a call that has its permits: a flight, with its ticket's siblings. */
void of_dispatch_call(struct of_ticket *first, enum of_where where);

/* Puts such loads in the line, and serves it. `where` applies to those that can start at once. */
void of_dispatch_enter(struct of_ticket *first, enum of_where where);

/* Starts or refuses whatever is due at the cache's gate. Loads that finish at once would make this
 * recurse as deep as the queue is long, so an inner call leaves the work to the outer one. */
void of_dispatch_serve(struct of_loads *loads);

/* For a get that has joined the flight. It holds up a loader if it is nested and will sleep. */
void of_dispatch_reconsider(oneflight_load *flight, bool holds_up_loader, int64_t now);

/* For a flight that has ended: if it is waiting to start, finishes it instead. */
void of_dispatch_withdraw(oneflight_load *flight);

/* For a get that a loader makes on its own thread: lets nested loads use the permits of the loaders
 * that it may hold up. Those can then wait for it without a deadlock, and the origin sees no more
 * queries at once than before. */
void of_dispatch_lend(struct of_loads *loads);

/* These bracket the sleep of a get. The first does the work that outer calls on this thread have
 * left for later. If this is a loader thread between two loads, it also makes way for another, and
 * returns the argument for the second. */
struct of_loads *of_dispatch_before_sleep(struct of_loads *loads);
void of_dispatch_after_sleep(struct of_loads *made_way);

/* For a get that wakes because the line is due. It cannot leave that to an outer call. */
void of_dispatch_serve_while_waiting(struct of_loads *loads);

/* The pool's `refuse`. */
void of_dispatch_without_thread(struct of_task *task);

#endif
