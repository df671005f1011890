/* Entries and their bytes: what a cache stores, or a change to that. */
#ifndef OF_STORE_USAGE_H
#define OF_STORE_USAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Without max_bytes the weights can add up to anything, so the two halves of each charge are summed
 * apart. The high one is nearly always 0. */
struct of_usage {
    int64_t entries, low_bytes, high_bytes;
};

/* `sign` is 1 or -1, here and below. */
static inline void of_usage_add_bytes(struct of_usage *usage, int sign, uint64_t bytes)
{
    usage->low_bytes += sign * (int64_t)(bytes & UINT32_MAX);
    usage->high_bytes += sign * (int64_t)(bytes >> 32);
}

/* Adds or deducts one entry. */
static inline void of_usage_add(struct of_usage *usage, int sign, uint64_t charge)
{
    usage->entries += sign;
    of_usage_add_bytes(usage, sign, charge);
}

static inline struct of_usage of_usage_negated(struct of_usage usage)
{
    return (struct of_usage){-usage.entries, -usage.low_bytes, -usage.high_bytes};
}

static inline struct of_usage of_usage_sum(struct of_usage a, struct of_usage b)
{
    return (struct of_usage){a.entries + b.entries, a.low_bytes + b.low_bytes,
                             a.high_bytes + b.high_bytes};
}

/* The bytes as one number, which saturates at 0 and at SIZE_MAX. */
static inline size_t of_usage_bytes(struct of_usage usage)
{
    int64_t high = usage.high_bytes + (usage.low_bytes >> 32);
    if (high < 0)
        return 0;
    uint64_t bytes = (uint64_t)high << 32 | ((uint64_t)usage.low_bytes & UINT32_MAX);
    return high > UINT32_MAX || bytes > SIZE_MAX ? SIZE_MAX : (size_t)bytes;
}

#endif
