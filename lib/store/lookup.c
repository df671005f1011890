/* The lookups that the inline path of lookup.h cannot settle. */
#include "store/lookup.h"

/* False if a writer got in the way. Otherwise *found is the key's entry, which the pin names, or
 * NULL. */
static bool search(struct of_store *store, struct of_reader *reader, of_pin *pin,
                   const struct of_key *key, struct of_entry **found)
{
    _Atomic(const char *) *root = &store->roots[key->slot];
    const char *table;
    if (!of_pin_table(reader, root, &table))
        return false;
    struct of_probe probe = of_probe_begin(of_root_buckets(table), key->hash);
    for (of_cell *cell; (cell = of_probe_next(&probe));) {
        *found = of_atomic_load(cell, relaxed);
        if (!*found)
            continue;
        if (!of_pin_entry(pin, *found, cell, root, table))
            return false;
        if (of_entry_has_key(*found, key))
            return true;
    }
    *found = NULL;
    return true;
}

OF_NOINLINE static struct of_found find_under_lock(struct of_store *store, const struct of_key *key)
{
    struct of_shard *shard = of_lock_slot(store, key->slot);
    struct of_found found = {of_shard_find(shard, key), NULL};
    if (found.entry)
        of_entry_retain(found.entry);
    of_unlock_shard(shard);
    return found;
}

OF_FLATTEN struct of_found of_lookup_in_full(struct of_store *store, struct of_reader *reader,
                                             const struct of_key *key)
{
    if (!reader)
        return find_under_lock(store, key);
    struct of_found found = {NULL, of_pin_unused(reader)};
    of_pin *pin = found.pin ? found.pin : &reader->pins[OF_SPARE_PIN];
    while (!search(store, reader, pin, key, &found.entry)) {
    }
    of_pin_clear(&reader->pins[OF_TABLE_PIN]);
    if (found.entry && found.pin)
        return found;
    /* The store's reference lasts while the pin does, so the count cannot have reached zero. */
    if (found.entry)
        of_entry_retain(found.entry);
    of_pin_clear(pin);
    return (struct of_found){found.entry, NULL};
}

void of_found_release(struct of_store *store, struct of_found found)
{
    if (found.pin)
        of_pin_clear(found.pin);
    else
        of_entry_release(&store->allocator, found.entry);
}
