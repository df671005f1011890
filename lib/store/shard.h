/*
 * A cache's state, which is divided into shards. A cache begins with one shard for all slots. A
 * shard that grows splits its slots in two, and two that have shrunk merge again (regroup.h), so
 * that a small cache is small and evicts as one.
 *
 * Whenever a shard's lock is free, all of this holds for the shard:
 *
 * 1. It owns an aligned run of slots whose length is a power of two, or none. For each of them,
 *    `shards` names it and `roots` names its table. Every slot has exactly one owner.
 * 2. Its table has the entries whose keys are in those slots, at most one for each key, and
 *    holds one reference to each. Its flight table has the loads of those keys.
 * 3. Its policy has exactly the entries of its table.
 * 4. The tags of those entries, and of the failures that they remember, are in the tag index.
 * 5. No entry dies before the time that the table's expiry index has for its group. The earliest of
 *    those times is in `shard_deaths`, at the shard's first slot.
 * 6. The cache's `claimed` room includes the shard's entries, their charges, and its spare room,
 *    which is not negative (limits.h).
 * 7. An entry that has left the table is in `retired`, or with the change that removed it, or with
 *    the reclaimer. It keeps the table's reference until no reader can have it pinned.
 */
#ifndef OF_STORE_SHARD_H
#define OF_STORE_SHARD_H

#include "store/counts.h"
#include "store/flight_table.h"
#include "store/policy.h"
#include "store/reclaim.h"
#include "store/table.h"
#include "store/tags.h"
#include "store/usage.h"
#include "store/write_log.h"
#include "store/written.h"
#include "sys/timer.h"

OF_LOCK_KIND(of_shard_lock);
OF_LOCK_KIND(of_eviction_lock);

/* Room that a shard has claimed from the cache's limits and does not use; see limits.h. */
struct of_spare_room {
    struct of_usage room;
    uint64_t most_entries, most_bytes; /* what it may keep; 0 unless the cache is crowded */
};

/* How often one thread's store in a shard has followed another's; see crowding.h. */
struct of_turns {
    const void *latest_thread;
    unsigned count;
    int64_t since;
};

/* A shard that is merged into another waits, empty, for the next split at its first slot. So its
 * address is safe to lock for as long as the cache lives. */
struct of_shard {
    _Alignas(OF_CACHE_LINE) struct of_mutex lock;
    unsigned first_slot;
    /* The number of slots is 0 while the shard is merged. It and the next two change under the
     * lock, and are only hints to a thread that reads them without it. */
    _Atomic unsigned slots;
    _Atomic uint32_t entries;
    _Atomic bool has_retired;
    struct of_turns turns OF_GUARDED_BY(of_shard_lock);
    struct of_spare_room spare OF_GUARDED_BY(of_shard_lock);
    struct of_table table OF_GUARDED_BY(of_shard_lock);
    struct of_flight_table flights OF_GUARDED_BY(of_shard_lock);
    /* Entries that were removed, and are too few as yet to be worth the reclaimer's lock. */
    struct of_retired retired OF_GUARDED_BY(of_shard_lock);
    size_t largest_charge OF_GUARDED_BY(of_shard_lock); /* no entry has a larger one */
    _Alignas(OF_CACHE_LINE) struct of_policy policy OF_GUARDED_BY(of_shard_lock);
    _Alignas(OF_CACHE_LINE) uint64_t counts[OF_SHARD_COUNTERS] OF_GUARDED_BY(of_shard_lock);
    _Atomic uint64_t finished_later; /* loads led here that finished outside the lock */
    struct of_write_log writes OF_GUARDED_BY(of_shard_lock);
    struct of_shard *next; /* the one that was made before it */
    void *block;           /* what the allocator returned */
};

/* The flags of a store's state. With none of them, gets may hit without a lock. */
enum {
    OF_OPEN = 0,
    OF_INHERITED = 1, /* by a forked child, which has yet to make its first call */
    OF_CLOSED = 2,
    OF_OBSERVED = 4 /* it has an observer or a recording, so gets take a path that reports them */
};

