#include "store/table.h"

#include "sys/hash.h"

#define PASSED_ONE (UINT64_C(1) << OF_PASSED_SHIFT)
#define PASSED_MAX 0xff /* a count that gets here stays here */

enum { SMALLEST_CLASS = 2, LARGEST_CLASS = 56, SPARSE = 6 };

/* Stands in for the buckets of every table that has none. Nothing writes to it. */
static struct of_bucket no_buckets;

/* The writer reads only what writers wrote under the same lock. */
static uint64_t control_of(struct of_bucket *bucket)
{
    return atomic_load_explicit(&bucket->control, memory_order_relaxed);
}

static struct of_entry *entry_in(struct of_bucket *bucket, unsigned slot)
{
    return atomic_load_explicit(&bucket->slots[slot], memory_order_relaxed);
}

/* Three quarters of the slots: beyond that, too many searches need a second bucket. */
static size_t comfortable(uint32_t buckets)
{
    return (size_t)buckets * OF_BUCKET_SLOTS * 3 / 4;
}

/* The stride has no factor of 2 or 3, so it reaches every bucket of any size class. */
static uint32_t next_bucket(struct of_buckets buckets, uint32_t index, uint64_t hash)
{
    return (index + 6 * (uint32_t)of_table_tag(hash) + 1) % buckets.count;
}

struct of_entry *of_table_search(struct of_buckets buckets, const void *key, size_t key_size,
                                 uint64_t hash)
{
    const struct of_key wanted = {key, key_size, hash};
    uint32_t index = of_home_bucket(buckets, hash);
    for (uint32_t left = buckets.count;; index = next_bucket(buckets, index, hash)) {
        struct of_bucket *bucket = &buckets.at[index];
        uint64_t control = of_load(&bucket->control, acquire);
        for (uint64_t matches = of_matching_slots(control, of_table_tag(hash)); matches;
             matches &= matches - 1) {
            struct of_entry *entry = of_load(&bucket->slots[of_first_slot(matches)], acquire);
            if (entry && of_key_equals(&wanted, of_entry_key(entry), entry->key_size))
                return entry;
        }
        if (!(control >> OF_PASSED_SHIFT) || !--left)
            return NULL;
    }
}

static void place(struct of_buckets buckets, struct of_entry *entry, uint64_t hash)
{
    for (uint32_t index = of_home_bucket(buckets, hash);;
         index = next_bucket(buckets, index, hash)) {
        struct of_bucket *bucket = &buckets.at[index];
        uint64_t control = control_of(bucket);
        uint64_t free_slots = of_matching_slots(control, 0);
        if (free_slots) {
            unsigned slot = of_first_slot(free_slots);
            of_store(&bucket->slots[slot], entry, release);
            of_store(&bucket->control, control | of_table_tag(hash) << (8 * slot), release);
            return;
        }
        if (control >> OF_PASSED_SHIFT != PASSED_MAX)
            of_store(&bucket->control, control + PASSED_ONE, release);
    }
}

static struct of_bucket *locate(struct of_buckets buckets, const struct of_entry *entry,
                                uint64_t hash, unsigned *slot)
{
    uint32_t index = of_home_bucket(buckets, hash);
    for (uint32_t left = buckets.count; left; left--) {
        struct of_bucket *bucket = &buckets.at[index];
        uint64_t control = control_of(bucket);
        for (uint64_t matches = of_matching_slots(control, of_table_tag(hash)); matches;
             matches &= matches - 1) {
            *slot = of_first_slot(matches);
            if (entry_in(bucket, *slot) == entry)
                return bucket;
        }
        if (!(control >> OF_PASSED_SHIFT))
            break;
        index = next_bucket(buckets, index, hash);
    }
    return NULL;
}

