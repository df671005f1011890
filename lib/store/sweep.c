/* Removes the dead entries of all shards, a few at a time. */
#include "store/sweep.h"

static int64_t earliest_shard_death(struct of_store *store)
{
    int64_t earliest = ONEFLIGHT_FOREVER;
    for (unsigned slot = 0; slot < OF_SLOTS; slot++)
        earliest = of_earlier(earliest, of_atomic_load(&store->shard_deaths[slot], seq_cst));
    return earliest;
}

/* A shard announces its time and then lowers the cache's. If the store here undoes that, the second
 * look finds the announcement. */
static void update_next_death(struct of_store *store)
{
    of_atomic_store(&store->next_death, earliest_shard_death(store), seq_cst);
    of_atomic_lower(&store->next_death, earliest_shard_death(store));
}

size_t of_sweep_next(struct of_store *store, unsigned *slot, int64_t now, size_t most_groups,
                     struct of_change *change)
{
    while (*slot < OF_SLOTS && of_atomic_load(&store->shard_deaths[*slot], seq_cst) > now)
        ++*slot;
    if (*slot == OF_SLOTS) {
        update_next_death(store);
        /* A merge can take dead entries to a slot that we have passed. */
        if (of_atomic_load(&store->next_death, seq_cst) <= now)
            *slot = 0;
        return 0;
    }
    struct of_shard *shard = of_lock_slot(store, *slot);
    size_t groups = of_store_reap(store, shard, now, most_groups, change);
    of_unlock_shard(shard);
    of_change_regroup(store, change);
    return groups;
}
