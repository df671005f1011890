/*
 * oneflight_get_many: decides every key, then starts the loads, then waits for each in turn. The
 * clock judges a waiter's timeout, so the order of the waits does not affect their outcomes. Gets
 * that have to start over do so together, in the next round.
 */
#include "cache/arguments.h"
#include "cache/decide.h"
#include "cache/drive.h"
#include "cache/report.h"
#include "flight/nesting.h"
#include "flight/run.h"
#include "flight/wait.h"
#include "sys/unwind.h"

#include <assert.h>

/* So many keys are looked up side by side, so that their cache misses overlap. */
enum { KEYS_AT_ONCE = 16 };

/* What a batch needs once it is not all plain hits. It is not on the stack, which a loader may
 * leave for another fiber's. */
struct pending {
    struct of_postponed postponed;
    /* Flights that it has led and not yet started. */
    struct of_group batched, singles, batched_refreshes;
    struct of_waiter waiters[];
};

struct many {
    struct of_get get; /* the one that is being driven */
    const oneflight_request *requests;
    oneflight_result *results;
    size_t count;
    struct pending *pending; /* NULL until it is needed */
};

static const oneflight_request *given_at(const oneflight_request *requests, size_t index)
{
    return (const void *)((const char *)requests + index * requests->struct_size);
}

static bool are_all_valid(const oneflight_request *requests, size_t count)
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

/* ---- Starting loads together ---- */

/* Starts what has been led so far. A loader that runs here may come back in through
 * start_elsewhere. */
static void start_postponed(struct pending *pending, enum of_where where)
{
    if (pending->batched.first)
        of_flights_start(of_group_take(&pending->batched), where);
    for (struct of_ticket *ticket; (ticket = pending->singles.first);) {
        pending->singles.first = ticket->sibling;
        ticket->sibling = NULL;
        of_flights_start(ticket, where);
    }
    if (pending->batched_refreshes.first)
        of_flights_start(of_group_take(&pending->batched_refreshes),
                         where == OF_ELSEWHERE ? OF_ELSEWHERE : OF_DETACHED);
}

static void start_elsewhere(struct of_postponed *postponed)
{
    start_postponed(OF_CONTAINER(postponed, struct pending, postponed), OF_ELSEWHERE);
}

static size_t pending_size(const struct many *many)
{
    return sizeof(struct pending) + many->count * sizeof(struct of_waiter);
}

/* A waiter that is all zeros is initialised, for a get that is not async. */
static bool ensure_pending(struct many *many)
{
    if (!many->pending && many->count <= OF_MAX_BLOCK / sizeof(struct of_waiter)) {
        many->pending = of_allocate_zeros(&many->get.cache->store.allocator, pending_size(many));
        if (many->pending) {
            many->pending->postponed.start = start_elsewhere;
            of_hlist_push(&of_postponed, &many->pending->postponed.link);
        }
    }
    return many->pending != NULL;
}

static void free_pending(struct many *many)
{
    if (!many->pending)
        return;
    of_hlist_remove(&many->pending->postponed.link);
    of_deallocate(&many->get.cache->store.allocator, many->pending, pending_size(many));
}

static void postpone_flight(struct of_get *get, oneflight_load *led)
{
    struct many *many = OF_CONTAINER(get, struct many, get);
    bool batched = of_flight_is_batched(led);
    if (!of_is_refresh(led)) {
        assert(many->pending); /* which holds the waiter of the get that leads it */
        of_group_add(batched ? &many->pending->batched : &many->pending->singles, &led->ticket);
    } else if (batched && ensure_pending(many)) {
        of_group_add(&many->pending->batched_refreshes, &led->ticket);
    } else {
        of_flights_start(&led->ticket, OF_DETACHED);
    }
}

/* ---- The gets ---- */

/* `copy` must last while the get is driven. */
static struct of_get *select_get(struct many *many, size_t index, oneflight_request *copy)
{
    struct of_get *get = &many->get;
    get->request = of_request_read(given_at(many->requests, index), copy);
    get->key = of_store_key(&get->cache->store, get->request->key, get->request->key_size);
    get->waiter = many->pending ? &many->pending->waiters[index] : NULL;
    get->result = &many->results[index];
    return get;
}

OF_NOINLINE static void get_one_slowly(struct many *many, size_t index, struct of_found found)
{
    oneflight_request copy;
    struct of_get *get = select_get(many, index, &copy);
    of_result_unwound(get->result);
    if (of_try_hit(get, found))
        return;
    if (!ensure_pending(many)) {
        of_refuse(get->cache, ONEFLIGHT_ENOMEM, get->result);
        return;
    }
    get->waiter = &many->pending->waiters[index];
    of_drive(get);
}

