/*
 * The keys and tags that have been written while a restore is under way, so that the restore brings
 * back no older value of them.
 *
 * A restore can last for millions of writes, which is far more than a write log remembers. But
 * unlike a load it can afford to announce itself, so these sets exist only while one is running,
 * and forget nothing. Restores that overlap share them.
 */
#ifndef OF_STORE_WRITTEN_H
#define OF_STORE_WRITTEN_H

#include "store/key.h"
#include "sys/alloc.h"
#include "sys/atomic.h"
#include "sys/list.h"
#include "sys/os.h"

/* A set of 64-bit hashes that only grows. All zeros is empty. */
struct of_hashes {
    uint64_t *cells; /* 0 marks a free one */
    size_t count, capacity;
    bool incomplete; /* memory ran out, so every hash counts as a member */
};

void of_hashes_add(struct of_hashes *set, const oneflight_allocator *allocator, uint64_t hash);
bool of_hashes_have(const struct of_hashes *set, uint64_t hash);
void of_hashes_clear(struct of_hashes *set, const oneflight_allocator *allocator);

/* Only the allocator's locks are taken under it. */
OF_LOCK_KIND(of_written_lock);

struct of_written {
    /* One set for each slot, guarded by the lock of that slot's shard. The pointer is NULL unless a
     * restore is under way, and changes under `lock`. */
    _Atomic(struct of_hashes *) keys;
    /* Counts the writes that concern every key, which leave nothing more to restore. */
    _Atomic uint64_t clears;
    struct of_mutex lock;
    struct of_hashes tags OF_GUARDED_BY(of_written_lock);
    struct of_link restores OF_GUARDED_BY(of_written_lock); /* the oldest first */
    uint64_t restores_begun OF_GUARDED_BY(of_written_lock);
};

void of_written_init(struct of_written *written);
void of_written_destroy(struct of_written *written);

/* Does nothing unless a restore is under way. It must come before of_tag_write_begin. */
void of_written_add_tag(struct of_written *written, const oneflight_allocator *allocator,
                        uint64_t seed, const char *tag);
bool of_written_has_a_tag(struct of_written *written, uint64_t seed, const char *const *tags,
                          size_t count);

#endif
