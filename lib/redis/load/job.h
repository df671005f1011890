/*
 * A job follows one intercepted load:
 *
 *   PARKED ◄─► ASKING ──► a record ─────────────────────────────────► the load is finished with it
 *     ▲         ▲ │ ├───► the lease ──► LOADING ──► PUBLISHING ─────► the load is finished
 *     │         │ ▼ └───► no answer ──► LOADING, without a lease ───► the load is finished
 *     └─────── WAITING
 *
 * It is PARKED while the link is recovering, and WAITING while another process has the lease. It
 * leaves its partition's list before its load is finished, so a listed job's load is valid. Redis
 * alone judges whether a lease still holds, and a holder caches nothing until it has heard.
 *
 * job.c makes and finishes jobs, lease.c asks and waits, and holder.c runs the loader and
 * publishes.
 */
#ifndef OF_REDIS_JOB_H
#define OF_REDIS_JOB_H

#include "redis/invalidation/copies.h"
#include "redis/invalidation/outbox.h"

/* The jobs of one partition. */
struct ofr_jobs {
    struct ofr_link *link;
    struct ofr_copies *copies;
    const struct ofr_outbox *outbox;
    struct of_link all;
    void *by_token; /* a tsearch tree */
};

enum ofr_phase { OFR_PARKED, OFR_ASKING, OFR_WAITING, OFR_LOADING, OFR_PUBLISHING };

/* Loads that were intercepted together. Those that are to run start together, too, since a batch
 * loader is promised the keys of one oneflight_get_many. */
struct ofr_batch {
    size_t references;
    size_t undecided; /* PARKED or ASKING */
    struct of_link ready;
};

struct ofr_job {
    struct ofr_claim claim; /* first, with its token, for by_token */
    struct ofr_jobs *jobs;
    oneflight_load *load;
    struct ofr_batch *batch; /* or NULL */
    struct of_link listed, ready;
    struct ofr_task task;
    struct ofr_timer timer;
    enum ofr_phase phase;
    int64_t due; /* when it stops being parked, asks again, or renews */

    bool woken; /* a wake-up came while it was ASKING, as the two connections can overtake each
                   other */
    struct ofr_token first,
        awaited;            /* the lease that it first found taken, and the one it waits for */
    uint64_t writes_before; /* how many invalidations the process had made when it asked */
    int64_t asked_at, awaited_at; /* on the cache's clock */
    int64_t parked_until;         /* 0 until it first is */
    int bad_records, leases_awaited;

    bool leased;
    bool beaten; /* the holder has noticed that a write overtook its load */

    /* An expired value from Redis, for a load that has none of its own to fall back on. */
    redisReply *stale;
    int64_t stale_since;

    /* The outcome with which the load is finished. */
    struct ofr_record record;
    redisReply *stored; /* which `record` points into, for an outcome from Redis */
    bool takes_stale;   /* in place of any outcome */
    oneflight_status status;
    int64_t expires_at;
    oneflight_duration lifetime; /* see ofr_limit_lifetime */

    char tags[]; /* the digests of the request's */
};

void ofr_jobs_init(struct ofr_jobs *jobs, struct ofr_link *link, struct ofr_copies *copies,
                   const struct ofr_outbox *outbox);

/* Makes a job that is listed and has yet to be routed. Returns NULL without memory. */
OFR_LOCKED struct ofr_job *ofr_job_new(struct ofr_jobs *jobs, oneflight_load *load,
                                       struct ofr_batch *batch);
OFR_LOCKED struct ofr_job *ofr_job_find(struct ofr_jobs *jobs, struct ofr_bytes token);
OFR_LOCKED void ofr_job_unlist(struct ofr_job *job);

/* Sets the job's timer for `time`, or for the next multiple of `tick` if that is sooner. The ticks
 * of all jobs fall together, so that the loop wakes once for them. */
OFR_LOCKED void ofr_job_remind(struct ofr_job *job, int64_t time, oneflight_duration tick);

/* Unlists the job and has a worker finish its load. With `cache`, the outcome may be cached. */
OFR_LOCKED void ofr_job_conclude(struct ofr_job *job, bool cache);

/* These free a job that is no longer listed. The second also finishes its load. */
void ofr_job_free(struct ofr_job *job);
void ofr_job_finish(struct ofr_job *job);

/* The load's outcome is cached for at most this long from now, and with 0 not at all. */
void ofr_limit_lifetime(oneflight_cache *cache, oneflight_load *load, oneflight_duration lifetime);

OFR_LOCKED void ofr_batch_release(struct ofr_batch *batch);

#endif
