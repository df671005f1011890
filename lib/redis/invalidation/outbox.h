/*
 * The invalidations that one partition owes Redis:
 *
 *   unsent ──► in flight ──► confirmed ──► forgotten, oldest first
 *     ▲  ▲─────────┘ no answer, │
 *     │              or refused │
 *     └─────────────────────────┘ the next session is on another server
 *
 * None is ever dropped. Where there are too many to keep, or one that has to be repeated has been
 * forgotten, a clear takes their place. One that is older than a new server counts as confirmed by
 * it: that server has voided all from before its start, and so has each process that is on it.
 */
#ifndef OF_REDIS_OUTBOX_H
#define OF_REDIS_OUTBOX_H

#include "redis/invalidation/copies.h"
#include "redis/link/link.h"

/* A caller that waits for its invalidations, and then applies them to the local cache. That is done
 * for it where one is confirmed later. */
struct ofr_confirmation {
    struct of_cond settled;
    struct of_link awaited;
    int64_t deadline; /* for those that are not in flight */
    bool failed;
};

struct ofr_invalidation {
    struct of_link link, awaited;
    struct ofr_outbox *outbox;
    struct ofr_confirmation *confirmation; /* or NULL */
    enum ofr_scope scope;
    enum ofr_audience audience;
    bool in_flight;
    int64_t made_at, confirmed_at;
    struct ofr_bytes *names;
    size_t count, bytes;
};

struct ofr_outbox {
    struct ofr_link *link;
    struct ofr_copies *copies;
    struct of_link unsent, in_flight, confirmed;
    size_t unsent_bytes, confirmed_bytes;
    size_t pending;       /* keys, tags and clears that are unsent or in flight */
    int64_t forgotten_at; /* when the latest that is forgotten was confirmed, or 0 */
    bool refused;         /* so one is tried now and then, until it goes through */
    struct ofr_timer retry;
    struct ofr_invalidation clear; /* needs no memory */
    bool clear_again;              /* when the one in flight has been answered */

    bool in_session;
    int64_t left_at;              /* the last session, or 0 */
    char server[OFR_DIGEST_SIZE]; /* of that */
};

void ofr_outbox_init(struct ofr_outbox *outbox, struct ofr_link *link, struct ofr_copies *copies);

/* The link has been stopped, or disowned. */
OFR_LOCKED void ofr_outbox_stop(struct ofr_outbox *outbox);
OFR_LOCKED void ofr_outbox_destroy(struct ofr_outbox *outbox);

/* Copies the names; see ofr_call_invalidate. `confirmation` may be NULL. False without memory, when
 * a clear is sent instead. */
OFR_LOCKED bool ofr_outbox_add(struct ofr_outbox *outbox, enum ofr_scope scope,
                               enum ofr_audience audience, const struct ofr_bytes *names,
                               size_t count, struct ofr_confirmation *confirmation);

/* Notes that another operation has just invalidated the key. */
OFR_LOCKED void ofr_outbox_remember(struct ofr_outbox *outbox, struct ofr_bytes key);

/* For the link's events. */
OFR_LOCKED void ofr_outbox_arrived(struct ofr_outbox *outbox);
OFR_LOCKED void ofr_outbox_update(struct ofr_outbox *outbox);

void ofr_confirmation_init(struct ofr_confirmation *confirmation, int64_t deadline);

/* Whether all were confirmed. It is the end of the confirmation in any case. */
OFR_LOCKED bool ofr_confirmation_wait(struct ofr_confirmation *confirmation);

#endif
