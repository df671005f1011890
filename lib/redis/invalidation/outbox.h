/*
 * The invalidations that this process owes one partition:
 *
 *   unsent ──► in flight ──► confirmed ──► heard, and from then on the journal's concern
 *     ▲  ▲─────────┘ no answer, │
 *     │              or refused │
 *     └─────────────────────────┘ the log did not have it when the process caught up
 *
 * None is ever dropped. Where there are too many to keep, one DOUBT takes their place.
 */
#ifndef OF_REDIS_OUTBOX_H
#define OF_REDIS_OUTBOX_H

#include "redis/link/link.h"

/* A caller that waits for its invalidations. */
struct ofr_confirmation {
    struct of_cond settled;
    struct of_link awaited;
    int64_t deadline; /* for those that are not in flight */
    bool failed;
};

/* The entries of one call. Their ids are consecutive. */
struct ofr_invalidation {
    struct of_link link, awaited;
    struct ofr_outbox *outbox;
    struct ofr_confirmation *confirmation; /* or NULL */
    bool in_flight, heard;
    int64_t made_at;
    uint64_t serial; /* of the last entry */
    size_t count, bytes;
    struct ofr_bytes entries[];
};

struct ofr_outbox {
    struct ofr_link *link;
    uint64_t first_id, issued; /* an entry's id is first_id plus its serial, from 1 to `issued` */
    struct of_link unsent, in_flight, confirmed;
    size_t bytes;
    size_t pending; /* the entries that are unsent or in flight, and an owed DOUBT */
    bool doubt_owed;
    bool refused; /* Redis has refused one, so they are tried one at a time */
    bool online;
    int64_t backlog_from, resumed_at; /* for pacing a backlog; see is_due */
    struct ofr_timer retry;
};

void ofr_outbox_init(struct ofr_outbox *outbox, struct ofr_link *link);

/* The link has been stopped, or disowned. */
OFR_LOCKED void ofr_outbox_stop(struct ofr_outbox *outbox);
OFR_LOCKED void ofr_outbox_destroy(struct ofr_outbox *outbox);

/* Sends invalidations that have the scope and softness of `model`, one for each name.
 * `confirmation` may be NULL. Without memory or room it sends a DOUBT instead, and returns false.
 */
OFR_LOCKED bool ofr_outbox_add(struct ofr_outbox *outbox, struct ofr_notice model,
                               const struct ofr_bytes *names, size_t count,
                               struct ofr_confirmation *confirmation);

/* The same for a key whose entry the caller sends itself. It then passes the answer, or NULL, to
 * ofr_outbox_answered with the invalidation. NULL without memory. */
OFR_LOCKED struct ofr_invalidation *ofr_outbox_lend(struct ofr_outbox *outbox,
                                                    struct ofr_bytes key);
OFR_LOCKED void ofr_outbox_answered(redisReply *reply, void *context);

/* Notes that an invalidation has arrived from Redis, and returns whether it is this process's. */
OFR_LOCKED bool ofr_outbox_hear(struct ofr_outbox *outbox, const struct ofr_notice *notice);

/* Whether an invalidation up to this serial is pending. With a `key`, it counts only if it applies
 * to that key or to one of the digests in `tags`. */
OFR_LOCKED bool ofr_outbox_owes(const struct ofr_outbox *outbox, uint64_t serial,
                                const struct ofr_bytes *key, struct ofr_bytes tags);

/* After the link has changed. With `hurry`, a backlog is no longer paced. */
OFR_LOCKED void ofr_outbox_update(struct ofr_outbox *outbox, bool hurry);

void ofr_confirmation_init(struct ofr_confirmation *confirmation, int64_t deadline);

/* Whether all were confirmed. It is the end of the confirmation in any case. */
OFR_LOCKED bool ofr_confirmation_wait(struct ofr_confirmation *confirmation);

#endif
