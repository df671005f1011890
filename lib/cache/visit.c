#include "cache/visit.h"

#include "cache/invalidate.h"
#include "flight/flight.h"
#include "sys/callout.h"

/* An entry with its tags, or a flight; with a reference to each. */
struct item {
    struct of_entry *entry;
    struct of_tagset *tags;
    oneflight_load *flight;
    int64_t expires_at;
    unsigned rank;
};

enum { VALUES = 1, OTHER_ENTRIES = 2, JOINABLE_FLIGHTS = 4 };

/* The keys are halved until a shard has about this many in a part. Each part means another scan of
 * all tables, so there is a limit to their number. */
enum { PART_ENTRIES = 2048, MOST_PARTS = 16 };

/* Where a visit goes on. */
struct cursor {
    struct of_part part;
    unsigned slot;
};

static struct cursor first_position(struct of_store *store)
{
    unsigned parts = 1;
    int64_t entries_in_shard = of_store_usage(store).entries / OF_SLOTS;
    while (parts < MOST_PARTS && entries_in_shard / parts > PART_ENTRIES)
        parts *= 2;
    return (struct cursor){.part.mask = (uint8_t)(parts - 1)};
}

/* Goes on to that slot, or after the last to the next part. False at the end. */
static bool advance(struct cursor *cursor, unsigned slot)
{
    cursor->slot = slot % OF_SLOTS;
    return slot < OF_SLOTS || cursor->part.bits++ < cursor->part.mask;
}

/* What one shard had of one part. */
struct items {
    struct of_store *store;
    struct item *at;
    size_t count, capacity;
    size_t most_tags, longest_key;
    int64_t now;
    unsigned end; /* the slot after the shard's last */
    /* For one item at a time: the names of its tags, and then its key with a NUL. */
    const char **scratch;
};

/* Entries lie all over the heap. These three lines hold the whole of a small one. */
static void prefetch_ahead(const struct item *items, size_t index, size_t count)
{
    enum { DISTANCE = 8 };
    if (index + DISTANCE >= count || !items[index + DISTANCE].entry)
        return;
    uintptr_t entry = (uintptr_t)&items[index + DISTANCE].entry->expires_at;
    for (uintptr_t line = 0; line < 3; line++)
        __builtin_prefetch((const void *)(entry + line * OF_CACHE_LINE));
}

static void hold_entries(struct items *items, struct of_shard *shard, struct cursor from, int kinds)
    OF_REQUIRES(of_shard_lock)
{
    struct of_table_walk walk = {.part = from.part};
    size_t found = 0;
    for (struct of_entry *entry; (entry = of_table_next(&shard->table, &walk));)
        items->at[found++].entry = entry;
    for (size_t i = 0; i < found; i++) {
        prefetch_ahead(items->at, i, found);
        struct of_entry *entry = items->at[i].entry;
        if (!(kinds & OTHER_ENTRIES || of_servable(entry, 0, items->now)) ||
            (from.slot != shard->first_slot &&
             of_slot_of(of_entry_key(entry), entry->key_size) < from.slot))
            continue;
        struct of_tagset *tags = of_entry_tags(entry);
        of_entry_retain(entry);
        if (tags)
            of_tagset_retain(tags);
        if (tags && tags->count > items->most_tags)
            items->most_tags = tags->count;
        if (entry->key_size > items->longest_key)
            items->longest_key = entry->key_size;
        items->at[items->count++] =
            (struct item){entry, tags, NULL, of_expiry(entry), of_policy_rank(entry)};
    }
}

static void hold_flights(struct items *items, struct of_shard *shard, struct cursor from, int kinds)
    OF_REQUIRES(of_shard_lock)
{
    OF_LIST_EACH (link, &shard->flights.listed) {
        oneflight_load *flight = of_flight_at(link);
        const struct of_key *key = &flight->listing.key;
        /* One item for each key is enough. */
        if (key->slot >= from.slot && of_part_has(from.part, key->hash) &&
            flight->listing.joinable && !(kinds & OTHER_ENTRIES && of_shard_find(shard, key)))
            items->at[items->count++] = (struct item){.flight = of_flight_hold(flight)};
    }
}

static size_t scratch_size(const struct items *items)
{
    return items->most_tags * sizeof(char *) + items->longest_key + 1;
}

/* Takes what the shard has from this slot on: it may have merged with one that was visited before.
 * False without memory. release_items has to follow in any case. */
