/*
 * One partition's link to its primary, as a state machine. link.c asserts every transition.
 *
 *   IDLE ─► PAUSED ─► [FETCHING_LOGIN] ─► [LOCATING] ─► GREETING ─► SUBSCRIBING ─► ONLINE
 *             ▲                                                         │         ▲  ▲  │
 *             │                                                         ▼         │  │  ▼
 *             └────────────── any failure, in any state              UNSUBSCRIBED ┘ MIGRATING
 *
 *   State           Means                                        Takes calls  Hears invalidations
 *   IDLE            not started, as after fork; or stopped       no           no
 *   PAUSED          waiting to try the next server               no           no
 *   FETCHING_LOGIN  the credentials callback is being asked      no           no
 *   LOCATING        a sentinel is being asked for the primary    no           no
 *   GREETING        see greeting.h; MOVED names the next server  no           no
 *   SUBSCRIBING     the second connection is being made          no           no
 *   UNSUBSCRIBED    that was refused, and is tried each second   yes          no
 *   ONLINE                                                       yes          yes
 *   MIGRATING       the slot is moving, and is probed till then  no           yes
 *
 * A round tries each known server once, until one leads to a primary that then fails too. Between
 * failed rounds the pause doubles.
 *
 * A link that has just started, lost a session or begun to migrate is `recovering`: it will likely
 * take calls again in a moment, so misses wait for it rather than all go to the database. That ends
 * with the first failed round, and after `timeout` at the latest.
 */
#ifndef OF_REDIS_LINK_H
#define OF_REDIS_LINK_H

#include "redis/link/greeting.h"
#include "redis/link/login.h"
#include "redis/link/sentinel.h"
#include "redis/link/subscription.h"

enum ofr_link_state {
    OFR_IDLE,
    OFR_PAUSED,
    OFR_FETCHING_LOGIN,
    OFR_LOCATING,
    OFR_GREETING,
    OFR_SUBSCRIBING,
    OFR_UNSUBSCRIBED,
    OFR_ONLINE,
    OFR_MIGRATING
};

struct ofr_link;

/* They run under the mutex. */
struct ofr_link_events {
    /* There is a new session; see `greeting`. `changed` follows. */
    void (*arrived)(struct ofr_link *link);
    /* The state or `recovering` has changed. */
    void (*changed)(struct ofr_link *link);
    void (*notice)(struct ofr_link *link, struct ofr_bytes message);
    void (*wake_up)(struct ofr_link *link, struct ofr_bytes token);
};

struct ofr_link {
    struct ofr_context *context;
    const struct ofr_link_events *events;
    enum ofr_link_state state;
    bool recovering;
    bool tried;                 /* the first round is over */
    struct ofr_problem refusal; /* if `lasting`, why the first round cannot have succeeded */

    struct ofr_topology topology;
    struct ofr_login login;
    struct ofr_sentinel sentinel;
    struct ofr_connection commands;
    struct ofr_session session;
    struct ofr_greeting greeting;
    struct ofr_subscription subscription;
    bool subscription_due; /* it is missing, or has an old password */

    /* The present round. */
    bool in_round;
    size_t failures, redirects;
    enum { OFR_NO_HINT, OFR_LAST_PRIMARY, OFR_NAMED_PRIMARY } hint; /* what `hinted` is */
    struct ofr_node hinted; /* to be tried ahead of the topology's next */

    oneflight_duration pause;
    int64_t arrived_at, learn_at;
    struct ofr_timer step, heartbeat, recovery, renewal;
};

void ofr_link_init(struct ofr_link *link, struct ofr_context *context,
                   const struct ofr_names *names, const struct ofr_link_events *events);
OFR_LOCKED void ofr_link_start(struct ofr_link *link);

/* Its calls fail. The context's queue has to be drained between this and ofr_link_destroy. */
OFR_LOCKED void ofr_link_stop(struct ofr_link *link);

/* In a new child: closes the sockets and no more. Only ofr_link_destroy may follow. */
OFR_LOCKED void ofr_link_disown(struct ofr_link *link);
OFR_LOCKED void ofr_link_destroy(struct ofr_link *link);

static inline bool ofr_link_takes_calls(const struct ofr_link *link)
{
    return link->state == OFR_ONLINE || link->state == OFR_UNSUBSCRIBED;
}

static inline bool ofr_link_hears(const struct ofr_link *link)
{
    return link->state == OFR_ONLINE || link->state == OFR_MIGRATING;
}

static inline bool ofr_link_has_session(const struct ofr_link *link)
{
    return ofr_link_takes_calls(link) || ofr_link_hears(link);
}

#endif
