/* Set, invalidate, clear and resize. A write beats the key's flight and changes its entry under one
 * hold of the shard's lock. */
#include "cache/arguments.h"
#include "cache/cache.h"
#include "flight/flight.h"
#include "store/lifetime.h"

/* Whatever a write stores or removes is in the end the timer thread's to sweep or free. Without
 * that thread nothing is lost, and the next write tries again. */
static void finish_write(oneflight_cache *cache, struct of_debris *debris)
{
    of_ticker_ensure(&cache->tower.ticker);
    of_store_dispose(&cache->store, debris);
}

static oneflight_status put_locked(oneflight_cache *cache, struct of_shard *shard,
                                   const struct of_key *key, struct of_entry *entry,
                                   const oneflight_request *request, int64_t now,
                                   struct of_debris *debris, bool *stored) OF_REQUIRES(shard->lock)
{
    struct of_store *store = &cache->store;
    struct of_tagset *tags = NULL;
    if (request->tag_count) {
        tags = of_tagset_new(&store->tags, request->tags, request->tag_count, key->hash);
        if (!tags)
            return ONEFLIGHT_ENOMEM;
    }
    enum of_put put = of_store_put_locked(store, shard, entry, key->hash, tags, now, debris);
    if (tags)
        of_tagset_release(&store->tags, tags);
    *stored = put == OF_PUT_STORED;
    return put == OF_PUT_NO_MEMORY ? ONEFLIGHT_ENOMEM : ONEFLIGHT_OK;
}

/* Leaves the key with `entry`, or with nothing if that is NULL or cannot be stored. */
static oneflight_status write_key(oneflight_cache *cache, const struct of_key *key,
                                  struct of_entry *entry, const oneflight_request *request,
                                  int64_t now)
{
    struct of_store *store = &cache->store;
    struct of_shard *shard = of_store_shard(store, key->hash);
    struct of_debris debris = {0};
    of_lock(&shard->lock);
    if (of_store_closed(store)) {
        of_unlock(&shard->lock);
        return ONEFLIGHT_ECLOSED;
    }
    oneflight_load *flight = of_flight_find_locked(&cache->tower, shard, key);
    if (flight)
        of_flight_beat_locked(flight, shard);
    bool stored = false;
    oneflight_status status =
        entry ? put_locked(cache, shard, key, entry, request, now, &debris, &stored) : ONEFLIGHT_OK;
    struct of_entry *old = stored ? NULL : of_store_find(store, key);
    if (old)
        of_store_remove_locked(store, shard, old, key->hash, ONEFLIGHT_REMOVAL_INVALIDATED,
                               &debris);
    of_unlock(&shard->lock);
    finish_write(cache, &debris);
    return status;
}

/* `request` is NULL if it was not valid. Takes an object whatever happens. */
static oneflight_status set(oneflight_cache *cache, const oneflight_request *request,
                            const struct of_value *value)
{
    if (!cache || !request || (!value->data && value->size)) {
        of_value_discard(value);
        return ONEFLIGHT_EINVAL;
    }
    struct of_store *store = &cache->store;
    struct of_key key = of_store_key(store, request->key, request->key_size);
    oneflight_duration ttl = of_effective_ttl(&cache->options, request->ttl);
    size_t charge = of_charge(key.size, value->is_object ? value->weight : value->size,
                              of_tags_charge(request->tags, request->tag_count));
    bool wanted = ttl > 0 && of_store_admits(store, charge);
    struct of_entry *entry =
        wanted ? of_value_entry_new(store, &key, value, request->tag_count > 0) : NULL;
    int64_t now = of_now(&store->clock);
    if (entry)
        of_lifetime_begin(store, entry, key.hash, ttl, ONEFLIGHT_FOREVER, now);

    oneflight_status status = write_key(cache, &key, entry, request, now);
    if (entry)
        of_entry_release(&store->allocator, entry);
    else
        of_value_discard(value);
    return status == ONEFLIGHT_OK && wanted && !entry ? ONEFLIGHT_ENOMEM : status;
}

