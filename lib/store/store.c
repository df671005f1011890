/* Stores and removes the entries of one shard, and evicts from it to make room. */
#include "store/store.h"

#include "store/regroup.h"

#include <assert.h>

/* A value that needs more victims than a sixteenth of its shard's entries is large for that shard,
 * and takes the rest from all shards. The number is kept within these bounds. */
enum { FEWEST_OWN_VICTIMS = 8, MOST_OWN_VICTIMS = 64 };

/* The part of a limit up to which negative entries displace values. */
enum { NEGATIVE_SHARE = 10 };

enum { MOST_RETIRED_BYTES = 2048 };

/* In place of a oneflight_removal, for a value that a load has kept. */
enum { UNREPORTED = -1 };

OF_UNCHECKED_LOCKING bool of_store_init(struct of_store *store, const oneflight_options *options,
                                        uint64_t seed)
{
    memset(store, 0, sizeof *store);
    store->seed = seed;
    store->clock = (struct of_clock){options->clock, options->clock_context};
    store->options = *options;
    store->allocator = options->allocator ? *options->allocator : (oneflight_allocator){0};
    store->options.allocator = &store->allocator;
    store->stale_for = of_later(options->stale_while_revalidate, options->stale_if_error);
    store->default_ttl = of_effective_ttl(options, 0);
    store->value_fields = of_value_fields(options);
    atomic_init(&store->max_entries, options->max_entries ? options->max_entries : SIZE_MAX);
    atomic_init(&store->max_bytes, options->max_bytes ? options->max_bytes : SIZE_MAX);
    atomic_init(&store->next_death, ONEFLIGHT_FOREVER);
    atomic_init(&store->use_mark, 1);
    atomic_init(&store->crowded_until, INT64_MIN);
    atomic_init(&store->reports_removals, options->on_remove != NULL);

    struct of_shard *shard = of_shard_new(store, 0);
    if (!shard)
        return false;
    if (!of_counters_init(&store->counters, &store->shared_counts)) {
        of_shard_free(store, shard);
        return false;
    }
    shard->policy.by_size = options->max_bytes != 0;
    atomic_init(&shard->slots, OF_SLOTS);
    for (unsigned slot = 0; slot < OF_SLOTS; slot++) {
        atomic_init(&store->roots[slot], shard->table.root);
        atomic_init(&store->shards[slot], shard);
        atomic_init(&store->shard_deaths[slot], ONEFLIGHT_FOREVER);
    }
    of_mutex_init(&store->eviction_mutex);
    of_reclaimer_init(&store->reclaimer, &store->allocator, options->on_remove,
                      options->listener_context);
    of_written_init(&store->written);
    of_reclaimer_set_max_bytes(&store->reclaimer, options->max_bytes);
    of_tags_init(&store->tags, &store->allocator, seed);
    return true;
}

void of_store_destroy(struct of_store *store)
{
    assert(of_store_usage(store).entries == 0 && of_usage_bytes(of_store_usage(store)) == 0);
    of_written_destroy(&store->written);
    of_tags_destroy(&store->tags);
    of_reclaimer_destroy(&store->reclaimer);
    of_mutex_destroy(&store->eviction_mutex);
    for (struct of_shard *shard = of_newest_shard(store), *next; shard; shard = next) {
        next = shard->next;
        of_shard_free(store, shard);
    }
    of_counters_destroy(&store->counters);
}

void of_store_hand_over(struct of_shard *shard, struct of_change *change)
{
    of_retired_move(&change->removed.retired, &shard->retired);
    atomic_store_explicit(&shard->has_retired, false, memory_order_relaxed);
    change->unfinished = true;
}

void of_change_regroup(struct of_store *store, struct of_change *change)
{
    struct of_shard *shard = change->to_regroup;
    change->to_regroup = NULL;
    if (shard)
        of_regroup(store, shard, &change->removed.retired);
}

OF_NOINLINE static void request_regrouping(struct of_store *store, struct of_shard *shard,
                                           struct of_change *change) OF_REQUIRES(of_shard_lock)
{
    if (of_may_regroup(store, shard)) {
        change->to_regroup = shard;
        change->unfinished = true;
    }
}

