/*
 * Accounts for the room that entries take within max_entries and max_bytes.
 *
 * The cache keeps one total of the room that is claimed. While a change is under way, a shard adds
 * to its own spare room what it removes and deducts what it stores. At the end it settles the
 * balance with the total, so one entry in and one like it out never touches that. A call that has
 * raised the total over a limit evicts from other shards before it returns (excess.h). The limits
 * therefore hold whenever no call is running.
 *
 * Usually a shard keeps no spare room. In a crowded cache (crowding.h) that would have every core
 * write to the total for every miss, so a shard may keep some:
 *
 * - Far from a limit it takes a loan, which serves many stores. All loans against a limit are
 *   recalled before anything is evicted for that limit.
 * - At max_bytes it keeps what its victims had beyond the need, up to a 64th of its share. That
 *   room is not recalled, so a value may then be evicted although a 64th of max_bytes is unused.
 */
#ifndef OF_STORE_LIMITS_H
#define OF_STORE_LIMITS_H

#include "store/shard.h"

enum { OF_ENTRY_LIMIT = 1, OF_BYTE_LIMIT = 2, OF_RECALLING = 4 };

/* Shards keep about this part of their entries on loan, if the limit is far off. */
enum { OF_LOAN_SHARE = 16 };

/* The room that is claimed. A store adds to it and then reads the limits, and a resize sets the
 * limits and then reads this, so at least one of them sees the other. */
OF_INLINE struct of_usage of_store_usage(struct of_store *store)
{
    return (struct of_usage){of_atomic_load(&store->claimed.entries, seq_cst),
                             atomic_load(&store->claimed.low_bytes),
                             atomic_load(&store->claimed.high_bytes)};
}

/* What is stored, without spare room and reservations. No lock may be held. */
struct of_usage of_store_contents(struct of_store *store);

/* Whether an entry of this charge is within max_bytes on its own. */
OF_INLINE bool of_store_admits(struct of_store *store, size_t charge)
{
    return charge <= atomic_load(&store->max_bytes);
}

/* A limit that `total` is over and to which `added` has added, or 0. What is over for another
 * reason, such as a resize that is under way, is left to that. */
OF_INLINE unsigned of_store_exceeded(struct of_store *store, struct of_usage total,
                                     struct of_usage added)
{
    if (added.entries > 0 && (uint64_t)total.entries > atomic_load(&store->max_entries))
        return OF_ENTRY_LIMIT;
    size_t max_bytes = atomic_load(&store->max_bytes);
    return max_bytes != SIZE_MAX && of_usage_bytes(added) > 0 && of_usage_bytes(total) > max_bytes
               ? OF_BYTE_LIMIT
               : 0;
}

/* The limit that claiming this much more would break, or 0. */
OF_INLINE unsigned of_limit_in_the_way(struct of_store *store, struct of_usage added)
{
    if (added.entries > 0 && (uint64_t)(of_atomic_load(&store->claimed.entries, seq_cst) +
                                        added.entries) > atomic_load(&store->max_entries))
        return OF_ENTRY_LIMIT;
    if (atomic_load(&store->max_bytes) == SIZE_MAX)
        return 0;
    return of_store_exceeded(store, of_usage_sum(of_store_usage(store), added), added);
}

static inline bool of_store_fits(struct of_store *store, struct of_usage added)
{
    return !of_limit_in_the_way(store, added);
}

/* Whether other shards may hold loans against this limit, which are to be recalled first. */
OF_INLINE bool of_may_be_lent(struct of_store *store, unsigned limit)
{
    return atomic_load(&store->lent) & (limit | OF_RECALLING);
}

/* The number of entries that would be the shard's if all slots had the same. */
OF_INLINE uint64_t of_fair_share(struct of_store *store, struct of_shard *shard)
{
    uint64_t entries = (uint64_t)atomic_load(&store->claimed.entries);
    if (of_unlikely(atomic_load(&store->lent) & OF_ENTRY_LIMIT))
        entries -= entries / OF_LOAN_SHARE;
    return entries * of_shard_slots(shard) / OF_SLOTS;
}

/* Changes the total, which may take it over a limit. */
void of_store_claim(struct of_store *store, struct of_usage added);

/* Whether the shard's balance is one that it may keep. */
OF_INLINE bool of_is_settled(const struct of_shard *shard) OF_REQUIRES(of_shard_lock)
{
    const struct of_spare_room *spare = &shard->spare;
    return (uint64_t)spare->room.entries <= spare->most_entries &&
           (uint64_t)spare->room.low_bytes <= spare->most_bytes && !spare->room.high_bytes;
}

/* Settles the shard's balance, and returns what that has added to the total. Only a change that
 * `stores` an entry takes a loan, because only that goes on to check the limits. */
struct of_usage of_settle(struct of_store *store, struct of_shard *shard, bool stores)
    OF_REQUIRES(of_shard_lock);

/* The same, but the shard is left with no spare room. */
struct of_usage of_return_spare(struct of_store *store, struct of_shard *shard)
    OF_REQUIRES(of_shard_lock);

/* Has every shard return its spare room. No shard's lock may be held. */
void of_recall_spare(struct of_store *store) OF_REQUIRES(of_eviction_lock);

#endif
