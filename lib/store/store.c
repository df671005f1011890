#include "store/store.h"

/* How many entries a resize evicts before it lets others have the ledger. */
enum { RESIZE_SLICE = 128 };

static void set_limits(struct of_store *store, size_t max_entries, size_t max_bytes)
{
    atomic_store_explicit(&store->max_entries, max_entries ? max_entries : SIZE_MAX,
                          memory_order_relaxed);
    atomic_store_explicit(&store->max_bytes, max_bytes ? max_bytes : SIZE_MAX,
                          memory_order_relaxed);
}

static size_t limit(_Atomic size_t *which)
{
    return atomic_load_explicit(which, memory_order_relaxed);
}

static of_table_root *root_of(struct of_store *store, const struct of_shard *shard)
{
    return &store->roots[shard - store->shards];
}

void of_store_init(struct of_store *store, const oneflight_options *options, uint64_t seed)
{
    store->seed = seed;
    store->clock = (struct of_clock){options->clock, options->clock_context};
    atomic_init(&store->closed, false);
    store->options = options;
    store->allocator = options->allocator ? *options->allocator : (oneflight_allocator){0};
    store->stale_for = of_later(options->stale_while_revalidate, options->stale_if_error);
    set_limits(store, options->max_entries, options->max_bytes);
    of_counters_init(&store->counters);
    for (size_t i = 0; i < OF_SHARDS; i++) {
        store->shards[i] = (struct of_shard){.sweep_at = ONEFLIGHT_FOREVER};
        of_mutex_init(&store->shards[i].lock);
        of_table_reset(&store->shards[i].table, &store->roots[i]);
    }
    store->ledger.entries = store->ledger.bytes = store->ledger.wraps = store->ledger.largest = 0;
    of_mutex_init(&store->ledger.lock);
    of_policy_init(&store->ledger.policy, &store->allocator, seed);
    of_limbo_init(&store->limbo, &store->allocator, options->on_remove, options->listener_context);
    of_tags_init(&store->tags, &store->allocator, seed);
}

void of_store_empty(struct of_store *store)
{
    for (size_t i = 0; i < OF_SHARDS; i++) {
        struct of_shard *shard = &store->shards[i];
        struct of_debris debris = {0};
        of_lock(&shard->lock);
        of_store_clear_locked(store, shard, &debris);
        of_unlock(&shard->lock);
        of_store_settle(store, &debris);
    }
    of_limbo_flush(&store->limbo);
}

void of_store_destroy(struct of_store *store)
{
    of_tags_destroy(&store->tags);
    of_limbo_destroy(&store->limbo);
    of_policy_destroy(&store->ledger.policy);
    of_mutex_destroy(&store->ledger.lock);
    for (size_t i = 0; i < OF_SHARDS; i++)
        of_mutex_destroy(&store->shards[i].lock);
    of_counters_destroy(&store->counters);
}

/* ---- Leaving ---- */

/* From when an entry is of no more use, even as a stale value or for its failure. */
static int64_t dead_at(const struct of_store *store, struct of_entry *entry)
{
    const struct of_shield *shield = of_entry_shield(entry);
    if (!shield || entry->flags & OF_ENTRY_NEGATIVE)
        return entry->expires_at;
    int64_t time = of_time_add(entry->expires_at, store->stale_for);
    return shield->failure ? of_later(time, shield->failure->expires_at) : time;
}

static void drop_tags(struct of_store *store, struct of_shield *shield)
{
    if (!shield->tags)
        return;
    of_tagset_unindex(&store->tags, shield->tags);
    of_tagset_release(&store->tags, shield->tags);
    shield->tags = NULL;
}

static void drop_failure(struct of_store *store, struct of_shield *shield)
{
    if (!shield->failure)
        return;
    drop_tags(store, of_entry_shield(shield->failure));
    of_entry_release(&store->allocator, shield->failure);
    shield->failure = NULL;
}

/* Undoes what the shard's lock guards in an entry. This comes after it has left the table: an
 * invalidation that does not find its tag returns, and no later get may hit it. */
static void strip(struct of_store *store, struct of_entry *entry)
{
    struct of_shield *shield = of_entry_shield(entry);
    if (shield) {
        drop_tags(store, shield);
        drop_failure(store, shield);
    }
}

