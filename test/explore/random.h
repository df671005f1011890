/* Seeded random numbers for the searches. */
#ifndef EXPLORE_RANDOM_H
#define EXPLORE_RANDOM_H

#include <stdint.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A number below `bound`, the same on every machine. Any state is a seed. */
static inline unsigned random_below(uint64_t *state, unsigned bound)
{
    *state = XXH3_64bits_withSeed(state, sizeof *state, 1);
    return (unsigned)((*state >> 32) % bound);
}

#endif
