/*
 * The blocking get of one key. A plain miss goes through these steps:
 *
 *   1. hit.h            The lookup without a lock finds nothing.
 *   2. decide.c         It locks the shard, looks again, and leads a flight (flight/lead.c).
 *   3. flight/run.c     It calls the loader.
 *   4. flight/finish.c  It locks the shard again, and ends the flight.
 *   5. flight/commit.c  It dates the value and stores it (store/store.c), evicting another.
 */
#include "cache/arguments.h"
#include "cache/drive.h"
#include "cache/report.h"

/* `request` is NULL for a plain oneflight_get. */
OF_NOINLINE static oneflight_status get_slowly(oneflight_cache *cache,
                                               const oneflight_request *request,
                                               const struct of_key *key, struct of_found found,
                                               oneflight_result *result)
{
    static const oneflight_request plain = ONEFLIGHT_REQUEST_INIT;
    struct of_waiter waiter;
    struct of_get get = {cache, request ? request : &plain, *key, OF_BLOCKING, &waiter, result,
                         NULL};
    of_waiter_init(&waiter, NULL, NULL);
    if (!found.entry || !of_try_hit(&get, found))
        of_drive(&get);
    return result->status;
}

/* For a cache that is not in its ordinary state. A recording must not slow its hits by much. */
OF_NOINLINE OF_FLATTEN static oneflight_status get_and_report(oneflight_cache *cache,
                                                              const oneflight_request *request,
                                                              const struct of_key *key,
                                                              oneflight_result *result)
{
    struct of_store *store = &cache->store;
    struct of_reader *reader = of_own_reader;
    struct of_found found = of_first_look(store, reader, key);
    if (of_hit_quickly(store, reader, found, result)) {
        of_report_hit(store, key->data, key->size, result->size, 0);
        return ONEFLIGHT_OK;
    }
    if (!of_observed(store))
        return get_slowly(cache, request, key, found, result);
    int64_t began = of_now(&store->clock);
    get_slowly(cache, request, key, found, result);
    of_report_get(store, key->data, key->size, result, began, 0);
    return result->status;
}

OF_INLINE oneflight_status get_blocking(oneflight_cache *cache, const oneflight_request *request,
                                        const void *data, size_t size, oneflight_result *result)
{
    struct of_key key = of_store_key(&cache->store, data, size);
    struct of_reader *reader = of_reader();
    if (!of_is_ordinary(&cache->store, reader)) {
        struct of_key escaping = key;
        return get_and_report(cache, request, &escaping, result);
    }
    struct of_found found = of_lookup(&cache->store, reader, &key);
    if (of_likely(of_hit_quickly(&cache->store, reader, found, result)))
        return ONEFLIGHT_OK;
    struct of_key escaping = key; /* so that a hit can keep the key in registers */
    return get_slowly(cache, request, &escaping, found, result);
}

OF_FLATTEN oneflight_status oneflight_get(oneflight_cache *cache, const void *key, size_t key_size,
                                          oneflight_result *result)
{
    if (of_unlikely(!cache || !result || !of_key_valid(key, key_size)))
        return of_result_bare(result, ONEFLIGHT_EINVAL, ONEFLIGHT_SOURCE_NONE);
    return get_blocking(cache, NULL, key, key_size, result);
}

OF_FLATTEN oneflight_status oneflight_get_with(oneflight_cache *cache,
                                               const oneflight_request *given,
                                               oneflight_result *result)
{
    oneflight_request copy;
    const oneflight_request *request = of_request_read(given, &copy);
    if (of_unlikely(!cache || !result || !request))
        return of_result_bare(result, ONEFLIGHT_EINVAL, ONEFLIGHT_SOURCE_NONE);
    return get_blocking(cache, request, request->key, request->key_size, result);
}