/* For an entry that this thread took out of the policy, and that is out of the table by the time
 * its shard is unlocked. */
static void discard(struct of_store *store, struct of_entry *entry, oneflight_removal why,
                    struct of_debris *debris)
{
    if (why == ONEFLIGHT_REMOVAL_EXPIRED)
        of_count(&store->counters, OF_EXPIRATIONS, 1);
    else if (why == ONEFLIGHT_REMOVAL_EVICTED)
        of_count(&store->counters, OF_EVICTIONS, 1);
    bool report =
        store->limbo.listener && !(entry->flags & OF_ENTRY_NEGATIVE) && !of_store_closed(store);
    entry->policy = report ? (uint16_t)(OF_REPORT + why) : 0;
    of_entries_push(&debris->removed, entry);
}

static void discard_block(struct of_entry *block, struct of_debris *debris)
{
    if (block)
        of_entries_push(&debris->removed, block);
}

static void fit(struct of_store *store, struct of_shard *shard, size_t count,
                struct of_debris *debris) OF_REQUIRES(shard->lock)
{
    if (of_table_suits(&shard->table, count))
        return;
    discard_block(of_table_rebuild(&shard->table, root_of(store, shard), count, &store->allocator,
                                   store->seed),
                  debris);
}

static size_t bytes_locked(struct of_ledger *ledger) OF_REQUIRES(ledger->lock)
{
    return ledger->wraps ? SIZE_MAX : ledger->bytes;
}

static void deduct_locked(struct of_ledger *ledger, struct of_entry *entry)
    OF_REQUIRES(ledger->lock)
{
    ledger->entries--;
    if (__builtin_sub_overflow(ledger->bytes, of_entry_charge(entry), &ledger->bytes))
        ledger->wraps--;
}

/* Takes an entry out of the policy, unless an eviction already has. This comes before it leaves the
 * table: whoever has seen it gone must find its room free, and so evict nothing for it. */
static void write_off(struct of_store *store, struct of_entry *entry, oneflight_removal why,
                      struct of_debris *debris)
{
    struct of_ledger *ledger = &store->ledger;
    of_lock(&ledger->lock);
    bool ours = entry->policy != 0;
    if (ours) {
        of_policy_remove(&ledger->policy, entry);
        deduct_locked(ledger, entry);
    }
    debris->stored_bytes = bytes_locked(ledger);
    of_unlock(&ledger->lock);
    if (ours)
        discard(store, entry, why, debris);
}

static void take_out(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                     uint64_t hash, oneflight_removal why, struct of_debris *debris)
    OF_REQUIRES(shard->lock)
{
    write_off(store, entry, why, debris);
    of_table_remove(&shard->table, root_of(store, shard), entry, hash);
    strip(store, entry);
}

void of_store_remove_locked(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                            uint64_t hash, oneflight_removal why, struct of_debris *debris)
{
    take_out(store, shard, entry, hash, why, debris);
    fit(store, shard, shard->table.count, debris);
}

void of_store_clear_locked(struct of_store *store, struct of_shard *shard, struct of_debris *debris)
{
    if (!shard->table.most)
        return;
    struct of_buckets buckets = of_table_buckets(root_of(store, shard));
    for (uint32_t cursor = 0; cursor < buckets.count;) {
        struct of_entry *entries[OF_SLICE];
        size_t count = of_table_slice(buckets, &cursor, entries);
        for (size_t i = 0; i < count; i++)
            take_out(store, shard, entries[i], of_store_key_of(store, entries[i]).hash,
                     ONEFLIGHT_REMOVAL_INVALIDATED, debris);
    }
    discard_block(of_table_reset(&shard->table, root_of(store, shard)), debris);
    shard->sweep_at = ONEFLIGHT_FOREVER;
}

/* ---- Evicting ---- */

static void evict_locked(struct of_store *store, struct of_ledger *ledger, int64_t now,
                         struct of_debris *debris) OF_REQUIRES(ledger->lock)
{
    uint64_t hash;
    struct of_entry *victim =
        of_policy_evict(&ledger->policy, of_time_add(now, -store->stale_for), &hash);
    deduct_locked(ledger, victim);
    victim->gone.stamp = hash;
    of_entries_push(&debris->victims, victim);
    debris->now = now;
    of_store_expect(store, hash);
}

