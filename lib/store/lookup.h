/*
 * Finding an entry without a lock. The reader pins the table and then the entry, and checks each
 * time that what it has pinned is still current (reader.h). It writes to nothing but its own
 * record.
 */
#ifndef OF_STORE_LOOKUP_H
#define OF_STORE_LOOKUP_H

#include "store/shard.h"

/* An entry, or NULL, that is kept from being freed: by a pin, or if that is NULL by a reference. */
struct of_found {
    struct of_entry *entry;
    of_pin *pin;
};

/* Any lookup. `reader` is this thread's; without one it takes the shard's lock. */
struct of_found of_lookup_in_full(struct of_store *store, struct of_reader *reader,
                                  const struct of_key *key);

void of_found_release(struct of_store *store, struct of_found found);

/* Pins the table that this root names. False if it has just been replaced. */
OF_INLINE bool of_pin_table(struct of_reader *reader, _Atomic(const char *) *root,
                            const char **table)
{
    *table = of_atomic_load(root, relaxed);
    of_pin_publish(&reader->pins[OF_TABLE_PIN], *table);
    return of_atomic_load(root, acquire) == *table; /* from of_shard_set_table */
}

/* Pins what was seen in a cell. False if it may have been removed: from this table, or from the one
 * that has replaced it. */
OF_INLINE bool of_pin_entry(of_pin *pin, struct of_entry *entry, of_cell *cell,
                            _Atomic(const char *) *root, const char *table)
{
    of_pin_publish(pin, entry);
    return of_atomic_load(cell, acquire) == entry && of_atomic_load(root, relaxed) == table;
}

/* A batch of lookups can overlap its cache misses: it calls the first of these for several keys,
 * then the second for each, and only then looks them up. Both only start fetching memory. */
OF_INLINE void of_lookup_expect_bucket(struct of_store *store, const struct of_key *key)
{
    struct of_buckets buckets =
        of_root_buckets(atomic_load_explicit(&store->roots[key->slot], memory_order_relaxed));
    __builtin_prefetch(&buckets.at[of_home_bucket(buckets, key->hash)]);
}

OF_INLINE void of_lookup_expect_entry(struct of_store *store, struct of_reader *reader,
                                      const struct of_key *key)
{
    const char *table;
    if (of_likely(of_pin_table(reader, &store->roots[key->slot], &table))) {
        struct of_probe probe = of_probe_begin(of_root_buckets(table), key->hash);
        of_cell *cell = of_probe_next(&probe);
        /* The entry is not pinned and may be freed, which does no harm to a prefetch. */
        struct of_entry *entry = cell ? atomic_load_explicit(cell, memory_order_relaxed) : NULL;
        if (entry) {
            __builtin_prefetch((char *)entry + offsetof(struct of_entry, expires_at));
            __builtin_prefetch((char *)entry + sizeof *entry + key->size);
        }
    }
    of_pin_clear(&reader->pins[OF_TABLE_PIN]);
}

/* Nine times in ten the first cell with the right fingerprint settles a lookup, and that much is
 * inline and free of loops. False if it does not, and of_lookup_in_full has to follow. */
OF_INLINE bool of_lookup_quickly(struct of_store *store, struct of_reader *reader,
                                 const struct of_key *key, struct of_found *found)
{
    _Atomic(const char *) *root = store->roots + key->slot;
    const char *table;
    of_pin *pin = of_pin_unused(reader);
    if (of_unlikely(!pin || !of_pin_table(reader, root, &table)))
        return false;
    struct of_probe probe = of_probe_begin(of_root_buckets(table), key->hash);
    *found = (struct of_found){NULL, NULL};
    if (of_likely(probe.matches)) {
        of_cell *cell = of_probe_next(&probe);
        struct of_entry *entry = of_atomic_load(cell, relaxed);
        if (of_unlikely(!entry || !of_pin_entry(pin, entry, cell, root, table) ||
                        !of_entry_has_key(entry, key))) {
            of_pin_clear(pin);
            return false;
        }
        *found = (struct of_found){entry, pin};
    } else if (probe.control >> OF_PASSED_SHIFT) {
        return false;
    }
    of_pin_clear(&reader->pins[OF_TABLE_PIN]);
    return true;
}

/* The entry may have expired. */
OF_INLINE struct of_found of_lookup(struct of_store *store, struct of_reader *reader,
                                    const struct of_key *key)
{
    struct of_found found;
    if (of_likely(of_lookup_quickly(store, reader, key, &found)))
        return found;
    struct of_key escaping = *key; /* so that a hit can keep the key in registers */
    return of_lookup_in_full(store, reader, &escaping);
}

#endif
