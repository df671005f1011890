/* The tiers of the process. The threads last for as long as there is one, and fork concerns all. */
#ifndef OF_REDIS_PROCESS_H
#define OF_REDIS_PROCESS_H

#include "redis/tier.h"

/* Adds a tier whose cache has been made. Returns false without memory. */
bool ofr_process_join(oneflight_redis *tier);

/* Destroys the tier's insides, as ofr_tier_destroy, whether or not it has joined. */
void ofr_process_leave(oneflight_redis *tier);

#endif
