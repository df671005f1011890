#ifndef OF_SYS_HASH_H
#define OF_SYS_HASH_H

#include <stdint.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A test build narrows this to make keys collide. */
#ifndef OF_HASH_MASK
#define OF_HASH_MASK UINT64_MAX
#endif

static inline uint64_t of_hash(uint64_t seed, const void *data, size_t size)
{
    return XXH3_64bits_withSeed(data, size, seed) & OF_HASH_MASK;
}

#endif
