#include "cache/transfer.h"

#include "cache/invalidate.h"

#define KEY_SETS_SIZE (OF_SLOTS * sizeof(struct of_hashes))

oneflight_status of_import_begin(oneflight_cache *cache, struct of_import *import)
{
    oneflight_status status = of_cache_enter(cache);
    if (status != ONEFLIGHT_OK)
        return status;
    if (cache->store.options.flags & ONEFLIGHT_NO_RESTORE)
        return ONEFLIGHT_EINVAL;
    struct of_written *written = &cache->store.written;
    *import = (struct of_import){.clears = atomic_load(&written->clears)};
    OF_LOCK(&written->lock, of_written_lock);
    if (of_list_empty(&written->restores))
        atomic_store(&written->keys, of_allocate_zeros(&cache->store.allocator, KEY_SETS_SIZE));
    bool begun = atomic_load(&written->keys) != NULL;
    if (begun)
        of_list_append(&written->restores, &import->link);
    OF_UNLOCK(&written->lock, of_written_lock);
    return begun ? ONEFLIGHT_OK : ONEFLIGHT_ENOMEM;
}

void of_import_end(oneflight_cache *cache, struct of_import *import)
{
    struct of_store *store = &cache->store;
    struct of_written *written = &store->written;
    struct of_hashes *keys = NULL;
    OF_LOCK(&written->lock, of_written_lock);
    of_unlink(&import->link);
    if (of_list_empty(&written->restores)) {
        keys = atomic_exchange(&written->keys, NULL);
        of_hashes_clear(&written->tags, &store->allocator);
    }
    OF_UNLOCK(&written->lock, of_written_lock);
    if (!keys)
        return;
    /* A write that has seen the sets still holds its shard's lock, so this waits for it. */
    for (unsigned slot = 0; slot < OF_SLOTS;) {
        struct of_shard *shard = of_lock_slot(store, slot);
        for (; slot < of_shard_end(shard); slot++)
            of_hashes_clear(&keys[slot], &store->allocator);
        of_unlock_shard(shard);
    }
    of_deallocate(&store->allocator, keys, KEY_SETS_SIZE);
}

static struct of_entry *make_entry(struct of_store *store, const struct of_key *key,
                                   const struct of_exported *value, int64_t now)
{
    unsigned fields = store->value_fields | (value->tag_count ? OF_TAGS : 0U) |
                      (value->expire_by != ONEFLIGHT_FOREVER ? OF_EXPIRE_BY : 0U) |
                      (value->stale_limit != ONEFLIGHT_FOREVER ? OF_STALE_LIMIT : 0U);
    struct of_entry *entry =
        of_entry_new(&store->allocator, key,
                     &(struct of_value){.data = value->data, .size = value->size}, fields);
    if (!entry)
        return NULL;
    of_entry_set_time(entry, OF_EXPIRE_BY, value->expire_by);
    of_entry_set_time(entry, OF_STALE_LIMIT, of_later(value->stale_limit, 0));
    *of_entry_cost(entry) = value->cost > 0 ? of_cost_encode(value->cost) : 0;
    of_life_begin(store, entry, key->hash,
                  &(struct of_life){now, of_time_until(value->expires_at, now), INT64_MIN});
    of_idle_begin(store, entry, now);
    return entry;
}

static bool is_overtaken(oneflight_cache *cache, const struct of_import *import,
                         struct of_shard *shard, const struct of_key *key)
    OF_REQUIRES(of_shard_lock)
{
    struct of_written *written = &cache->store.written;
    return of_flight_table_find(&shard->flights, key) ||
           of_hashes_have(&atomic_load(&written->keys)[key->slot], key->hash) ||
           atomic_load(&written->clears) != import->clears;
}

static bool fits(struct of_store *store, const struct of_exported *value, struct of_entry *old)
{
    struct of_usage added = {0};
    of_usage_add(
        &added, 1,
        of_charge(value->key_size, value->size, of_names_charge(value->tags, value->tag_count)));
    if (old)
        of_usage_add(&added, -1, of_entry_charge(old));
    return !of_store_exceeded(store, of_usage_sum(of_store_usage(store), added), added);
}

static oneflight_status put(struct of_store *store, struct of_shard *shard,
                            const struct of_key *key, const struct of_exported *value,
                            struct of_entry *entry, int64_t now, struct of_change *change)
    OF_REQUIRES(of_shard_lock)
{
    struct of_entry *old = of_shard_find(shard, key);
    /* What is stale or remembered is newer knowledge too. */
    if (old && now < of_dead_at(store, old))
        return ONEFLIGHT_NOT_FOUND;
    if (!fits(store, value, old))
        return ONEFLIGHT_EBUSY;
    /* The tag history covers the moment from this check until the value is in the tag index. */
    uint64_t tag_writes = of_tags_writes(&store->tags);
    if (value->tag_count &&
        of_written_has_a_tag(&store->written, store->seed, value->tags, value->tag_count))
        return ONEFLIGHT_NOT_FOUND;
    struct of_tag_sources tags = {.names = value->tags,
                                  .name_count = value->tag_count,
                                  .added_names = value->added_tag_count};
    switch (of_store_put_named(store, shard, key, entry, &tags, tag_writes, now, change)) {
    case OF_PUT_STORED:
        of_policy_restore_rank(entry, value->rank);
        return ONEFLIGHT_OK;
    case OF_PUT_TOO_LARGE:
        return ONEFLIGHT_EBUSY;
    case OF_PUT_OUTDATED:
        return ONEFLIGHT_NOT_FOUND;
    case OF_PUT_NO_MEMORY:
        break;
    }
    return ONEFLIGHT_ENOMEM;
}

oneflight_status of_import(oneflight_cache *cache, const struct of_import *import,
                           const struct of_exported *value)
{
    struct of_store *store = &cache->store;
    int64_t now = of_now(&store->clock);
    if (now >= of_earlier(value->expires_at, value->expire_by) || store->options.cache_nothing)
        return ONEFLIGHT_NOT_FOUND;
    struct of_key key = of_store_key(store, value->key, value->key_size);
    struct of_entry *entry = make_entry(store, &key, value, now);
    if (!entry)
        return ONEFLIGHT_ENOMEM;
    struct of_change change = {0};
    struct of_shard *shard = of_lock_slot(store, key.slot);
    oneflight_status status = ONEFLIGHT_ECLOSED;
    if (!of_store_closed(store))
        status = is_overtaken(cache, import, shard, &key)
                     ? ONEFLIGHT_NOT_FOUND
                     : put(store, shard, &key, value, entry, now, &change);
    of_unlock_shard(shard);
    of_change_finish(store, &change);
    if (status != ONEFLIGHT_OK)
        of_entry_release(&store->allocator, entry);
    return status;
}