/* The key comes at the same place in every size of a request. */
OF_FLATTEN static void look_up_some(struct many *many, size_t first, size_t count)
{
    struct of_store *store = &many->get.cache->store;
    struct of_reader *reader = of_reader();
    struct of_key keys[KEYS_AT_ONCE];
    for (size_t i = 0; i < count; i++) {
        const oneflight_request *given = given_at(many->requests, first + i);
        keys[i] = of_store_key(store, given->key, given->key_size);
        of_lookup_expect_bucket(store, &keys[i]);
    }
    for (size_t i = 0; reader && count > 1 && i < count; i++)
        of_lookup_expect_entry(store, reader, &keys[i]);
    for (size_t i = 0; i < count; i++) {
        struct of_found found = of_first_look(store, reader, &keys[i]);
        if (!of_hit_quickly(store, reader, found, &many->results[first + i]))
            get_one_slowly(many, first + i, found);
    }
}

/* Starts the loads, and waits for each. Returns whether any get has started over. */
static bool run_round(struct many *many)
{
    struct of_waiter *waiters = many->pending->waiters;
    start_postponed(many->pending, OF_FOR_CALLER);
    for (size_t i = 0; i < many->count; i++)
        if (waiters[i].flight)
            of_waiter_watch(&waiters[i], false);
    for (size_t i = 0; i < many->count; i++)
        if (waiters[i].flight)
            of_waiter_wait(&waiters[i]);
    bool again = false;
    for (size_t i = 0; i < many->count; i++) {
        oneflight_request copy;
        if (waiters[i].flight)
            again |= !of_drive(select_get(many, i, &copy));
    }
    return again || many->pending->batched_refreshes.first;
}

static void get_all(struct many *many)
{
    for (size_t first = 0; first < many->count; first += KEYS_AT_ONCE) {
        size_t left = many->count - first;
        look_up_some(many, first, left < KEYS_AT_ONCE ? left : KEYS_AT_ONCE);
    }
    while (many->pending && run_round(many)) {
    }
}

/* The thread was cancelled, or a loader threw. Others may have joined the loads that it has led. */
static void abandon_many(void *argument)
{
    struct many *many = argument;
    if (many->pending)
        start_postponed(many->pending, OF_DETACHED);
    for (size_t i = 0; i < many->count; i++) {
        if (many->pending)
            of_waiter_abandon(&many->pending->waiters[i]);
        of_result_release(&many->results[i]);
    }
    free_pending(many);
}

static oneflight_status get_many(oneflight_cache *cache, const oneflight_request *requests,
                                 size_t count, oneflight_result *results)
{
    for (size_t i = 0; i < count; i++)
        of_result_unwound(&results[i]);

    struct many many = {{.cache = cache, .kind = OF_MANY, .postpone = postpone_flight},
                        requests,
                        results,
                        count,
                        NULL};
    OF_CLEANUP_PUSH(abandon_many, &many);
    get_all(&many);
    OF_CLEANUP_POP(false);
    free_pending(&many);
    return ONEFLIGHT_OK;
}

/* For a cache that is not in its ordinary state. */
OF_NOINLINE static oneflight_status get_many_and_report(oneflight_cache *cache,
                                                        const oneflight_request *requests,
                                                        size_t count, oneflight_result *results)
{
    struct of_store *store = &cache->store;
    bool observed = of_observed(store);
    int64_t began = observed ? of_now(&store->clock) : 0;
    oneflight_status status =
        of_store_closed(store) ? ONEFLIGHT_ECLOSED : get_many(cache, requests, count, results);
    for (size_t i = 0; status == ONEFLIGHT_ECLOSED && i < count; i++)
        of_refuse(cache, ONEFLIGHT_ECLOSED, &results[i]);
    for (size_t i = 0; observed && i < count; i++) {
        const oneflight_request *given = given_at(requests, i);
        of_report_get(store, given->key, given->key_size, &results[i], began, 0);
    }
    return status;
}

oneflight_status oneflight_get_many(oneflight_cache *cache, const oneflight_request *requests,
                                    size_t count, oneflight_result *results)
{
    if (!cache || (count && (!results || !are_all_valid(requests, count)))) {
        for (size_t i = 0; results && i < count; i++)
            of_result_bare(&results[i], ONEFLIGHT_EINVAL, ONEFLIGHT_SOURCE_NONE);
        return ONEFLIGHT_EINVAL;
    }
    if (of_unlikely(of_atomic_load(&cache->store.state, relaxed) != OF_OPEN))
        return get_many_and_report(cache, requests, count, results);
    return get_many(cache, requests, count, results);
}
