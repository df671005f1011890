#ifndef OF_REDIS_FAILURE_H
#define OF_REDIS_FAILURE_H

#include "redis/runtime/base.h"

/* Sets what oneflight_redis_error says, and returns `status`. ENOMEM needs no `why`. */
oneflight_status ofr_fail(oneflight_status status, const char *why);

#endif