OF_NOINLINE static void follow_new_count(struct of_store *store, struct of_shard *shard,
                                         struct of_change *change) OF_REQUIRES(of_shard_lock)
{
    uint32_t count = shard->table.count;
    atomic_store_explicit(&shard->entries, count, memory_order_relaxed);
    if (count < shard->table.fewest)
        of_shard_rebuild(store, shard, count, &shard->retired);
    if (!count) /* it has no victim to give, so its spare room could not be had from it */
        of_return_spare(store, shard);
    request_regrouping(store, shard, change);
}

/* Every change to a shard ends here, which restores the invariants in shard.h. */
OF_INLINE void adjust_shard(struct of_store *store, struct of_shard *shard,
                            struct of_change *change) OF_REQUIRES(of_shard_lock)
{
    assert(shard->table.count == of_policy_count(&shard->policy) && of_is_settled(shard));
    if (shard->table.count != atomic_load_explicit(&shard->entries, memory_order_relaxed))
        follow_new_count(store, shard, change);
    const struct of_retired *retired = &shard->retired;
    if (retired->bytes >= MOST_RETIRED_BYTES || retired->objects ||
        retired->entries.count >= OF_SCAN_ENTRIES)
        of_store_hand_over(shard, change);
    else
        atomic_store_explicit(&shard->has_retired, retired->entries.count > 0,
                              memory_order_relaxed);
    if (of_shard_announce_death(store, shard) ||
        !atomic_load_explicit(&store->alarm.ready, memory_order_relaxed))
        change->unfinished = true;
}

/* ---- Removing ---- */

static void take_tags(struct of_entry *holder, struct of_entry *owner, struct of_tagset *tags)
{
    if (!tags)
        return;
    assert(holder->flags & OF_TAGS);
    of_tagset_retain(tags);
    tags->entry = owner;
    tags->of_load = false;
    of_field(holder, OF_TAGS)->tags = tags;
}

static void drop_tags(struct of_store *store, struct of_entry *holder, struct of_entry *owner)
{
    struct of_tagset *tags = of_entry_tags(holder);
    if (!tags)
        return;
    /* A set that has passed to the entry's successor stays in the index. */
    if (tags->entry == owner)
        of_tagset_unindex(&store->tags, tags);
    of_tagset_release(&store->tags, tags);
    of_field(holder, OF_TAGS)->tags = NULL;
}

void of_store_set_failure(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                          struct of_entry *failure, struct of_tagset *tags)
{
    struct of_entry *earlier = of_entry_failure(entry);
    if (earlier) {
        drop_tags(store, earlier, entry);
        of_retired_add(&shard->retired, earlier, of_entry_charge(earlier), earlier);
    }
    if (failure) {
        assert(entry->flags & OF_FAILURE);
        of_entry_retain(failure);
        take_tags(failure, entry, tags);
    }
    if (failure || earlier)
        of_field(entry, OF_FAILURE)->failure = failure;
}

OF_NOINLINE static void drop_attachments(struct of_store *store, struct of_shard *shard,
                                         struct of_entry *entry) OF_REQUIRES(of_shard_lock)
{
    drop_tags(store, entry, entry);
    of_store_set_failure(store, shard, entry, NULL, NULL);
}

/* For an entry that has left the policy and the table. Its tags go only now: an invalidation that
 * does not find its tag returns, and no later get may hit it. */
OF_INLINE void retire(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                      size_t charge, int why, struct of_change *change) OF_REQUIRES(of_shard_lock)
{
    if (of_unlikely(entry->flags & (OF_TAGS | OF_FAILURE)) &&
        (entry->flags & OF_TAGS || of_entry_failure(entry)))
        drop_attachments(store, shard, entry);
    if (atomic_load_explicit(&store->reports_removals, memory_order_relaxed) && why != UNREPORTED &&
        of_is_value(entry) && !of_store_closed(store)) {
        entry->policy = (uint16_t)(1 + why);
        of_entries_push(&change->removed.to_report, entry);
        change->unfinished = true;
    } else {
        of_retired_add(&shard->retired, entry, charge, entry);
    }
}