struct of_store {
    /* Every hit reads from here to the roots, and none of it changes often. */
    uint64_t seed;
    struct of_clock clock;
    /* Closed before close takes each shard's lock, so that needs no ordering of its own. */
    _Atomic int state;
    /* What a hit writes to its entry. It is 1, except under eviction by recency (recency.h). */
    _Atomic uint8_t use_mark;
    /* No value is due for a refresh earlier than this before it expires. Orders nothing. */
    _Atomic int64_t longest_refresh_ahead;
    struct of_counters counters;
    /* For each slot: the root of its table, and its shard. Changed under that shard's lock. */
    _Alignas(OF_CACHE_LINE) _Atomic(const char *) roots[OF_SLOTS];
    _Atomic(struct of_shard *) shards[OF_SLOTS];
    _Atomic(struct of_shard *) newest_shard;

    oneflight_options options;
    oneflight_allocator allocator;
    oneflight_duration stale_for;          /* the longer of the two windows */
    oneflight_duration default_ttl;        /* as of_effective_ttl gives it */
    unsigned value_fields;                 /* the optional fields that the options call for */
    _Atomic size_t max_entries, max_bytes; /* SIZE_MAX for none */
    _Atomic bool refreshes_shorten;        /* a refresh has halved a value's life; orders nothing */
    _Atomic bool reports_removals;         /* there is a listener, an observer or a recording */
    _Atomic(struct of_observers *) observers; /* NULL until the cache is first observed */
    _Atomic int64_t crowded_until;  /* INT64_MIN unless the cache is crowded; orders nothing */
    struct of_alarm alarm;          /* for the upkeep of entries */
    struct of_alarm deadline_alarm; /* for flights, which must not wait for listeners */

    /* The room that is taken within the limits; see limits.h. All of it is seq_cst. */
    _Alignas(OF_CACHE_LINE) struct {
        _Atomic int64_t entries, low_bytes, high_bytes;
    } claimed;
    _Atomic size_t reserved_bytes; /* the part of that which is for loads under way */
    _Atomic unsigned lent; /* the limits, as OF_ENTRY_LIMIT and so on, that have loans out */

    /* No entry dies before this, and none of a shard before the time at its first slot. */
    _Alignas(OF_CACHE_LINE) _Atomic int64_t next_death;
    _Alignas(OF_CACHE_LINE) _Atomic int64_t shard_deaths[OF_SLOTS];

    /* For evicting from a shard other than that of the new entry. */
    struct of_mutex eviction_mutex;
    unsigned eviction_turn OF_GUARDED_BY(of_eviction_lock); /* the slot that gave the last victim */
    struct of_counter_row shared_counts;
    struct of_reclaimer reclaimer;
    struct of_tags tags;
    _Alignas(OF_CACHE_LINE) struct of_epochs epochs;
    _Alignas(OF_CACHE_LINE) struct of_written written;
};

OF_INLINE bool of_store_closed(struct of_store *store)
{
    return of_atomic_load(&store->state, relaxed) & OF_CLOSED;
}

OF_INLINE struct of_key of_store_key(const struct of_store *store, const void *data, size_t size)
{
    return of_key_make(store->seed, data, size);
}

/* Starts fetching what a miss will write in the slot's shard, which another core may have written
 * last. */
OF_INLINE void of_expect_slot(struct of_store *store, unsigned slot)
{
    const char *shard =
        (const char *)atomic_load_explicit(&store->shards[slot], memory_order_relaxed);
    for (size_t offset = 0; offset <= offsetof(struct of_shard, policy); offset += OF_CACHE_LINE)
        of_prefetch_to_write(shard + offset);
    of_prefetch_to_write(shard + offsetof(struct of_shard, counts));
}

/* Makes the shard's flight table complete. Whoever locks a shard does this first. */
OF_INLINE void of_list_lone_flight(struct of_shard *shard) OF_REQUIRES(of_shard_lock)
{
    if (of_unlikely(shard->flights.lone))
        of_flight_table_enter_lone(&shard->flights, shard->policy.allocator);
}

/* This is of_lock_slot for the finish of a plain miss, which leaves a lone flight as it is. */
OF_INLINE struct of_shard *of_lock_slot_as_is(struct of_store *store, unsigned slot)
    OF_ACQUIRES(of_shard_lock)
{
    for (;;) {
        struct of_shard *shard = of_atomic_load(&store->shards[slot], acquire); /* from a split */
        OF_LOCK(&shard->lock, of_shard_lock);
        if (of_likely(atomic_load_explicit(&store->shards[slot], memory_order_relaxed) == shard))
            return shard;
        OF_UNLOCK(&shard->lock, of_shard_lock);
    }
}

