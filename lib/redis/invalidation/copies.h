/*
 * The local copies of one partition's values: how long they may be kept, and what removes them.
 *
 * An invalidation takes effect in Redis first and in the local caches afterwards. A value that was
 * read from Redis before it therefore belongs to an entry or a load that exists when the local
 * invalidation runs, and that removes the entry or beats the load. So it does not matter in which
 * order the connections and the workers deliver. The same goes for the invalidations that were not
 * heard: the copies are dropped after the subscription is back.
 */
#ifndef OF_REDIS_COPIES_H
#define OF_REDIS_COPIES_H

#include "redis/link/context.h"
#include "redis/protocol/protocol.h"

struct ofr_copies {
    struct ofr_context *context;
    const struct ofr_names *names;
    bool hearing;
    bool suspect; /* some may have missed an invalidation */
    int64_t grace_until;
    struct ofr_timer grace;
    struct ofr_task drop, expire;
    bool drop_posted, expire_posted;
    size_t drops_unfinished;
};

void ofr_copies_init(struct ofr_copies *copies, struct ofr_context *context,
                     const struct ofr_names *names);
OFR_LOCKED void ofr_copies_stop(struct ofr_copies *copies);

/* Whether invalidations are heard now. */
OFR_LOCKED void ofr_copies_update(struct ofr_copies *copies, bool hearing);

/* A loader is about to run. If none are heard, its outcome has to go once they are. */
OFR_LOCKED void ofr_copies_note_load(struct ofr_copies *copies);

/* The longest that an outcome may be cached from now: positive, FOREVER, or 0 for not at all. */
OFR_LOCKED oneflight_duration ofr_copies_lifetime(const struct ofr_copies *copies);

/* Has a worker apply an invalidation. One that is `received` is counted when it has been. */
OFR_LOCKED void ofr_copies_invalidate(struct ofr_copies *copies, enum ofr_scope scope,
                                      struct ofr_bytes name, bool received);

/* Applies one on this thread. A tag has a NUL behind it. */
void ofr_invalidate_locally(oneflight_cache *cache, enum ofr_scope scope, struct ofr_bytes name);

#endif
