/* From the program's two sets of options to a tier's context. A failure goes through ofr_fail. */
#ifndef OF_REDIS_OPTIONS_H
#define OF_REDIS_OPTIONS_H

#include "redis/link/context.h"

/* Checks them, and gives them this library's size and at least one partition. */
oneflight_status ofr_options_read(oneflight_redis_options *options,
                                  const oneflight_redis_options *given);

/* Sets the constants of a zeroed context, and makes its cache with the interceptor. It needs
 * ofr_context_free whatever the outcome, which leaves the cache to the caller. */
oneflight_status ofr_context_set_up(struct ofr_context *context,
                                    const oneflight_redis_options *options,
                                    const oneflight_options *cache_options,
                                    oneflight_batch_loader *interceptor, void *interceptor_context);
void ofr_context_free(struct ofr_context *context);

#endif
