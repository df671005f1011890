/*
 * The latest writes to the keys of one shard, for a load that offers rows of other keys (offer.h).
 *
 * Writes are dated by an epoch that the whole cache shares. A load reads the epoch when it is led,
 * and a write whose epoch is no lower may have come after that. The epoch advances with only some
 * of the writes, so that the writers of different shards seldom touch the same cache line.
 *
 * The log is a ring. It begins short, and grows once a load has needed more than it remembered, so
 * a cache that is offered no rows allocates nothing. The shard's lock guards it.
 */
#ifndef OF_STORE_WRITE_LOG_H
#define OF_STORE_WRITE_LOG_H

#include "sys/alloc.h"
#include "sys/atomic.h"

enum { OF_SHORT_LOG = 16, OF_LONG_LOG = 1024 };

/* Relaxed loads are enough. A write that happens after a load was led cannot read a lower epoch
 * than the load did, and the shards' locks order the rest. */
struct of_epochs {
    _Atomic uint64_t current;
    /* A load with a lower epoch was led before a clear, or before an invalidation by filter. */
    _Atomic uint64_t swept_before;
};

/* Only the low half of each is kept. That can make a key seem written, but never the opposite. */
struct of_logged_write {
    uint32_t epoch, hash;
};

/* All zeros is a log in which nothing has been written. */
struct of_write_log {
    uint64_t count;                    /* the writes that the ring in use has had */
    struct of_logged_write *long_ring; /* NULL while the short one is in use */
    uint64_t unknown_before;           /* writes of lower epochs may be missing */
    struct of_logged_write short_ring[OF_SHORT_LOG];
};

static inline uint64_t of_epoch(struct of_epochs *epochs)
{
    return atomic_load_explicit(&epochs->current, memory_order_relaxed);
}

/* Lets later loads tell that the writes so far came before them. Returns the new epoch. */
static inline uint64_t of_epoch_advance(struct of_epochs *epochs)
{
    return atomic_fetch_add_explicit(&epochs->current, 1, memory_order_relaxed) + 1;
}

/* Records a write that may concern any key. It must come before the write locks its first shard. */
void of_epochs_sweep(struct of_epochs *epochs);

/* The writers of a cache's only shard share a lock already, so each of them advances the epoch. */
static inline void of_write_log_add(struct of_write_log *log, struct of_epochs *epochs,
                                    uint64_t hash, bool only_shard)
{
    struct of_logged_write *write = log->long_ring ? &log->long_ring[log->count % OF_LONG_LOG]
                                                   : &log->short_ring[log->count % OF_SHORT_LOG];
    *write = (struct of_logged_write){(uint32_t)of_epoch(epochs), (uint32_t)hash};
    if (++log->count % OF_SHORT_LOG == 0 || only_shard)
        of_epoch_advance(epochs);
}

/* Whether the key with this hash may have been written since the epoch was `since`. */
bool of_write_log_has(struct of_write_log *log, struct of_epochs *epochs, uint64_t hash,
                      uint64_t since, const oneflight_allocator *allocator);

/* A shard that takes over keys from another does not know their writes. So from here on it counts
 * every key as written for the loads that were led before the other's latest write. */
void of_write_log_inherit(struct of_write_log *log, const struct of_write_log *from,
                          struct of_epochs *epochs);

void of_write_log_destroy(struct of_write_log *log, const oneflight_allocator *allocator);

#endif
