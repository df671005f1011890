/* Walks a cache in steps, and shows each entry to a visitor with no lock held. */
#include "cache/visit.h"

#include "cache/invalidate.h"
#include "cache/walk.h"
#include "sys/callout.h"

/* What the entries of one step may count toward max_bytes, the largest of them aside. */
enum { STEP_BYTES = 1 << 20 };

/* What has to be read of an entry while its shard is locked. */
struct details {
    struct of_tagset *tags; /* with a reference */
    struct of_life_so_far times;
    unsigned rank;
};

struct visit {
    struct of_store *store;
    enum of_export_scope scope;
    int64_t now;
    struct of_walk walk;
    /* The entries of this step, with a reference to each. */
    size_t count;
    struct of_entry *entries[OF_STEP_KEYS];
    struct details details[OF_STEP_KEYS];
    /* For one entry at a time: the names of its tags, and then its key with a NUL. */
    void *names;
    size_t names_size;
};

/* ---- Holding the entries of a step ---- */

/* A file has no place for an error's details, so a missing row that has any is left out. */
static bool is_plain_missing_row(struct of_entry *entry)
{
    const struct of_negative *negative = of_entry_negative(entry);
    return negative->status == ONEFLIGHT_NOT_FOUND && !negative->error_code && !negative->object &&
           !negative->message[0];
}

static bool is_in_scope(const struct visit *visit, struct of_entry *entry)
{
    if (visit->scope == OF_UNEXPIRED_VALUES)
        return of_servable(entry, 0, visit->now);
    if (!of_is_value(entry))
        return visit->now < of_expiry(entry) && is_plain_missing_row(entry);
    return of_servable(entry, visit->store->stale_for, visit->now) && !of_entry_is_object(entry);
}

static struct details hold(const struct visit *visit, struct of_shard *shard,
                           struct of_entry *entry) OF_REQUIRES(of_shard_lock)
{
    struct details details = {.tags = of_entry_tags(entry),
                              .times = of_life_so_far(visit->store, entry, visit->now),
                              .rank =
                                  of_is_value(entry) ? of_policy_rank(&shard->policy, entry) : 0};
    of_entry_retain(entry);
    if (details.tags)
        of_tagset_retain(details.tags);
    return details;
}

static enum of_gathered gather(const struct of_region *region, struct of_shard *shard,
                               void *context) OF_REQUIRES(of_shard_lock)
{
    struct visit *visit = context;
    size_t found, count = 0, largest = 0;
    uint64_t bytes = 0;
    if (!of_region_entries(region, shard, visit->entries, &found))
        return OF_TOO_MUCH;
    for (size_t i = 0; i < found; i++) {
        of_prefetch_ahead(visit->entries, i, found);
        struct of_entry *entry = visit->entries[i];
        if (!is_in_scope(visit, entry))
            continue;
        visit->entries[count++] = entry;
        size_t charge = of_entry_charge(entry);
        size_t smaller = charge < largest ? charge : largest;
        largest = charge < largest ? largest : charge;
        /* Keys with one hash cannot be parted, and a save must not fail because of them. */
        if ((smaller > STEP_BYTES || (bytes += smaller) > STEP_BYTES) && region->size > 1)
            return OF_TOO_MUCH;
    }
    for (size_t i = 0; i < count; i++)
        visit->details[i] = hold(visit, shard, visit->entries[i]);
    visit->count = count;
    return found < OF_STEP_KEYS / 4 && bytes < STEP_BYTES / 4 ? OF_GATHERED_LITTLE : OF_GATHERED;
}

static void release_entries(struct visit *visit)
{
    for (size_t i = 0; i < visit->count; i++) {
        of_prefetch_ahead(visit->entries, i, visit->count);
        of_tagset_release(&visit->store->tags, visit->details[i].tags);
        of_entry_release(&visit->store->allocator, visit->entries[i]);
    }
    visit->count = 0;
}

