/* Collects the rows that a loader offers for other keys, and stores them once it succeeds. */
#include "flight/rows.h"

#include "flight/load_tags.h"

oneflight_status of_flight_add_row(oneflight_load *flight, const void *key, size_t key_size,
                                   const struct of_value *value)
{
    struct of_store *store = of_flight_store(flight);
    struct of_extras *extras = of_flight_make_extras(flight);
    struct of_key row_key = of_store_key(store, key, key_size);
    struct of_entry *row =
        extras ? of_entry_new(&store->allocator, &row_key, value, of_draft_fields(flight)) : NULL;
    if (!row)
        return ONEFLIGHT_ENOMEM;
    of_entries_push(&extras->rows, row);
    return ONEFLIGHT_OK;
}

void of_flight_offer_rows(oneflight_load *flight)
{
    struct of_store *store = of_flight_store(flight);
    struct of_extras *extras = of_flight_extras(flight);
    if (!extras->rows.count)
        return;
    size_t count = (flight->terms.tags ? flight->terms.tags->count : 0) + extras->added_count;
    const char **names = count ? of_allocate(&store->allocator, count * sizeof *names) : NULL;
    if (count && !names)
        return;
    for (size_t i = 0; i < count; i++)
        names[i] = of_flight_tag(flight, i);
    struct of_offer offer = {
        .mark = flight->terms.mark,
        .tags = {.names = names, .name_count = count, .added_names = extras->added_count},
        .ttl = of_draft_ttl(flight),
        .expire_by = flight->draft.expire_by,
        .stale_limit = flight->draft.stale_limit};
    for (struct of_entry *row; (row = of_entries_pop(&extras->rows));)
        of_store_offer(store, row, &offer);
    if (names)
        of_deallocate(&store->allocator, (void *)names, count * sizeof *names);
}