static oneflight_status set_untagged(oneflight_cache *cache, const void *key, size_t key_size,
                                     const struct of_value *value, oneflight_duration ttl)
{
    oneflight_request request = {.key = key, .key_size = key_size, .ttl = ttl};
    return set(cache, of_key_valid(key, key_size) ? &request : NULL, value);
}

oneflight_status oneflight_set(oneflight_cache *cache, const void *key, size_t key_size,
                               const void *data, size_t size, oneflight_duration ttl)
{
    return set_untagged(cache, key, key_size, &(struct of_value){.data = data, .size = size}, ttl);
}

oneflight_status oneflight_set_object(oneflight_cache *cache, const void *key, size_t key_size,
                                      void *object, size_t weight, oneflight_destructor *destroy,
                                      oneflight_duration ttl)
{
    struct of_value value = {
        .is_object = true, .object = object, .weight = weight, .destroy = destroy};
    return set_untagged(cache, key, key_size, &value, ttl);
}

oneflight_status oneflight_set_with(oneflight_cache *cache, const oneflight_request *request,
                                    const void *data, size_t size)
{
    oneflight_request copy;
    return set(cache, of_request_read(request, &copy),
               &(struct of_value){.data = data, .size = size});
}

oneflight_status oneflight_invalidate(oneflight_cache *cache, const void *key, size_t key_size)
{
    if (!cache || !of_key_valid(key, key_size))
        return ONEFLIGHT_EINVAL;
    struct of_key hashed = of_store_key(&cache->store, key, key_size);
    return write_key(cache, &hashed, NULL, NULL, 0);
}

static oneflight_status open_for_writing(oneflight_cache *cache)
{
    if (!cache)
        return ONEFLIGHT_EINVAL;
    return of_store_closed(&cache->store) ? ONEFLIGHT_ECLOSED : ONEFLIGHT_OK;
}

oneflight_status oneflight_invalidate_tag(oneflight_cache *cache, const char *tag)
{
    oneflight_status status = of_tag_valid(tag) ? open_for_writing(cache) : ONEFLIGHT_EINVAL;
    if (status != ONEFLIGHT_OK)
        return status;
    struct of_store *store = &cache->store;
    uint64_t mark = of_tags_mark(&store->tags); /* so that new carriers cannot keep us here */
    for (uint64_t hash; of_tags_oldest(&store->tags, tag, mark, &hash);) {
        /* The shard's lock comes first in the order, so look again once we have it. */
        struct of_shard *shard = of_store_shard(store, hash);
        struct of_debris debris = {0};
        of_lock(&shard->lock);
        struct of_tagset *carried = of_tags_oldest(&store->tags, tag, mark, &hash);
        if (carried && of_store_shard(store, hash) == shard) {
            if (carried->load)
                of_flight_beat_locked(carried->load, shard);
            else
                of_store_remove_locked(store, shard, carried->entry, hash,
                                       ONEFLIGHT_REMOVAL_INVALIDATED, &debris);
        }
        of_unlock(&shard->lock);
        finish_write(cache, &debris);
    }
    return ONEFLIGHT_OK;
}

oneflight_status oneflight_clear(oneflight_cache *cache)
{
    oneflight_status status = open_for_writing(cache);
    for (size_t i = 0; status == ONEFLIGHT_OK && i < OF_SHARDS; i++) {
        struct of_shard *shard = &cache->store.shards[i];
        struct of_debris debris = {0};
        of_lock(&shard->lock);
        OF_LIST_EACH (link, &cache->tower.registries[i].listed) {
            oneflight_load *flight = OF_CONTAINER(link, oneflight_load, link);
            if (!oneflight_load_beaten(flight))
                of_flight_beat_locked(flight, shard);
        }
        of_store_clear_locked(&cache->store, shard, &debris);
        of_unlock(&shard->lock);
        of_store_dispose(&cache->store, &debris);
    }
    return status;
}

oneflight_status oneflight_resize(oneflight_cache *cache, size_t max_entries, size_t max_bytes)
{
    oneflight_status status = open_for_writing(cache);
    if (status == ONEFLIGHT_OK)
        of_store_resize(&cache->store, max_entries, max_bytes);
    return status;
}
