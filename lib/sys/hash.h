/* Hashes keys, with xxHash. */
#ifndef OF_SYS_HASH_H
#define OF_SYS_HASH_H

#include "sys/compiler.h"

#include <stddef.h>
#include <stdint.h>

/* Without optimisation the compiler would emit all of xxHash for every file that includes this. */
#ifdef __OPTIMIZE__
#define XXH_INLINE_ALL
#include <xxhash.h>
#endif

/* A test build narrows this to make keys collide. */
#ifndef OF_HASH_MASK
#define OF_HASH_MASK UINT64_MAX
#endif

uint64_t of_hash_out_of_line(uint64_t seed, const void *data, size_t size);

/* The hash is XXH3, whose code for short input is small enough to be inline in a hit. */
OF_INLINE uint64_t of_hash(uint64_t seed, const void *data, size_t size)
{
#ifdef __OPTIMIZE__
    if (size <= 16)
        return XXH3_64bits_withSeed(data, size, seed) & OF_HASH_MASK;
#endif
    return of_hash_out_of_line(seed, data, size) & OF_HASH_MASK;
}

#endif