/* For an entry that has left the policy, and whose room has been accounted for. */
OF_INLINE void take_out(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                        size_t charge, oneflight_removal why, struct of_change *change)
    OF_REQUIRES(of_shard_lock)
{
    of_table_remove(&shard->table, entry, of_entry_hash(entry, store->seed));
    if (why == ONEFLIGHT_REMOVAL_EXPIRED)
        shard->counts[OF_EXPIRATIONS]++;
    else if (why == ONEFLIGHT_REMOVAL_EVICTED)
        shard->counts[OF_EVICTIONS]++;
    retire(store, shard, entry, charge, (int)why, change);
}

/* Adds the entry's room to the shard's spare room, and returns its charge. */
OF_INLINE size_t free_room_of(struct of_shard *shard, struct of_entry *entry)
    OF_REQUIRES(of_shard_lock)
{
    size_t charge = of_entry_charge(entry);
    of_usage_add(&shard->spare.room, 1, charge);
    return charge;
}

/* For an entry that has left the policy. The room is given back before the entry leaves the table,
 * because whoever has seen it gone must find its room free, and so evict nothing for it. */
static void remove_entry(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                         oneflight_removal why, struct of_change *change) OF_REQUIRES(of_shard_lock)
{
    size_t charge = free_room_of(shard, entry);
    if (!of_is_settled(shard))
        of_settle(store, shard, false);
    take_out(store, shard, entry, charge, why, change);
}

static void give_room_back(struct of_store *store, struct of_shard *shard, struct of_change *change)
    OF_REQUIRES(of_shard_lock)
{
    change->excess = of_usage_sum(change->excess, of_return_spare(store, shard));
}

void of_store_remove(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                     oneflight_removal why, struct of_change *change)
{
    of_policy_remove(&shard->policy, entry);
    remove_entry(store, shard, entry, why, change);
    adjust_shard(store, shard, change);
}

void of_store_clear(struct of_store *store, struct of_shard *shard, struct of_change *change)
{
    struct of_table_walk walk = {0};
    for (struct of_entry *entry; (entry = of_table_next(&shard->table, &walk));) {
        of_policy_remove(&shard->policy, entry);
        remove_entry(store, shard, entry, ONEFLIGHT_REMOVAL_INVALIDATED, change);
    }
    if (shard->table.block) {
        struct of_table empty;
        of_table_init(&empty);
        of_shard_set_table(store, shard, &empty, &shard->retired);
        follow_new_count(store, shard, change);
    }
    adjust_shard(store, shard, change);
}

static void expire_entry(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                         int64_t now, struct of_change *change) OF_REQUIRES(of_shard_lock)
{
    if (!of_is_value(entry)) {
        of_policy_remove(&shard->policy, entry);
        remove_entry(store, shard, entry, ONEFLIGHT_REMOVAL_INVALIDATED, change);
        return;
    }
    of_store_set_failure(store, shard, entry, NULL, NULL);
    of_life_cut_short(entry, now);
    of_table_replace(&shard->table, entry, entry, of_entry_hash(entry, store->seed),
                     of_dead_at(store, entry));
}

void of_store_expire(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                     int64_t now, struct of_change *change)
{
    expire_entry(store, shard, entry, now, change);
    adjust_shard(store, shard, change);
}

void of_store_expire_all(struct of_store *store, struct of_shard *shard, int64_t now,
                         struct of_change *change)
{
    struct of_table_walk walk = {0};
    for (struct of_entry *entry; (entry = of_table_next(&shard->table, &walk));)
        expire_entry(store, shard, entry, now, change);
    adjust_shard(store, shard, change);
}

static bool has_dead(const struct of_shard *shard, int64_t now) OF_REQUIRES(of_shard_lock)
{
    return of_expiry_index_earliest(&shard->table.expiry) <= now;
}

/* Removes the dead entries of the group in which the index expects the earliest. Their room becomes
 * the shard's spare room. */
