/*
 * A cache's entries: sharded tables, one eviction policy with the limits, and limbo.
 *
 * A change has three steps, so that neither a second shard's lock nor the program's code is reached
 * under a shard's lock:
 *
 *   1. the _locked functions change one shard, and gather what they displace as debris;
 *   2. of_store_settle takes the eviction victims out of their shards, and retires it all;
 *   3. of_store_tidy reports and frees.
 *
 * Between 1 and 2 a victim is out of the policy but still in its table, where another thread may
 * replace or remove it. Whoever took an entry out of the policy is the one who retires it.
 */
#ifndef OF_STORE_STORE_H
#define OF_STORE_STORE_H

#include "store/counts.h"
#include "store/limbo.h"
#include "store/policy.h"
#include "store/table.h"
#include "store/tags.h"
#include "sys/clock.h"
#include "sys/hash.h"

struct of_shard {
    _Alignas(OF_CACHE_LINE) struct of_mutex lock;
    struct of_table table;
    uint32_t puts;
    int64_t sweep_at; /* no entry is dead before this */
};

/* What is stored, against the limits. The lock guards every change, and the policy. */
struct of_ledger {
    _Alignas(OF_CACHE_LINE) struct of_mutex lock;
    size_t entries, bytes;
    struct of_policy policy;
    size_t wraps;   /* of `bytes`, for without a limit the weights can add up to anything */
    size_t largest; /* no entry's charge is above this */
};

struct of_store {
    /* Every hit reads from here to the roots, and none of it changes often. */
    uint64_t seed;
    struct of_clock clock;
    /* Set before close takes each shard's lock, so it needs no ordering of its own. */
    _Atomic bool closed;
    const oneflight_options *options;
    oneflight_allocator allocator;
    oneflight_duration stale_for; /* the longer of the two windows */
    /* SIZE_MAX for none. Changed under the ledger's lock; elsewhere only a hint. */
    _Atomic size_t max_entries, max_bytes;
    struct of_counters counters;
    _Alignas(OF_CACHE_LINE) of_table_root roots[OF_SHARDS];

    struct of_shard shards[OF_SHARDS];
    struct of_ledger ledger;
    struct of_limbo limbo;
    struct of_tags tags;
};

/* All zeros is none. */
struct of_debris {
    struct of_entries victims, removed;
    int64_t now;         /* when the victims were chosen */
    size_t stored_bytes; /* as last seen */
    struct of_debt debt;
};

/* The options must outlive the store. */
void of_store_init(struct of_store *store, const oneflight_options *options, uint64_t seed);
/* Frees the entries of a closed store, which stays usable for the destructors that this calls. */
void of_store_empty(struct of_store *store);
void of_store_destroy(struct of_store *store);

OF_INLINE bool of_store_closed(struct of_store *store)
{
    return of_load(&store->closed, relaxed);
}

OF_INLINE struct of_key of_store_key(const struct of_store *store, const void *data, size_t size)
{
    return (struct of_key){data, size, of_hash(store->seed, data, size)};
}

static inline struct of_key of_store_key_of(const struct of_store *store, struct of_entry *entry)
{
    return of_store_key(store, of_entry_key(entry), entry->key_size);
}

OF_INLINE struct of_shard *of_store_shard(struct of_store *store, uint64_t hash)
{
    return &store->shards[of_shard_index(hash)];
}

/* Under the shard's lock, or within an epoch section. The entry may have expired. */
OF_INLINE struct of_entry *of_store_find(struct of_store *store, const struct of_key *key)
{
    return of_table_find(&store->roots[of_shard_index(key->hash)], key);
}

/* Starts fetching the shard and the bucket for a change to the key with this hash. */
static inline void of_store_expect(struct of_store *store, uint64_t hash)
{
    struct of_buckets buckets = of_table_buckets(&store->roots[of_shard_index(hash)]);
    of_prefetch_to_write(of_store_shard(store, hash));
    of_prefetch_to_write(&buckets.at[of_home_bucket(buckets, hash)]);
}

/* Whether an entry of this charge is within max_bytes on its own. */
static inline bool of_store_admits(struct of_store *store, size_t charge)
{
    return charge <= atomic_load_explicit(&store->max_bytes, memory_order_relaxed);
}

/* An entry that has to make way counts as expired if it has. */
static inline oneflight_removal of_removal_at(const struct of_entry *entry, oneflight_removal why,
                                              int64_t now)
{
    return now < entry->expires_at ? why : ONEFLIGHT_REMOVAL_EXPIRED;
}

enum of_put { OF_PUT_STORED, OF_PUT_TOO_LARGE, OF_PUT_NO_MEMORY };

/* Stores the entry, with a reference of the store's own, in place of the key's old one. It becomes
 * the owner and a holder of `tags` (or NULL). If it is not stored, nothing has changed. */
enum of_put of_store_put_locked(struct of_store *store, struct of_shard *shard,
                                struct of_entry *entry, uint64_t hash, struct of_tagset *tags,
                                int64_t now, struct of_debris *debris) OF_REQUIRES(shard->lock);

/* The entry must be in the table. */
void of_store_remove_locked(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                            uint64_t hash, oneflight_removal why, struct of_debris *debris)
    OF_REQUIRES(shard->lock);

/* Attaches a failure to a shielded value in the table, in place of an earlier one, with a reference
 * of its own. The value becomes the owner and a holder of `tags` (or NULL). */
void of_store_attach_locked(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                            struct of_entry *failure, struct of_tagset *tags)
    OF_REQUIRES(shard->lock);

void of_store_clear_locked(struct of_store *store, struct of_shard *shard, struct of_debris *debris)
    OF_REQUIRES(shard->lock);

/* Leaves a value that was never stored (or NULL) to of_store_tidy, since its destructor may get. */
static inline void of_debris_add_unused(struct of_debris *debris, struct of_entry *entry)
{
    if (entry) {
        entry->policy = OF_RELEASE;
        of_entries_push(&debris->removed, entry);
    }
}

/* Neither is called with a lock held. */
void of_store_settle(struct of_store *store, struct of_debris *debris);
static inline void of_store_tidy(struct of_store *store, const struct of_debris *debris)
{
    if (debris->debt.stripe)
        of_limbo_pay(&store->limbo, debris->debt, debris->stored_bytes);
}

/* Both at once. */
void of_store_dispose(struct of_store *store, struct of_debris *debris);

/* Removes a shard's entries that are dead or over max_bytes, taking its lock for a slice at a time.
 * False if it did not look, because none could be dead. */
bool of_store_sweep(struct of_store *store, struct of_shard *shard, int64_t now, bool in_any_case);

void of_store_resize(struct of_store *store, size_t max_entries, size_t max_bytes);
void of_store_usage(struct of_store *store, uint64_t *entries, uint64_t *bytes);

#endif
