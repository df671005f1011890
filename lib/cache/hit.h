/*
 * The lock-free half of a get. The usual hit is inline here, and writes only to the thread's own
 * record and to the result.
 */
#ifndef OF_CACHE_HIT_H
#define OF_CACHE_HIT_H

#include "cache/cache.h"
#include "flight/outcome.h"

enum of_manner { OF_BLOCKING, OF_ASYNC, OF_MANY };

/* One get, as far as a hit needs to know it. */
struct of_get {
    oneflight_cache *cache;
    const oneflight_request *request;
    struct of_key key;
    enum of_manner manner;
    struct of_group *refreshes; /* where a get_many gathers those for the batch loader */
};

/* An entry that is kept from being freed: by a pin, or if that is NULL by a reference. */
struct of_found {
    struct of_entry *entry;
    of_pin *pin;
};

/* The entry may have expired. */
OF_INLINE struct of_found of_find(struct of_store *store, struct of_reader *reader,
                                  const struct of_key *key)
{
    of_epoch_enter(&reader->epoch);
    struct of_found found = {of_store_find(store, key), NULL};
    if (of_likely(found.entry)) {
        /* The store's reference outlasts this section, so the count cannot have reached zero. */
        found.pin = of_pin_take(reader, found.entry);
        if (of_unlikely(!found.pin))
            of_entry_retain(found.entry);
    }
    of_epoch_leave(&reader->epoch);
    return found;
}

void of_found_release(struct of_store *store, struct of_found found);

/* Gives the entry, and the hold on it, to the result. */
oneflight_status of_found_deliver(struct of_store *store, struct of_found found,
                                  oneflight_source source, oneflight_result *result);

/* When a hit is next to refresh the entry. */
OF_INLINE int64_t of_refresh_time(struct of_entry *entry)
{
    struct of_shield *shield = of_entry_shield(entry);
    return shield ? of_load(&shield->refresh_at, relaxed) : ONEFLIGHT_FOREVER;
}

/* Answers the usual case: a pinned value that is far from refresh and expiry. */
OF_INLINE bool of_hit_quickly(struct of_store *store, struct of_found found,
                              oneflight_result *result)
{
    if (of_unlikely(!found.pin))
        return false;
    struct of_entry *entry = found.entry;
    const void *data = of_entry_bytes(entry);
    size_t size = entry->small_size;
    int64_t horizon = entry->expires_at;
    if (of_unlikely(entry->flags)) {
        if (entry->flags & OF_ENTRY_NEGATIVE)
            return false;
        data = of_entry_data(entry);
        size = of_entry_size(entry);
        horizon = of_earlier(horizon, of_refresh_time(entry));
    }
    *result = (oneflight_result){.status = ONEFLIGHT_OK,
                                 .source = ONEFLIGHT_SOURCE_HIT,
                                 .data = data,
                                 .size = size,
                                 .expires_at = entry->expires_at,
                                 .error_message = ""};
    if (of_unlikely(!of_surely_before(&store->clock, horizon)))
        return false;
    of_result_pin(result, found.pin);
    of_entry_visit(entry);
    of_count(&store->counters, OF_HITS, 1);
    return true;
}

/* Whether the entry is a hit at `now`, fresh or within stale_while_revalidate. */
bool of_answers(const oneflight_cache *cache, const struct of_entry *entry, int64_t now);

/* Delivers and counts such a hit, and sets off a refresh if one is due. */
void of_hit_at(const struct of_get *get, struct of_found found, int64_t now,
               oneflight_result *result);

/* Any hit, still without a lock. If there is none, it lets go of what was found. */
bool of_hit(const struct of_get *get, struct of_found found, oneflight_result *result);

/* The first look of every get. Its miss is only a hint: of_decide looks again under the lock. */
OF_INLINE struct of_found of_first_look(struct of_store *store, const struct of_key *key)
{
    struct of_reader *reader = of_reader();
    if (of_unlikely(!reader || of_store_closed(store)))
        return (struct of_found){NULL, NULL};
    return of_find(store, reader, key);
}

#endif