OF_NOINLINE static void reap_group(struct of_store *store, struct of_shard *shard, int64_t now,
                                   struct of_change *change) OF_REQUIRES(of_shard_lock)
{
    uint32_t group = of_expiry_index_first(&shard->table.expiry);
    struct of_entry *entries[OF_GROUP_CELLS];
    size_t count = of_table_group(&shard->table, group, (struct of_part){0}, entries);
    uint32_t entries_before = shard->table.count;
    int64_t earliest = ONEFLIGHT_FOREVER;
    for (size_t i = 0; i < count; i++) {
        (void)of_is_idle(entries[i], now); /* no hit can put off its death after this */
        int64_t dead_at = of_dead_at(store, entries[i]);
        /* An entry that is being stored is not yet the policy's, and has to stay even if a reader
         * has already found it idle. */
        if (now < dead_at || !entries[i]->policy) {
            earliest = of_earlier(earliest, of_later(dead_at, of_time_add(now, 1)));
            continue;
        }
        of_policy_remove(&shard->policy, entries[i]);
        take_out(store, shard, entries[i], free_room_of(shard, entries[i]),
                 ONEFLIGHT_REMOVAL_EXPIRED, change);
    }
    of_expiry_index_set(&shard->table.expiry, group, earliest);
    if (shard->table.count == entries_before && change->vain_searches < OF_MOST_VAIN_SEARCHES)
        change->vain_searches++;
}

size_t of_store_reap(struct of_store *store, struct of_shard *shard, int64_t now,
                     size_t most_groups, struct of_change *change)
{
    size_t groups = 0;
    for (; groups < most_groups && has_dead(shard, now); groups++)
        reap_group(store, shard, now, change);
    give_room_back(store, shard, change);
    adjust_shard(store, shard, change);
    return groups;
}

static bool is_over_negative_share(struct of_shard *shard, uint64_t amount, size_t limit)
{
    double share = (double)limit * of_shard_slots(shard) / OF_SLOTS / NEGATIVE_SHARE;
    return (double)amount > share;
}

OF_NOINLINE bool of_has_surplus_negatives(struct of_store *store, struct of_shard *shard,
                                          struct of_entry *incoming)
{
    const struct of_negatives *negatives = &shard->policy.negatives;
    bool joins = incoming && !of_is_value(incoming);
    return negatives->count &&
           (is_over_negative_share(shard, (uint64_t)negatives->count + joins,
                                   atomic_load(&store->max_entries)) ||
            is_over_negative_share(shard,
                                   negatives->bytes + (joins ? of_entry_charge(incoming) : 0),
                                   atomic_load(&store->max_bytes)));
}

bool of_store_evict(struct of_store *store, struct of_shard *shard, struct of_entry *spared,
                    int64_t now, struct of_change *change)
{
    if (shard->table.count <= (spared != NULL))
        return false;
    unsigned standing = spared ? of_policy_remove(&shard->policy, spared) : 0;
    struct of_entry *victim = of_has_surplus_negatives(store, shard, spared)
                                  ? of_policy_evict_negative(&shard->policy)
                                  : of_policy_evict(&shard->policy);
    if (spared)
        of_policy_add(&shard->policy, spared, of_entry_hash(spared, 0), standing);
    size_t charge = free_room_of(shard, victim);
    give_room_back(store, shard, change); /* first, as in remove_entry */
    take_out(store, shard, victim, charge, of_removal_at(victim, ONEFLIGHT_REMOVAL_EVICTED, now),
             change);
    adjust_shard(store, shard, change);
    return true;
}

void of_store_adopt_max_bytes(struct of_store *store, struct of_shard *shard, int64_t now,
                              struct of_change *change)
{
    size_t max_bytes = atomic_load(&store->max_bytes);
    shard->policy.by_size = max_bytes != SIZE_MAX;
    if (shard->largest_charge <= max_bytes)
        return;
    shard->largest_charge = max_bytes;
    struct of_table_walk walk = {0};
    for (struct of_entry *entry; (entry = of_table_next(&shard->table, &walk));) {
        if (of_entry_charge(entry) > max_bytes) {
            of_policy_remove(&shard->policy, entry);
            remove_entry(store, shard, entry, of_removal_at(entry, ONEFLIGHT_REMOVAL_EVICTED, now),
                         change);
        }
    }
    adjust_shard(store, shard, change);
}

