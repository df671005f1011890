/* Measures how often threads take turns in the shards, and declares a cache crowded. */
#include "store/crowding.h"

/* A cache is crowded when it has this many turns within the window, or 40,000 a second. Each shard
 * judges that from its own part of them. */
#ifndef OF_CROWDED_TURNS
#define OF_CROWDED_TURNS 2048
#endif
#define CROWDED_WINDOW (50 * ONEFLIGHT_MILLISECOND)

/* It stays crowded for this long, so that its shards do not split and merge with every burst. */
#define CROWDED_FOR (10 * ONEFLIGHT_SECOND)

OF_NOINLINE bool of_count_turn(struct of_store *store, struct of_shard *shard, int64_t now)
{
    struct of_turns *turns = &shard->turns;
    if (!turns->count || of_time_until(now, turns->since) > CROWDED_WINDOW) {
        turns->count = 0;
        turns->since = now;
    }
    if (++turns->count * OF_SLOTS < OF_CROWDED_TURNS * of_shard_slots(shard))
        return false;
    turns->count = 0;
    /* Every store reads this line, so it is written about once a second at most. */
    if (atomic_load_explicit(&store->crowded_until, memory_order_relaxed) <
        of_time_add(now, CROWDED_FOR - ONEFLIGHT_SECOND))
        atomic_store_explicit(&store->crowded_until, of_time_add(now, CROWDED_FOR),
                              memory_order_relaxed);
    return true;
}

bool of_crowding_ends(struct of_store *store, int64_t now)
{
    int64_t until = atomic_load_explicit(&store->crowded_until, memory_order_relaxed);
    return until != INT64_MIN && until <= now &&
           atomic_compare_exchange_strong(&store->crowded_until, &until, INT64_MIN);
}