size_t of_table_slice(struct of_buckets buckets, uint32_t *cursor, struct of_entry **entries)
{
    size_t count = 0;
    for (int taken = 0; taken < OF_SLICE_BUCKETS && *cursor < buckets.count; taken++, ++*cursor) {
        for (unsigned slot = 0; slot < OF_BUCKET_SLOTS; slot++) {
            struct of_entry *entry = entry_in(&buckets.at[*cursor], slot);
            if (entry) {
                __builtin_prefetch(&entry->expires_at);
                __builtin_prefetch(of_entry_key(entry));
                entries[count++] = entry;
            }
        }
    }
    return count;
}

/* The word in front of the buckets, which keeps a shard within one cache line. */
static struct of_entry **block_of(struct of_bucket *buckets)
{
    return (struct of_entry **)(void *)buckets - 1;
}

static struct of_entry *publish(struct of_table *table, of_table_root *root,
                                struct of_bucket *buckets, unsigned size_class)
{
    struct of_entry *old = table->most ? *block_of(of_table_buckets(root).at) : NULL;
    table->most = size_class ? (uint32_t)comfortable(of_class_size(size_class)) : 0;
    table->fewest = size_class > SMALLEST_CLASS ? table->most / SPARSE : 0;
    of_store(root, (char *)buckets + size_class, release); /* to of_table_buckets */
    return old;
}

struct of_entry *of_table_reset(struct of_table *table, of_table_root *root)
{
    table->count = 0;
    return publish(table, root, &no_buckets, 0);
}

struct of_entry *of_table_rebuild(struct of_table *table, of_table_root *root, size_t count,
                                  const oneflight_allocator *allocator, uint64_t seed)
{
    struct of_buckets old = of_table_buckets(root);
    bool sparse = count < table->fewest;
    unsigned size_class = SMALLEST_CLASS;
    while (size_class < LARGEST_CLASS &&
           comfortable(of_class_size(size_class)) < (sparse ? 2 * count : count))
        size_class++;
    struct of_buckets buckets = {NULL, of_class_size(size_class)};
    if (buckets.count == old.count)
        return NULL;
    struct of_value zeros = {.size = ((size_t)buckets.count + 1) * sizeof(struct of_bucket)};
    struct of_entry *block = of_entry_new(allocator, NULL, 0, &zeros, 0);
    if (!block)
        return NULL;
    buckets.at = of_first_line(of_entry_bytes(block) + sizeof(struct of_entry *));
    *block_of(buckets.at) = block;

    for (uint32_t cursor = 0; cursor < old.count;) {
        struct of_entry *entries[OF_SLICE];
        size_t found = of_table_slice(old, &cursor, entries);
        for (size_t i = 0; i < found; i++)
            place(buckets, entries[i],
                  of_hash(seed, of_entry_key(entries[i]), entries[i]->key_size));
    }
    return publish(table, root, buckets.at, size_class);
}

void of_table_insert(struct of_table *table, of_table_root *root, struct of_entry *entry,
                     uint64_t hash)
{
    place(of_table_buckets(root), entry, hash);
    table->count++;
}

void of_table_replace(of_table_root *root, struct of_entry *old, struct of_entry *entry,
                      uint64_t hash)
{
    unsigned slot;
    struct of_bucket *bucket = locate(of_table_buckets(root), old, hash, &slot);
    if (bucket)
        of_store(&bucket->slots[slot], entry, release);
}

bool of_table_remove(struct of_table *table, of_table_root *root, struct of_entry *entry,
                     uint64_t hash)
{
    struct of_buckets buckets = of_table_buckets(root);
    unsigned slot;
    struct of_bucket *bucket = locate(buckets, entry, hash, &slot);
    if (!bucket)
        return false;
    of_store(&bucket->slots[slot], NULL, release);
    of_store(&bucket->control, control_of(bucket) & ~(UINT64_C(0xff) << (8 * slot)), release);
    for (uint32_t index = of_home_bucket(buckets, hash); &buckets.at[index] != bucket;
         index = next_bucket(buckets, index, hash)) {
        uint64_t control = control_of(&buckets.at[index]);
        if (control >> OF_PASSED_SHIFT != PASSED_MAX)
            of_store(&buckets.at[index].control, control - PASSED_ONE, release);
    }
    table->count--;
    return true;
}
