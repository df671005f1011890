/* A set of hashes, by which a search knows what it has seen. */
#ifndef EXPLORE_HASH_SET_H
#define EXPLORE_HASH_SET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A set of 64-bit hashes. All zeros is empty. */
struct hash_set {
    uint64_t *slots;
    size_t capacity, count;
};

/* False if it was there already. */
bool hash_set_add(struct hash_set *set, uint64_t hash);
void hash_set_clear(struct hash_set *set);

#endif
