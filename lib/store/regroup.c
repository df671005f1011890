/* Splits a shard that has grown, and merges two that have shrunk. */
#include "store/regroup.h"

#include "store/limits.h"

#include <assert.h>

/* A crowded cache splits sooner, at this part of the usual count, until it has so many shards.
 * Smaller shards evict a little worse, but one lock for all threads would cost them more. */
enum { CROWDED_SPLIT_SHARE = 12, CROWDED_SHARDS = 16 };

static uint32_t entries_to_split(struct of_store *store, unsigned slots)
{
    return slots > OF_SLOTS / CROWDED_SHARDS && of_is_crowded(store)
               ? OF_SHARD_ENTRIES / CROWDED_SPLIT_SHARE + 1
               : OF_SHARD_ENTRIES;
}

/* The most that two siblings of so many slots each may have together. */
static uint32_t entries_to_merge(struct of_store *store, unsigned slots)
{
    return entries_to_split(store, 2 * slots) * 3 / 4;
}

/* Under the shard's lock this is exact, and otherwise a hint. */
static bool should_split(struct of_store *store, struct of_shard *shard)
{
    unsigned slots = of_shard_slots(shard);
    return slots > 1 && atomic_load_explicit(&shard->entries, memory_order_relaxed) >=
                            entries_to_split(store, slots);
}

bool of_may_regroup(struct of_store *store, struct of_shard *shard)
{
    unsigned slots = of_shard_slots(shard);
    return should_split(store, shard) ||
           (slots < OF_SLOTS && atomic_load_explicit(&shard->entries, memory_order_relaxed) <=
                                    entries_to_merge(store, slots) / 2);
}

/* The thread safety analysis knows only kinds of lock, so it must not see a second one taken. */
static void lock_second(struct of_shard *shard) OF_REQUIRES(of_shard_lock)
{
    of_lock(&shard->lock);
    of_list_lone_flight(shard);
}

static void unlock_second(struct of_shard *shard) OF_REQUIRES(of_shard_lock)
{
    of_unlock(&shard->lock);
}

static void set_slots(struct of_shard *shard, unsigned slots) OF_REQUIRES(of_shard_lock)
{
    atomic_store_explicit(&shard->slots, slots, memory_order_relaxed);
}

static void claim_slots(struct of_store *store, struct of_shard *shard) OF_REQUIRES(of_shard_lock)
{
    for (unsigned slot = shard->first_slot; slot < of_shard_end(shard); slot++)
        of_atomic_store(&store->shards[slot], shard, release); /* to of_lock_slot */
}

/* Moves the flights whose slots `to` now has. */
static void move_flights(struct of_store *store, struct of_shard *from, struct of_shard *to)
    OF_REQUIRES(of_shard_lock)
{
    struct of_link *listed = &from->flights.listed;
    for (struct of_link *link = listed->next, *next; link != listed; link = next) {
        next = link->next;
        struct of_listing *listing = OF_CONTAINER(link, struct of_listing, link);
        if (listing->key.slot - to->first_slot < of_shard_slots(to))
            of_flight_table_move(&from->flights, &to->flights, listing, &store->allocator);
    }
}

/* ---- Splitting ---- */

static struct of_shard *shard_for(struct of_store *store, unsigned first_slot)
{
    for (struct of_shard *shard = of_newest_shard(store); shard; shard = shard->next)
        if (shard->first_slot == first_slot)
            return shard;
    return of_shard_new(store, first_slot);
}

static bool is_in_or_above(struct of_entry *entry, const void *first_slot)
{
    return of_slot_of(of_entry_key(entry), entry->key_size) >= *(const unsigned *)first_slot;
}

/* Fills `tables` for the lower and the upper half. False without memory. */
static bool split_table(struct of_store *store, struct of_shard *shard, struct of_table tables[2])
    OF_REQUIRES(of_shard_lock)
{
    unsigned half = of_shard_slots(shard) / 2;
    unsigned middle = shard->first_slot + half;
    size_t counts[2] = {0};
    struct of_table_walk walk = {0};
    for (struct of_entry *entry; (entry = of_table_next(&shard->table, &walk));)
        counts[is_in_or_above(entry, &middle)]++;
    for (int i = 0; i < 2; i++) {
        of_table_init(&tables[i]);
        if (counts[i] && !of_table_new(&tables[i], counts[i], &store->allocator)) {
            of_entry_release(&store->allocator, i ? tables[0].block : NULL);
            return false;
        }
        of_copy_entries(store, &tables[i], &shard->table, i ? middle : shard->first_slot, half);
    }
    return true;
}

