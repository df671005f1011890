/* Why the latest call of each thread has failed. */
#ifndef OF_REDIS_FAILURE_H
#define OF_REDIS_FAILURE_H

#include "redis/link/context.h"

/* Sets what oneflight_redis_error says, and returns `status`. ENOMEM needs no `why`. */
oneflight_status ofr_fail(oneflight_status status, const char *why);

/* The same for EUNAVAILABLE, with the latest trouble as the reason. */
OFR_LOCKED oneflight_status ofr_unavailable(const struct ofr_context *context);

#endif
