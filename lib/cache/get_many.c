/* oneflight_get_many: decides every key, then starts the loads, then waits for each in turn. Since
 * the clock judges a waiter's timeout, the order of the waits does not affect their outcomes. */
#include "cache/arguments.h"
#include "cache/decide.h"
#include "flight/frame.h"
#include "flight/start.h"

struct member {
    struct of_waiter waiter;
    oneflight_load *unstarted; /* led by this request, and still in our hands */
};

struct many {
    oneflight_cache *cache;
    const oneflight_request *requests;
    oneflight_result *results;
    size_t count;
    struct member *members; /* NULL until the first miss */
    struct of_group refreshes;
    struct of_postponed postponed;
};

static const oneflight_request *given_at(const oneflight_request *requests, size_t index)
{
    return (const void *)((const char *)requests + index * requests->struct_size);
}

static bool all_valid(const oneflight_request *requests, size_t count)
{
    oneflight_request copy;
    if (!of_request_read(requests, &copy) || requests->struct_size % _Alignof(oneflight_request))
        return false;
    for (size_t i = 1; i < count; i++) {
        const oneflight_request *given = given_at(requests, i);
        if (given->struct_size != requests->struct_size || !of_request_read(given, &copy))
            return false;
    }
    return true;
}

static bool ensure_members(struct many *many)
{
    if (!many->members && many->count <= OF_MAX_BLOCK / sizeof(struct member)) {
        size_t size = many->count * sizeof(struct member);
        many->members = of_allocate(&many->cache->store.allocator, size);
        if (many->members)
            memset(many->members, 0, size);
    }
    return many->members != NULL;
}

static void free_members(struct many *many)
{
    if (many->members)
        of_deallocate(&many->cache->store.allocator, many->members,
                      many->count * sizeof(struct member));
}

static void decide_one(struct many *many, size_t index)
{
    struct of_store *store = &many->cache->store;
    oneflight_result *result = &many->results[index];
    oneflight_request copy;
    const oneflight_request *request = of_request_read(given_at(many->requests, index), &copy);
    struct of_get get = {many->cache, request, of_store_key(store, request->key, request->key_size),
                         OF_MANY, &many->refreshes};
    struct of_found found = of_first_look(store, &get.key);
    if (of_hit_quickly(store, found, result) || of_hit(&get, found, result))
        return;
    if (ensure_members(many))
        many->members[index].unstarted = of_decide(&get, &many->members[index].waiter, result);
    else
        of_result_bare(result, ONEFLIGHT_ENOMEM, ONEFLIGHT_SOURCE_NONE);
}

static struct of_task *take_task(struct member *member)
{
    struct of_task *task = &member->unstarted->task;
    member->unstarted = NULL;
    return task;
}

/* Starts what has been led so far. A loader that runs here may come back in through
 * start_elsewhere.
 */
static void start_all(struct many *many, enum of_departure departure)
{
    size_t count = many->members ? many->count : 0;
    struct of_group batch = {0};
    for (size_t i = 0; i < count; i++) {
        struct member *member = &many->members[i];
        if (member->unstarted && !member->unstarted->loader)
            of_group_add(&batch, take_task(member));
    }
    if (batch.first)
        of_flights_depart(batch.first, departure);
    for (size_t i = 0; i < count; i++)
        if (many->members[i].unstarted)
            of_flights_depart(take_task(&many->members[i]), departure);

    struct of_task *refreshes = many->refreshes.first;
    many->refreshes.first = NULL;
    if (refreshes)
        of_flights_depart(refreshes, departure == OF_ELSEWHERE ? OF_ELSEWHERE : OF_DETACHED);
}

static void start_elsewhere(struct of_postponed *postponed)
{
    start_all(OF_CONTAINER(postponed, struct many, postponed), OF_ELSEWHERE);
}

static void wait_for_all(struct many *many)
{
    for (size_t i = 0; i < many->count; i++)
        if (many->members[i].waiter.flight)
            of_waiter_watch(&many->members[i].waiter, false);
    for (size_t i = 0; i < many->count; i++)
        if (many->members[i].waiter.flight)
            of_waiter_wait(&many->members[i].waiter, &many->results[i]);
}

/* The thread was cancelled, or a loader threw. Others may have joined the loads that we led. */
static void unwound(void *argument)
{
    struct many *many = argument;
    start_all(many, OF_DETACHED);
    of_postponed = many->postponed.outer;
    for (size_t i = 0; i < many->count; i++) {
        if (many->members)
            of_waiter_abandon(&many->members[i].waiter);
        oneflight_release(&many->results[i]);
    }
    free_members(many);
}

static oneflight_status fill_all(oneflight_result *results, size_t count, oneflight_status status)
{
    for (size_t i = 0; results && i < count; i++)
        of_result_bare(&results[i], status, ONEFLIGHT_SOURCE_NONE);
    return status;
}

oneflight_status oneflight_get_many(oneflight_cache *cache, const oneflight_request *requests,
                                    size_t count, oneflight_result *results)
{
    if (!cache || (count && (!results || !all_valid(requests, count))))
        return fill_all(results, count, ONEFLIGHT_EINVAL);
    if (of_store_closed(&cache->store))
        return fill_all(results, count, ONEFLIGHT_ECLOSED);
    for (size_t i = 0; i < count; i++)
        of_result_unwound(&results[i]);

    struct many many = {
        cache, requests, results, count, NULL, {0}, {start_elsewhere, of_postponed}};
    pthread_cleanup_push(unwound, &many);
    of_postponed = &many.postponed;
    for (size_t i = 0; i < count; i++)
        decide_one(&many, i);
    start_all(&many, OF_FOR_CALLER);
    of_postponed = many.postponed.outer;
    if (many.members)
        wait_for_all(&many);
    pthread_cleanup_pop(0);
    free_members(&many);
    return ONEFLIGHT_OK;
}
