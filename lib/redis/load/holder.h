/* Running a loader, with or without the lease, and publishing its outcome. */
#ifndef OF_REDIS_HOLDER_H
#define OF_REDIS_HOLDER_H

#include "redis/load/job.h"

/* The job is LOADING. It starts at once, or if it has a batch with the next ofr_start_batch. */
OFR_LOCKED void ofr_start_loader(struct ofr_job *job);
OFR_LOCKED void ofr_start_batch(struct ofr_batch *batch);

/* Hooks a load that has no job and is about to run its loader. */
void ofr_load_alone(struct ofr_jobs *jobs, oneflight_load *load);

OFR_LOCKED void ofr_lose_lease(struct ofr_job *job);

/* Makes it a value's record, with a TTL that is positive, FOREVER or NO_CACHE, and sets how long
 * the publication lasts. The record has its stale limit already. */
void ofr_describe_value(const struct ofr_context *context, struct ofr_record *record,
                        struct ofr_bytes value, oneflight_duration ttl,
                        struct ofr_publication *publication);

#endif
