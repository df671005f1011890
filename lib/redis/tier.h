/*
 * A tier, and what its parts offer each other:
 *
 *   tier.c        making and freeing it
 *   pump.c        the thread that connects, moves bytes and keeps time
 *   job.h         a load's way through Redis
 *   invalidate.c  invalidations, out and in
 *   fork.c        what becomes of it in a child
 *
 * One mutex guards a tier. The pump holds it except while it sleeps or dials, so reply handlers run
 * under it, and any thread may queue a call. Under it, the cache is only asked questions about a
 * load, which run none of the program's code but its clock. The rest goes through the couriers.
 */
#ifndef OF_REDIS_TIER_H
#define OF_REDIS_TIER_H

#include "address.h"
#include "courier.h"
#include "script.h"

enum ofr_state {
    OFR_DORMANT,  /* no threads yet, as after fork */
    OFR_STARTING, /* the first attempt to connect, which is worth waiting for */
    OFR_ONLINE,   /* subscribed, so that no invalidation passes unnoticed */
    OFR_OFFLINE
};

enum { OFR_STRAY_BITS = 1 << 16 };

struct oneflight_redis {
    /* Constant. */
    oneflight_cache *cache;
    oneflight_redis_options options; /* without its strings */
    struct ofr_address address;
    struct ofr_names names;
    double refresh_ahead, ttl_jitter;
    bool cache_nothing;

    pthread_mutex_t mutex;
    pthread_cond_t changed; /* the state, or the end of an invalidation, a fork or the last job */
    enum ofr_state state;
    bool refused;  /* see ofr_dial */
    bool closing;  /* the cache is about to be freed: start nothing that would touch it */
    bool stopping; /* the pump is to end once its calls are answered */
    oneflight_redis_stats stats;
    struct ofr_couriers couriers;

    pthread_t pump;
    int bell; /* an eventfd that wakes the pump */
    bool asleep;
    bool dialing;        /* its start-up counts as part of its first dial */
    bool forking;        /* it is to begin no other */
    struct ofr_token id; /* of the present connection; only the pump changes it */
    struct ofr_script script;
    struct ofr_link commands, messages;

    LIST_HEAD(, ofr_job) jobs;
    bool holding;                      /* one of them has had a lease since they were last tended */
    void *jobs_by_token;               /* a tsearch tree */
    STAILQ_HEAD(, ofr_job) ready_jobs; /* about to go to their loaders together */
    bool batch_goes_on;                /* more of them may be in the next answer */
    uint64_t batches;                  /* calls of the interceptor */

    struct ofr_task drop; /* empties the cache */
    bool drop_posted;
    size_t drops_unfinished;
    STAILQ_HEAD(, ofr_notice) unsent;
    size_t unsent_bytes;
    uint64_t tag_invalidations;
    uint8_t stray_tags[OFR_STRAY_BITS / 8];

    LIST_ENTRY(oneflight_redis) all; /* under fork.c's mutex */
};

#define OFR_CONTAINER(pointer, type, member)                                                       \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* tier.c */

/* Sets what oneflight_redis_error says, and returns `status`. */
oneflight_status ofr_fail(oneflight_status status, const char *why);

/* pump.c */

/* Starts the threads of a dormant tier; false if it has to stay dormant. */
bool ofr_start_locked(oneflight_redis *tier);
void ofr_stop(oneflight_redis *tier);
void ofr_wake_pump_locked(oneflight_redis *tier);

/* As ofr_link_call; also false unless the tier is online. */
bool ofr_call_locked(oneflight_redis *tier, const struct ofr_operation *operation,
                     ofr_reply_handler *handler, void *context);

/* job.c */

oneflight_batch_loader ofr_intercept;
void ofr_wake_job_locked(oneflight_redis *tier, struct ofr_bytes token);
void ofr_tend_jobs_locked(oneflight_redis *tier, int64_t now);

/* After every change to ONLINE or OFFLINE. */
void ofr_reroute_jobs_locked(oneflight_redis *tier);

/* invalidate.c */

void ofr_receive_invalidation_locked(oneflight_redis *tier, struct ofr_bytes message);
void ofr_drop_cache_locked(oneflight_redis *tier);
void ofr_resend_invalidations_locked(oneflight_redis *tier);
void ofr_forget_invalidations_locked(oneflight_redis *tier);

/* Notes that the cache is getting an entry to which the tag applies, but which does not carry it.
 */
void ofr_note_stray_tag_locked(oneflight_redis *tier, const char *digest);

/* fork.c */

bool ofr_watch_forks(oneflight_redis *tier);
void ofr_unwatch_forks(oneflight_redis *tier);

#endif
