#include "flight/flight.h"

#include "flight/gate.h"
#include "flight/queue.h"
#include "flight/start.h"

/* The flight, then its input, then its key and a NUL. */
#define INPUT_OFFSET of_round_up(sizeof(oneflight_load), OF_MALLOC_ALIGN)

static size_t flight_size(size_t input_size, size_t key_size)
{
    return INPUT_OFFSET + input_size + key_size + 1;
}

static oneflight_load *allocate(struct of_tower *tower, const struct of_key *key,
                                const struct of_plan *plan, int64_t now)
{
    const oneflight_request *request = plan->request;
    if (request->input_size > OF_MAX_BLOCK)
        return NULL;
    oneflight_load *flight =
        of_allocate(&tower->store->allocator, flight_size(request->input_size, key->size));
    if (!flight)
        return NULL;
    char *input = (char *)flight + INPUT_OFFSET;
    char *key_copy = input + request->input_size;
    of_copy(input, request->input, request->input_size);
    of_copy(key_copy, key->data, key->size);
    key_copy[key->size] = '\0';

    const oneflight_options *options = tower->options;
    oneflight_loader *shared_loader = plan->batched ? NULL : options->loader;
    *flight = (oneflight_load){
        .tower = tower,
        .key = {key_copy, key->size, key->hash},
        .input = request->input_size ? input : NULL,
        .input_size = request->input_size,
        .loader = request->loader ? request->loader : shared_loader,
        .loader_context = request->loader ? request->loader_context : options->loader_context,
        .request_ttl = request->ttl,
        .led_at = now,
        .boarded_at = now,
        .deadline = of_time_add(now, options->load_timeout),
        .refreshing = plan->refreshed ? plan->refreshed->expires_at : 0,
        .guard = options->exception_guard ? options->exception_guard : request->exception_guard,
        .generation = tower->generation,
        .is_refresh = plan->refreshed != NULL,
        .node = {.hash = key->hash},
        .references = 1,
        .task = {.priority = (int)plan->priority, .run = of_flights_run},
        .expire_by = ONEFLIGHT_FOREVER,
    };
    return flight;
}

static void deallocate(oneflight_load *flight)
{
    struct of_store *store = flight->tower->store;
    if (flight->tags)
        of_tagset_release(&store->tags, flight->tags);
    of_deallocate(&store->allocator, flight, flight_size(flight->input_size, flight->key.size));
}

static bool take_tags(oneflight_load *flight, const struct of_plan *plan)
{
    struct of_tags *index = &flight->tower->store->tags;
    struct of_tagset *inherited = plan->refreshed ? of_entry_shield(plan->refreshed)->tags : NULL;
    const oneflight_request *request = plan->request;
    if (inherited)
        flight->tags = of_tagset_copy(index, inherited);
    else if (request->tag_count && !plan->refreshed)
        flight->tags = of_tagset_new(index, request->tags, request->tag_count, flight->key.hash);
    else
        return true;
    if (flight->tags)
        flight->tags->load = flight;
    return flight->tags != NULL;
}

/* Tags that went on to an entry stay in the index. */
static void unindex_tags(oneflight_load *flight)
{
    if (flight->tags && flight->tags->load == flight)
        of_tagset_unindex(&flight->tower->store->tags, flight->tags);
}

static void list(oneflight_load *flight)
{
    struct of_tower *tower = flight->tower;
    struct of_registry *registry = of_tower_registry(tower, flight->key.hash);
    /* Leaders read the clock before they lock, so they arrive almost in order of deadline. */
    struct of_link *next = &registry->listed;
    while (next->prev != &registry->listed &&
           OF_CONTAINER(next->prev, oneflight_load, link)->deadline > flight->deadline)
        next = next->prev;
    of_list_append(next, &flight->link);
    of_chains_add(&registry->joinable, &tower->store->allocator, &flight->node);
    of_fetch_add(&registry->unfinished, 1, relaxed);
    of_fetch_add(&registry->allocated, 1, seq_cst); /* pairs with of_registry_in_use */
}

oneflight_status of_flight_lead_locked(struct of_tower *tower, struct of_shard *shard,
                                       const struct of_key *key, const struct of_plan *plan,
                                       int64_t now, oneflight_load **led)
{
    (void)shard;
    oneflight_load *flight = allocate(tower, key, plan, now);
    if (!flight)
        return ONEFLIGHT_ENOMEM;
    bool tagged = take_tags(flight, plan);
    if (!tagged || !of_gate_admit(flight, plan->priority)) {
        deallocate(flight);
        return tagged ? ONEFLIGHT_EBUSY : ONEFLIGHT_ENOMEM;
    }
    /* Only a nonblocking loader that may have to start later has any use for the queue. */
    if (plan->queue && tower->options->nonblocking_loader &&
        (flight->slot == OF_SLOT_RESERVED || tower->options->interceptor))
        flight->queue = of_queue_retain(plan->queue);
    of_mutex_init(&flight->lock);
    of_cond_init(&flight->changed);
    of_list_init(&flight->waiters);
    list(flight);
    *led = flight;
    return ONEFLIGHT_OK;
}

oneflight_load *of_flight_find_locked(struct of_tower *tower, struct of_shard *shard,
                                      const struct of_key *key)
{
    (void)shard;
    struct of_chains *joinable = &of_tower_registry(tower, key->hash)->joinable;
    for (struct of_chain_node *node = *of_chain(joinable, key->hash); node; node = node->next) {
        oneflight_load *flight = OF_CONTAINER(node, oneflight_load, node);
        if (node->hash == key->hash && of_key_equals(key, flight->key.data, flight->key.size))
            return flight;
    }
    return NULL;
}

static void unregister(oneflight_load *flight)
{
    struct of_tower *tower = flight->tower;
    of_chains_remove(&of_tower_registry(tower, flight->key.hash)->joinable,
                     &tower->store->allocator, &flight->node);
    unindex_tags(flight);
}

void of_flight_beat_locked(oneflight_load *flight, struct of_shard *shard)
{
    (void)shard;
    of_store(&flight->beaten, true, relaxed);
    unregister(flight);
}

void of_flight_unlist_locked(oneflight_load *flight, struct of_shard *shard)
{
    (void)shard;
    of_store(&flight->ended, true, relaxed);
    of_unlink(&flight->link);
    if (!atomic_load_explicit(&flight->beaten, memory_order_relaxed))
        unregister(flight);
}

void of_flight_release(oneflight_load *flight)
{
    /* Every holder's release goes to the last one's acquire. */
    if (of_fetch_sub(&flight->references, 1, acq_rel) != 1)
        return;
    struct of_tower *tower = flight->tower;
    struct of_registry *registry = of_tower_registry(tower, flight->key.hash);
    bool counted = flight->generation == tower->generation;
    if (flight->input_release) {
        struct of_callout callout = of_callout_begin();
        flight->input_release(flight->input);
        of_callout_end(callout);
    }
    /* A loader can still set these between finishing and returning. */
    of_entry_release(&tower->store->allocator, flight->value);
    of_entry_release(&tower->store->allocator, flight->failure);
    if (flight->queue)
        of_queue_release(flight->queue);
    of_cond_destroy(&flight->changed);
    of_mutex_destroy(&flight->lock);
    deallocate(flight);
    if (counted)
        of_registry_forget(registry);
}
