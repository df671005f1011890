/*
 * The blocking get of one key. A miss goes through these steps:
 *
 *   1. hit.h            The lookup without a lock finds nothing.
 *   2. decide.c         It locks the shard, looks again, and leads a flight (flight/lead.c).
 *   3. flight/run.c     It calls the loader.
 *   4. flight/finish.c  It locks the shard again, and ends the flight.
 *   5. flight/commit.c  It dates the value and stores it (store/store.c), evicting another.
 *
 * Most misses are PLAIN. The key has no entry and no flight; the request has no input, tags,
 * timeout, token or flags; and the cache has no interceptor, and a permit if one is needed. The
 * functions of those steps are told so by a constant, `plain`, and the compiler makes a second copy
 * of them without the tests that this settles. Wherever that copy meets something else after all,
 * such as a joiner, it lets go of the lock and has the general copy take the same step.
 */
#include "cache/arguments.h"
#include "cache/decide.h"
#include "cache/drive.h"
#include "cache/report.h"
#include "flight/nesting.h"
#include "flight/wait.h"

/* `request` is NULL for oneflight_get, here and below. */
OF_NOINLINE OF_FLATTEN static oneflight_status
get_slowly(oneflight_cache *cache, const oneflight_request *request, const struct of_key *key,
           struct of_found found, oneflight_result *result)
{
    static const oneflight_request defaults = ONEFLIGHT_REQUEST_INIT;
    struct of_waiter waiter;
    struct of_get get = {cache, request ? request : &defaults, *key, OF_BLOCKING, &waiter, result,
                         NULL};
    of_waiter_init(&waiter, NULL, NULL);
    if (!found.entry || !of_try_hit(&get, found))
        of_drive(&get);
    return result->status;
}

/* For a key that has no entry, in a cache that is in its ordinary state. */
OF_NOINLINE static oneflight_status get_absent(oneflight_cache *cache,
                                               const oneflight_request *given,
                                               const struct of_key *key, oneflight_result *result)
{
    bool is_plain = cache->loads.line.allows_plain_misses && !of_calls;
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    if (given) {
        is_plain = is_plain && !given->input_size && !given->input_retain && !given->tag_count &&
                   !given->cancel && given->timeout == ONEFLIGHT_FOREVER && !given->flags;
        request.loader = given->loader;
        request.loader_context = given->loader_context;
        request.ttl = given->ttl;
        request.exception_guard = given->exception_guard;
    }
    oneflight_load *led = of_likely(is_plain) ? of_decide_plain(cache, &request, key) : NULL;
    if (of_unlikely(!led))
        return get_slowly(cache, given, key, (struct of_found){NULL, NULL}, result);
    of_flight_load_plain(led, result);
    return result->status;
}

/* For a cache that is not in its ordinary state. A recording must not slow its hits by much. */
OF_NOINLINE OF_FLATTEN static oneflight_status get_and_report(oneflight_cache *cache,
                                                              const oneflight_request *request,
                                                              const void *data, size_t size,
                                                              oneflight_result *result)
{
    struct of_store *store = &cache->store;
    struct of_reader *reader = of_reader();
    const struct of_key hashed = of_store_key(store, data, size), *key = &hashed;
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

/* For an entry that needs a closer look. The key is hashed again, so that the usual hit need not
 * save its hashes while it reads the clock. */
OF_NOINLINE static oneflight_status get_present(oneflight_cache *cache,
                                                const oneflight_request *request, const void *data,
                                                size_t size, struct of_found found,
                                                oneflight_result *result)
{
    struct of_key key = of_store_key(&cache->store, data, size);
    return get_slowly(cache, request, &key, found, result);
}

OF_INLINE oneflight_status answer_from(oneflight_cache *cache, const oneflight_request *request,
                                       struct of_reader *reader, const struct of_key *key,
                                       struct of_found found, oneflight_result *result)
{
    if (!found.entry) {
        struct of_key escaping = *key; /* so that a hit can keep the key in registers */
        return get_absent(cache, request, &escaping, result);
    }
    if (of_likely(of_hit_quickly(&cache->store, reader, found, result)))
        return ONEFLIGHT_OK;
    return get_present(cache, request, key->data, key->size, found, result);
}

OF_NOINLINE static oneflight_status get_by_full_lookup(oneflight_cache *cache,
                                                       const oneflight_request *request,
                                                       const struct of_key *key,
                                                       oneflight_result *result)
{
    struct of_reader *reader = of_own_reader;
    return answer_from(cache, request, reader, key, of_lookup_in_full(&cache->store, reader, key),
                       result);
}

OF_INLINE oneflight_status get_blocking(oneflight_cache *cache, const oneflight_request *request,
                                        const void *data, size_t size, oneflight_result *result)
{
    struct of_reader *reader = of_own_reader;
    if (!of_is_ordinary(&cache->store, reader))
        return get_and_report(cache, request, data, size, result);
    struct of_key key = of_store_key(&cache->store, data, size);
    struct of_found found;
    if (of_likely(of_lookup_quickly(&cache->store, reader, &key, &found)))
        return answer_from(cache, request, reader, &key, found, result);
    struct of_key escaping = key;
    return get_by_full_lookup(cache, request, &escaping, result);
}

OF_NOINLINE OF_FLATTEN static oneflight_status
get_any_key(oneflight_cache *cache, const void *key, size_t key_size, oneflight_result *result)
{
    if (of_unlikely(!cache || !result || !of_key_valid(key, key_size)))
        return of_result_bare(result, ONEFLIGHT_EINVAL, ONEFLIGHT_SOURCE_NONE);
    return get_blocking(cache, NULL, key, key_size, result);
}

OF_FLATTEN oneflight_status oneflight_get(oneflight_cache *cache, const void *key, size_t key_size,
                                          oneflight_result *result)
{
    /* The copy for short keys makes no call to hash or compare them, and so saves fewer registers.
     */
    if (of_likely(cache) && of_likely(of_is_two_words(key_size)) && of_likely(key) &&
        of_likely(result))
        return get_blocking(cache, NULL, key, key_size, result);
    return get_any_key(cache, key, key_size, result);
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
