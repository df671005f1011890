/* Takes the steps of a walk through a cache's keys. */
#include "cache/walk.h"

/* The top bits of a position come from the fingerprint, so a table can pick out a large range
 * without reading its entries. The other bits come from the rest of the hash. */
enum { PART_BITS = 7, HASH_BITS = 56 };

#define POSITIONS (UINT64_C(1) << (PART_BITS + HASH_BITS))
#define SMALLEST_PART (UINT64_C(1) << HASH_BITS)

/* A part is defined by the low bits of a fingerprint, so those are a position's highest. */
static struct of_part part_of(const struct of_region *region)
{
    struct of_part part = {0};
    uint64_t half = POSITIONS / 2;
    for (unsigned bit = 1; half >= region->size && half >= SMALLEST_PART; bit *= 2, half /= 2) {
        part.mask |= (uint8_t)bit;
        if (region->first_position & half)
            part.bits |= (uint8_t)bit;
    }
    return part;
}

/* The key must be in the region's part. */
static bool part_has_in_region(const struct of_region *region, const struct of_key *key)
{
    uint64_t offset = (key->hash >> (64 - HASH_BITS)) - region->first_position % SMALLEST_PART;
    return offset < region->size && key->slot >= region->first_slot && key->slot < region->end_slot;
}

bool of_region_has(const struct of_region *region, const struct of_key *key)
{
    return of_part_has(part_of(region), key->hash) && part_has_in_region(region, key);
}

bool of_region_entries(const struct of_region *region, struct of_shard *shard,
                       struct of_entry **entries, size_t *count)
{
    bool is_whole_part = region->is_whole_shard && region->size >= SMALLEST_PART;
    struct of_table_walk walk = {.part = part_of(region)};
    size_t found = 0;
    for (struct of_entry *entry; (entry = of_table_next(&shard->table, &walk));) {
        if (!is_whole_part) {
            struct of_key key = of_key_make(region->seed, of_entry_key(entry), entry->key_size);
            if (!part_has_in_region(region, &key))
                continue;
        }
        if (found == OF_STEP_KEYS)
            return false;
        entries[found++] = entry;
    }
    *count = found;
    return true;
}

void of_walk_begin(struct of_walk *walk, struct of_store *store)
{
    *walk = (struct of_walk){.store = store, .size = POSITIONS};
}

/* After a merge, the shard may have slots in which the walk has come further, or less far. */
static struct of_region next_region(const struct of_walk *walk, struct of_shard *shard)
    OF_REQUIRES(of_shard_lock)
{
    uint64_t position = walk->next_position[walk->slot];
    unsigned end = walk->slot + 1;
    while (end < of_shard_end(shard) && walk->next_position[end] == position)
        end++;
    uint64_t size = walk->size;
    while (position & (size - 1))
        size /= 2;
    return (struct of_region){.seed = walk->store->seed,
                              .first_slot = walk->slot,
                              .end_slot = end,
                              .is_whole_shard = end - walk->slot == of_shard_slots(shard),
                              .first_position = position,
                              .size = size};
}

bool of_walk_step(struct of_walk *walk, of_gatherer *gather, void *context)
{
    struct of_region region;
    enum of_gathered gathered;
    for (;;) {
        struct of_shard *shard = of_lock_slot(walk->store, walk->slot);
        region = next_region(walk, shard);
        gathered = gather(&region, shard, context);
        of_unlock_shard(shard);
        if (gathered != OF_TOO_MUCH || region.size == 1)
            break;
        walk->size = region.size / 2;
    }
    if (gathered == OF_GATHERED_LITTLE && region.size == walk->size && walk->size < POSITIONS)
        walk->size *= 2;
    for (unsigned slot = region.first_slot; slot < region.end_slot; slot++)
        walk->next_position[slot] += region.size;
    while (walk->slot < OF_SLOTS && walk->next_position[walk->slot] == POSITIONS)
        walk->slot++;
    return gathered != OF_TOO_MUCH;
}
