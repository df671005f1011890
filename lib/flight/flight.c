/* The life of a flight's record, from its allocation to its last reference. */
#include "flight/flight.h"

#include "flight/batch.h"
#include "flight/event_queue.h"
#include "sys/callout.h"

#include <assert.h>

/* The block holds the flight, then its input, then its key and a NUL. */
#define INPUT_OFFSET of_round_up(sizeof(oneflight_load), OF_MALLOC_ALIGN)

/* In a table's count of shared flights: oneflight_free is waiting for it to reach zero. */
#define AWAITED (SIZE_MAX / 2 + 1)

static size_t flight_size(size_t input_size, size_t key_size)
{
    return INPUT_OFFSET + input_size + key_size + 1;
}

OF_HOT oneflight_load *of_flight_allocate(struct of_loads *loads, const struct of_key *key,
                                          const oneflight_request *request)
{
    size_t input_size = request->input_size;
    if (input_size > OF_MAX_BLOCK)
        return NULL;
    oneflight_load *flight =
        of_allocate(&loads->store->allocator, flight_size(input_size, key->size));
    if (!flight)
        return NULL;
    char *input = (char *)flight + INPUT_OFFSET;
    char *key_copy = input + input_size;
    of_copy(input, request->input, input_size);
    of_copy_key(key_copy, key->data, key->size);
    key_copy[key->size] = '\0';
    flight->loads = loads;
    flight->store = loads->store;
    flight->terms.input = input_size ? input : NULL;
    flight->terms.input_size = input_size;
    flight->listing.key = *key;
    flight->listing.key.data = key_copy;
    return flight;
}

OF_HOT void of_flight_deallocate(oneflight_load *flight)
{
    of_deallocate(&of_flight_store(flight)->allocator, flight,
                  flight_size(flight->terms.input_size, flight->listing.key.size));
}

OF_UNCHECKED_LOCKING void of_flight_share(oneflight_load *flight)
{
    if (of_listing_state(&flight->listing) & OF_SHARED)
        return;
    of_listing_mark(&flight->listing, OF_SHARED);
    of_ticket_init(&flight->ticket, flight->listing.key.hash, of_is_refresh(flight));
    flight->joined_at = flight->terms.led_at;
    flight->resume_at = ONEFLIGHT_FOREVER;
    flight->linger = 0;
    flight->task = (struct of_task){0};
    flight->generation = flight->loads->generation;
    of_mutex_init(&flight->lock);
    of_cond_init(&flight->changed);
    flight->waiters = (struct of_waiters){.leader_away = flight->terms.leader_loads};
    of_list_init(&flight->waiters.list);
    if (flight->terms.leader_loads)
        atomic_init(&flight->ticket.wanted_until, ONEFLIGHT_FOREVER);
    atomic_fetch_add_explicit(&flight->terms.led_in->flights.shared, 1, memory_order_relaxed);
}

void of_flight_unindex_tags(oneflight_load *flight)
{
    struct of_tags *index = &of_flight_store(flight)->tags;
    if (flight->terms.tags && flight->terms.tags->of_load)
        of_tagset_unindex(index, flight->terms.tags);
    for (size_t i = 0; i < of_flight_count_added_tags(flight); i++)
        of_tagset_unindex(index, of_flight_extras(flight)->added[i]);
}

void of_flight_beat(oneflight_load *flight, struct of_shard *shard)
{
    (void)shard;
    if (!flight || of_flight_is(flight, OF_BEATEN | OF_ENDED))
        return;
    of_listing_mark(&flight->listing, OF_BEATEN);
    of_flight_unindex_tags(flight);
}

void of_flight_renew_deadline(oneflight_load *flight, int64_t now)
{
    int64_t deadline = of_flight_deadline(flight);
    if (!of_is_refresh(flight) || !atomic_load(&flight->ticket.renews) || now >= deadline ||
        of_flight_is(flight, OF_ENDED))
        return;
    int64_t renewed = of_time_add(now, of_flight_options(flight)->load_timeout);
    of_atomic_store(&flight->ticket.deadline, of_later(deadline, renewed), relaxed);
}

/* ---- The draft ---- */

struct of_extras *of_flight_make_extras(oneflight_load *flight)
{
    struct of_extras *extras = of_flight_extras(flight);
    if (!extras) {
        extras = of_allocate_zeros(&of_flight_store(flight)->allocator, sizeof *extras);
        atomic_store_explicit(&flight->extras, extras, memory_order_release);
    }
    return extras;
}

void of_draft_fail(oneflight_load *flight, int code, const char *message)
{
    const oneflight_allocator *allocator = &of_flight_store(flight)->allocator;
    struct of_draft *draft = &flight->draft;
    struct of_entry *earlier = draft->failure; /* the message may be within it */
    draft->error_code = code;
    draft->notes |= OF_FAILED;
    draft->failure = of_entry_new_negative(allocator, &flight->listing.key, message,
                                           of_draft_fields(flight) & OF_TAGS);
    of_entry_release(allocator, earlier);
}

