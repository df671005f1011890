/* Setting and touching values, and changing the limits. */
#include "cache/arguments.h"
#include "cache/invalidate.h"
#include "flight/result.h"
#include "store/observe.h"
#include "sys/callout.h"

/* One call of oneflight_set or its kin. */
struct setting {
    oneflight_cache *cache;
    const oneflight_request *request;
    struct of_key key;
    /* The new value. It is NULL if the value is not to be stored, and once the store has it. */
    struct of_entry *entry;
    bool too_large;
    int64_t now;
    int64_t expires_at; /* of the new value, once the store has it */
    struct of_change change;
};

/* Whether the request's condition, if it has one, holds for the key's entry. */
static bool condition_holds(const oneflight_request *request, struct of_entry *old, int64_t now)
{
    if (request->if_same)
        return of_servable(old, 0, now) &&
               of_entry_original(old) == of_entry_original(of_result_value(request->if_same));
    return !(request->flags & ONEFLIGHT_IF_ABSENT) || !of_servable(old, 0, now);
}

/* The entry is already dated, and adding a field would unset those times. */
static bool make_room_for_tags(const oneflight_allocator *allocator, struct of_entry **entry)
{
    int64_t idle_at = of_entry_time(*entry, OF_IDLE_AT);
    int64_t refresh_at = of_entry_time(*entry, OF_REFRESH_AT);
    if (!of_entry_add_fields(allocator, entry, OF_TAGS))
        return false;
    of_entry_set_time(*entry, OF_IDLE_AT, idle_at);
    of_entry_set_time(*entry, OF_REFRESH_AT, refresh_at);
    return true;
}

/* Stores the value with the request's tags. If the request names none, the value takes over those
 * of the old entry, so that writing a row through does not hide it from its tags. */
static enum of_put store_with_tags(struct setting *setting, struct of_shard *shard,
                                   struct of_entry *old) OF_REQUIRES(of_shard_lock)
{
    struct of_store *store = &setting->cache->store;
    const oneflight_request *request = setting->request;
    if (request->tag_count) {
        struct of_tag_sources named = {.names = request->tags, .name_count = request->tag_count};
        return of_store_put_named(store, shard, &setting->key, setting->entry, &named, UINT64_MAX,
                                  setting->now, &setting->change);
    }
    struct of_tagset *kept = old ? of_entry_tags(old) : NULL;
    if (kept && setting->now >= of_dead_at(store, old))
        kept = NULL; /* the result must not depend on whether a sweep has come by */
    if (kept && !make_room_for_tags(&store->allocator, &setting->entry))
        return OF_PUT_NO_MEMORY;
    return of_store_put(store, shard, &setting->key, setting->entry, old, kept, setting->now,
                        &setting->change);
}

/* Leaves the key with the new value, or with nothing if that cannot be stored. */
static oneflight_status write_key(struct setting *setting, struct of_shard *shard)
    OF_REQUIRES(of_shard_lock)
{
    struct of_store *store = &setting->cache->store;
    const oneflight_request *request = setting->request;
    if (of_store_closed(store))
        return ONEFLIGHT_ECLOSED;
    struct of_entry *old = of_shard_find(shard, &setting->key);
    if (request->flags || request->if_same) {
        /* Another thread may have expired the old value since the clock was read. By that earlier
         * time it would still seem fresh, so the clock is read again under the lock. */
        int64_t now = of_now(&store->clock);
        if (!condition_holds(request, old, now))
            return ONEFLIGHT_ECONFLICT;
        if (setting->entry && request->flags & ONEFLIGHT_KEEP_TTL && of_servable(old, 0, now))
            of_life_inherit(setting->entry, old);
    }
    of_overtake(setting->cache, shard, &setting->key);
    shard->counts[OF_TOO_LARGE] += setting->too_large;
    enum of_put put = setting->entry ? store_with_tags(setting, shard, old) : OF_PUT_TOO_LARGE;
    if (put == OF_PUT_STORED) {
        setting->expires_at = of_expiry(setting->entry);
        setting->entry = NULL;
    } else if (old) {
        of_store_remove(store, shard, old,
                        request->ttl < 0
                            ? ONEFLIGHT_REMOVAL_INVALIDATED
                            : of_removal_at(old, ONEFLIGHT_REMOVAL_REPLACED, setting->now),
                        &setting->change);
    }
    return put == OF_PUT_NO_MEMORY ? ONEFLIGHT_ENOMEM : ONEFLIGHT_OK;
}