/* Returns the shard of the upper half; NULL without memory. */
static struct of_shard *split_shard(struct of_store *store, struct of_shard *lower,
                                    struct of_retired *retired) OF_REQUIRES(of_shard_lock)
{
    unsigned half = of_shard_slots(lower) / 2;
    struct of_shard *upper = shard_for(store, lower->first_slot + half);
    struct of_table tables[2];
    if (!upper || !split_table(store, lower, tables))
        return NULL;
    lock_second(upper);
    assert(!of_shard_slots(upper));
    of_return_spare(store, lower);
    set_slots(lower, half);
    set_slots(upper, half);
    of_policy_split(&lower->policy, &upper->policy, is_in_or_above, &upper->first_slot);
    upper->largest_charge = lower->largest_charge;
    move_flights(store, lower, upper);
    of_write_log_inherit(&upper->writes, &lower->writes, &store->epochs);
    /* The upper half first, so that its deaths are announced before the lower half's time rises. */
    of_shard_set_table(store, upper, &tables[1], retired);
    of_shard_set_table(store, lower, &tables[0], retired);
    claim_slots(store, upper);
    unlock_second(upper);
    return upper;
}

void of_presplit(struct of_store *store, unsigned shards)
{
    for (unsigned slot = 0; slot < OF_SLOTS;) {
        struct of_retired none = {0};
        struct of_shard *shard = of_lock_slot(store, slot);
        if (of_shard_slots(shard) == 1 || of_shard_slots(shard) <= OF_SLOTS / shards ||
            !split_shard(store, shard, &none))
            slot = of_shard_end(shard);
        of_unlock_shard(shard);
    }
}

/* ---- Merging ---- */

/* Under their locks this is exact, and otherwise a hint. */
static bool should_merge(struct of_store *store, struct of_shard *lower, struct of_shard *upper)
{
    unsigned slots = of_shard_slots(lower);
    uint64_t entries = atomic_load_explicit(&lower->entries, memory_order_relaxed);
    return slots && !(lower->first_slot & slots) &&
           upper->first_slot == lower->first_slot + slots && of_shard_slots(upper) == slots &&
           entries + atomic_load_explicit(&upper->entries, memory_order_relaxed) <=
               entries_to_merge(store, slots);
}

static bool merge_shards(struct of_store *store, struct of_shard *lower, struct of_shard *upper,
                         struct of_retired *retired) OF_REQUIRES(of_shard_lock)
{
    struct of_table table;
    size_t count = (size_t)lower->table.count + upper->table.count;
    of_table_init(&table);
    if (count && !of_table_new(&table, count, &store->allocator))
        return false;
    of_copy_entries(store, &table, &lower->table, 0, OF_SLOTS);
    of_copy_entries(store, &table, &upper->table, 0, OF_SLOTS);
    of_return_spare(store, lower);
    of_return_spare(store, upper);
    set_slots(lower, 2 * of_shard_slots(lower));
    set_slots(upper, 0);
    of_policy_merge(&lower->policy, &upper->policy);
    if (upper->largest_charge > lower->largest_charge)
        lower->largest_charge = upper->largest_charge;
    move_flights(store, upper, lower);
    of_write_log_inherit(&lower->writes, &upper->writes, &store->epochs);
    of_shard_set_table(store, lower, &table, retired);
    of_table_init(&table);
    of_shard_set_table(store, upper, &table, retired);
    claim_slots(store, lower);
    return true;
}

/* Returns the shard that has both afterwards; NULL if they stay apart. */
static struct of_shard *merge_with_sibling(struct of_store *store, struct of_shard *shard,
                                           struct of_retired *retired)
{
    unsigned sibling_slot = (shard->first_slot ^ of_shard_slots(shard)) % OF_SLOTS;
    struct of_shard *sibling = of_atomic_load(&store->shards[sibling_slot], acquire);
    struct of_shard *lower = sibling->first_slot < shard->first_slot ? sibling : shard;
    struct of_shard *upper = lower == shard ? sibling : shard;
    if (!should_merge(store, lower, upper))
        return NULL;
    of_lock_shard(lower);
    lock_second(upper);
    bool merged = should_merge(store, lower, upper) && merge_shards(store, lower, upper, retired);
    unlock_second(upper);
    of_unlock_shard(lower);
    return merged ? lower : NULL;
}

/* A ring that was under way may have missed the flights that have moved to this shard. */
static void watch_deadlines(struct of_store *store, struct of_shard *shard)
{
    if (shard)
        of_alarm_request(&store->deadline_alarm, of_shard_next_deadline(shard));
}

static void split_as_due(struct of_store *store, struct of_shard *shard, struct of_retired *retired)
{
    /* A stack of the shards that may have to split again. */
    struct of_shard *pending[OF_SLOT_BITS + 1] = {shard};
    for (int count = 1; count;) {
        struct of_shard *lower = pending[count - 1];
        of_lock_shard(lower);
        struct of_shard *upper = count <= OF_SLOT_BITS && should_split(store, lower)
                                     ? split_shard(store, lower, retired)
                                     : NULL;
        of_unlock_shard(lower);
        watch_deadlines(store, upper);
        /* Only a cache that has just become crowded is several splits behind. */
        if (!of_is_crowded(store))
            return;
        if (upper)
            pending[count++] = upper;
        else
            count--;
    }
}

void of_regroup(struct of_store *store, struct of_shard *shard, struct of_retired *retired)
{
    if (should_split(store, shard))
        split_as_due(store, shard, retired);
    else
        while ((shard = merge_with_sibling(store, shard, retired)))
            watch_deadlines(store, shard);
}