/* ---- Storing ---- */

/* Whether the shard has too few entries to give another victim, when it has given so many. */
OF_INLINE bool is_short_of_entries(struct of_store *store, struct of_shard *shard, unsigned victims)
    OF_REQUIRES(of_shard_lock)
{
    size_t count = shard->table.count - 1; /* the new entry is in the table */
    if (of_shard_slots(shard) == OF_SLOTS)
        return !count;
    if (of_unlikely(victims >= FEWEST_OWN_VICTIMS) &&
        (victims >= count / 16 || victims == MOST_OWN_VICTIMS))
        return true;
    uint64_t share = of_fair_share(store, shard);
    return count < share - share / 8 || !count;
}

/*
 * Removes the shard's own entries until its balance fits within the limits. It stops early, and so
 * leaves the rest to step 2, if the room should rather come from other shards. Room comes from:
 *
 *   1. the shard's dead entries;
 *   2. loans and dead entries in other shards;
 *   3. the shard's negative entries, if it has too many;
 *   4. shards that have more entries;
 *   5. the victims of the shard's policy.
 */
OF_INLINE void make_room(struct of_store *store, struct of_shard *shard, struct of_entry *incoming,
                         int64_t now, struct of_change *change) OF_REQUIRES(of_shard_lock)
{
    /* Each store does a little of the sweep, whether or not it needs room. */
    bool any_dead = false;
    if (of_unlikely(has_dead(shard, now))) {
        reap_group(store, shard, now, change);
        any_dead = has_dead(shard, now);
    }
    /* This is read before the total, since whoever removes the dead gives back their room first. */
    any_dead |= of_atomic_load(&store->next_death, seq_cst) <= now;
    for (unsigned victims = 0, limit;
         (limit = of_limit_in_the_way(store, of_usage_negated(shard->spare.room)));) {
        if (of_unlikely(any_dead) && change->vain_searches < OF_MOST_VAIN_SEARCHES) {
            if (has_dead(shard, now)) {
                reap_group(store, shard, now, change);
                continue;
            }
            if (of_shard_slots(shard) < OF_SLOTS)
                return;
        }
        if (of_unlikely(of_may_be_lent(store, limit)))
            return;
        struct of_entry *victim;
        if (of_unlikely(shard->policy.negatives.count) &&
            of_has_surplus_negatives(store, shard, incoming))
            victim = of_policy_evict_negative(&shard->policy);
        else if (of_unlikely(is_short_of_entries(store, shard, victims++)))
            return;
        else
            victim = of_policy_evict(&shard->policy);
        take_out(store, shard, victim, free_room_of(shard, victim),
                 of_removal_at(victim, ONEFLIGHT_REMOVAL_EVICTED, now), change);
    }
}

/* Settles the shard's balance after a store, and notes in the change whether that broke a limit. */
OF_NOINLINE static void claim_room(struct of_store *store, struct of_shard *shard,
                                   const struct of_key *key, struct of_entry *entry, int64_t now,
                                   struct of_change *change) OF_REQUIRES(of_shard_lock)
{
    struct of_usage added = of_settle(store, shard, true);
    /* Other shards may have taken the same room meanwhile, so only the new total decides. */
    if (of_store_exceeded(store, of_store_usage(store), added)) {
        change->excess = added;
        change->added = key;
        change->added_negative = !of_is_value(entry);
        change->now = now;
        change->unfinished = true;
    }
}

/* Returns the standing that the old entry had earned with the policy. */
OF_NOINLINE static unsigned replace_entry(struct of_store *store, struct of_shard *shard,
                                          struct of_entry *old, struct of_entry *entry,
                                          uint64_t hash, int64_t now, struct of_change *change)
    OF_REQUIRES(of_shard_lock)
{
    size_t charge = free_room_of(shard, old);
    int why = of_entry_original(old) == of_entry_original(entry)
                  ? UNREPORTED
                  : (int)of_removal_at(old, ONEFLIGHT_REMOVAL_REPLACED, now);
    shard->counts[OF_EXPIRATIONS] += why == ONEFLIGHT_REMOVAL_EXPIRED;
    if (!*of_entry_cost(entry) && of_is_value(old))
        *of_entry_cost(entry) = *of_entry_cost(old);
    of_idle_inherit(entry, old);
    unsigned standing = of_policy_remove(&shard->policy, old);
    of_table_replace(&shard->table, old, entry, hash, of_dead_at(store, entry));
    retire(store, shard, old, charge, why, change);
    return standing;
}