static bool can_be_set(const oneflight_request *request, const struct of_value *value)
{
    if (!request || (!value->data && value->size))
        return false;
    return !request->if_same ||
           (!(request->flags & ONEFLIGHT_IF_ABSENT) && of_result_value(request->if_same));
}

/* Offers the set to the write hook, which may refuse it or shorten *ttl. */
static oneflight_status announce_set(oneflight_cache *cache, const oneflight_request *request,
                                     oneflight_duration *ttl)
{
    oneflight_write write = of_write_of_key(
        request->flags || request->if_same ? ONEFLIGHT_WRITE_AMEND : ONEFLIGHT_WRITE_SET,
        request->key, request->key_size);
    oneflight_status status = of_announce_write(cache, &write);
    *ttl = of_earlier(of_effective_ttl(&cache->store.options, request->ttl), write.max_ttl);
    return status;
}

static void report_set(const struct setting *setting, const struct of_value *value,
                       oneflight_status status, bool stored, oneflight_duration ttl)
{
    const oneflight_request *request = setting->request;
    of_report(&setting->cache->store,
              &(struct of_event){.kind = OF_EVENT_SET,
                                 .flags = stored ? OF_EVENT_STORED : 0,
                                 .status = status,
                                 .key = request->key,
                                 .key_size = request->key_size,
                                 .size = value->is_object ? value->weight : value->size,
                                 .is_object = value->is_object,
                                 .time = setting->now,
                                 .ttl = stored ? of_time_until(setting->expires_at, setting->now)
                                               : of_later(ttl, 0),
                                 .tags = request->tags,
                                 .tag_count = request->tag_count});
}

/* `request` is NULL if it was not valid. Takes an object whatever happens. */
static oneflight_status set_value(oneflight_cache *cache, const oneflight_request *request,
                                  const struct of_value *value)
{
    oneflight_status status = can_be_set(request, value) ? of_cache_enter(cache) : ONEFLIGHT_EINVAL;
    oneflight_duration ttl = 0;
    if (status == ONEFLIGHT_OK)
        status = announce_set(cache, request, &ttl);
    if (status != ONEFLIGHT_OK) {
        of_callout(value->destroy, value->object);
        return status;
    }
    struct of_store *store = &cache->store;
    struct setting setting = {.cache = cache,
                              .request = request,
                              .key = of_store_key(store, request->key, request->key_size)};
    size_t charge = of_charge(request->key_size, value->is_object ? value->weight : value->size,
                              of_names_charge(request->tags, request->tag_count));
    setting.too_large = ttl > 0 && !of_store_admits(store, charge);
    bool wanted = ttl > 0 && !setting.too_large;
    unsigned fields = store->value_fields | (request->tag_count ? OF_TAGS : 0U);
    if (wanted)
        setting.entry = of_entry_new(&store->allocator, &setting.key, value, fields);
    bool made = setting.entry != NULL;
    setting.now = of_now(&store->clock);
    if (made) {
        of_life_begin(store, setting.entry, setting.key.hash,
                      &(struct of_life){setting.now, ttl, INT64_MIN});
        of_idle_begin(store, setting.entry, setting.now);
    }

    struct of_shard *shard = of_lock_slot(store, setting.key.slot);
    status = write_key(&setting, shard);
    of_unlock_shard(shard);
    of_change_finish(store, &setting.change);
    if (status == ONEFLIGHT_OK && wanted && !made)
        status = ONEFLIGHT_ENOMEM;
    if (of_observed(store) && (status == ONEFLIGHT_OK || status == ONEFLIGHT_ENOMEM))
        report_set(&setting, value, status, made && !setting.entry, ttl);
    if (made)
        of_entry_release(&store->allocator, setting.entry);
    else
        of_callout(value->destroy, value->object);
    return status;
}

