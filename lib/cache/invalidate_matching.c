/* Invalidating the keys that a filter picks. The filter runs with no lock held, on copies of the
 * keys, so the call keeps no value and no load alive. */
#include "cache/invalidate.h"
#include "cache/transfer.h"
#include "cache/walk.h"
#include "flight/flight.h"
#include "sys/callout.h"

enum { KEY_BYTES = 128 << 10 };
_Static_assert(KEY_BYTES > ONEFLIGHT_MAX_KEY_SIZE, "any one key has to fit");

struct matching {
    oneflight_cache *cache;
    oneflight_key_filter *matches;
    void *context;
    bool soft;
    struct of_walk walk;
    struct of_entry *entries[OF_STEP_KEYS]; /* used only while a shard is locked */
    /* The copied keys lie one behind the other, each with a NUL. */
    size_t count, used;
    uint16_t sizes[OF_STEP_KEYS];
    char keys[KEY_BYTES];
};

/* Returns false if there is no room. */
static bool copy_key(struct matching *matching, const void *key, size_t size)
{
    if (matching->count == OF_STEP_KEYS || size >= KEY_BYTES - matching->used)
        return false;
    of_copy(matching->keys + matching->used, key, size);
    matching->used += size;
    matching->keys[matching->used++] = '\0';
    matching->sizes[matching->count++] = (uint16_t)size;
    return true;
}

static void invalidate_copied_keys(struct matching *matching)
{
    const char *key = matching->keys;
    of_callout_begin();
    for (size_t i = 0; i < matching->count; key += matching->sizes[i++] + 1)
        if (matching->matches(key, matching->sizes[i], matching->context))
            of_invalidate_key(matching->cache, key, matching->sizes[i], matching->soft, NULL);
    of_callout_end();
    matching->count = matching->used = 0;
}

/* Entries and flights are read under one hold of the lock, so a load that ends meanwhile is found
 * as one or the other. */
static enum of_gathered gather(const struct of_region *region, struct of_shard *shard,
                               void *context) OF_REQUIRES(of_shard_lock)
{
    struct matching *matching = context;
    size_t found = 0;
    bool fits = of_region_entries(region, shard, matching->entries, &found);
    for (size_t i = 0; fits && i < found; i++) {
        struct of_entry *entry = matching->entries[i];
        fits = copy_key(matching, of_entry_key(entry), entry->key_size);
    }
    OF_LIST_EACH (link, &shard->flights.listed) {
        if (!fits)
            break;
        const struct of_listing *listing = &of_flight_at(link)->listing;
        if (of_is_joinable(listing) && of_region_has(region, &listing->key) &&
            !of_shard_find(shard, &listing->key))
            fits = copy_key(matching, listing->key.data, listing->key.size);
    }
    if (!fits) {
        matching->count = matching->used = 0;
        return OF_TOO_MUCH;
    }
    return matching->count < OF_STEP_KEYS / 4 && matching->used < KEY_BYTES / 4 ? OF_GATHERED_LITTLE
                                                                                : OF_GATHERED;
}

static void try_key_of_a_restore(const void *key, size_t size, void *context)
{
    struct matching *matching = context;
    copy_key(matching, key, size);
    invalidate_copied_keys(matching);
}

/* Returns false if some keys could not be shown to the filter. */
static bool invalidate_matches(struct matching *matching)
{
    struct of_store *store = &matching->cache->store;
    of_epochs_sweep(&store->epochs);
    /* The filter is gone once this call returns, so it must see now what a restore brings later. */
    of_imports_show_keys(matching->cache, try_key_of_a_restore, matching);
    for (of_walk_begin(&matching->walk, store); !of_walk_is_over(&matching->walk);) {
        if (!of_walk_step(&matching->walk, gather, matching))
            return false;
        invalidate_copied_keys(matching);
    }
    return true;
}

void of_invalidate_matching(oneflight_cache *cache, oneflight_key_filter *matches, void *context,
                            bool soft)
{
    struct matching *matching = of_allocate(&cache->store.allocator, sizeof *matching);
    bool complete = false;
    if (matching) {
        matching->cache = cache;
        matching->matches = matches;
        matching->context = context;
        matching->soft = soft;
        matching->count = matching->used = 0;
        complete = invalidate_matches(matching);
        of_deallocate(&cache->store.allocator, matching, sizeof *matching);
    }
    /* To invalidate too much is safe, and a clear needs no memory. */
    if (!complete)
        of_invalidate_all(cache, soft);
    of_memory_trim(&cache->store.allocator);
}
