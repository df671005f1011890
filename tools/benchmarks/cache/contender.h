/* What the benchmark asks of a cache. CaffeineWorker.java has the same keys and values. */
#ifndef BENCH_CONTENDER_H
#define BENCH_CONTENDER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct key {
    uint64_t words[2];
};

struct value {
    uint64_t words[8];
};

static inline struct key key_of(uint64_t id)
{
    struct key key = {{id * 0x9e3779b97f4a7c15U, ~id * 0xc2b2ae3d27d4eb4fU}};
    return key;
}

/* The trivial loader. */
static inline struct value value_of(const struct key *key)
{
    struct value value = {{key->words[0]}};
    return value;
}

/* Values of mixed sizes have 64 to 511 bytes, and begin like the others. */
enum { LARGEST_MIXED_SIZE = 511, MEAN_MIXED_SIZE = 288 };

static inline size_t mixed_size_of(const struct key *key)
{
    const size_t sizes = LARGEST_MIXED_SIZE + 1 - sizeof(struct value);
    return sizeof(struct value) + (size_t)((key->words[0] >> 32) * sizes >> 32);
}

/* Every get reads its value through this. */
static inline size_t is_wrong(const void *value, const struct key *key)
{
    return ((const struct value *)value)->words[0] != key->words[0];
}

struct tally {
    size_t loads, wrong;
};

struct contender {
    const char *name;
    /* The cache lasts as long as the process, which measures only the one. */
    void *(*create)(size_t max_entries);
    /* Gets each key, loading it on a miss. The loop is the contender's own, so that no get pays for
     * a call that a real program would not make. */
    struct tally (*get_each)(void *cache, const struct key *keys, size_t count);
};

extern const struct contender oneflight_contender, shielded_contender, origin_contender,
    idle_contender, cost_contender, objects_contender, request_contender, mixed_contender,
    many_8_contender, many_32_contender, many_1000_contender, cpp_contender, mutex_lru_contender,
    ttl_lru_contender, hyper_clock_contender, hyper_clock_mixed_contender, rocksdb_lru_contender,
    tbb_contender;

#ifdef __cplusplus
}
#endif

#endif
