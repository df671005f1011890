/* The hash of long keys, whose code is too large to be inline. */
#include "sys/hash.h"

uint64_t of_hash_long(uint64_t seed, const void *data, size_t size)
{
    return XXH3_64bits_withSeed(data, size, seed);
}
