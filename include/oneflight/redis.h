/*
 * One load for a whole fleet of processes, through Redis or Valkey. Link with oneflight-redis.
 * docs/cluster.md has the guarantees and their limits, and docs/redis-operations.md the servers.
 *
 * A tier owns an ordinary cache and stands between it and its loaders. Hits never reach the tier.
 * On a miss it takes the value that another process has shared, or waits for the process that is
 * loading it, or lets the loader run and shares the outcome.
 *
 * The rules at the top of oneflight.h hold here too. The tiers of a process share a few threads of
 * their own, and their memory comes from malloc.
 */
#ifndef ONEFLIGHT_REDIS_H
#define ONEFLIGHT_REDIS_H

#include <oneflight/oneflight.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct oneflight_redis oneflight_redis;
typedef struct oneflight_redis_login oneflight_redis_login;

/*
 * Supplies a user and password: `return oneflight_redis_login_set(login, ...)`. Any other status
 * than OK is a failure, and it is asked again within a second.
 *
 * It is asked before each attempt to connect, and again when two thirds of `valid_for` have passed.
 * It runs on a thread of the tier's, for several partitions at once, and may block. It must not use
 * the tier, throw or exit its thread. oneflight_redis_new and oneflight_redis_free wait for it.
 */
typedef oneflight_status oneflight_redis_credentials(oneflight_redis_login *login, void *context);

/* Copies the strings. `user` may be NULL for the default user. `valid_for` is real time from now:
 * positive, or FOREVER. */
ONEFLIGHT_API oneflight_status oneflight_redis_login_set(oneflight_redis_login *login,
                                                         const char *user, const char *password,
                                                         oneflight_duration valid_for);

/* Durations are real time, whatever the cache's clock, except for offline_ttl and local_ttl. */
typedef struct oneflight_redis_options {
    size_t struct_size;
    /* redis://[[user]:password@]host[:port][/database][?query] or
     * unix://[[user]:password@]/path[?db=database], with reserved characters percent-encoded.
     * valkey:// is the same as redis://, and rediss:// and valkeys:// use TLS. The query may have
     *   addr=host:port   any number of times: further nodes of a cluster, or further sentinels
     *   master_name=m    the addresses are sentinels, which are asked for this primary
     *   sentinel_username=u and sentinel_password=p   for logging in to those */
    const char *url;
    /* The cache's name, such as "users": 1 to 200 bytes without braces. There is no default. Tiers
     * with the same server, database and prefix are one fleet, and share their values. */
    const char *prefix;
    /* For connecting, for each command, and for a miss that waits for a new connection. Default
     * 1 s; from 1 ms to 1 h. */
    oneflight_duration timeout;
    /* How long the fleet waits for a loading process that has gone silent. A live one renews its
     * lease. Keep it well below load_timeout. Default 5 s; from 100 ms to 1 h. */
    oneflight_duration lease;
    /* The longest that a value is served while no invalidation can reach it, unless there is a
     * grace_period. Default 1 s; 0 caches nothing. */
    oneflight_duration offline_ttl;
    /* A larger value is not shared: each process loads and caches it for itself. Default 1 MiB; at
     * most 256 MiB. */
    size_t max_value_size;

    /* The options from here on are off at 0 or NULL. */

    /* Spreads the keys over this many hash slots, and so over the shards of a cluster. Each takes
     * two connections. 0 means 1; at most 64. A process whose number differs from the fleet's is
     * refused, so change the prefix along with it. */
    size_t partitions;
    /* How long values are still served after invalidations have ceased to arrive. Set it where the
     * database matters more than freshness. The values expire in the course of its last quarter,
     * and then remain only for the cache's stale windows; so 1 ns keeps them for stale_if_error
     * alone. */
    oneflight_duration grace_period;
    /* The longest that this process caches an outcome before it asks Redis again. */
    oneflight_duration local_ttl;
    /* PEM files. The server's certificate must lead to one in tls_ca_file, or without that to
     * OpenSSL's default trust. tls_cert_file is this client's chain, and has the key too unless
     * tls_key_file is set. They are read once, by oneflight_redis_new. */
    const char *tls_ca_file, *tls_cert_file, *tls_key_file;
    /* The name that every server's certificate must have, and that is sent as SNI, in place of the
     * host that is connected to. For clusters and sentinels that announce IP addresses. */
    const char *tls_server_name;
    /* Takes the place of a user and password in the url. */
    oneflight_redis_credentials *credentials;
    void *credentials_context;
} oneflight_redis_options;

