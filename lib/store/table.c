/* The writer's side of a shard's hash table: inserting, removing and rebuilding. */
#include "store/table.h"

#include <assert.h>

#define PASSED_ONE (UINT64_C(1) << OF_PASSED_SHIFT)
#define PASSED_MAX 0xff /* a count that gets here stays here */

enum { SMALLEST_CLASS = 2, LARGEST_CLASS = OF_SIZE_CLASSES - 1, SPARSE = 6 };

#define TWO_CLASSES(n) (n), (n)*3 / 2
#define EIGHT_CLASSES(n)                                                                           \
    TWO_CLASSES(n), TWO_CLASSES(2 * (n)), TWO_CLASSES(4 * (n)), TWO_CLASSES(8 * (n))

const uint32_t of_class_sizes[OF_SIZE_CLASSES] = {
    EIGHT_CLASSES(1),       EIGHT_CLASSES(1 << 4),  EIGHT_CLASSES(1 << 8),  EIGHT_CLASSES(1 << 12),
    EIGHT_CLASSES(1 << 16), EIGHT_CLASSES(1 << 20), EIGHT_CLASSES(1 << 24), 1 << 28};

/* The writer reads only what writers wrote under the same lock. */
static uint64_t control_of(struct of_bucket *bucket)
{
    return atomic_load_explicit(&bucket->control, memory_order_relaxed);
}

static struct of_entry *entry_in(of_cell *cell)
{
    return atomic_load_explicit(cell, memory_order_relaxed);
}

/* Three quarters of the cells: beyond that, too many searches need a second bucket. */
static size_t comfortable(uint32_t buckets)
{
    return (size_t)buckets * OF_BUCKET_CELLS * 3 / 4;
}

void of_table_init(struct of_table *table)
{
    static struct of_bucket no_buckets; /* nothing writes to it */
    *table = (struct of_table){.buckets = {&no_buckets, 1},
                               .expiry = of_expiry_index_empty(),
                               .root = (const char *)&no_buckets};
}

bool of_table_new(struct of_table *table, size_t count, const oneflight_allocator *allocator)
{
    unsigned size_class = SMALLEST_CLASS;
    while (size_class < LARGEST_CLASS && comfortable(of_class_sizes[size_class]) < count)
        size_class++;
    *table = (struct of_table){.buckets.count = of_class_sizes[size_class]};
    size_t bucket_bytes = (size_t)table->buckets.count * sizeof(struct of_bucket);
    struct of_value zeros = {.size = OF_CACHE_LINE + bucket_bytes +
                                     of_expiry_index_size(of_table_groups(table))};
    table->block = of_entry_new(allocator, &(struct of_key){0}, &zeros, 0);
    if (!table->block)
        return false;
    table->buckets.at = of_first_line(of_entry_data(table->block));
    of_expiry_index_init(&table->expiry, (char *)table->buckets.at + bucket_bytes,
                         of_table_groups(table));
    table->root = (const char *)table->buckets.at + size_class;
    table->most = (uint32_t)comfortable(table->buckets.count);
    table->fewest = size_class > SMALLEST_CLASS ? table->most / SPARSE : 0;
    return true;
}

OF_NOINLINE static struct of_entry *search_table(const struct of_table *table,
                                                 const struct of_key *key)
{
    struct of_probe probe = of_probe_begin(table->buckets, key->hash);
    for (of_cell *cell; (cell = of_probe_next(&probe));) {
        struct of_entry *entry = entry_in(cell);
        if (entry && of_entry_has_key(entry, key))
            return entry;
    }
    return NULL;
}

OF_HOT struct of_entry *of_table_find(const struct of_table *table, const struct of_key *key)
{
    struct of_probe probe = of_probe_begin(table->buckets, key->hash);
    return of_unlikely(probe.matches | probe.control >> OF_PASSED_SHIFT) ? search_table(table, key)
                                                                         : NULL;
}

OF_INLINE bool is_full(struct of_bucket *bucket)
{
    return !of_matching_cells(control_of(bucket), 0);
}

/* Counts the entry in each full bucket that it passes, and returns the first with a free cell. */
OF_NOINLINE static uint32_t pass_full_buckets(struct of_buckets buckets, uint64_t hash)
{
    uint32_t index = of_home_bucket(buckets, hash);
    for (; is_full(&buckets.at[index]); index = of_next_bucket(buckets, index, hash)) {
        uint64_t control = control_of(&buckets.at[index]);
        if (control >> OF_PASSED_SHIFT != PASSED_MAX)
            of_atomic_store(&buckets.at[index].control, control + PASSED_ONE, release);
    }
    return index;
}