OF_INLINE enum of_put put_entry(struct of_store *store, struct of_shard *shard,
                                const struct of_key *key, struct of_entry *entry,
                                struct of_entry *old, struct of_tagset *tags, int64_t now,
                                struct of_change *change) OF_REQUIRES(of_shard_lock)
{
    assert(old == of_shard_find(shard, key));
    assert(now < of_dead_at(store, entry));
    size_t charge = of_entry_charge(entry);
    if (tags)
        charge = of_charge(0, charge - ONEFLIGHT_ENTRY_OVERHEAD, of_tagset_charge(tags));
    if (!of_store_admits(store, charge)) {
        shard->counts[OF_TOO_LARGE] += of_is_value(entry);
        return OF_PUT_TOO_LARGE;
    }
    if (!old && shard->table.count >= shard->table.most) {
        of_shard_rebuild(store, shard, shard->table.count + 1, &shard->retired);
        if (!of_table_has_room(&shard->table))
            return OF_PUT_NO_MEMORY;
    }

    take_tags(entry, entry, tags);
    of_usage_add(&shard->spare.room, -1, charge);
    if (of_unlikely(charge > shard->largest_charge))
        shard->largest_charge = charge;
    unsigned standing = 0;
    if (old)
        standing = replace_entry(store, shard, old, entry, key->hash, now, change);
    else
        of_table_insert(&shard->table, entry, key->hash, of_dead_at(store, entry));
    make_room(store, shard, entry, now, change);
    of_policy_add(&shard->policy, entry, key->fixed_hash, standing);
    if (!of_is_settled(shard))
        claim_room(store, shard, key, entry, now, change);
    if (of_unlikely(of_note_storer(store, shard, now)))
        request_regrouping(store, shard, change);
    adjust_shard(store, shard, change);
    return OF_PUT_STORED;
}

OF_NOINLINE OF_FLATTEN enum of_put of_store_put(struct of_store *store, struct of_shard *shard,
                                                const struct of_key *key, struct of_entry *entry,
                                                struct of_entry *old, struct of_tagset *tags,
                                                int64_t now, struct of_change *change)
{
    return put_entry(store, shard, key, entry, old, tags, now, change);
}

OF_HOT enum of_put of_store_put_new(struct of_store *store, struct of_shard *shard,
                                    const struct of_key *key, struct of_entry *entry, int64_t now,
                                    struct of_change *change)
{
    return put_entry(store, shard, key, entry, NULL, NULL, now, change);
}

enum of_put of_store_put_named(struct of_store *store, struct of_shard *shard,
                               const struct of_key *key, struct of_entry *entry,
                               const struct of_tag_sources *tags, uint64_t tag_writes, int64_t now,
                               struct of_change *change)
{
    struct of_entry *old = of_shard_find(shard, key);
    if (!tags->name_count)
        return of_store_put(store, shard, key, entry, old, NULL, now, change);
    struct of_tagset *set = of_tagset_new(&store->tags, tags, key->slot);
    if (!set)
        return OF_PUT_NO_MEMORY;
    bool outdated =
        tag_writes != UINT64_MAX && of_tagset_written_since(&store->tags, set, tag_writes);
    enum of_put put =
        outdated ? OF_PUT_OUTDATED : of_store_put(store, shard, key, entry, old, set, now, change);
    if (put != OF_PUT_STORED)
        of_tagset_unindex(&store->tags, set);
    of_tagset_release(&store->tags, set);
    return put;
}

void of_store_reschedule(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                         struct of_change *change)
{
    of_table_replace(&shard->table, entry, entry, of_entry_hash(entry, store->seed),
                     of_dead_at(store, entry));
    adjust_shard(store, shard, change);
}