/* ---- Showing them ---- */

static void free_names(struct visit *visit)
{
    if (visit->names)
        of_deallocate(&visit->store->allocator, visit->names, visit->names_size);
}

static bool reserve_names(struct visit *visit, size_t size)
{
    if (visit->names && size <= visit->names_size)
        return true;
    free_names(visit);
    visit->names_size = of_round_up(size, 1024);
    visit->names = of_allocate(&visit->store->allocator, visit->names_size);
    return visit->names != NULL;
}

/* Returns false without memory. */
static bool describe(struct visit *visit, size_t index, struct of_exported *value)
{
    struct of_entry *entry = visit->entries[index];
    const struct details *details = &visit->details[index];
    size_t tag_count = details->tags ? details->tags->count : 0;
    if (!reserve_names(visit, tag_count * sizeof(char *) + entry->key_size + 1))
        return false;
    const char **tags = (const char **)visit->names;
    for (size_t i = 0; i < tag_count; i++)
        tags[i] = of_tagset_name(details->tags, i);
    char *key = (char *)(tags + tag_count);
    memcpy(key, of_entry_key(entry), entry->key_size);
    key[entry->key_size] = '\0';
    bool is_value = of_is_value(entry), is_object = is_value && of_entry_is_object(entry);
    size_t size = is_value ? of_entry_size(entry) : 0;
    *value = (struct of_exported){
        .key = key,
        .key_size = entry->key_size,
        .data = is_value ? of_entry_data(entry) : NULL,
        .size = size,
        .weight = is_object ? of_entry_box(of_entry_original(entry))->weight : size,
        .is_object = is_object,
        .is_missing_row = !is_value,
        .tags = tags,
        .tag_count = tag_count,
        .added_tag_count = details->tags ? tag_count - details->tags->declared : 0,
        .times = details->times,
        .expire_by = of_entry_time(entry, OF_EXPIRE_BY),
        .stale_limit = of_entry_time(entry, OF_STALE_LIMIT),
        .cost = of_cost_decode(*of_entry_cost(entry)),
        .rank = details->rank};
    return true;
}

oneflight_status of_export(oneflight_cache *cache, enum of_export_scope scope,
                           of_export_visitor *visitor, void *context)
{
    oneflight_status status = of_cache_enter(cache);
    if (status != ONEFLIGHT_OK)
        return status;
    struct of_store *store = &cache->store;
    struct visit *visit = of_allocate(&store->allocator, sizeof *visit);
    if (!visit)
        return ONEFLIGHT_ENOMEM;
    visit->store = store;
    visit->scope = scope;
    visit->count = 0;
    visit->names = NULL;
    of_walk_begin(&visit->walk, store);
    for (bool goes_on = true; goes_on && !of_walk_is_over(&visit->walk);) {
        visit->now = of_now(&store->clock);
        if (!of_walk_step(&visit->walk, gather, visit))
            status = ONEFLIGHT_ENOMEM;
        of_callout_begin();
        for (size_t i = 0; goes_on && i < visit->count; i++) {
            of_prefetch_ahead(visit->entries, i, visit->count);
            struct of_exported value;
            if (describe(visit, i, &value))
                goes_on = visitor(&value, context);
            else
                status = ONEFLIGHT_ENOMEM;
        }
        of_callout_end();
        release_entries(visit);
    }
    free_names(visit);
    of_deallocate(&store->allocator, visit, sizeof *visit);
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
                                 value->size, value->is_object, value->times.expires_at,
                                 value->tags, value->tag_count};
    return for_each->visit(&info, for_each->context);
}

oneflight_status oneflight_for_each(oneflight_cache *cache, oneflight_entry_visitor *visit,
                                    void *context)
{
    if (!visit)
        return ONEFLIGHT_EINVAL;
    return of_export(cache, OF_UNEXPIRED_VALUES, visit_for_program,
                     &(struct for_each){visit, context});
}