void of_store_settle(struct of_store *store, struct of_debris *debris)
{
    for (struct of_entry *victim; (victim = of_entries_pop(&debris->victims));) {
        uint64_t hash = victim->gone.stamp;
        struct of_shard *shard = of_store_shard(store, hash);
        of_lock(&shard->lock);
        if (of_table_remove(&shard->table, root_of(store, shard), victim, hash)) {
            strip(store, victim);
            fit(store, shard, shard->table.count, debris);
        }
        of_unlock(&shard->lock);
        discard(store, victim, of_removal_at(victim, ONEFLIGHT_REMOVAL_EVICTED, debris->now),
                debris);
    }
    debris->debt = of_limbo_retire(&store->limbo, &debris->removed);
}

void of_store_dispose(struct of_store *store, struct of_debris *debris)
{
    of_store_settle(store, debris);
    of_store_tidy(store, debris);
}

void of_store_resize(struct of_store *store, size_t max_entries, size_t max_bytes)
{
    struct of_ledger *ledger = &store->ledger;
    of_lock(&ledger->lock);
    set_limits(store, max_entries, max_bytes);
    bool oversized = !of_store_admits(store, ledger->largest);
    if (oversized)
        ledger->largest = max_bytes;
    of_unlock(&ledger->lock);
    /* Left to the policy, an entry that no longer fits would take all before it along. */
    for (size_t i = 0; oversized && i < OF_SHARDS; i++)
        of_store_sweep(store, &store->shards[i], of_now(&store->clock), true);
    for (bool more = true; more;) {
        struct of_debris debris = {0};
        int64_t now = of_now(&store->clock);
        of_lock(&ledger->lock);
        while (debris.victims.count < RESIZE_SLICE &&
               (ledger->entries > limit(&store->max_entries) ||
                bytes_locked(ledger) > limit(&store->max_bytes)))
            evict_locked(store, ledger, now, &debris);
        debris.stored_bytes = bytes_locked(ledger);
        of_unlock(&ledger->lock);
        more = debris.victims.count == RESIZE_SLICE;
        of_store_dispose(store, &debris);
    }
}

/* ---- Storing ---- */

static size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* Puts `entry` in the policy in place of *old (or NULL), evicting to make room. *old becomes NULL
 * if an eviction had taken it. False, with nothing changed, if the entry can never fit. */
static bool book(struct of_store *store, struct of_entry *entry, struct of_entry **old, int64_t now,
                 struct of_debris *debris)
{
    struct of_ledger *ledger = &store->ledger;
    size_t charge = of_entry_charge(entry);
    of_prefetch_to_write((char *)ledger + OF_CACHE_LINE);
    of_lock(&ledger->lock);
    of_policy_expect(&ledger->policy, entry);
    if (!of_store_admits(store, charge)) {
        of_unlock(&ledger->lock);
        return false;
    }
    /* While a resize is working its way down, the excess is left to it. */
    size_t max_entries = larger(limit(&store->max_entries), ledger->entries);
    size_t max_bytes = larger(limit(&store->max_bytes), bytes_locked(ledger));
    unsigned standing = 0;
    if (*old && (*old)->policy) {
        standing = of_policy_remove(&ledger->policy, *old);
        deduct_locked(ledger, *old);
    } else {
        *old = NULL;
    }
    while (ledger->entries >= max_entries ||
           (max_bytes != SIZE_MAX && ledger->bytes > max_bytes - charge))
        evict_locked(store, ledger, now, debris);
    of_policy_add(&ledger->policy, entry, standing);
    ledger->entries++;
    if (__builtin_add_overflow(ledger->bytes, charge, &ledger->bytes))
        ledger->wraps++;
    if (charge > ledger->largest)
        ledger->largest = charge;
    debris->stored_bytes = bytes_locked(ledger);
    of_unlock(&ledger->lock);
    return true;
}

static void take_tags(struct of_store *store, struct of_shield *shield, struct of_entry *owner,
                      struct of_tagset *tags)
{
    if (!tags)
        return;
    of_tagset_retain(&store->tags, tags);
    tags->entry = owner;
    tags->load = NULL;
    shield->tags = tags;
}

