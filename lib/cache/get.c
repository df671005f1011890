/* Blocking and async gets of one key. */
#include "cache/arguments.h"
#include "cache/decide.h"
#include "flight/start.h"

OF_NOINLINE static oneflight_status miss(const struct of_get *get, oneflight_result *result)
{
    const oneflight_request *request = get->request;
    bool may_leave = request->timeout != ONEFLIGHT_FOREVER || request->cancel;
    struct of_waiter waiter;
    waiter.flight = NULL;
    waiter.callback = NULL;
    of_result_unwound(result);
    pthread_cleanup_push(of_waiter_abandon, &waiter);
    oneflight_load *led = of_decide(get, &waiter, result);
    if (led)
        of_flights_depart(&led->task, may_leave ? OF_FOR_CALLER : OF_CALLER_LOADS);
    if (waiter.flight) {
        of_waiter_watch(&waiter, true);
        of_waiter_wait(&waiter, result);
    }
    pthread_cleanup_pop(0);
    return result->status;
}

/* `request` is NULL for a plain oneflight_get. */
OF_NOINLINE static oneflight_status get_slowly(oneflight_cache *cache,
                                               const oneflight_request *request,
                                               const struct of_key *key, struct of_found found,
                                               oneflight_result *result)
{
    static const oneflight_request plain = ONEFLIGHT_REQUEST_INIT;
    struct of_get get = {cache, request ? request : &plain, *key, OF_BLOCKING, NULL};
    return of_hit(&get, found, result) ? result->status : miss(&get, result);
}

OF_INLINE oneflight_status get_blocking(oneflight_cache *cache, const oneflight_request *request,
                                        const void *data, size_t size, oneflight_result *result)
{
    struct of_key key = of_store_key(&cache->store, data, size);
    struct of_found found = of_first_look(&cache->store, &key);
    if (of_likely(of_hit_quickly(&cache->store, found, result)))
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

/* An async waiter that the get has not yet given up to its callback. */
struct unarmed {
    struct of_store *store;
    struct of_waiter *waiter;
};

static void discard_waiter(void *argument)
{
    const struct unarmed *unarmed = argument;
    if (unarmed->waiter->flight)
        of_waiter_abandon(unarmed->waiter);
    else
        of_deallocate(&unarmed->store->allocator, unarmed->waiter, sizeof *unarmed->waiter);
}

OF_NOINLINE static oneflight_status miss_async(const struct of_get *get, oneflight_result *result,
                                               oneflight_callback *callback, void *context)
{
    struct of_store *store = &get->cache->store;
    if (of_store_closed(store))
        return of_result_bare(result, ONEFLIGHT_ECLOSED, ONEFLIGHT_SOURCE_NONE);
    /* With no thread asleep on its behalf, only the timer can end an overdue wait. */
    struct of_waiter *waiter = of_ticker_ensure(&get->cache->tower.ticker)
                                   ? of_allocate(&store->allocator, sizeof *waiter)
                                   : NULL;
    if (!waiter)
        return of_result_bare(result, ONEFLIGHT_ENOMEM, ONEFLIGHT_SOURCE_NONE);
    *waiter =
        (struct of_waiter){.callback = callback, .context = context, .queue = get->request->queue};
    struct unarmed unarmed = {store, waiter};
    of_result_unwound(result);
    pthread_cleanup_push(discard_waiter, &unarmed);
    oneflight_load *led = of_decide(get, waiter, result);
    if (led)
        of_flights_depart(&led->task, OF_FOR_CALLER);
    pthread_cleanup_pop(0);
    if (!waiter->flight) {
        discard_waiter(&unarmed);
        return result->status;
    }
    of_waiter_watch(waiter, false);
    return of_waiter_arm(waiter, result);
}

OF_FLATTEN oneflight_status oneflight_get_async(oneflight_cache *cache,
                                                const oneflight_request *given,
                                                oneflight_result *result,
                                                oneflight_callback *callback, void *context)
{
    oneflight_request copy;
    const oneflight_request *request = of_request_read(given, &copy);
    if (of_unlikely(!cache || !result || !request || !callback))
        return of_result_bare(result, ONEFLIGHT_EINVAL, ONEFLIGHT_SOURCE_NONE);
    struct of_key key = of_store_key(&cache->store, request->key, request->key_size);
    struct of_found found = of_first_look(&cache->store, &key);
    if (of_likely(of_hit_quickly(&cache->store, found, result)))
        return ONEFLIGHT_OK;
    struct of_get get = {cache, request, key, OF_ASYNC, NULL};
    return of_hit(&get, found, result) ? result->status
                                       : miss_async(&get, result, callback, context);
}
