/*
 * Keeps one key from having many loads at once.
 *
 * A load that a write has beaten, or that has timed out, still runs at the origin while the next
 * get leads another. So a key that is written often, or whose row is locked, would gather queries
 * without end. Here a new flight is held back, and shared by later gets, until these rules let it
 * start:
 *
 * - A key has at most four loads running, unless all of them are stuck past their deadlines.
 * - After one stuck load, the next try starts at once. After each further one it waits twice as
 *   long as before, beginning with load_timeout. So a key is never dead for good.
 * - Such tries take at most half of the permits (of_line_admit_retry).
 *
 * A load of the key that finishes in time shows that it works again, and the stuck ones are then
 * forgotten.
 */
#ifndef OF_FLIGHT_CROWD_H
#define OF_FLIGHT_CROWD_H

#include "flight/flight.h"

/* Whether the flight may start beside the key's other flights. It need not be listed yet. If it may
 * not, *resume_at is when the answer may change without any of those finishing. */
bool of_crowd_admits(oneflight_load *flight, struct of_shard *shard, int64_t now,
                     int64_t *resume_at) OF_REQUIRES(of_shard_lock);

/* For the leader of a flight with OF_TO_HOLD_BACK, once it has prepared that. True if the flight is
 * now held back, and no longer the caller's. No lock may be held. */
bool of_crowd_hold_back(oneflight_load *flight);

/* True if the flight was held back and may now start, or has to. It is then the caller's. */
bool of_crowd_let_go(oneflight_load *flight, struct of_shard *shard, int64_t now, bool regardless)
    OF_REQUIRES(of_shard_lock);

/* For a crowded flight that has just finished and left the table. Returns another flight of the
 * key that may now start, and is the caller's; or NULL. */
oneflight_load *of_crowd_leave(oneflight_load *flight, struct of_shard *shard, int64_t now,
                               bool succeeded) OF_REQUIRES(of_shard_lock);

#endif
