/*
 * One get that the quick look has not answered. Blocking, async and batch gets are all this, and
 * differ only in how they wait.
 */
#ifndef OF_CACHE_GET_H
#define OF_CACHE_GET_H

#include "cache/cache.h"
#include "flight/dispatch.h"
#include "flight/lead.h"
#include "flight/waiter.h"

enum of_get_kind { OF_BLOCKING, OF_ASYNC, OF_MANY };

struct of_get {
    oneflight_cache *cache;
    const oneflight_request *request; /* of full size */
    struct of_key key;
    enum of_get_kind kind;
    struct of_waiter *waiter; /* initialised; a get that is a hit needs none */
    oneflight_result *result;
    /* For OF_MANY: takes each prepared flight, in order to start them together. */
    void (*postpone)(struct of_get *get, oneflight_load *flight);
};

/* Whether the get's loads go to the batch loader. */
static inline bool of_get_is_batched(const struct of_get *get)
{
    const oneflight_options *options = &get->cache->store.options;
    return !get->request->loader &&
           (options->max_batch_size || (get->kind == OF_MANY && options->batch_loader));
}

static inline bool of_get_has_loader(const struct of_get *get)
{
    return get->request->loader || get->cache->store.options.loader || of_get_is_batched(get);
}

/* In a get_many, a load that uses nothing of its request's is free to share a call that outlasts
 * the get. */
static inline bool of_get_is_within_call(const struct of_get *get)
{
    const oneflight_request *request = get->request;
    return request->flags & ONEFLIGHT_LOAD_WITHIN_CALL &&
           (get->kind == OF_BLOCKING || request->loader || request->input_size);
}

/* What any load that this get leads has in common. */
static inline struct of_lead of_get_lead(const struct of_get *get, enum of_cause cause,
                                         struct of_entry *entry, int64_t now)
{
    bool batched = of_get_is_batched(get);
    /* A blocking get may be holding up the very thread that runs the queue. */
    return (struct of_lead){.request = get->request,
                            .entry = entry,
                            .queue = get->kind == OF_ASYNC ? get->request->queue : NULL,
                            .now = now,
                            .cause = cause,
                            .batched = batched,
                            .grouped = batched && get->kind == OF_MANY,
                            .within_call = of_get_is_within_call(get)};
}

#endif
