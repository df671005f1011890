/*
 * A tier, and how its layers are put together. Calls go down this list and events come back up it:
 *
 *   .              The public calls, the options, fork, and tier.c: a cache with its partitions.
 *   load/          A load's way through Redis.
 *   invalidation/  Invalidations on their way out, and what those that come in do to the copies.
 *   link/          The state machine that finds a primary, and the probe that proves the path.
 *   protocol/      The script, and the names, records and messages that it works on.
 *   net/           Addresses, sockets, TLS and pipelined calls.
 *   runtime/       The threads. loop.h explains the locking.
 */
#ifndef OF_REDIS_TIER_H
#define OF_REDIS_TIER_H

#include "redis/invalidation/outbox.h"
#include "redis/load/lease.h"

/* The keys of one hash slot. */
struct ofr_partition {
    oneflight_redis *tier;
    struct ofr_names names;
    struct ofr_link link;
    struct ofr_copies copies;
    struct ofr_outbox outbox;
    struct ofr_jobs jobs;
    bool flushing; /* its last calls are awaited */
};

struct oneflight_redis {
    struct ofr_context context;
    struct of_link all; /* the tiers of the process */
    size_t flushes;     /* how many threads are in ofr_tier_flush */
    bool started;
    bool inherited; /* its partitions hold what a parent process left */
    struct ofr_partition partitions[];
};

#define OFR_EACH_PARTITION(partition, tier)                                                        \
    for (struct ofr_partition *partition = (tier)->partitions;                                     \
         (partition) < (tier)->partitions + (tier)->context.options.partitions; (partition)++)

/* Sets up the partitions. The context has its constants already. */
void ofr_tier_init(oneflight_redis *tier, const char *prefix);

/* Begins to connect, unless it has. False without the loop. */
OFR_LOCKED bool ofr_tier_start(oneflight_redis *tier);

/* Waits until each partition has connected or tried to. Returns why one never will, or NULL. */
OFR_LOCKED const struct ofr_problem *ofr_tier_await_start(oneflight_redis *tier);

/* After the cache has been closed: waits until nothing of the tier's will touch it again. */
OFR_LOCKED void ofr_tier_leave_cache(oneflight_redis *tier);

/* Waits until Redis has confirmed the invalidations made so far. False at the deadline. */
OFR_LOCKED bool ofr_tier_flush(oneflight_redis *tier, int64_t deadline);

/* Gives what is pending a last `timeout`, disconnects, and frees what ofr_tier_init made. */
OFR_LOCKED void ofr_tier_destroy(oneflight_redis *tier);

/* In a new child: closes the sockets, and leaves the rest to the next start. */
OFR_LOCKED void ofr_tier_disown(oneflight_redis *tier);

oneflight_batch_loader ofr_tier_intercept;

OFR_LOCKED oneflight_redis_stats ofr_tier_stats(oneflight_redis *tier);

static inline struct ofr_partition *ofr_tier_partition(oneflight_redis *tier, struct ofr_bytes key)
{
    return &tier->partitions[ofr_partition_of(key, tier->context.options.partitions)];
}

#endif
