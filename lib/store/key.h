/* A key with its hashes, and how their bits are shared out. */
#ifndef OF_STORE_KEY_H
#define OF_STORE_KEY_H

#include "sys/compiler.h"
#include "sys/hash.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Keys fall into slots, and a shard owns a run of them. There are enough that a table's rebuild,
 * the longest step of any store, stays short at tens of millions of entries. The schedule explorer
 * builds with fewer. */
#ifndef OF_SLOT_BITS
#define OF_SLOT_BITS 8
#endif
#define OF_SLOTS (1U << OF_SLOT_BITS)
_Static_assert(OF_SLOT_BITS <= 8, "a tagset keeps its slot in a byte");

struct of_key {
    const void *data;
    size_t size;
    /* The table's hash is seeded, so that nobody can make keys collide. Bits 0-31 choose the
     * bucket, and bits 32-39 are the fingerprint. */
    uint64_t hash;
    /* This one has no seed, so that the same calls evict the same entries in every run. Bits 16-23
     * are the slot, and the ghost uses the others. Keys that are made to share a slot share a lock
     * and a table, and cost the stores of other keys a constant at most. */
    uint64_t fixed_hash;
    unsigned slot;
};

/* Numbers, UUIDs and short names have such a size, for which hashing, comparing and copying a key
 * need neither a loop nor a call. */
OF_INLINE bool of_is_two_words(size_t size)
{
    return size - sizeof(uint64_t) <= sizeof(uint64_t);
}

OF_INLINE struct of_key of_key_make(uint64_t seed, const void *data, size_t size)
{
    uint64_t fixed_hash = of_hash(0, data, size);
    return (struct of_key){data, size, of_hash(seed, data, size), fixed_hash,
                           (unsigned)(fixed_hash >> 16) % OF_SLOTS};
}

OF_INLINE unsigned of_slot_of(const void *data, size_t size)
{
    return (unsigned)(of_hash(0, data, size) >> 16) % OF_SLOTS;
}

OF_INLINE uint64_t of_word_at(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

OF_INLINE void of_copy_key(char *to, const char *from, size_t size)
{
    if (of_likely(of_is_two_words(size))) {
        size_t last = size - sizeof(uint64_t);
        memcpy(to, from, sizeof(uint64_t));
        memcpy(to + last, from + last, sizeof(uint64_t));
    } else if (size) {
        memcpy(to, from, size);
    }
}

OF_INLINE bool of_key_equals(const struct of_key *key, const char *data, size_t size)
{
    if (of_unlikely(key->size != size))
        return false;
    if (of_likely(of_is_two_words(size))) {
        const char *own = key->data;
        size_t last = size - sizeof(uint64_t);
        return !((of_word_at(own) ^ of_word_at(data)) |
                 (of_word_at(own + last) ^ of_word_at(data + last)));
    }
    return !size || memcmp(key->data, data, size) == 0;
}

#endif