/* Locks and returns the shard that has this slot. */
OF_INLINE struct of_shard *of_lock_slot(struct of_store *store, unsigned slot)
    OF_ACQUIRES(of_shard_lock)
{
    struct of_shard *shard = of_lock_slot_as_is(store, slot);
    of_list_lone_flight(shard);
    return shard;
}

OF_INLINE void of_lock_shard(struct of_shard *shard) OF_ACQUIRES(of_shard_lock)
{
    OF_LOCK(&shard->lock, of_shard_lock);
    of_list_lone_flight(shard);
}

OF_INLINE void of_unlock_shard(struct of_shard *shard) OF_RELEASES(of_shard_lock)
{
    OF_UNLOCK(&shard->lock, of_shard_lock);
}

static inline unsigned of_shard_slots(struct of_shard *shard)
{
    return atomic_load_explicit(&shard->slots, memory_order_relaxed);
}

/* The slot after its last. A walk that goes on from here misses no key, however shards regroup. */
static inline unsigned of_shard_end(struct of_shard *shard) OF_REQUIRES(of_shard_lock)
{
    return shard->first_slot + of_shard_slots(shard);
}

/* The entry may have expired. */
static inline struct of_entry *of_shard_find(struct of_shard *shard, const struct of_key *key)
    OF_REQUIRES(of_shard_lock)
{
    return of_table_find(&shard->table, key);
}

/* Keeps a restore that is under way from bringing back an older value of the key. */
static inline void of_note_written(struct of_store *store, const struct of_key *key)
    OF_REQUIRES(of_shard_lock)
{
    struct of_hashes *keys = atomic_load_explicit(&store->written.keys, memory_order_acquire);
    if (of_unlikely(keys))
        of_hashes_add(&keys[key->slot], &store->allocator, key->hash);
}

/* Keeps both a restore and the rows that loads offer from undoing a write to the key. */
static inline void of_record_write(struct of_store *store, struct of_shard *shard,
                                   const struct of_key *key) OF_REQUIRES(of_shard_lock)
{
    of_write_log_add(&shard->writes, &store->epochs, key->hash, of_shard_slots(shard) == OF_SLOTS);
    of_note_written(store, key);
}

/* A lower bound, which needs no lock. */
OF_INLINE OF_UNCHECKED_LOCKING int64_t of_shard_next_deadline(struct of_shard *shard)
{
    return of_atomic_load(&shard->flights.next_deadline, seq_cst);
}

/* All shards that were ever made; `next` leads to the others. */
static inline struct of_shard *of_newest_shard(struct of_store *store)
{
    return of_atomic_load(&store->newest_shard, acquire); /* from of_shard_new */
}

/* A shard without slots, among those of the store. NULL without memory. */
struct of_shard *of_shard_new(struct of_store *store, unsigned first_slot);
/* It must be empty. */
void of_shard_free(struct of_store *store, struct of_shard *shard);

/* Copies into `to` the entries of `from` whose slots are in that run. It must have room. */
void of_copy_entries(struct of_store *store, struct of_table *to, const struct of_table *from,
                     unsigned first_slot, unsigned slots);

/* Makes the table the shard's, for all its slots. */
void of_shard_set_table(struct of_store *store, struct of_shard *shard,
                        const struct of_table *table, struct of_retired *retired)
    OF_REQUIRES(of_shard_lock);

/* Gives the table a size that suits `count` entries, if memory allows. */
void of_shard_rebuild(struct of_store *store, struct of_shard *shard, size_t count,
                      struct of_retired *retired) OF_REQUIRES(of_shard_lock);

/* Tells other threads of the earliest death in the shard's table. True if that has changed. */
OF_INLINE bool of_shard_announce_death(struct of_store *store, struct of_shard *shard)
    OF_REQUIRES(of_shard_lock)
{
    _Atomic int64_t *announced = &store->shard_deaths[shard->first_slot];
    int64_t death = of_expiry_index_earliest(&shard->table.expiry);
    if (of_likely(death == atomic_load_explicit(announced, memory_order_relaxed)))
        return false;
    of_atomic_store(announced, death, seq_cst); /* pairs with update_next_death in sweep.c */
    of_atomic_lower(&store->next_death, death);
    return true;
}

#endif
