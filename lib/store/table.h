/*
 * One shard's hash table. One writer at a time changes it while any number of readers search it.
 *
 * A bucket is a cache line: seven entries, a byte of each one's hash, and a count of the entries
 * that found it full and went on. A search stops at the first bucket whose count is zero. Removal
 * takes the counts back, so there are no tombstones and churn does not wear the table out.
 *
 * Entries never move within a table. Resizing publishes a new one and leaves the old one intact for
 * the readers that are in it.
 */
#ifndef OF_STORE_TABLE_H
#define OF_STORE_TABLE_H

#include "store/entry.h"
#include "store/key.h"
#include "sys/atomic.h"

enum { OF_BUCKET_SLOTS = 7, OF_PASSED_SHIFT = 8 * OF_BUCKET_SLOTS };

/* The writer's releases of both words go to the acquires in of_table_find and of_table_search. */
struct of_bucket {
    _Alignas(
        OF_CACHE_LINE) _Atomic uint64_t control; /* a tag for each slot, 0 if free; the count */
    _Atomic(struct of_entry *) slots[OF_BUCKET_SLOTS];
};

/* All that a reader needs, in one word: the address of the buckets plus their size class. */
typedef _Atomic(char *) of_table_root;

/* The writer's side. */
struct of_table {
    uint32_t count;
    uint32_t fewest, most; /* the counts that its size suits; 0 while it has no memory */
};

struct of_buckets {
    struct of_bucket *at;
    uint32_t count;
};

/* 1, 1, 2, 3, 4, 6, 8, 12 and so on: steps of at most a half keep tables dense. */
OF_INLINE uint32_t of_class_size(unsigned size_class)
{
    return (uint32_t)(((uint64_t)(2 + (size_class & 1)) << (size_class >> 1)) >> 1);
}

OF_INLINE struct of_buckets of_table_buckets(of_table_root *root)
{
    char *word = of_load(root, acquire); /* from the release that publishes a table */
    unsigned size_class = (uintptr_t)word & (OF_CACHE_LINE - 1);
    return (struct of_buckets){(void *)(word - size_class), of_class_size(size_class)};
}

OF_INLINE uint64_t of_table_tag(uint64_t hash)
{
    uint64_t tag = (hash >> 32) & 0xff;
    return tag + !tag;
}

OF_INLINE uint32_t of_home_bucket(struct of_buckets buckets, uint64_t hash)
{
    return (uint32_t)(((hash & UINT32_MAX) * buckets.count) >> 32);
}

/* The high bit of each slot's byte that equals `tag`. Bits above the lowest may be false. */
OF_INLINE uint64_t of_matching_slots(uint64_t control, uint64_t tag)
{
    const uint64_t ones = UINT64_C(0x0001010101010101);
    uint64_t difference = control ^ (tag * ones);
    return (difference - ones) & ~difference & (ones << 7);
}

OF_INLINE unsigned of_first_slot(uint64_t matches)
{
    return (unsigned)__builtin_ctzll(matches) >> 3;
}

/* Looks through every slot that might hold the key. */
struct of_entry *of_table_search(struct of_buckets buckets, const void *key, size_t key_size,
                                 uint64_t hash);

/* For the writer, or within an epoch section. Nine times in ten the first slot with the right tag
 * settles it, and that much is inline and free of loops. */
OF_INLINE struct of_entry *of_table_find(of_table_root *root, const struct of_key *key)
{
    struct of_buckets buckets = of_table_buckets(root);
    struct of_bucket *home = &buckets.at[of_home_bucket(buckets, key->hash)];
    uint64_t control = of_load(&home->control, acquire);
    uint64_t matches = of_matching_slots(control, of_table_tag(key->hash));
    if (of_likely(matches)) {
        struct of_entry *entry = of_load(&home->slots[of_first_slot(matches)], acquire);
        if (of_likely(entry && of_key_equals(key, of_entry_key(entry), entry->key_size)))
            return entry;
    } else if (!(control >> OF_PASSED_SHIFT)) {
        return NULL;
    }
    return of_table_search(buckets, key->data, key->size, key->hash);
}

/* The buckets' memory is a keyless entry, its block, so that it is retired as entries are. */

/* Makes the table empty and without memory. Returns the old block to retire, or NULL. */
struct of_entry *of_table_reset(struct of_table *table, of_table_root *root);

static inline bool of_table_suits(const struct of_table *table, size_t count)
{
    return count >= table->fewest && count <= table->most;
}

/* Gives the table a size that suits `count` entries, if memory allows. Returns the old block to
 * retire, or NULL. */
struct of_entry *of_table_rebuild(struct of_table *table, of_table_root *root, size_t count,
                                  const oneflight_allocator *allocator, uint64_t seed);

/* A table that could not grow still takes entries until its slots run out. */
static inline bool of_table_has_room(const struct of_table *table)
{
    return table->count < table->most + table->most / 3;
}

/* There must be room, and no entry with that key. */
void of_table_insert(struct of_table *table, of_table_root *root, struct of_entry *entry,
                     uint64_t hash);

/* In one step, so that no reader finds the key missing. */
void of_table_replace(of_table_root *root, struct of_entry *old, struct of_entry *entry,
                      uint64_t hash);

/* False if this very entry is not in the table. */
bool of_table_remove(struct of_table *table, of_table_root *root, struct of_entry *entry,
                     uint64_t hash);

/* For the writer: copies out the entries of up to OF_SLICE_BUCKETS buckets from *cursor on, starts
 * fetching them into the processor's cache, and advances the cursor. Returns their number. */
enum { OF_SLICE_BUCKETS = 16, OF_SLICE = OF_SLICE_BUCKETS * OF_BUCKET_SLOTS };
size_t of_table_slice(struct of_buckets buckets, uint32_t *cursor, struct of_entry **entries);

#endif
