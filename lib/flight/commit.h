/* What the end of a flight does to the key's entry. */
#ifndef OF_FLIGHT_COMMIT_H
#define OF_FLIGHT_COMMIT_H

#include "flight/waiter.h"

/*
 * Stores or remembers the outcome, unless a write has beaten the flight, and sets its expiry if so.
 * A failure becomes the stale value where stale_if_error allows. It also decides which joiners
 * cannot use the outcome, and leaves the ending's pin set only if that holds the value.
 */
void of_commit(oneflight_load *flight, struct of_shard *shard, struct of_ending *ending,
               struct of_change *change) OF_REQUIRES(of_shard_lock);

/* The same for the value of a plain miss (cache/get.c). */
void of_commit_plain(oneflight_load *flight, struct of_shard *shard, struct of_ending *ending,
                     struct of_change *change) OF_REQUIRES(of_shard_lock);

#endif
