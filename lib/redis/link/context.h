/* What all parts of one tier have in common. */
#ifndef OF_REDIS_CONTEXT_H
#define OF_REDIS_CONTEXT_H

#include "redis/net/connection.h"
#include "redis/net/url.h"
#include "redis/runtime/workers.h"

struct ofr_context {
    /* Constant. */
    oneflight_cache *cache;
    oneflight_redis_options options; /* without its strings, and with at least one partition */
    struct ofr_url url;
    struct ofr_transport transport;
    double refresh_ahead, ttl_jitter;
    oneflight_duration default_ttl, not_found_ttl, stale_while_revalidate, stale_if_error;
    bool cache_nothing, can_load;

    bool closing OF_GUARDED_BY(ofr_loop_lock); /* start nothing that would touch the cache */
    oneflight_redis_stats stats OF_GUARDED_BY(ofr_loop_lock);
    struct ofr_queue queue;
    /* It is signalled when a link's state changes, an invalidation is confirmed, or work on the
     * cache that somebody may be waiting for is over. */
    struct of_cond changed;
};

OFR_LOCKED static inline void ofr_note(struct ofr_context *context,
                                       const struct ofr_problem *problem)
{
    memcpy(context->stats.last_error, problem->text, sizeof problem->text);
}

#endif
