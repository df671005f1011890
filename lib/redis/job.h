/*
 * A job follows one intercepted load:
 *
 *   ASKING ──► a record ───────────────────────────────────► the load is finished with it
 *     ▲ │ ├──► the lease ──► LOADING ──► PUBLISHING ───────► the load is finished
 *     │ ▼ └──► no answer ──► LOADING, without a lease ─────► the load is finished
 *   WAITING
 *
 * A job leaves the tier's lists before its load is finished, so a listed job's load is valid. Redis
 * alone judges whether a lease still holds, and a holder caches nothing until it has heard.
 *
 * job.c has its beginning and end, ask.c the left column, and hold.c the running of the loader.
 */
#ifndef OF_REDIS_JOB_H
#define OF_REDIS_JOB_H

#include "tier.h"

/* Waiters are woken by a message. This is for a lease that vanishes without one. */
#define OFR_POLL_INTERVAL ONEFLIGHT_SECOND

enum ofr_phase { ASKING, WAITING, LOADING, PUBLISHING };

struct ofr_job {
    struct ofr_token token; /* first, for jobs_by_token */
    oneflight_redis *tier;
    oneflight_load *load;
    struct ofr_bytes key;
    LIST_ENTRY(ofr_job) listed;
    STAILQ_ENTRY(ofr_job) ready;
    struct ofr_task task;
    enum ofr_phase phase;
    int64_t due; /* to ask again, or to renew */

    uint64_t batch;     /* the same for loads that were intercepted together */
    bool batch_goes_on; /* the next answer is for one of those */
    bool woken;         /* while ASKING, since the two connections can overtake each other */
    struct ofr_token awaited;
    int64_t asked_at; /* on the cache's clock */
    uint64_t tag_invalidations;
    int bad_records, leases_awaited;

    bool offline; /* its loader starts without a connection */
    bool leased;
    bool watched; /* it was unbeaten when its loader started */

    /* What it is finished with. */
    struct ofr_record record;
    redisReply *reply; /* which `record` points into, for an outcome from Redis */
    oneflight_status status;
    int64_t expires_at;
    bool keep;

    size_t tags_size;
    char tags[]; /* their digests */
};

/* job.c */

/* Frees a job that is no longer listed, and finishes its load. */
void ofr_finish_job(struct ofr_task *task);
void ofr_post_finish_locked(struct ofr_job *job);
void ofr_unlist_locked(struct ofr_job *job);
void ofr_keep_out_of_cache(oneflight_redis *tier, oneflight_load *load);

/* ask.c */

/* `damaged` is the checksum of a record to be discarded, or empty. */
void ofr_ask_locked(struct ofr_job *job, struct ofr_bytes damaged);

/* Asks for several jobs in a row, so that those that get their leases start as one batch. */
void ofr_ask_in_batch_locked(struct ofr_job *job, struct ofr_job **previous);

/* hold.c */

/* The job's loader starts after the next ofr_post_ready_locked, at the latest. */
void ofr_make_ready_locked(struct ofr_job *job);
void ofr_post_ready_locked(oneflight_redis *tier);

/* Renews the lease when that is due, or gives it up if the outcome could not be shared anyway. */
void ofr_tend_lease_locked(struct ofr_job *job, int64_t now);
void ofr_lose_lease_locked(struct ofr_job *job);

/* For a load that has no job and no connection; its context is the tier. */
oneflight_finish_hook ofr_on_loaded_offline;

#endif
