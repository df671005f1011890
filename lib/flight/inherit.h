/*
 * What a forked child does about the loads that were under way in its parent.
 *
 * The child has only the thread that forked. A load that was queued, or in a loader on any other
 * thread, will never finish there, so it ends with ELOAD. One whose loader had returned PENDING may
 * or may not be finished by the child, so it is merely beaten. Either way no get of the child's
 * joins it, it holds no permit, and oneflight_free does not wait for it.
 */
#ifndef OF_FLIGHT_INHERIT_H
#define OF_FLIGHT_INHERIT_H

#include "flight/loads.h"

/* Runs in the child's fork handler. It takes no lock, since a child that only execs may have
 * inherited any of them locked. */
void of_loads_after_fork(struct of_loads *loads);

/* Runs at the child's first call, and stops early if another thread has done the same. */
void of_loads_disown(struct of_loads *loads);

/* For oneflight_free: takes the inherited flights that were never finished off their shards. */
void of_loads_abandon_inherited(struct of_loads *loads);

#endif
