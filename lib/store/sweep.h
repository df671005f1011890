/* Finds dead entries in whichever shards have them. No shard's lock may be held. */
#ifndef OF_STORE_SWEEP_H
#define OF_STORE_SWEEP_H

#include "store/store.h"

/* Where a sweep begins: at slot 0, or at OF_SLOTS if no entry is dead at `now`. */
static inline unsigned of_sweep_start(struct of_store *store, int64_t now)
{
    return of_atomic_load(&store->next_death, seq_cst) <= now ? 0 : OF_SLOTS;
}

/* Searches up to so many groups of buckets in the first shard from *slot on that may have a dead
 * entry, and returns their number. *slot becomes OF_SLOTS once no shard has one. */
size_t of_sweep_next(struct of_store *store, unsigned *slot, int64_t now, size_t most_groups,
                     struct of_change *change);

#endif
