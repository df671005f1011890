/* Hashes keys, with xxHash. */
#ifndef OF_SYS_HASH_H
#define OF_SYS_HASH_H

#include "sys/compiler.h"

#include <stdint.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A test build narrows this to make keys collide. */
#ifndef OF_HASH_MASK
#define OF_HASH_MASK UINT64_MAX
#endif

uint64_t of_hash_long(uint64_t seed, const void *data, size_t size);

/* The hash is XXH3, whose code for short input is small enough to be inline in a hit. */
OF_INLINE uint64_t of_hash(uint64_t seed, const void *data, size_t size)
{
    uint64_t hash =
        size <= 16 ? XXH3_64bits_withSeed(data, size, seed) : of_hash_long(seed, data, size);
    return hash & OF_HASH_MASK;
}

#endif
