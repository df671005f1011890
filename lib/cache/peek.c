/* Looking without loading. */
#include "cache/arguments.h"
#include "cache/enter.h"
#include "cache/hit.h"
#include "cache/report.h"

/* Whether what was found is an unexpired value. If so, it goes to the result. */
static bool answer_look(struct of_store *store, struct of_found found, bool uses,
                        struct of_judgement reading, oneflight_result *result)
{
    if (!of_is_value(found.entry))
        return false;
    struct of_outcome outcome = {.value = found.entry, .expires_at = reading.expires_at};
    int64_t now = reading.now;
    if (now >= outcome.expires_at ||
        (uses ? !of_use(store, found.entry, now) : of_is_idle(found.entry, now)))
        return false;
    if (uses)
        of_deliver_hit(store, &outcome, found.pin, true, result);
    else
        of_result_fill(result, &outcome, ONEFLIGHT_SOURCE_HIT, found.pin, &store->allocator);
    return true;
}

/* A value that is being replaced seems idle to a lookup without the lock. */
static bool look_under_lock(struct of_store *store, const struct of_key *key, bool uses,
                            oneflight_result *result)
{
    int64_t now = of_now(&store->clock);
    struct of_shard *shard = of_lock_slot(store, key->slot);
    struct of_found found = {of_shard_find(shard, key), NULL};
    bool present =
        found.entry &&
        answer_look(store, found, uses, (struct of_judgement){of_expiry(found.entry), now}, result);
    if (present)
        of_entry_retain(found.entry);
    of_unlock_shard(shard);
    return present;
}

static oneflight_status look_at_key(struct of_store *store, const void *data, size_t size,
                                    bool uses, oneflight_result *result)
{
    struct of_key key = of_store_key(store, data, size);
    struct of_reader *reader = of_reader();
    struct of_found found =
        reader ? of_lookup(store, reader, &key) : of_lookup_in_full(store, NULL, &key);
    if ((uses && of_hit_quickly(store, reader, found, result)) ||
        (found.entry &&
         answer_look(store, found, uses, of_read_expiry(store, found.entry), result)))
        return ONEFLIGHT_OK;
    bool seemed_idle = found.entry && found.entry->flags & OF_IDLE_AT;
    of_found_release(store, found);
    if (seemed_idle && look_under_lock(store, &key, uses, result))
        return ONEFLIGHT_OK;
    if (uses)
        of_count(&store->counters, reader, OF_NOT_PRESENT);
    return of_result_bare(result, ONEFLIGHT_NOT_FOUND, ONEFLIGHT_SOURCE_NONE);
}

/* For a cache that is not in its ordinary state. */
OF_NOINLINE static oneflight_status look_and_report(oneflight_cache *cache, const void *key,
                                                    size_t key_size, bool uses,
                                                    oneflight_result *result)
{
    struct of_store *store = &cache->store;
    bool reports = uses && of_observed(store);
    oneflight_status status = of_cache_enter(cache);
    status = status == ONEFLIGHT_OK ? look_at_key(store, key, key_size, uses, result)
                                    : of_result_bare(result, status, ONEFLIGHT_SOURCE_NONE);
    if (reports && status == ONEFLIGHT_OK)
        of_report_hit(store, key, key_size, result->size, OF_EVENT_NO_LOAD);
    else if (reports)
        of_report_get(store, key, key_size, result, of_now(&store->clock), OF_EVENT_NO_LOAD);
    return status;
}

OF_INLINE oneflight_status look(oneflight_cache *cache, const void *key, size_t key_size, bool uses,
                                oneflight_result *result)
{
    if (!cache || !result || !of_key_valid(key, key_size))
        return of_result_bare(result, ONEFLIGHT_EINVAL, ONEFLIGHT_SOURCE_NONE);
    if (of_unlikely(of_atomic_load(&cache->store.state, acquire) != OF_OPEN))
        return look_and_report(cache, key, key_size, uses, result);
    return look_at_key(&cache->store, key, key_size, uses, result);
}

oneflight_status oneflight_peek(oneflight_cache *cache, const void *key, size_t key_size,
                                oneflight_result *result)
{
    return look(cache, key, key_size, false, result);
}

oneflight_status oneflight_get_if_present(oneflight_cache *cache, const void *key, size_t key_size,
                                          oneflight_result *result)
{
    return look(cache, key, key_size, true, result);
}
