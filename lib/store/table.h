/*
 * One shard's hash table. One writer at a time changes it while any number of readers search it.
 *
 * A bucket is a cache line: seven entries, a byte of each one's hash (its fingerprint), and a count
 * of the entries that found it full and went on. A search stops at the first bucket whose count is
 * zero. Removal takes the counts back, so there are no tombstones and churn does not wear the table
 * out.
 *
 * Entries never move within a table. A table that is outgrown is replaced by another, and stays as
 * it is for the readers that are in it.
 */
#ifndef OF_STORE_TABLE_H
#define OF_STORE_TABLE_H

#include "store/entry.h"
#include "store/expiry.h"

enum { OF_BUCKET_CELLS = 7, OF_PASSED_SHIFT = 8 * OF_BUCKET_CELLS };

typedef _Atomic(struct of_entry *) of_cell;

/* The writer stores both fields with release, and a search loads them with acquire. */
struct of_bucket {
    /* A byte for each cell, which is its entry's fingerprint or 0 if it is free; and then the
     * count.
     */
    _Alignas(OF_CACHE_LINE) _Atomic uint64_t control;
    of_cell cells[OF_BUCKET_CELLS];
};

struct of_buckets {
    struct of_bucket *at;
    uint32_t count;
};

/* The writer's side. */
struct of_table {
    struct of_buckets buckets;
    uint32_t count;
    uint32_t fewest, most; /* the counts that its size suits; 0 while it has no memory */
    struct of_expiry_index expiry;
    /* All that a reader needs, in one word: the address of the buckets plus their size class. */
    const char *root;
    /* Its memory is a keyless entry, so that it is retired as entries are. NULL for none. */
    struct of_entry *block;
};

/* The number of buckets in each size class: 1, 1, 2, 3, 4, 6, 8, 12 and so on. Steps of at most a
 * half keep tables dense. */
enum { OF_SIZE_CLASSES = 57 };
extern const uint32_t of_class_sizes[OF_SIZE_CLASSES] __attribute__((visibility("hidden")));

OF_INLINE struct of_buckets of_root_buckets(const char *root)
{
    size_t size_class = (uintptr_t)root & (OF_CACHE_LINE - 1);
    return (struct of_buckets){(void *)(root - size_class), of_class_sizes[size_class]};
}

/* A fingerprint is never 0, which marks a free cell. */
OF_INLINE uint64_t of_fingerprint(uint64_t hash)
{
    uint64_t fingerprint = (uint8_t)(hash >> 32);
    return fingerprint ? fingerprint : 1;
}

OF_INLINE uint32_t of_home_bucket(struct of_buckets buckets, uint64_t hash)
{
    return (uint32_t)(((hash & UINT32_MAX) * buckets.count) >> 32);
}

#define OF_EACH_CELL UINT64_C(0x0001010101010101)

/* The high bit of each cell's byte that equals `fingerprint`. Bits above the lowest may be false.
 */
OF_INLINE uint64_t of_matching_cells(uint64_t control, uint64_t fingerprint)
{
    uint64_t difference = control ^ (fingerprint * OF_EACH_CELL);
    return (difference - OF_EACH_CELL) & ~difference & (OF_EACH_CELL << 7);
}

OF_INLINE size_t of_first_cell(uint64_t matches)
{
    return (size_t)(unsigned)__builtin_ctzll(matches) >> 3;
}

/* The stride has no factor of 2 or 3, so it reaches every bucket of any size class. */
OF_INLINE uint32_t of_next_bucket(struct of_buckets buckets, uint32_t index, uint64_t hash)
{
    return (index + 6 * (uint32_t)of_fingerprint(hash) + 1) % buckets.count;
}

/* Goes through the cells that may hold a key with this hash. */
struct of_probe {
    struct of_buckets buckets;
    uint64_t hash;
    uint32_t index, buckets_left;
    uint64_t control, matches;
};

OF_INLINE void of_probe_bucket(struct of_probe *probe, uint32_t index)
{
    probe->index = index;
    probe->control = of_atomic_load(&probe->buckets.at[index].control, acquire);
    probe->matches = of_matching_cells(probe->control, of_fingerprint(probe->hash));
}

OF_INLINE struct of_probe of_probe_begin(struct of_buckets buckets, uint64_t hash)
{
    struct of_probe probe = {.buckets = buckets, .hash = hash, .buckets_left = buckets.count};
    of_probe_bucket(&probe, of_home_bucket(buckets, hash));
    return probe;
}

/* NULL after the last. */
OF_INLINE of_cell *of_probe_next(struct of_probe *probe)
{
    while (!probe->matches) {
        if (!(probe->control >> OF_PASSED_SHIFT) || !--probe->buckets_left)
            return NULL;
        of_probe_bucket(probe, of_next_bucket(probe->buckets, probe->index, probe->hash));
    }
    of_cell *cell = &probe->buckets.at[probe->index].cells[of_first_cell(probe->matches)];
    probe->matches &= probe->matches - 1;
    return cell;
}

OF_INLINE bool of_entry_has_key(struct of_entry *entry, const struct of_key *key)
{
    return of_key_equals(key, of_entry_key(entry), entry->key_size);
}

/* The rest is for the writer. */

/* An empty table without memory. */
void of_table_init(struct of_table *table);

/* An empty table of a size that suits `count` entries. False without memory. */
bool of_table_new(struct of_table *table, size_t count, const oneflight_allocator *allocator);

/* A table that could not grow still takes entries until its cells run out. */
static inline bool of_table_has_room(const struct of_table *table)
{
    return table->count < table->most + table->most / 3;
}

struct of_entry *of_table_find(const struct of_table *table, const struct of_key *key);

/* Each of these takes the time at which the entry dies, for the expiry index. */

/* There must be room, and no entry with that key. */
void of_table_insert(struct of_table *table, struct of_entry *entry, uint64_t hash,
                     int64_t dead_at);

/* In one step, so that no reader finds the key missing. The two may be the same. */
void of_table_replace(struct of_table *table, struct of_entry *old, struct of_entry *entry,
                      uint64_t hash, int64_t dead_at);

/* The entry must be in the table. */
void of_table_remove(struct of_table *table, struct of_entry *entry, uint64_t hash);

/* The expiry index takes the buckets in groups, and so does a walk through the table. */
enum { OF_GROUP_BUCKETS = 4, OF_GROUP_CELLS = OF_GROUP_BUCKETS * OF_BUCKET_CELLS };

static inline uint32_t of_table_groups(const struct of_table *table)
{
    return (table->buckets.count + OF_GROUP_BUCKETS - 1) / OF_GROUP_BUCKETS;
}

/* The keys whose fingerprints have these low bits. A key is in the same part in every table, and a
 * part can be picked out without reading an entry. All zeros is the whole. */
struct of_part {
    uint8_t mask; /* below 0x80 */
    uint8_t bits;
};

static inline bool of_part_has(struct of_part part, uint64_t hash)
{
    return (of_fingerprint(hash) & part.mask) == part.bits;
}

/* Copies out a group's entries of that part, and starts fetching them. Returns their number. */
size_t of_table_group(const struct of_table *table, uint32_t group, struct of_part part,
                      struct of_entry **entries);

/* Goes through the entries of a part. The one that it has just returned may be removed. */
struct of_table_walk {
    struct of_part part;
    uint32_t group;
    size_t left;
    struct of_entry *entries[OF_GROUP_CELLS];
};

/* Start with all but `part` at zero. NULL after the last. */
struct of_entry *of_table_next(const struct of_table *table, struct of_table_walk *walk);

#endif
