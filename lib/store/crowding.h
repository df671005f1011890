/*
 * Notices when many threads store in a cache at once. Such a cache is "crowded", and gives up a
 * little precision so that its threads do not all write to one cache line: its shards keep spare
 * room (limits.h), and a small cache splits into more shards (regroup.h).
 *
 * What counts is the rate at which one thread's store follows another's in the same shard, since
 * each such turn moves the shard's lines between cores. A cache in which one thread stores, or a
 * pool of them at a modest rate, is never crowded.
 */
#ifndef OF_STORE_CROWDING_H
#define OF_STORE_CROWDING_H

#include "store/shard.h"

static inline bool of_is_crowded(struct of_store *store)
{
    return atomic_load_explicit(&store->crowded_until, memory_order_relaxed) != INT64_MIN;
}

/* Counts a turn. True if it has just found the cache crowded, for the first time or again. */
bool of_count_turn(struct of_store *store, struct of_shard *shard, int64_t now)
    OF_REQUIRES(of_shard_lock);

/* Every store calls this. It returns what of_count_turn does. */
OF_INLINE bool of_note_storer(struct of_store *store, struct of_shard *shard, int64_t now)
    OF_REQUIRES(of_shard_lock)
{
    const void *thread = &of_own_reader; /* this address differs between all running threads */
    if (shard->turns.latest_thread == thread)
        return false;
    shard->turns.latest_thread = thread;
    return of_count_turn(store, shard, now);
}

/* Ends the crowding if the cache has been calm for long enough, and returns whether it did. */
bool of_crowding_ends(struct of_store *store, int64_t now);

#endif