/* ---- Freeing ---- */

static void free_extras(struct of_store *store, struct of_extras *extras)
{
    for (struct of_entry *row; (row = of_entries_pop(&extras->rows));)
        of_entry_release(&store->allocator, row);
    for (size_t i = 0; i < extras->added_count; i++)
        of_tagset_release(&store->tags, extras->added[i]);
    if (extras->added)
        of_deallocate(&store->allocator, extras->added,
                      extras->added_capacity * sizeof(struct of_tagset *));
    of_deallocate(&store->allocator, extras, sizeof *extras);
}

/* A value that nobody got goes only now, since its destructor may get the same key. */
OF_NOINLINE static void release_belongings(oneflight_load *flight)
{
    struct of_store *store = of_flight_store(flight);
    struct of_terms *terms = &flight->terms;
    of_callout(flight->input_release, terms->input);
    of_entry_release(&store->allocator, flight->draft.value);
    of_entry_release(&store->allocator, flight->draft.failure);
    of_entry_release(&store->allocator, terms->previous.value);
    of_tagset_release(&store->tags, terms->tags);
    of_tagset_release(&store->tags, terms->previous.tags);
    if (of_flight_extras(flight))
        free_extras(store, of_flight_extras(flight));
}

void of_flight_free(oneflight_load *flight)
{
    const struct of_terms *terms = &flight->terms;
    if (flight->input_release || flight->draft.value || flight->draft.failure ||
        terms->previous.value || terms->tags || of_flight_extras(flight))
        release_belongings(flight);
    of_flight_deallocate(flight);
}

OF_UNCHECKED_LOCKING void of_flight_release(oneflight_load *flight)
{
    /* Every holder's release goes to the last one's acquire. */
    if (of_atomic_fetch_sub(&flight->references, 1, acq_rel) != 1)
        return;
    assert(of_flight_is(flight, OF_SHARED) && flight->waiters.published &&
           flight->waiters.finished);
    _Atomic size_t *shared = &flight->terms.led_in->flights.shared;
    bool counted = flight->generation == flight->loads->generation;
    of_cond_destroy(&flight->changed);
    of_mutex_destroy(&flight->lock);
    if (flight->terms.queue)
        of_queue_release(flight->terms.queue);
    of_batch_release(&of_flight_store(flight)->allocator, atomic_load(&flight->batch));
    of_flight_free(flight);
    /* This release goes to of_flights_await_freed. The cache may be gone after it, so the wake goes
     * through globals. */
    if (counted && of_atomic_fetch_sub(shared, 1, release) == AWAITED + 1) {
        of_lock_process();
        of_cond_broadcast(&of_process_changed);
        of_unlock_process();
    }
}

OF_UNCHECKED_LOCKING void of_flights_await_freed(struct of_loads *loads)
{
    of_lock_process();
    for (struct of_shard *shard = of_newest_shard(loads->store); shard; shard = shard->next) {
        of_atomic_fetch_add(&shard->flights.shared, AWAITED, relaxed);
        while (of_atomic_load(&shard->flights.shared, acquire) != AWAITED)
            of_cond_wait(&of_process_changed, &of_process_mutex, ONEFLIGHT_FOREVER);
    }
    of_unlock_process();
}

/* ---- Loads within a call ---- */

void of_flight_begin_use(oneflight_load *flight)
{
    of_flight_retain(flight);
    if (!flight->terms.within_call)
        return;
    struct of_shard *shard = of_flight_lock_shard(flight);
    of_flight_share(flight);
    OF_LOCK(&flight->lock, of_flight_lock);
    flight->waiters.users++;
    OF_UNLOCK(&flight->lock, of_flight_lock);
    of_unlock_shard(shard);
}

void of_flight_end_use(oneflight_load *flight)
{
    if (flight->terms.within_call) {
        OF_LOCK(&flight->lock, of_flight_lock);
        if (!--flight->waiters.users && flight->waiters.finished)
            of_cond_broadcast(&flight->changed);
        OF_UNLOCK(&flight->lock, of_flight_lock);
    }
    of_flight_release(flight);
}

void of_flight_await_unused(oneflight_load *flight)
{
    OF_LOCK(&flight->lock, of_flight_lock);
    while (!flight->waiters.finished || flight->waiters.users)
        of_cond_wait(&flight->changed, &flight->lock, ONEFLIGHT_FOREVER);
    OF_UNLOCK(&flight->lock, of_flight_lock);
    void (*release)(void *input) = flight->input_release;
    flight->input_release = NULL;
    of_callout(release, flight->terms.input);
}
