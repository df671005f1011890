/* Asking Redis for a key's value or lease, and waiting for another's. job.h has the phases. */
#ifndef OF_REDIS_LEASE_H
#define OF_REDIS_LEASE_H

#include "redis/load/holder.h"

/* No load of the batch starts before ofr_batch_end. Without memory the batch is NULL, which the
 * other functions accept. */
struct ofr_batch *ofr_batch_begin(void);
OFR_LOCKED void ofr_batch_end(struct ofr_batch *batch);

/* Takes over the load. False if it is to run alone, for want of a link or of memory. */
OFR_LOCKED bool ofr_lease_begin(struct ofr_jobs *jobs, oneflight_load *load,
                                struct ofr_batch *batch);

OFR_LOCKED void ofr_lease_wake(struct ofr_jobs *jobs, struct ofr_bytes token);

/* Routes the waiting jobs anew, after the link has changed or the cache has closed. */
OFR_LOCKED void ofr_lease_update(struct ofr_jobs *jobs);

#endif