#define ONEFLIGHT_REDIS_OPTIONS_INIT                                                               \
    {                                                                                              \
        sizeof(oneflight_redis_options), NULL, NULL, ONEFLIGHT_SECOND, 5 * ONEFLIGHT_SECOND,       \
            ONEFLIGHT_SECOND, 1048576, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL                 \
    }

/*
 * Makes a cache from `cache_options` (NULL selects the defaults; an interceptor is refused) and
 * tries once to connect. Both sets of options are copied. On failure *tier is NULL.
 *
 * It gives EINVAL if the server rejects the login, the rights or the database, lacks a command or
 * has a bad certificate, and if the fleet has other partitions. Any other trouble does not fail the
 * call: the cache works alone until the tier has connected.
 *
 * A loader that sets an object fails with ELOAD and the error_code ENOTSUP.
 *
 * fork takes nothing from the parent. A child finds the cache empty, and its first miss or write
 * makes connections of its own. fork waits up to a second for callbacks and listeners on the tier's
 * threads. One that runs longer is a call in progress, on the terms of oneflight.h, and so is one
 * that forks itself: such a child can only exec or _exit.
 */
ONEFLIGHT_API oneflight_status oneflight_redis_new(const oneflight_redis_options *options,
                                                   const oneflight_options *cache_options,
                                                   oneflight_redis **tier);

/* Gives up the tier's leases and frees it with its cache, on the terms of oneflight_free. It tries
 * for `timeout` to deliver the pending invalidations, which are then lost. NULL is ignored. */
ONEFLIGHT_API void oneflight_redis_free(oneflight_redis *tier);

/*
 * The cache, for every call of oneflight.h except oneflight_free.
 *
 * Its invalidations and expiries reach the whole fleet. They do not wait for Redis, and this
 * process never reads the older value again, even while Redis has not confirmed them.
 *
 * A set stores its value in this process, and invalidates the key for the others; see
 * oneflight_redis_set for sharing the value too. oneflight_invalidate_if_same judges by this
 * process's copy. oneflight_invalidate_matching cannot see the keys of other processes, so it
 * clears their caches and Redis. A touch, a set with a flag or a condition, and oneflight_restore
 * would hold for this process alone, and give EINVAL.
 */
ONEFLIGHT_API oneflight_cache *oneflight_redis_cache(oneflight_redis *tier);

/* Drops this process's copies and nothing else. Its next gets take the shared values again. */
ONEFLIGHT_API oneflight_status oneflight_redis_forget_copies(oneflight_redis *tier);

/* Waits until Redis has confirmed every write that was made before the call, and then gives OK.
 * After `timeout` it gives EUNAVAILABLE, and the writes stay pending. */
ONEFLIGHT_API oneflight_status oneflight_redis_flush(oneflight_redis *tier,
                                                     oneflight_duration timeout);

/*
 * These invalidate for the whole fleet, and wait for Redis to confirm it. They block for one round
 * trip, or for `timeout` if Redis is silent.
 *
 * After OK the shared value is gone, no load that was running can share its outcome, this process
 * has dropped its copy, and a message is on its way to the others.
 *
 * EUNAVAILABLE means that Redis has not confirmed yet, so other processes may still serve the old
 * value. This process will not. The tier goes on sending the invalidation until it is confirmed or
 * the tier is freed; see oneflight_redis_flush. After ENOMEM it sends a clear instead.
 */
ONEFLIGHT_API oneflight_status oneflight_redis_invalidate(oneflight_redis *tier, const void *key,
                                                          size_t key_size);
