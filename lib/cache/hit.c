#include "cache/hit.h"

#include "cache/arguments.h"
#include "cache/decide.h"
#include "store/lifetime.h"

void of_found_release(struct of_store *store, struct of_found found)
{
    if (found.pin)
        of_pin_clear(found.pin);
    else
        of_entry_release(&store->allocator, found.entry);
}

oneflight_status of_found_deliver(struct of_store *store, struct of_found found,
                                  oneflight_source source, oneflight_result *result)
{
    struct of_entry *entry = found.entry;
    struct of_outcome outcome =
        entry->flags & OF_ENTRY_NEGATIVE
            ? of_remembered(entry)
            : (struct of_outcome){.value = entry, .expires_at = entry->expires_at};
    of_result_fill(result, &outcome, source, &store->allocator);
    of_result_pin(result, found.pin);
    return outcome.status;
}

bool of_answers(const oneflight_cache *cache, const struct of_entry *entry, int64_t now)
{
    return now < entry->expires_at ||
           of_servable(entry, cache->options.stale_while_revalidate, now);
}

static void release_result(void *result)
{
    oneflight_release(result);
}

OF_NOINLINE static void refresh_once(const struct of_get *get, struct of_entry *entry, int64_t due,
                                     int64_t now, oneflight_result *result)
{
    /* Of all the hits that find it due, one takes a lock. */
    if (!of_can_load(get) ||
        !of_compare_exchange(&of_entry_shield(entry)->refresh_at, &due, ONEFLIGHT_FOREVER))
        return;
    pthread_cleanup_push(release_result, result);
    of_refresh(get, entry, now);
    pthread_cleanup_pop(0);
}

void of_hit_at(const struct of_get *get, struct of_found found, int64_t now,
               oneflight_result *result)
{
    struct of_store *store = &get->cache->store;
    struct of_entry *entry = found.entry;
    bool stale = now >= entry->expires_at;
    of_entry_visit(entry);
    of_count(&store->counters, OF_HITS, 1);
    if (stale)
        of_count(&store->counters, OF_STALE_HITS, 1);
    of_found_deliver(store, found, stale ? ONEFLIGHT_SOURCE_STALE : ONEFLIGHT_SOURCE_HIT, result);
    int64_t due = of_refresh_time(entry);
    if (now >= due)
        refresh_once(get, entry, due, now, result);
}

/* The time, or one long past if that is as good because `horizon` is clearly still to come. */
static int64_t now_if_near(const struct of_clock *clock, int64_t horizon)
{
    return of_surely_before(clock, horizon) ? INT64_MIN : of_now(clock);
}

bool of_hit(const struct of_get *get, struct of_found found, oneflight_result *result)
{
    struct of_store *store = &get->cache->store;
    struct of_entry *entry = found.entry;
    if (!entry)
        return false;
    int64_t now = now_if_near(&store->clock, of_earlier(entry->expires_at, of_refresh_time(entry)));
    if (!of_answers(get->cache, entry, now)) {
        of_found_release(store, found);
        return false;
    }
    of_hit_at(get, found, now, result);
    return true;
}

/* For a thread that has no memory for a record of its own. */
static struct of_found find_with_lock(struct of_store *store, const struct of_key *key)
{
    struct of_shard *shard = of_store_shard(store, key->hash);
    of_lock(&shard->lock);
    struct of_found found = {of_store_find(store, key), NULL};
    if (found.entry)
        of_entry_retain(found.entry);
    of_unlock(&shard->lock);
    return found;
}

oneflight_status oneflight_peek(oneflight_cache *cache, const void *key, size_t key_size,
                                oneflight_result *result)
{
    if (!cache || !result || !of_key_valid(key, key_size))
        return of_result_bare(result, ONEFLIGHT_EINVAL, ONEFLIGHT_SOURCE_NONE);
    struct of_store *store = &cache->store;
    if (of_store_closed(store))
        return of_result_bare(result, ONEFLIGHT_ECLOSED, ONEFLIGHT_SOURCE_NONE);
    struct of_key hashed = of_store_key(store, key, key_size);
    struct of_reader *reader = of_reader();
    struct of_found found =
        reader ? of_find(store, reader, &hashed) : find_with_lock(store, &hashed);
    if (found.entry &&
        of_servable(found.entry, 0, now_if_near(&store->clock, found.entry->expires_at)))
        return of_found_deliver(store, found, ONEFLIGHT_SOURCE_HIT, result);
    of_found_release(store, found);
    return of_result_bare(result, ONEFLIGHT_NOT_FOUND, ONEFLIGHT_SOURCE_NONE);
}
