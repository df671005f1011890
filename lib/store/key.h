/* A key with its hash, and how the bits of that hash are shared out. */
#ifndef OF_STORE_KEY_H
#define OF_STORE_KEY_H

#include "sys/compiler.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Enough that a table's rebuild, the longest step of any store, stays short at tens of millions of
 * entries. The schedule explorer builds with fewer. */
#ifndef OF_SHARD_BITS
#define OF_SHARD_BITS 8
#endif
#define OF_SHARDS ((size_t)1 << OF_SHARD_BITS)

struct of_key {
    const void *data;
    size_t size;
    uint64_t hash; /* the top bits choose the shard, bits 32-39 the tag, bits 0-31 the bucket */
};

OF_INLINE size_t of_shard_index(uint64_t hash)
{
    return (size_t)(hash >> (64 - OF_SHARD_BITS));
}

OF_INLINE uint64_t of_word_at(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

OF_INLINE bool of_key_equals(const struct of_key *key, const char *data, size_t size)
{
    if (of_unlikely(key->size != size))
        return false;
    /* For one or two words, calling memcmp would be a large share of a hit. */
    if (of_likely(size >= sizeof(uint64_t) && size <= 2 * sizeof(uint64_t))) {
        const char *own = key->data;
        size_t last = size - sizeof(uint64_t);
        return !((of_word_at(own) ^ of_word_at(data)) |
                 (of_word_at(own + last) ^ of_word_at(data + last)));
    }
    return !size || memcmp(key->data, data, size) == 0;
}

#endif