OF_HOT void of_table_insert(struct of_table *table, struct of_entry *entry, uint64_t hash,
                            int64_t dead_at)
{
    assert(of_table_has_room(table));
    uint32_t index = of_home_bucket(table->buckets, hash);
    struct of_bucket *bucket = &table->buckets.at[index];
    uint64_t control = control_of(bucket), free_cells = of_matching_cells(control, 0);
    if (of_unlikely(!free_cells)) {
        index = pass_full_buckets(table->buckets, hash);
        bucket = &table->buckets.at[index];
        control = control_of(bucket);
        free_cells = of_matching_cells(control, 0);
    }
    size_t cell = of_first_cell(free_cells);
    of_atomic_store(&bucket->cells[cell], entry, release);
    of_atomic_store(&bucket->control, control | of_fingerprint(hash) << (8 * cell), release);
    of_expiry_index_lower(&table->expiry, index / OF_GROUP_BUCKETS, dead_at);
    table->count++;
}

/* Leaves the probe at the entry's bucket. */
OF_INLINE of_cell *locate(struct of_probe *probe, const struct of_entry *entry)
{
    for (;;) {
        of_cell *cell = of_probe_next(probe);
        assert(cell);
        if (!cell)
            __builtin_unreachable();
        if (entry_in(cell) == entry)
            return cell;
    }
}

void of_table_replace(struct of_table *table, struct of_entry *old, struct of_entry *entry,
                      uint64_t hash, int64_t dead_at)
{
    struct of_probe probe = of_probe_begin(table->buckets, hash);
    of_cell *cell = locate(&probe, old);
    of_atomic_store(cell, entry, release);
    of_expiry_index_lower(&table->expiry, probe.index / OF_GROUP_BUCKETS, dead_at);
}

OF_INLINE void free_cell(struct of_bucket *bucket, uint64_t control, size_t cell)
{
    of_atomic_store(&bucket->cells[cell], NULL, release);
    of_atomic_store(&bucket->control, control & ~(UINT64_C(0xff) << (8 * cell)), release);
}

/* Also takes back the counts in the buckets that the entry has passed. */
OF_NOINLINE static void remove_from_anywhere(struct of_buckets buckets, struct of_entry *entry,
                                             uint64_t hash)
{
    struct of_probe probe = of_probe_begin(buckets, hash);
    of_cell *cell = locate(&probe, entry);
    struct of_bucket *bucket = &buckets.at[probe.index];
    free_cell(bucket, probe.control, (size_t)(cell - bucket->cells));
    for (uint32_t index = of_home_bucket(buckets, hash); index != probe.index;
         index = of_next_bucket(buckets, index, hash)) {
        uint64_t control = control_of(&buckets.at[index]);
        if (control >> OF_PASSED_SHIFT != PASSED_MAX)
            of_atomic_store(&buckets.at[index].control, control - PASSED_ONE, release);
    }
}

OF_HOT void of_table_remove(struct of_table *table, struct of_entry *entry, uint64_t hash)
{
    struct of_probe probe = of_probe_begin(table->buckets, hash);
    struct of_bucket *home = &table->buckets.at[probe.index];
    if (of_likely(probe.matches && entry_in(&home->cells[of_first_cell(probe.matches)]) == entry))
        free_cell(home, probe.control, of_first_cell(probe.matches));
    else
        remove_from_anywhere(table->buckets, entry, hash);
    table->count--;
}

/* The high bit of each cell's byte that is in the part. A free cell counts as a fingerprint of 0.
 */
static uint64_t cells_in_part(uint64_t control, struct of_part part)
{
    uint64_t difference = (control & part.mask * OF_EACH_CELL) ^ part.bits * OF_EACH_CELL;
    return ~(difference + 0x7f * OF_EACH_CELL) & OF_EACH_CELL << 7;
}

size_t of_table_group(const struct of_table *table, uint32_t group, struct of_part part,
                      struct of_entry **entries)
{
    size_t count = 0;
    uint32_t end = (group + 1) * OF_GROUP_BUCKETS;
    for (uint32_t index = group * OF_GROUP_BUCKETS; index < end && index < table->buckets.count;
         index++) {
        struct of_bucket *bucket = &table->buckets.at[index];
        for (uint64_t cells = cells_in_part(control_of(bucket), part); cells; cells &= cells - 1) {
            struct of_entry *entry = entry_in(&bucket->cells[of_first_cell(cells)]);
            if (entry) {
                __builtin_prefetch(&entry->key_size);
                __builtin_prefetch(of_entry_key(entry));
                entries[count++] = entry;
            }
        }
    }
    return count;
}

struct of_entry *of_table_next(const struct of_table *table, struct of_table_walk *walk)
{
    while (!walk->left && walk->group < of_table_groups(table))
        walk->left = of_table_group(table, walk->group++, walk->part, walk->entries);
    return walk->left ? walk->entries[--walk->left] : NULL;
}
