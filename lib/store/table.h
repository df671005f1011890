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

/* The writer's releases of both words go to the acquires in of_table_find. */
struct of_bucket {
    _Alignas(
        OF_CACHE_LINE) _Atomic uint64_t control; /* a tag for each slot, 0 if free; the count */
    _Atomic(struct of_entry *) slots[OF_BUCKET_SLOTS];
};

/* All that a reader needs, in one word: the address of the buckets plus their size class. */
typedef _Atomic(char *) of_table_root;

/* The writer's side. */
struct of_table {
    /* The buckets' memory is a keyless entry, so that it is retired as entries are. */
    struct of_entry *block;
    size_t count;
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

/* The stride has no factor of 2 or 3, so it reaches every bucket of any size class. */
OF_INLINE uint32_t of_next_bucket(struct of_buckets buckets, uint32_t index, uint64_t hash)
{
    return (index + 6 * (uint32_t)of_table_tag(hash) + 1) % buckets.count;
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

/* For the writer, or within an epoch section. */
OF_INLINE struct of_entry *of_table_find(of_table_root *root, const struct of_key *key)
{
    struct of_buckets buckets = of_table_buckets(root);
    uint32_t index = of_home_bucket(buckets, key->hash);
    for (uint32_t left = buckets.count;;) {
        struct of_bucket *bucket = &buckets.at[index];
        uint64_t control = of_load(&bucket->control, acquire);
        for (uint64_t matches = of_matching_slots(control, of_table_tag(key->hash)); matches;
             matches &= matches - 1) {
            struct of_entry *entry = of_load(&bucket->slots[of_first_slot(matches)], acquire);
            if (of_likely(entry && of_key_equals(key, of_entry_key(entry), entry->key_size)))
                return entry;
        }
        if (!(control >> OF_PASSED_SHIFT) || !--left)
            return NULL;
        index = of_next_bucket(buckets, index, key->hash);
    }
}

/* Makes the table empty and without memory. Returns the old block to retire, or NULL. */
struct of_entry *of_table_reset(struct of_table *table, of_table_root *root);

/* Resizes the table if it is too small or far too large for `count` entries and memory allows.
 * Returns the old block to retire, or NULL. */
struct of_entry *of_table_fit(struct of_table *table, of_table_root *root, size_t count,
                              const oneflight_allocator *allocator, uint64_t seed);

bool of_table_has_room(const struct of_table *table, of_table_root *root);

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
