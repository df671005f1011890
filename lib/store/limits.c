/* Settles a shard's spare room with the cache's totals. */
#include "store/limits.h"

#include "store/crowding.h"

enum {
    /* Nothing is lent once less than this part of a limit is free. So many stores lie between two
     * recalls, each of which locks every shard. */
    LEAST_FREE_SHARE = 32,
    LEFTOVER_SHARE = 64,
};

/* A bound that keeps the sums of spare room far from overflow. */
#define MOST_SPARE (UINT64_C(1) << 40)

void of_store_claim(struct of_store *store, struct of_usage added)
{
    if (added.entries)
        of_atomic_fetch_add(&store->claimed.entries, added.entries, seq_cst);
    if (added.low_bytes)
        atomic_fetch_add(&store->claimed.low_bytes, added.low_bytes);
    if (added.high_bytes)
        atomic_fetch_add(&store->claimed.high_bytes, added.high_bytes);
}

/* Claims or returns the difference between the shard's spare room and `kept`. */
OF_INLINE struct of_usage keep_spare(struct of_store *store, struct of_shard *shard,
                                     struct of_usage kept) OF_REQUIRES(of_shard_lock)
{
    struct of_usage added = of_usage_sum(kept, of_usage_negated(shard->spare.room));
    of_store_claim(store, added);
    shard->spare.room = kept;
    return added;
}

struct of_usage of_return_spare(struct of_store *store, struct of_shard *shard)
{
    shard->spare.most_entries = shard->spare.most_bytes = 0;
    return keep_spare(store, shard, (struct of_usage){0});
}

static uint64_t part_for(struct of_shard *shard, uint64_t whole)
{
    return (whole < MOST_SPARE ? whole : MOST_SPARE) * of_shard_slots(shard) / OF_SLOTS;
}

/* The loans of all shards together take at most a quarter of what is free. */
static uint64_t loan_for(struct of_store *store, struct of_shard *shard, unsigned which,
                         uint64_t claimed, uint64_t limit)
{
    uint64_t unclaimed = limit > claimed ? limit - claimed : 0;
    if (unclaimed < limit / LEAST_FREE_SHARE)
        return 0;
    uint64_t wanted = claimed / OF_LOAN_SHARE;
    uint64_t loan = part_for(shard, wanted < unclaimed / 4 ? wanted : unclaimed / 4);
    if (loan && !(atomic_load(&store->lent) & which))
        atomic_fetch_or(&store->lent, which);
    return loan;
}

/* A balance that is within `most` stays. Any other becomes the loan, or less if nothing may be
 * claimed. */
static int64_t balance_to_keep(int64_t balance, uint64_t most, uint64_t loan, bool stores)
{
    if ((uint64_t)balance <= most)
        return balance;
    return balance > 0 || stores ? (int64_t)loan : 0;
}

OF_NOINLINE static struct of_usage settle_in_crowd(struct of_store *store, struct of_shard *shard,
                                                   bool stores) OF_REQUIRES(of_shard_lock)
{
    struct of_spare_room *spare = &shard->spare;
    struct of_usage total = of_store_usage(store);
    size_t max_bytes = atomic_load(&store->max_bytes);
    uint64_t entries = loan_for(store, shard, OF_ENTRY_LIMIT, (uint64_t)total.entries,
                                atomic_load(&store->max_entries));
    uint64_t bytes = loan_for(store, shard, OF_BYTE_LIMIT, of_usage_bytes(total), max_bytes);
    spare->most_entries = 2 * entries;
    spare->most_bytes = 2 * bytes;
    if (!bytes && max_bytes != SIZE_MAX)
        spare->most_bytes = part_for(shard, max_bytes / LEFTOVER_SHARE);
    return keep_spare(
        store, shard,
        (struct of_usage){
            balance_to_keep(spare->room.entries, spare->most_entries, entries, stores),
            balance_to_keep(spare->room.low_bytes, spare->most_bytes, bytes, stores), 0});
}

struct of_usage of_settle(struct of_store *store, struct of_shard *shard, bool stores)
{
    if (of_is_crowded(store) && !shard->spare.room.high_bytes)
        return settle_in_crowd(store, shard, stores);
    return of_return_spare(store, shard);
}

void of_recall_spare(struct of_store *store)
{
    /* A loan that is taken from here on is marked anew. */
    atomic_store(&store->lent, OF_RECALLING);
    for (struct of_shard *shard = of_newest_shard(store); shard; shard = shard->next) {
        of_lock_shard(shard);
        of_return_spare(store, shard);
        of_unlock_shard(shard);
    }
    atomic_fetch_and(&store->lent, ~(unsigned)OF_RECALLING);
}

struct of_usage of_store_contents(struct of_store *store)
{
    struct of_usage unused = {0};
    of_usage_add_bytes(&unused, 1, atomic_load(&store->reserved_bytes));
    for (struct of_shard *shard = of_newest_shard(store); shard; shard = shard->next) {
        of_lock_shard(shard);
        unused = of_usage_sum(unused, shard->spare.room);
        of_unlock_shard(shard);
    }
    struct of_usage contents = of_usage_sum(of_store_usage(store), of_usage_negated(unused));
    if (contents.entries < 0) /* other calls have changed the shards meanwhile */
        contents.entries = 0;
    return contents;
}