enum of_put of_store_put_locked(struct of_store *store, struct of_shard *shard,
                                struct of_entry *entry, uint64_t hash, struct of_tagset *tags,
                                int64_t now, struct of_debris *debris)
{
    of_table_root *root = root_of(store, shard);
    struct of_key key = {of_entry_key(entry), entry->key_size, hash};
    struct of_entry *old = of_table_find(root, &key);
    if (!old) {
        fit(store, shard, shard->table.count + 1, debris);
        if (!of_table_has_room(&shard->table))
            return OF_PUT_NO_MEMORY;
    }
    struct of_shield *shield = of_entry_shield(entry);
    if (tags)
        shield->tag_charge = tags->charge;
    struct of_entry *replaced = old;
    if (!book(store, entry, &replaced, now, debris))
        return OF_PUT_TOO_LARGE;

    /* Another thread may have it as a victim already, but needs this shard's lock to go further. */
    of_entry_retain(entry);
    take_tags(store, shield, entry, tags);
    if (old) {
        of_table_replace(root, old, entry, hash);
        strip(store, old);
    } else {
        of_table_insert(&shard->table, root, entry, hash);
    }
    if (replaced)
        discard(store, replaced, of_removal_at(replaced, ONEFLIGHT_REMOVAL_REPLACED, now), debris);
    shard->sweep_at = of_earlier(shard->sweep_at, dead_at(store, entry));
    shard->puts++;
    return OF_PUT_STORED;
}

void of_store_attach_locked(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                            struct of_entry *failure, struct of_tagset *tags)
{
    (void)shard;
    struct of_shield *shield = of_entry_shield(entry);
    drop_failure(store, shield);
    of_entry_retain(failure);
    shield->failure = failure;
    take_tags(store, of_entry_shield(failure), entry, tags);
}

/* ---- Sweeping ---- */

/* Returns the earliest time at which one of the survivors dies. */
static int64_t sweep_slice_locked(struct of_store *store, struct of_shard *shard, uint32_t *cursor,
                                  int64_t now, struct of_debris *debris) OF_REQUIRES(shard->lock)
{
    struct of_entry *entries[OF_SLICE];
    size_t count = of_table_slice(of_table_buckets(root_of(store, shard)), cursor, entries);
    int64_t earliest = ONEFLIGHT_FOREVER;
    for (size_t i = 0; i < count; i++) {
        int64_t death = dead_at(store, entries[i]);
        if (now < death && of_store_admits(store, of_entry_charge(entries[i]))) {
            earliest = of_earlier(earliest, death);
            continue;
        }
        take_out(store, shard, entries[i], of_store_key_of(store, entries[i]).hash,
                 of_removal_at(entries[i], ONEFLIGHT_REMOVAL_EVICTED, now), debris);
    }
    return earliest;
}

bool of_store_sweep(struct of_store *store, struct of_shard *shard, int64_t now, bool in_any_case)
{
    of_table_root *root = root_of(store, shard);
    of_lock(&shard->lock);
    if (now < shard->sweep_at && !in_any_case) {
        of_unlock(&shard->lock);
        return false;
    }
    uint32_t puts = shard->puts;
    int64_t earliest = ONEFLIGHT_FOREVER;
    struct of_debris debris = {0};
    struct of_buckets buckets = of_table_buckets(root);
    for (uint32_t cursor = 0;;) {
        earliest = of_earlier(earliest, sweep_slice_locked(store, shard, &cursor, now, &debris));
        if (cursor == buckets.count)
            break;
        of_unlock(&shard->lock);
        of_store_dispose(store, &debris);
        of_lock(&shard->lock);
        /* A rebuilt table has its entries in other buckets. */
        struct of_buckets current = of_table_buckets(root);
        if (current.at != buckets.at || current.count != buckets.count)
            cursor = 0;
        buckets = current;
    }
    /* What was put meanwhile may be behind the cursor, so then the old time has to stand. */
    if (shard->puts == puts)
        shard->sweep_at = earliest;
    if (shard->table.count)
        fit(store, shard, shard->table.count, &debris);
    else
        of_store_clear_locked(store, shard, &debris);
    of_unlock(&shard->lock);
    of_store_dispose(store, &debris);
    return true;
}

void of_store_usage(struct of_store *store, uint64_t *entries, uint64_t *bytes)
{
    struct of_ledger *ledger = &store->ledger;
    of_lock(&ledger->lock);
    *entries = ledger->entries;
    *bytes = bytes_locked(ledger);
    of_unlock(&ledger->lock);
}