/* Any number of keys, still in one round trip. After EINVAL none has been invalidated. */
ONEFLIGHT_API oneflight_status oneflight_redis_invalidate_many(oneflight_redis *tier,
                                                               const oneflight_key_part *keys,
                                                               size_t count);
ONEFLIGHT_API oneflight_status oneflight_redis_invalidate_tag(oneflight_redis *tier,
                                                              const char *tag);
ONEFLIGHT_API oneflight_status oneflight_redis_clear(oneflight_redis *tier);

/*
 * Invalidates the request's key as above and shares a new value in its place, with the request's
 * ttl and tags, in two round trips. Every process, this one too, takes it from Redis at its next
 * get, without a load. A request without tags keeps those of the shared value that it replaces. One
 * with a flag or a condition is EINVAL.
 *
 * Redis cannot know in which order the database saw two writes. So if another thread or process has
 * set the key within the last second, the key is only invalidated, and its next get loads it. That
 * needs a loader in the cache or the request. Without one, the set that reaches Redis later wins.
 *
 * A value that is not stored by rule (a negative TTL, over max_value_size, cache_nothing, or beaten
 * by another write) gives OK. After EUNAVAILABLE or ENOMEM it may not have been stored. The key is
 * invalidated in all these cases.
 */
ONEFLIGHT_API oneflight_status oneflight_redis_set(oneflight_redis *tier,
                                                   const oneflight_request *request,
                                                   const void *data, size_t size);

/* Why this thread's latest failed oneflight_redis_* call failed, as a sentence that never contains
 * the password; "" if none has. It is valid until the next such failure. */
ONEFLIGHT_API const char *oneflight_redis_error(void);

typedef struct oneflight_redis_stats {
    size_t struct_size;
    uint64_t connected;   /* 1 or 0, now: whether the probes of every partition come back */
    uint64_t disconnects; /* connections lost */
    uint64_t shared_hits; /* loads answered by another load's outcome, at once or after a wait */
    uint64_t waits;       /* loads that found the lease taken */
    uint64_t leases;      /* loads that got the lease */
    uint64_t lost_leases; /* of those, the ones that published nothing: overtaken or not started */
    uint64_t fallbacks;   /* loads that ran their loader without a lease */
    uint64_t oversized;   /* values over max_value_size */
    uint64_t bad_records; /* foreign or damaged, and treated as misses */
    uint64_t invalidations_sent, invalidations_failed; /* by what the call returned, for each key */
    uint64_t invalidations_received;                   /* from other tiers */
    char last_error[256];                              /* the latest trouble with Redis, or "" */
    uint64_t invalidations_pending;  /* now: not yet confirmed, counted in each partition */
    uint64_t invalidations_repeated; /* confirmed ones, sent again because a server lost them */
    uint64_t fallback_clears;        /* sent in place of more invalidations than could be kept */
    uint64_t partition_conflicts; /* connections refused because the fleet has other partitions */
} oneflight_redis_stats;

#define ONEFLIGHT_REDIS_STATS_INIT                                                                 \
    {                                                                                              \
        sizeof(oneflight_redis_stats), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, "", 0, 0, 0, 0          \
    }

ONEFLIGHT_API oneflight_status oneflight_redis_get_stats(oneflight_redis *tier,
                                                         oneflight_redis_stats *stats);

typedef struct oneflight_named_redis {
    oneflight_redis *tier;
    const char *name; /* as in oneflight_named_cache */
} oneflight_named_redis;

/* As oneflight_format_metrics, for the tiers' caches and the `cache_count` other ones, which may be
 * 0, followed by the tiers' own stats as oneflight_redis_*. With names of up to 100 bytes, 24 KiB
 * for each tier and cache is always enough. */
ONEFLIGHT_API oneflight_status oneflight_redis_format_metrics(const oneflight_named_redis *tiers,
                                                              size_t count,
                                                              const oneflight_named_cache *caches,
                                                              size_t cache_count, char *buffer,
                                                              size_t *size);

#ifdef __cplusplus
}
#endif

#endif
