/*
 * Whose turn it is at a gate. Each search goes through these steps:
 *
 *   1. Loads that could no longer finish in time are shed.
 *   2. If the origin is down, its next load starts as a probe or is refused.
 *   3. Of the loads that can have all their permits, the most pressing starts, with those that are
 *      to share its call. Equally pressing caches take turns.
 *   4. If none can, the permits that no queued load lacks are open to newcomers again.
 */
#ifndef OF_ORIGIN_TURN_H
#define OF_ORIGIN_TURN_H

#include "origin/line.h"

/* For of_gate_next: it takes whichever loads are next. */
#define OF_ANY_GROUP 0

/*
 * Takes the next ticket and its siblings out of one of the lines at this line's gate, or returns
 * NULL. They have their permits for one call, or else a refusal: EBUSY or EUNAVAILABLE.
 *
 * With a `group` from of_line_enter, it takes only tickets that begin with one of that group. The
 * get that has entered those thus runs no loader of another thread's, and no callback that could
 * make the next such get. It has to serve the whole queue afterwards.
 */
struct of_ticket *of_gate_next(struct of_line *line, int64_t now, uint64_t group);

#endif
