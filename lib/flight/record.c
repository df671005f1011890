#include "flight/record.h"

#include "store/lifetime.h"

struct of_entry *of_negative_new(const oneflight_load *flight, const char *message)
{
    struct of_value text = {.data = message, .size = message ? strlen(message) : 0};
    return of_entry_new(&flight->tower->store->allocator, flight->key.data, flight->key.size, &text,
                        OF_ENTRY_NEGATIVE | OF_ENTRY_SHIELDED);
}

static bool put_locked(oneflight_load *flight, struct of_shard *shard, struct of_entry *entry,
                       struct of_ending *ending, struct of_debris *debris) OF_REQUIRES(shard->lock)
{
    if (entry->expires_at <= ending->time ||
        of_store_put_locked(flight->tower->store, shard, entry, flight->key.hash, flight->tags,
                            ending->time, debris) != OF_PUT_STORED)
        return false;
    ending->outcome.expires_at = entry->expires_at;
    return true;
}

/* A load has told us better, so the old entry goes even if nothing takes its place. */
static void drop_old_locked(oneflight_load *flight, struct of_shard *shard, int64_t now,
                            struct of_debris *debris) OF_REQUIRES(shard->lock)
{
    struct of_store *store = flight->tower->store;
    struct of_entry *old = of_store_find(store, &flight->key);
    if (old)
        of_store_remove_locked(store, shard, old, flight->key.hash,
                               of_removal_at(old, ONEFLIGHT_REMOVAL_INVALIDATED, now), debris);
}

/* The outcome as a dated negative entry, if it is one to remember and memory allows. */
static struct of_entry *memento(oneflight_load *flight, struct of_ending *ending)
{
    const oneflight_options *options = flight->tower->options;
    struct of_outcome *outcome = &ending->outcome;
    oneflight_duration ttl =
        outcome->status == ONEFLIGHT_NOT_FOUND ? options->not_found_ttl : options->error_ttl;
    /* Running out of memory, or of time in a queue, says nothing about the origin. */
    if (!ttl || of_effective_ttl(options, ending->ttl) < 0 || outcome->status == ONEFLIGHT_ENOMEM ||
        !atomic_load_explicit(&flight->started, memory_order_relaxed))
        return NULL;
    if (!outcome->negative)
        outcome->negative = of_negative_new(flight, outcome->message);
    struct of_entry *negative = outcome->negative;
    if (negative) {
        negative->expires_at = of_earlier(of_time_add(ending->time, ttl), ending->expire_by);
        of_entry_shield(negative)->status = outcome->status;
        of_entry_shield(negative)->error_code = outcome->error_code;
    }
    return negative;
}

/* After a failure: keeps the old value if it can still be served. */
static bool keep_old_locked(oneflight_load *flight, struct of_shard *shard,
                            struct of_entry *failure, struct of_ending *ending)
    OF_REQUIRES(shard->lock)
{
    struct of_store *store = flight->tower->store;
    struct of_entry *old = of_store_find(store, &flight->key);
    if (!old || !of_entry_shield(old) || !of_servable(old, store->stale_for, ending->time))
        return false;
    of_lifetime_back_off_locked(store, shard, old, ending->time);
    if (failure)
        of_store_attach_locked(store, shard, old, failure, flight->tags);
    if (of_servable(old, store->options->stale_if_error, ending->time))
        of_outcome_cover(&ending->outcome, old);
    return true;
}

void of_record_locked(oneflight_load *flight, struct of_shard *shard, struct of_ending *ending,
                      struct of_debris *debris)
{
    struct of_entry *value = ending->outcome.value;
    if (value) {
        of_lifetime_begin(flight->tower->store, value, flight->key.hash, ending->ttl,
                          ending->expire_by, ending->time);
        if (!put_locked(flight, shard, value, ending, debris))
            drop_old_locked(flight, shard, ending->time, debris);
        return;
    }
    struct of_entry *negative = memento(flight, ending);
    if (ending->outcome.status != ONEFLIGHT_NOT_FOUND &&
        keep_old_locked(flight, shard, negative, ending))
        return;
    drop_old_locked(flight, shard, ending->time, debris);
    if (negative)
        put_locked(flight, shard, negative, ending, debris);
}
