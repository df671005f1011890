/* Stores the entries of a snapshot in a cache that may be in use. */
#include "cache/transfer.h"

#include "cache/invalidate.h"
#include "store/change.h"
#include "store/observe.h"

#include <fcntl.h>

#define KEY_SETS_SIZE (OF_SLOTS * sizeof(struct of_hashes))

/* ---- The imports that are under way ---- */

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
    import->number = ++written->restores_begun;
    if (begun)
        of_list_append(&written->restores, &import->link);
    OF_UNLOCK(&written->lock, of_written_lock);
    return begun ? ONEFLIGHT_OK : ONEFLIGHT_ENOMEM;
}

void of_import_name_file(oneflight_cache *cache, struct of_import *import, int descriptor,
                         of_key_reader *read_keys)
{
    OF_LOCK(&cache->store.written.lock, of_written_lock);
    import->descriptor = descriptor;
    import->read_keys = read_keys;
    OF_UNLOCK(&cache->store.written.lock, of_written_lock);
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

/* The oldest import whose number is above `number`, or NULL. */
static struct of_import *import_after(struct of_written *written, uint64_t number)
    OF_REQUIRES(of_written_lock)
{
    OF_LIST_EACH (link, &written->restores) {
        struct of_import *import = OF_CONTAINER(link, struct of_import, link);
        if (import->number > number)
            return import;
    }
    return NULL;
}

void of_imports_show_keys(oneflight_cache *cache, of_key_visitor *visit, void *context)
{
    struct of_written *written = &cache->store.written;
    int cancellation = of_cancellation_disable();
    OF_LOCK(&written->lock, of_written_lock);
    uint64_t shown = 0, newest = written->restores_begun;
    for (struct of_import *import;
         (import = import_after(written, shown)) && import->number <= newest;) {
        shown = import->number;
        /* With a descriptor of its own, this thread need not keep the import from ending. */
        of_key_reader *read_keys = import->read_keys;
        int descriptor = read_keys ? fcntl(import->descriptor, F_DUPFD_CLOEXEC, 0) : -1;
        OF_UNLOCK(&written->lock, of_written_lock);
        if (descriptor < 0 || !read_keys(descriptor, &cache->store.allocator, visit, context))
            atomic_fetch_add(&written->clears, 1);
        OF_LOCK(&written->lock, of_written_lock);
    }
    OF_UNLOCK(&written->lock, of_written_lock);
    of_cancellation_restore(cancellation);
}

/* ---- Importing one entry ---- */

static struct of_entry *make_missing_row(struct of_store *store, const struct of_key *key,
                                         const struct of_exported *row, oneflight_duration max_ttl,
                                         int64_t now)
{
    struct of_entry *entry =
        of_entry_new_negative(&store->allocator, key, NULL, row->tag_count ? OF_TAGS : 0U);
    if (!entry)
        return NULL;
    of_entry_negative(entry)->status = ONEFLIGHT_NOT_FOUND;
    int64_t latest = of_time_add(now, of_earlier(max_ttl, store->options.not_found_ttl));
    atomic_init(&entry->expires_at, of_earlier(row->times.expires_at, latest));
    return entry;
}

static struct of_entry *make_value(struct of_store *store, const struct of_key *key,
                                   const struct of_exported *value, oneflight_duration max_ttl,
                                   int64_t now)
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
    of_entry_set_time(entry, OF_STALE_LIMIT, value->stale_limit);
    *of_entry_cost(entry) = value->cost > 0 ? of_cost_encode(value->cost) : 0;
    of_life_continue(store, entry, key->hash, &value->times, max_ttl, now);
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
    return of_store_fits(store, added);
}

static oneflight_status put(struct of_store *store, struct of_shard *shard,
                            const struct of_key *key, const struct of_exported *value,
                            struct of_entry *entry, int64_t now, struct of_change *change)
    OF_REQUIRES(of_shard_lock)
{
    struct of_entry *old = of_shard_find(shard, key);
    /* A stale value or a remembered outcome is newer than the file too. */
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
        if (!value->is_missing_row)
            of_policy_restore_rank(&shard->policy, entry, value->rank);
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

/* Spares the allocation for most of the entries that have died in the file. */
static bool is_surely_dead(const struct of_store *store, const struct of_exported *value,
                           int64_t now)
{
    if (value->is_missing_row)
        return !store->options.not_found_ttl || now >= value->times.expires_at;
    return now >= of_time_add(value->times.expires_at, store->stale_for);
}

oneflight_status of_import(oneflight_cache *cache, const struct of_import *import,
                           const struct of_exported *value, oneflight_duration max_ttl)
{
    struct of_store *store = &cache->store;
    int64_t now = of_now(&store->clock);
    if (is_surely_dead(store, value, now) || store->options.cache_nothing)
        return ONEFLIGHT_NOT_FOUND;
    /* A value that is over max_bytes on its own must not be copied just to be refused. */
    if (!of_store_admits(store, value->size))
        return ONEFLIGHT_EBUSY;
    struct of_key key = of_store_key(store, value->key, value->key_size);
    struct of_entry *entry = value->is_missing_row
                                 ? make_missing_row(store, &key, value, max_ttl, now)
                                 : make_value(store, &key, value, max_ttl, now);
    if (!entry)
        return ONEFLIGHT_ENOMEM;
    struct of_change change = {0};
    struct of_shard *shard = of_lock_slot(store, key.slot);
    oneflight_status status = ONEFLIGHT_NOT_FOUND;
    if (of_store_closed(store))
        status = ONEFLIGHT_ECLOSED;
    else if (now < of_dead_at(store, entry) && !is_overtaken(cache, import, shard, &key))
        status = put(store, shard, &key, value, entry, now, &change);
    bool reports = of_observed(store) && status == ONEFLIGHT_OK && !value->is_missing_row;
    if (reports)
        of_entry_retain(entry);
    of_unlock_shard(shard);
    of_change_finish(store, &change);
    if (reports)
        of_report_stored(store, entry, value->tags, value->tag_count, now);
    if (reports || status != ONEFLIGHT_OK)
        of_entry_release(&store->allocator, entry);
    return status;
}
