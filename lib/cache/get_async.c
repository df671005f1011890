/* oneflight_get_async: a get whose waiter is on the heap, and calls back when it is answered. */
#include "cache/arguments.h"
#include "cache/decide.h"
#include "cache/drive.h"
#include "cache/report.h"
#include "cache/saved_request.h"
#include "flight/wait.h"
#include "sys/callout.h"
#include "sys/unwind.h"

struct async {
    struct of_waiter waiter;
    oneflight_cache *cache;
    oneflight_callback *callback;
    void *context;
    /* A joiner may have to start over, when the program's request is gone. */
    oneflight_request *saved;
};

/* The callback of a nested get, while it runs on this thread. A loader that has returned PENDING
 * goes on in that callback, and still holds its permits, so the async gets that it makes from there
 * are nested as well. */
static OF_THREAD_LOCAL struct continuation {
    const struct of_gate *gate;
    unsigned callout_depth;
} continuation;

static bool continues_a_loader(struct of_line *line)
{
    return continuation.gate == line->gate && continuation.callout_depth == of_callouts.depth &&
           of_line_has_lent(line);
}

/* The cache must still be alive: this is within the get, or a reference to a flight is held. */
static void discard_async(void *argument)
{
    struct async *async = argument;
    const oneflight_allocator *allocator = &async->cache->store.allocator;
    of_waiter_abandon(&async->waiter);
    of_request_discard(allocator, async->saved);
    of_deallocate(allocator, async, sizeof *async);
}

/* Takes the get as far as it goes without waiting. False if it has been left to its waiter's
 * `notify`, which may have freed it already. */
static bool advance_async(struct async *async, struct of_get *get)
{
    struct of_waiter *waiter = &async->waiter;
    while (!of_drive(get)) {
        if (waiter->doubts && !waiter->impatient && !async->saved)
            async->saved = of_request_save(&get->cache->store.allocator, get->request);
        of_result_bare(get->result, ONEFLIGHT_PENDING, waiter->source);
        of_waiter_watch(waiter, false);
        if (of_waiter_arm(waiter))
            return false;
    }
    return true;
}

static bool resume_async(struct async *async, oneflight_result *result)
{
    if (async->waiter.outcome.status != OF_START_OVER || !async->saved) {
        if (of_waiter_collect(&async->waiter, result) == OF_START_OVER)
            of_refuse(async->cache, ONEFLIGHT_ENOMEM, result);
        return true;
    }
    const oneflight_request *request = async->saved;
    struct of_get get = {.cache = async->cache,
                         .request = request,
                         .key = of_store_key(&async->cache->store, request->key, request->key_size),
                         .kind = OF_ASYNC,
                         .waiter = &async->waiter,
                         .result = result};
    return advance_async(async, &get);
}

static void notify_async(struct of_waiter *waiter)
{
    struct async *async = OF_CONTAINER(waiter, struct async, waiter);
    oneflight_load *flight = waiter->flight;
    oneflight_result result;
    of_flight_retain(flight); /* so that oneflight_free waits for the callback */
    if (resume_async(async, &result)) {
        oneflight_callback *callback = async->callback;
        void *context = async->context;
        const struct of_gate *gate = waiter->nested ? flight->loads->line.gate : NULL;
        struct continuation outer = continuation;
        discard_async(async);
        of_callout_begin();
        continuation = (struct continuation){gate, of_callouts.depth};
        callback(&result, context);
        continuation = outer;
        of_callout_end();
    }
    of_flight_release(flight);
}

OF_NOINLINE static oneflight_status get_async_slowly(struct of_get *get, struct of_found found,
                                                     oneflight_callback *callback, void *context)
{
    oneflight_cache *cache = get->cache;
    oneflight_result *result = get->result;
    if (of_try_hit(get, found))
        return result->status;
    if (of_store_closed(&cache->store))
        return of_refuse(cache, ONEFLIGHT_ECLOSED, result);
    /* With no thread asleep on its behalf, only the timer can end an overdue wait. */
    struct async *async = of_loads_start_timer(&cache->loads)
                              ? of_allocate(&cache->store.allocator, sizeof *async)
                              : NULL;
    if (!async)
        return of_refuse(cache, ONEFLIGHT_ENOMEM, result);
    async->cache = cache;
    async->callback = callback;
    async->context = context;
    async->saved = NULL;
    get->waiter = &async->waiter;
    of_waiter_init(get->waiter, notify_async, get->request->queue);
    async->waiter.nested = continues_a_loader(&cache->loads.line);
    bool done;
    of_result_unwound(result);
    OF_CLEANUP_PUSH(discard_async, async);
    done = advance_async(async, get);
    OF_CLEANUP_POP(done);
    return done ? result->status : ONEFLIGHT_PENDING;
}

/* For a cache that is not in its ordinary state. */
OF_NOINLINE static oneflight_status
get_async_and_report(struct of_get *get, oneflight_callback *callback, void *context)
{
    struct of_store *store = &get->cache->store;
    struct of_found found = of_first_look(store, of_own_reader, &get->key);
    if (of_hit_quickly(store, of_own_reader, found, get->result)) {
        of_report_hit(store, get->key.data, get->key.size, get->result->size, 0);
        return ONEFLIGHT_OK;
    }
    struct of_async_report *report =
        of_observed(store) ? of_async_report_new(store, get->request, callback, context) : NULL;
    if (!report)
        return get_async_slowly(get, found, callback, context);
    oneflight_status status;
    OF_CLEANUP_PUSH(of_async_report_free, report);
    status = get_async_slowly(get, found, of_async_report_callback, report);
    OF_CLEANUP_POP(false);
    if (status != ONEFLIGHT_PENDING)
        of_async_report_finish(report, get->result);
    return status;
}

OF_FLATTEN oneflight_status oneflight_get_async(oneflight_cache *cache,
                                                const oneflight_request *given,
                                                oneflight_result *result,
                                                oneflight_callback *callback, void *context)
{
    oneflight_request copy;
    const oneflight_request *request = of_request_read(given, &copy);
    if (of_unlikely(!cache || !result || !request || !callback ||
                    request->flags & ONEFLIGHT_LOAD_WITHIN_CALL))
        return of_result_bare(result, ONEFLIGHT_EINVAL, ONEFLIGHT_SOURCE_NONE);
    struct of_key key = of_store_key(&cache->store, request->key, request->key_size);
    struct of_reader *reader = of_reader();
    if (!of_is_ordinary(&cache->store, reader))
        return get_async_and_report(
            &(struct of_get){cache, request, key, OF_ASYNC, NULL, result, NULL}, callback, context);
    struct of_found found = of_lookup(&cache->store, reader, &key);
    if (of_likely(of_hit_quickly(&cache->store, reader, found, result)))
        return ONEFLIGHT_OK;
    struct of_get get = {cache, request, key, OF_ASYNC, NULL, result, NULL};
    return get_async_slowly(&get, found, callback, context);
}
