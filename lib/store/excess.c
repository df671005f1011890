/* Removes entries from all shards in turn until the cache is within its limits. */
#include "store/excess.h"

#include "store/sweep.h"

/* Every slot has its turn with this stride, and neighbours have theirs far apart. */
#define TURN_STRIDE ((OF_SLOTS * 5 / 8) | 1)

/* The limit that the change has broken, or 0. */
static unsigned broken_limit(struct of_store *store, const struct of_change *change)
{
    return of_store_exceeded(store, of_store_usage(store), change->excess);
}

/* Evicts one entry from the slot's shard, if that is still needed. False if it was and the shard
 * has none, or with `negatives_only` no surplus of negative entries. */
static bool evict_from(struct of_store *store, unsigned slot, bool negatives_only,
                       struct of_change *change)
{
    const struct of_key *added = change->added;
    struct of_shard *shard = of_lock_slot(store, slot);
    bool has_added = added && added->slot - shard->first_slot < of_shard_slots(shard);
    bool done = !broken_limit(store, change) ||
                ((!negatives_only || (shard->policy.negatives.count > 1 &&
                                      of_has_surplus_negatives(store, shard, NULL))) &&
                 of_store_evict(store, shard, has_added ? of_shard_find(shard, added) : NULL,
                                change->now, change));
    of_unlock_shard(shard);
    of_change_regroup(store, change);
    return done;
}

/* Whether the slot's shard seems to have an entry, and at least so many eighths of its share. It
 * takes no lock, so that passing over many shards is cheap. */
static bool seems_to_hold(struct of_store *store, unsigned slot, unsigned eighths)
{
    struct of_shard *shard = of_atomic_load(&store->shards[slot], acquire); /* from a split */
    uint64_t entries = atomic_load_explicit(&shard->entries, memory_order_relaxed);
    return entries && 8 * entries >= eighths * of_fair_share(store, shard);
}

/* The shards take turns at giving a victim. One that has less than its share is passed over while
 * another can give, and one that has twice its share keeps the turn. So keys that were chosen to
 * fill one shard do not send each store on a search for it. False if no shard has a victim. */
static bool evict_one(struct of_store *store, struct of_change *change)
    OF_REQUIRES(of_eviction_lock)
{
    if (of_store_usage(store).entries <= (change->added != NULL))
        return false; /* the rest of the room is reserved for loads */
    if (change->added && change->added_negative &&
        evict_from(store, change->added->slot, true, change))
        return true;
    if (seems_to_hold(store, store->eviction_turn, 16) &&
        evict_from(store, store->eviction_turn, false, change))
        return true;
    /* The counts are only hints, so the last round locks every shard before it gives up. */
    for (unsigned turn = 0; turn < 3 * OF_SLOTS; turn++) {
        unsigned slot = store->eviction_turn = (store->eviction_turn + TURN_STRIDE) % OF_SLOTS;
        if ((turn >= 2 * OF_SLOTS || seems_to_hold(store, slot, turn < OF_SLOTS ? 8 : 0)) &&
            evict_from(store, slot, false, change))
            return true;
    }
    return false;
}

OF_NOINLINE bool of_remove_excess(struct of_store *store, struct of_change *change,
                                  size_t most_steps)
{
    /* One thread does this at a time, so that no two evict for the same excess. */
    OF_LOCK(&store->eviction_mutex, of_eviction_lock);
    if (of_may_be_lent(store, broken_limit(store, change)))
        of_recall_spare(store);
    unsigned slot = of_sweep_start(store, change->now);
    for (; most_steps && broken_limit(store, change); most_steps--) {
        if (slot < OF_SLOTS && change->vain_searches < OF_MOST_VAIN_SEARCHES)
            of_sweep_next(store, &slot, change->now, 1, change);
        else if (!evict_one(store, change))
            break;
    }
    OF_UNLOCK(&store->eviction_mutex, of_eviction_lock);
    return most_steps > 0;
}
