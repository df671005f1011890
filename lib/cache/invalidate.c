/* Invalidating or expiring one key, the carriers of a tag, or everything. */
#include "cache/invalidate.h"

#include "flight/flight.h"
#include "store/observe.h"

/* A hard invalidation removes a value, and a soft one has it expire at `now`. */
struct invalidation {
    oneflight_cache *cache;
    bool soft;
    int64_t now;
    bool inherited_only; /* it stops once another thread has emptied an inherited cache */
};

static struct invalidation invalidation_of(oneflight_cache *cache, bool soft)
{
    return (struct invalidation){cache, soft, soft ? of_now(&cache->store.clock) : 0, false};
}

void of_overtake(oneflight_cache *cache, struct of_shard *shard, const struct of_key *key)
{
    of_flight_beat(of_flight_find(shard, key), shard);
    of_record_write(&cache->store, shard, key);
}

static void apply(const struct invalidation *how, struct of_shard *shard, struct of_entry *entry,
                  struct of_change *change) OF_REQUIRES(of_shard_lock)
{
    struct of_store *store = &how->cache->store;
    if (entry && how->soft)
        of_store_expire(store, shard, entry, how->now, change);
    else if (entry)
        of_store_remove(store, shard, entry, ONEFLIGHT_REMOVAL_INVALIDATED, change);
}

/* ---- By key ---- */

static bool still_has(struct of_store *store, struct of_entry *entry, struct of_entry *seen,
                      int64_t now)
{
    return of_servable(entry, store->stale_for, now) &&
           of_entry_original(entry) == of_entry_original(seen);
}

oneflight_status of_invalidate_key(oneflight_cache *cache, const void *data, size_t size, bool soft,
                                   struct of_entry *seen)
{
    oneflight_status status = ONEFLIGHT_OK;
    struct of_store *store = &cache->store;
    struct invalidation how = {cache, soft, soft || seen ? of_now(&store->clock) : 0, false};
    struct of_key key = of_store_key(store, data, size);
    struct of_change change = {0};
    struct of_shard *shard = of_lock_slot(store, key.slot);
    struct of_entry *entry = of_shard_find(shard, &key);
    if (of_store_closed(store)) {
        status = ONEFLIGHT_ECLOSED;
    } else if (seen && !still_has(store, entry, seen, how.now)) {
        status = ONEFLIGHT_ECONFLICT;
    } else {
        of_overtake(cache, shard, &key);
        apply(&how, shard, entry, &change);
    }
    of_unlock_shard(shard);
    if (status == ONEFLIGHT_OK)
        of_report_now(store, OF_EVENT_INVALIDATE_KEY, soft ? OF_EVENT_SOFT : 0, data, size, 0);
    of_change_finish(store, &change);
    return status;
}

/* ---- By tag ---- */

static void apply_to_carrier(const struct invalidation *how, struct of_shard *shard,
                             struct of_tagset *set, struct of_change *change)
    OF_REQUIRES(of_shard_lock)
{
    /* The write concerns the key as well, whose older value may have had other tags. */
    struct of_store *store = &how->cache->store;
    if (set->of_load) {
        of_record_write(store, shard, &set->load->listing.key);
        of_flight_beat(set->load, shard);
    } else {
        struct of_key key = of_store_key(store, of_entry_key(set->entry), set->entry->key_size);
        of_record_write(store, shard, &key);
        apply(how, shard, set->entry, change);
    }
}

void of_invalidate_tag(oneflight_cache *cache, const char *tag, bool soft)
{
    struct of_store *store = &cache->store;
    struct invalidation how = invalidation_of(cache, soft);
    struct of_tag_write cursor;
    of_report_now(store, OF_EVENT_INVALIDATE_TAG, soft ? OF_EVENT_SOFT : 0, tag, strlen(tag), 0);
    of_written_add_tag(&store->written, &store->allocator, store->seed, tag);
    of_tag_write_begin(&store->tags, tag, &cursor);
    for (unsigned slot; of_tag_write_peek(&store->tags, &cursor, &slot);) {
        /* The shard's lock comes first in the order, so the carrier is looked up again under it. */
        struct of_change change = {0};
        struct of_shard *shard = of_lock_slot(store, slot);
        struct of_tagset *set = of_tag_write_next(&store->tags, &cursor, slot);
        if (set)
            apply_to_carrier(&how, shard, set, &change);
        of_unlock_shard(shard);
        of_change_finish(store, &change);
    }
    of_tag_write_end(&store->tags, &cursor);
    of_epoch_advance(&store->epochs);
    of_memory_trim(&store->allocator);
}

/* ---- Everything ---- */

static unsigned invalidate_shard(const struct invalidation *how, unsigned slot)
{
    struct of_store *store = &how->cache->store;
    struct of_change change = {0};
    struct of_shard *shard = of_lock_slot(store, slot);
    if (how->inherited_only && !(of_atomic_load(&store->state, relaxed) & OF_INHERITED)) {
        of_unlock_shard(shard);
        return OF_SLOTS;
    }
    OF_LIST_EACH (link, &shard->flights.listed)
        of_flight_beat(of_flight_at(link), shard);
    if (how->soft)
        of_store_expire_all(store, shard, how->now, &change);
    else
        of_store_clear(store, shard, &change);
    unsigned end = of_shard_end(shard);
    of_unlock_shard(shard);
    of_change_finish(store, &change);
    return end;
}

static void invalidate_all(struct invalidation how)
{
    of_epochs_sweep(&how.cache->store.epochs);
    atomic_fetch_add(&how.cache->store.written.clears, 1);
    for (unsigned slot = 0; slot < OF_SLOTS;)
        slot = invalidate_shard(&how, slot);
}

void of_clear_inherited(oneflight_cache *cache)
{
    invalidate_all((struct invalidation){.cache = cache, .inherited_only = true});
}

void of_invalidate_all(oneflight_cache *cache, bool soft)
{
    of_report_now(&cache->store, OF_EVENT_INVALIDATE_ALL, soft ? OF_EVENT_SOFT : 0, NULL, 0, 0);
    invalidate_all(invalidation_of(cache, soft));
    of_memory_trim(&cache->store.allocator);
}