static oneflight_status set_plainly(oneflight_cache *cache, const void *key, size_t key_size,
                                    const struct of_value *value, oneflight_duration ttl)
{
    oneflight_request request = {.key = key, .key_size = key_size, .ttl = ttl};
    return set_value(cache, of_key_valid(key, key_size) ? &request : NULL, value);
}

static struct of_value object_value(void *object, size_t weight, oneflight_destructor *destroy)
{
    return (struct of_value){
        .is_object = true, .object = object, .weight = weight, .destroy = destroy};
}

oneflight_status oneflight_set(oneflight_cache *cache, const void *key, size_t key_size,
                               const void *data, size_t size, oneflight_duration ttl)
{
    return set_plainly(cache, key, key_size, &(struct of_value){.data = data, .size = size}, ttl);
}

oneflight_status oneflight_set_object(oneflight_cache *cache, const void *key, size_t key_size,
                                      void *object, size_t weight, oneflight_destructor *destroy,
                                      oneflight_duration ttl)
{
    struct of_value value = object_value(object, weight, destroy);
    return set_plainly(cache, key, key_size, &value, ttl);
}

oneflight_status oneflight_set_with(oneflight_cache *cache, const oneflight_request *request,
                                    const void *data, size_t size)
{
    oneflight_request copy;
    return set_value(cache, of_request_copy(request, &copy),
                     &(struct of_value){.data = data, .size = size});
}

oneflight_status oneflight_set_object_with(oneflight_cache *cache, const oneflight_request *request,
                                           void *object, size_t weight,
                                           oneflight_destructor *destroy)
{
    oneflight_request copy;
    struct of_value value = object_value(object, weight, destroy);
    return set_value(cache, of_request_copy(request, &copy), &value);
}

oneflight_status oneflight_touch(oneflight_cache *cache, const void *data, size_t size,
                                 oneflight_duration ttl)
{
    oneflight_status status =
        of_key_valid(data, size) && ttl >= 0 ? of_cache_enter(cache) : ONEFLIGHT_EINVAL;
    oneflight_write write = of_write_of_key(ONEFLIGHT_WRITE_AMEND, data, size);
    if (status == ONEFLIGHT_OK)
        status = of_announce_write(cache, &write);
    if (status != ONEFLIGHT_OK)
        return status;
    struct of_store *store = &cache->store;
    struct of_key key = of_store_key(store, data, size);
    struct of_change change = {0};
    struct of_shard *shard = of_lock_slot(store, key.slot);
    int64_t now = of_now(&store->clock); /* under the lock, for the reason in write_key */
    struct of_entry *entry = of_shard_find(shard, &key);
    if (of_servable(entry, 0, now) && of_use(store, entry, now)) {
        of_life_restart(store, entry, key.hash, of_effective_ttl(&store->options, ttl), now);
        of_store_reschedule(store, shard, entry, &change);
    } else {
        status = ONEFLIGHT_NOT_FOUND;
    }
    of_unlock_shard(shard);
    of_change_finish(store, &change);
    if (of_observed(store)) /* even without a value, since a larger cache might have had one */
        of_report(store,
                  &(struct of_event){.kind = OF_EVENT_TOUCH,
                                     .key = data,
                                     .key_size = size,
                                     .time = now,
                                     .ttl = of_later(of_effective_ttl(&store->options, ttl), 0)});
    return status;
}

oneflight_status oneflight_resize(oneflight_cache *cache, size_t max_entries, size_t max_bytes)
{
    oneflight_status status = of_cache_enter(cache);
    if (status != ONEFLIGHT_OK)
        return status;
    of_report_now(&cache->store, OF_EVENT_RESIZE, 0, NULL, 0, max_entries);
    of_report_now(&cache->store, OF_EVENT_RESIZE, OF_EVENT_BYTES, NULL, 0, max_bytes);
    of_store_resize(&cache->store, max_entries, max_bytes);
    return ONEFLIGHT_OK;
}
