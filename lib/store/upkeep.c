/* Maintains, resizes and frees a whole store. */
#include "store/upkeep.h"

#include "store/change.h"
#include "store/excess.h"
#include "store/regroup.h"
#include "store/sweep.h"

/* The work is done in pieces of this size, so that other threads get the locks in between, and fork
 * and other caches their turn. */
enum { GROUPS_UNDER_A_LOCK = 8, GROUPS_IN_A_ROUND = 256, VICTIMS_IN_A_ROUND = 128 };

static void recall_all_spare(struct of_store *store)
{
    OF_LOCK(&store->eviction_mutex, of_eviction_lock);
    of_recall_spare(store);
    OF_UNLOCK(&store->eviction_mutex, of_eviction_lock);
}

static void undo_crowding(struct of_store *store, struct of_change *change)
{
    recall_all_spare(store);
    for (struct of_shard *shard = of_newest_shard(store); shard; shard = shard->next)
        of_regroup(store, shard, &change->removed.retired);
    change->unfinished = true;
}

bool of_store_reap_some(struct of_store *store, int64_t now)
{
    struct of_change change = {0};
    if (of_crowding_ends(store, now))
        undo_crowding(store, &change);
    unsigned slot = of_sweep_start(store, now);
    for (size_t groups = 0; slot < OF_SLOTS && groups < GROUPS_IN_A_ROUND;)
        groups += of_sweep_next(store, &slot, now, GROUPS_UNDER_A_LOCK, &change);
    of_change_finish(store, &change);
    return slot == OF_SLOTS;
}

/* Gives back up to `excess` while the cache is over a limit, and frees the victims as it goes. */
static void evict_in_rounds(struct of_store *store, struct of_usage excess, bool searches_all)
{
    uint8_t vain_searches = 0;
    for (bool done = false; !done;) {
        struct of_change change = {
            .excess = excess, .now = of_now(&store->clock), .vain_searches = vain_searches};
        /* A round that is this short cannot use up its searches for the dead. */
        done = of_remove_excess(store, &change,
                                searches_all ? OF_MOST_VAIN_SEARCHES : VICTIMS_IN_A_ROUND);
        excess = change.excess;
        vain_searches = searches_all ? 0 : change.vain_searches;
        of_change_finish(store, &change);
    }
}

void of_store_resize(struct of_store *store, size_t max_entries, size_t max_bytes)
{
    of_atomic_store(&store->max_entries, max_entries ? max_entries : SIZE_MAX, seq_cst);
    atomic_store(&store->max_bytes, max_bytes ? max_bytes : SIZE_MAX);
    of_reclaimer_set_max_bytes(&store->reclaimer, max_bytes);
    recall_all_spare(store);
    /* An entry that no longer fits goes first, or the policy would evict all that precede it. */
    for (unsigned slot = 0; slot < OF_SLOTS;) {
        struct of_change change = {0};
        int64_t now = of_now(&store->clock);
        struct of_shard *shard = of_lock_slot(store, slot);
        of_store_adopt_max_bytes(store, shard, now, &change);
        slot = of_shard_end(shard);
        of_unlock_shard(shard);
        of_change_finish(store, &change);
    }
    evict_in_rounds(store, (struct of_usage){INT64_MAX / 2, 0, INT64_MAX / 2}, true);
    of_memory_trim(&store->allocator);
}

/* Until a forked child's first call, all loads are its parent's, and their room is not counted. */
static bool counts_reservations(struct of_store *store)
{
    return !(of_atomic_load(&store->state, relaxed) & OF_INHERITED);
}

size_t of_store_reserve(struct of_store *store, size_t bytes)
{
    size_t max_bytes = atomic_load(&store->max_bytes);
    if (max_bytes == SIZE_MAX || bytes > max_bytes || !counts_reservations(store))
        return 0;
    struct of_usage added = {0};
    of_usage_add_bytes(&added, 1, bytes);
    atomic_fetch_add(&store->reserved_bytes, bytes);
    of_store_claim(store, added);
    if (of_store_exceeded(store, of_store_usage(store), added))
        evict_in_rounds(store, added, false);
    return bytes;
}

static void free_reserved_room(struct of_store *store, size_t counted)
{
    struct of_usage freed = {0};
    of_usage_add_bytes(&freed, -1, counted);
    of_store_claim(store, freed);
    atomic_fetch_sub(&store->reserved_bytes, counted);
}

void of_store_unreserve(struct of_store *store, size_t counted)
{
    if (counted && counts_reservations(store))
        free_reserved_room(store, counted);
}

void of_store_drop_reservations(struct of_store *store)
{
    free_reserved_room(store, atomic_load(&store->reserved_bytes));
}

bool of_store_reclaim_all(struct of_store *store)
{
    struct of_change change = {0};
    for (struct of_shard *shard = of_newest_shard(store); shard; shard = shard->next) {
        if (!atomic_load_explicit(&shard->has_retired, memory_order_relaxed))
            continue;
        of_lock_shard(shard);
        of_store_hand_over(shard, &change);
        of_unlock_shard(shard);
    }
    if (change.unfinished)
        of_retire(&store->reclaimer, &change.removed, 0);
    return of_reclaim_all(&store->reclaimer);
}

void of_store_empty(struct of_store *store)
{
    for (struct of_shard *shard = of_newest_shard(store); shard; shard = shard->next) {
        struct of_change change = {0};
        of_lock_shard(shard);
        of_store_clear(store, shard, &change);
        of_store_hand_over(shard, &change);
        of_unlock_shard(shard);
        of_retire(&store->reclaimer, &change.removed, 0);
    }
    of_reclaimer_flush(&store->reclaimer);
}
