/*
 * One load for a whole fleet of processes, through Redis or Valkey. Link with oneflight-redis.
 * docs/cluster.md has the guarantees, their limits and the format of what is stored.
 *
 * A tier owns an ordinary cache and stands between it and its loaders. Hits never reach the tier.
 * On a miss it takes the value that another process has shared, or waits for the process that is
 * loading it, or lets the loader run and shares the outcome.
 *
 * The rules at the top of oneflight.h hold here too. The tier has threads of its own, and its
 * memory comes from malloc.
 */
#ifndef ONEFLIGHT_REDIS_H
#define ONEFLIGHT_REDIS_H

#include <oneflight/oneflight.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct oneflight_redis oneflight_redis;

/* Durations are real time, whatever the cache's clock, except for offline_ttl. */
typedef struct oneflight_redis_options {
    size_t struct_size;
    /* redis://[[user]:password@]host[:port][/database] or
     * unix://[[user]:password@]/path[?db=database], with reserved characters percent-encoded. */
    const char *url;
    /* Tiers with the same server, database and prefix are one fleet, and must agree on what each
     * key means. 1 to 200 bytes without braces; default "oneflight". */
    const char *prefix;
    /* For connecting and for each command. Default 1 s; from 1 ms to 1 h. */
    oneflight_duration timeout;
    /* How long the fleet waits for a loading process that has gone silent. A live one renews its
     * lease. Keep it well below load_timeout. Default 5 s; from 100 ms to 1 h. */
    oneflight_duration lease;
    /* The longest that an outcome loaded without a connection is cached, for no invalidation can
     * reach it. Default 1 s; 0 caches nothing. */
    oneflight_duration offline_ttl;
    /* A larger value is not shared: each process loads and caches it for itself. Default 1 MiB; at
     * most 256 MiB. */
    size_t max_value_size;
} oneflight_redis_options;

#define ONEFLIGHT_REDIS_OPTIONS_INIT                                                               \
    {                                                                                              \
        sizeof(oneflight_redis_options), NULL, "oneflight", ONEFLIGHT_SECOND,                      \
            5 * ONEFLIGHT_SECOND, ONEFLIGHT_SECOND, 1048576                                        \
    }

/*
 * Makes a cache from `cache_options` (NULL selects the defaults; an interceptor is refused) and
 * tries once to connect. Both sets of options are copied. On failure *tier is NULL.
 *
 * A server that rejects the password, the user's rights or the database gives EINVAL. One that is
 * unreachable does not fail the call: the cache works alone until the tier has connected.
 *
 * A loader that sets an object fails with ELOAD and the error_code ENOTSUP.
 *
 * fork empties the cache, in the parent too, because the child hears of no invalidation until its
 * first miss has made it a connection of its own. So fork runs on_remove and destructors, on the
 * forking thread and under a lock. There they must not get or store, make or free a tier, fork, or
 * take a lock that is held across the fork.
 *
 * fork waits only a second for the program's code on the tier's own threads. What is still running
 * then is a call in progress, and the child must not use that cache. A child that is forked from
 * one of those threads must exec or _exit.
 */
ONEFLIGHT_API oneflight_status oneflight_redis_new(const oneflight_redis_options *options,
                                                   const oneflight_options *cache_options,
                                                   oneflight_redis **tier);

/* Gives up the tier's leases and frees it with its cache, on the terms of oneflight_free. NULL is
 * ignored. */
ONEFLIGHT_API void oneflight_redis_free(oneflight_redis *tier);

/* The cache, for every call of oneflight.h except oneflight_free. The writes there (set, invalidate
 * and clear) affect this process alone, and the next miss may bring the shared value back. */
ONEFLIGHT_API oneflight_cache *oneflight_redis_cache(oneflight_redis *tier);

/*
 * Invalidate for the whole fleet. They block for one round trip, or for `timeout` if Redis is
 * silent.
 *
 * After OK the shared value is gone, no load that was running can share its outcome, this process
 * has dropped its copy, and a message is on its way to the others.
 *
 * EUNAVAILABLE means that Redis did not confirm. This process has dropped its copy, but the shared
 * one may live on and come back, so call again later.
 */
ONEFLIGHT_API oneflight_status oneflight_redis_invalidate(oneflight_redis *tier, const void *key,
                                                          size_t key_size);
ONEFLIGHT_API oneflight_status oneflight_redis_invalidate_tag(oneflight_redis *tier,
                                                              const char *tag);
ONEFLIGHT_API oneflight_status oneflight_redis_clear(oneflight_redis *tier);

/* Why this thread's latest failed oneflight_redis_* call failed, as a sentence that never contains
 * the password; "" if none has. It is valid until the next such failure. */
ONEFLIGHT_API const char *oneflight_redis_error(void);

typedef struct oneflight_redis_stats {
    size_t struct_size;
    uint64_t connected;   /* 1 or 0, now */
    uint64_t disconnects; /* connections lost; each empties the cache */
    uint64_t shared_hits; /* loads answered by another load's outcome, at once or after a wait */
    uint64_t waits;       /* loads that found the lease taken */
    uint64_t leases;      /* loads that got the lease and ran their loader */
    uint64_t lost_leases; /* of those, the ones overtaken by expiry, a write or a disconnect */
    uint64_t fallbacks;   /* loads that ran their loader without a lease */
    uint64_t oversized;   /* values over max_value_size */
    uint64_t bad_records; /* foreign or damaged, and treated as misses */
    uint64_t invalidations_sent, invalidations_failed;
    uint64_t invalidations_received; /* from other tiers */
    char last_error[256];            /* the latest trouble with Redis, or "" */
} oneflight_redis_stats;

#define ONEFLIGHT_REDIS_STATS_INIT                                                                 \
    {                                                                                              \
        sizeof(oneflight_redis_stats), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, ""                      \
    }

ONEFLIGHT_API oneflight_status oneflight_redis_get_stats(oneflight_redis *tier,
                                                         oneflight_redis_stats *stats);

#ifdef __cplusplus
}
#endif

#endif
