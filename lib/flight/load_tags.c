/* Adds tags to a running load, and checks them against the writes that it has missed. */
#include "flight/load_tags.h"

/* A new tag is compared with only so many of the load's tags, or adding many would take quadratic
 * time. A duplicate that is missed here is dropped when the outcome is stored. */
enum { TAGS_COMPARED = 64 };

static size_t declared_count(const oneflight_load *load)
{
    return load->terms.tags ? load->terms.tags->count : 0;
}

const char *of_flight_tag(const oneflight_load *load, size_t index)
{
    if (index < declared_count(load))
        return of_tagset_name(load->terms.tags, index);
    index -= declared_count(load);
    return index < of_flight_count_added_tags(load)
               ? of_tagset_name(of_flight_extras(load)->added[index], 0)
               : NULL;
}

static bool has_tag(const oneflight_load *load, const char *tag)
{
    const char *name;
    for (size_t i = 0; i < TAGS_COMPARED && (name = of_flight_tag(load, i)); i++)
        if (strcmp(name, tag) == 0)
            return true;
    return false;
}

static bool make_room_for_tag(struct of_extras *extras, const oneflight_allocator *allocator)
    OF_REQUIRES(of_shard_lock)
{
    if (extras->added_count < extras->added_capacity)
        return true;
    size_t capacity = 2 * extras->added_capacity + 2;
    struct of_tagset **sets = of_allocate(allocator, capacity * sizeof(struct of_tagset *));
    if (!sets)
        return false;
    of_copy(sets, extras->added, extras->added_count * sizeof(struct of_tagset *));
    if (extras->added)
        of_deallocate(allocator, extras->added,
                      extras->added_capacity * sizeof(struct of_tagset *));
    extras->added = sets;
    extras->added_capacity = capacity;
    return true;
}

static void mark_outdated(oneflight_load *load, struct of_shard *shard) OF_REQUIRES(of_shard_lock)
{
    of_listing_mark(&load->listing, OF_OUTDATED);
    of_flight_beat(load, shard);
}

oneflight_status of_flight_add_tag(oneflight_load *load, const char *tag)
{
    if (has_tag(load, tag))
        return ONEFLIGHT_OK;
    struct of_store *store = of_flight_store(load);
    struct of_tag_sources sources = {.names = &tag, .name_count = 1};
    struct of_extras *extras = of_flight_make_extras(load);
    struct of_shard *shard = of_flight_lock_shard(load);
    struct of_tagset *set = extras && make_room_for_tag(extras, &store->allocator)
                                ? of_tagset_new(&store->tags, &sources, load->listing.key.slot)
                                : NULL;
    if (set) {
        set->load = load;
        set->of_load = true;
        extras->added[extras->added_count++] = set;
        if (of_flight_is(load, OF_BEATEN | OF_ENDED))
            of_tagset_unindex(&store->tags, set);
    } else {
        load->draft.notes |= OF_TAG_LOST;
    }
    /* A tag that is lost would not hear of a later write either, so no more gets may join. */
    if (!set || of_tagset_written_since(&store->tags, set, load->terms.mark.tag_writes))
        mark_outdated(load, shard);
    of_unlock_shard(shard);
    return set ? ONEFLIGHT_OK : ONEFLIGHT_ENOMEM;
}

void of_flight_add_previous_tags(oneflight_load *load)
{
    const struct of_tagset *tags = load->terms.previous.tags;
    if (!tags)
        return;
    for (size_t i = 0; i < tags->count; i++)
        of_flight_add_tag(load, of_tagset_name(tags, i));
    /* A write by one of these tags may have been under way at the lead. It will still reach the old
     * entry, but the load's own tags have entered the index too late for it. */
    if (!load->terms.previous.outdated)
        return;
    struct of_shard *shard = of_flight_lock_shard(load);
    mark_outdated(load, shard);
    of_unlock_shard(shard);
}
