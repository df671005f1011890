/* The hash of long keys, whose code is too large to be inline. */
#include "sys/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t of_hash_out_of_line(uint64_t seed, const void *data, size_t size)
{
    return XXH3_64bits_withSeed(data, size, seed);
}
