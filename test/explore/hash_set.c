/* Adds to and clears a set of hashes. */
#include "hash_set.h"

#include "fail.h"

#include <stdlib.h>

static void grow(struct hash_set *set)
{
    struct hash_set grown = {.capacity = set->capacity ? 4 * set->capacity : 256};
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    require(grown.slots, "out of memory");
    for (size_t i = 0; i < set->capacity; i++)
        if (set->slots[i])
            hash_set_add(&grown, set->slots[i]);
    free(set->slots);
    *set = grown;
}

bool hash_set_add(struct hash_set *set, uint64_t hash)
{
    hash += !hash;
    if (2 * set->count >= set->capacity)
        grow(set);
    size_t at = hash & (set->capacity - 1);
    for (; set->slots[at]; at = (at + 1) & (set->capacity - 1))
        if (set->slots[at] == hash)
            return false;
    set->slots[at] = hash;
    set->count++;
    return true;
}

void hash_set_clear(struct hash_set *set)
{
    free(set->slots);
    *set = (struct hash_set){0};
}