static bool hold_items(struct items *items, struct of_store *store, struct cursor from, int kinds)
{
    *items = (struct items){.store = store, .now = of_now(&store->clock)};
    struct of_shard *shard = of_lock_slot(store, from.slot);
    items->end = of_shard_end(shard);
    items->capacity = kinds & VALUES ? shard->table.count : 0;
    if (kinds & JOINABLE_FLIGHTS)
        OF_LIST_EACH (link, &shard->flights.listed)
            items->capacity++;
    if (items->capacity)
        items->at = of_allocate(&store->allocator, items->capacity * sizeof *items->at);
    if (items->at && kinds & VALUES)
        hold_entries(items, shard, from, kinds);
    if (items->at && kinds & JOINABLE_FLIGHTS)
        hold_flights(items, shard, from, kinds);
    of_unlock_shard(shard);
    if (items->at)
        items->scratch = of_allocate(&store->allocator, scratch_size(items));
    return items->scratch || !items->capacity;
}

static void release_items(struct items *items)
{
    struct of_store *store = items->store;
    for (size_t i = 0; i < items->count; i++) {
        prefetch_ahead(items->at, i, items->count);
        of_tagset_release(&store->tags, items->at[i].tags);
        of_entry_release(&store->allocator, items->at[i].entry);
        if (items->at[i].flight)
            of_flight_release(items->at[i].flight);
    }
    if (items->scratch)
        of_deallocate(&store->allocator, items->scratch, scratch_size(items));
    if (items->at)
        of_deallocate(&store->allocator, items->at, items->capacity * sizeof *items->at);
}

static const char *key_of(struct items *items, const struct item *item, size_t *size)
{
    if (item->flight)
        return oneflight_load_key(item->flight, size);
    char *key = (char *)(items->scratch + items->most_tags);
    *size = item->entry->key_size;
    memcpy(key, of_entry_key(item->entry), *size);
    key[*size] = '\0';
    return key;
}

/* ---- Values ---- */

static struct of_exported export_item(struct items *items, const struct item *item)
{
    struct of_entry *entry = item->entry;
    size_t tag_count = item->tags ? item->tags->count : 0;
    for (size_t i = 0; i < tag_count; i++)
        items->scratch[i] = of_tagset_name(item->tags, i);
    struct of_exported value = {.data = of_entry_data(entry),
                                .size = of_entry_size(entry),
                                .is_object = of_entry_is_object(entry),
                                .tags = items->scratch,
                                .tag_count = tag_count,
                                .added_tag_count =
                                    item->tags ? tag_count - item->tags->declared : 0,
                                .expires_at = item->expires_at,
                                .expire_by = of_entry_time(entry, OF_EXPIRE_BY),
                                .stale_limit = of_entry_time(entry, OF_STALE_LIMIT),
                                .cost = of_cost_decode(*of_entry_cost(entry)),
                                .rank = item->rank};
    value.key = key_of(items, item, &value.key_size);
    return value;
}

oneflight_status of_export(oneflight_cache *cache, of_export_visitor *visit, void *context)
{
    oneflight_status status = of_cache_enter(cache);
    if (status != ONEFLIGHT_OK)
        return status;
    bool goes_on = true;
    struct items items;
    struct cursor cursor = first_position(&cache->store);
    do {
        if (!hold_items(&items, &cache->store, cursor, VALUES))
            status = ONEFLIGHT_ENOMEM;
        of_callout_begin();
        for (size_t i = 0; goes_on && items.scratch && i < items.count; i++) {
            prefetch_ahead(items.at, i, items.count);
            struct of_exported value = export_item(&items, &items.at[i]);
            goes_on = visit(&value, context);
        }
        of_callout_end();
        release_items(&items);
    } while (goes_on && advance(&cursor, items.end));
    return status;
}

struct for_each {
    oneflight_entry_visitor *visit;
    void *context;
};

static bool visit_for_program(const struct of_exported *value, void *argument)
{
    const struct for_each *for_each = argument;
    oneflight_entry_info info = {value->key,  value->key_size,  value->data,
                                 value->size, value->is_object, value->expires_at,
                                 value->tags, value->tag_count};
    return for_each->visit(&info, for_each->context);
}

oneflight_status oneflight_for_each(oneflight_cache *cache, oneflight_entry_visitor *visit,
                                    void *context)
{
    return visit ? of_export(cache, visit_for_program, &(struct for_each){visit, context})
                 : ONEFLIGHT_EINVAL;
}

/* ---- Keys ---- */

void of_invalidate_matching(oneflight_cache *cache, oneflight_key_filter *matches, void *context,
                            bool soft)
{
    of_epochs_sweep(&cache->store.epochs);
    atomic_fetch_add(&cache->store.written.clears, 1);
    struct items items;
    struct cursor cursor = first_position(&cache->store);
    do {
        if (!hold_items(&items, &cache->store, cursor, VALUES | OTHER_ENTRIES | JOINABLE_FLIGHTS))
            items.end = of_clear_shard(cache, cursor.slot);
        of_callout_begin();
        for (size_t i = 0, size; items.scratch && i < items.count; i++) {
            const char *key = key_of(&items, &items.at[i], &size);
            if (matches(key, size, context))
                of_invalidate_key(cache, key, size, soft, NULL);
        }
        of_callout_end();
        release_items(&items);
    } while (advance(&cursor, items.end));
}
