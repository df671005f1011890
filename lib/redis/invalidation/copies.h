/*
 * The local copies of one partition's values: how long they may be kept, and what removes them.
 *
 * An invalidation takes effect in Redis first and in the local caches afterwards. A value that was
 * read from Redis before it therefore belongs to an entry or a load that exists when the local
 * invalidation runs, and that removes the entry or beats the load. So it does not matter in which
 * order the connections and the workers deliver, nor whether the invalidation comes late.
 */
#ifndef OF_REDIS_COPIES_H
#define OF_REDIS_COPIES_H

#include "redis/link/context.h"
#include "redis/protocol/notice.h"

/* Ends all copies, in slices of the keys that are spread from `begin` to `end`. Every process has
 * the same slices in the same order, so with Redis the fleet loads each key once. */
struct ofr_sweep {
    struct ofr_copies *copies;
    bool soft;
    int64_t begin, end;
    unsigned next; /* the first slice that is not yet due */
    uint32_t due;  /* a bit for each slice that waits for the task; 0 unless that is posted */
    struct ofr_timer timer;
    struct ofr_task task;
};

struct ofr_copies {
    struct ofr_context *context;
    const struct ofr_names *names;
    bool hearing;
    bool unvouched;        /* something was cached before the first probe came back */
    int64_t trusted_until; /* 0 until that probe */
    struct ofr_timer trust;
    struct ofr_sweep lapse; /* runs unless the process hears again in time */
    struct ofr_sweep doubt; /* runs to its end, for invalidations may have been missed */
    size_t unfinished;      /* tasks that remove what should be gone already */
};

void ofr_copies_init(struct ofr_copies *copies, struct ofr_context *context,
                     const struct ofr_names *names);
OFR_LOCKED void ofr_copies_stop(struct ofr_copies *copies);

/* A probe vouches for the copies until then. With 0, the process has ceased to hear. */
OFR_LOCKED void ofr_copies_trust(struct ofr_copies *copies, int64_t until);

/* A value is about to be loaded or set. */
OFR_LOCKED void ofr_copies_note_load(struct ofr_copies *copies);

/* The longest that an outcome may be cached from now: positive, FOREVER, or 0 for not at all. */
OFR_LOCKED oneflight_duration ofr_copies_lifetime(const struct ofr_copies *copies,
                                                  struct ofr_bytes key);

/* Has a worker apply an invalidation, which is counted then if it is `foreign`. */
OFR_LOCKED void ofr_copies_invalidate(struct ofr_copies *copies, const struct ofr_notice *notice,
                                      bool foreign);

/* Applies an invalidation to the whole cache, on this thread. */
oneflight_status ofr_invalidate_locally(oneflight_cache *cache, const struct ofr_notice *notice);

#endif
