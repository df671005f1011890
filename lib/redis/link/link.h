/*
 * One partition's link to its primary, as a state machine. link.c asserts every transition.
 *
 *   IDLE ─► PAUSED ─► [FETCHING_LOGIN] ─► [LOCATING] ─► GREETING ─► SUBSCRIBING
 *             ▲                                                       │     │
 *             │                                                       ▼     ▼
 *             └───── any failure, in any state                     DEAF ◄─► CATCHING_UP ◄─► ONLINE
 *
 *   IDLE            The link has not started, as after fork, or has been stopped.
 *   PAUSED          It is waiting to try the next server.
 *   FETCHING_LOGIN  The credentials callback is being asked.
 *   LOCATING        A sentinel is being asked for the primary.
 *   GREETING        See greeting.h. MOVED or ASK names the next server.
 *   SUBSCRIBING     The second connection is being made.
 *   CATCHING_UP     The process and the server's log are brought into step; see probe.h.
 *   DEAF            No message arrives. Invalidations are still sent, but loads run alone.
 *   ONLINE          A probe goes round each second.
 *
 * A round tries each known server once, until one leads to a primary that then fails too. Between
 * failed rounds the pause doubles.
 *
 * A link that has just started, lost a session or fallen out of step is `recovering`: it will
 * likely take calls again in a moment, so misses wait for it rather than all go to the database.
 * That ends with the first failed round, and after `timeout` at the latest.
 */
#ifndef OF_REDIS_LINK_H
#define OF_REDIS_LINK_H

#include "redis/link/greeting.h"
#include "redis/link/login.h"
#include "redis/link/probe.h"
#include "redis/link/sentinel.h"
#include "redis/link/subscription.h"

enum ofr_link_state {
    OFR_IDLE,
    OFR_PAUSED,
    OFR_FETCHING_LOGIN,
    OFR_LOCATING,
    OFR_GREETING,
    OFR_SUBSCRIBING,
    OFR_CATCHING_UP,
    OFR_DEAF,
    OFR_ONLINE
};

struct ofr_link;

/* They run under the mutex. */
struct ofr_link_events {
    /* The state or `recovering` has changed, or a probe has come back. */
    void (*changed)(struct ofr_link *link);
    void (*notice)(struct ofr_link *link, const struct ofr_notice *notice);
    void (*wake_up)(struct ofr_link *link, struct ofr_bytes token);
};

struct ofr_link {
    struct ofr_context *context;
    const struct ofr_link_events *events;
    enum ofr_link_state state;
    bool recovering;
    bool in_session;            /* it has been DEAF or ONLINE on this connection */
    bool misfit;                /* the fleet has another number of partitions */
    bool tried;                 /* the first round is over */
    struct ofr_problem refusal; /* if `lasting`, why the first round cannot have succeeded */

    struct ofr_topology topology;
    struct ofr_login login;
    struct ofr_sentinel sentinel;
    struct ofr_connection commands;
    struct ofr_session session;
    struct ofr_greeting greeting;
    struct ofr_subscription subscription;
    struct ofr_probe probe;
    bool subscription_due; /* it is missing, or has an old password */

    /* The present round. */
    bool in_round;
    size_t failures, redirects;
    bool hung_up; /* a server has, in the middle of the greeting */
    enum { OFR_NO_HINT, OFR_LAST_PRIMARY, OFR_NAMED_PRIMARY } hint; /* what `hinted` is */
    struct ofr_node hinted; /* to be tried ahead of the topology's next */

    oneflight_duration pause;
    int64_t arrived_at, left_at, learn_at;
    struct ofr_timer step, heartbeat, recovery, renewal;
};

void ofr_link_init(struct ofr_link *link, struct ofr_context *context,
                   const struct ofr_names *names, const struct ofr_link_events *events);
OFR_LOCKED void ofr_link_start(struct ofr_link *link);

/* Cuts a pause short, for somebody is waiting. */
OFR_LOCKED void ofr_link_hurry(struct ofr_link *link);

/* Its calls fail. The context's queue has to be drained between this and ofr_link_destroy. */
OFR_LOCKED void ofr_link_stop(struct ofr_link *link);

/* In a new child: closes the sockets and no more. Only ofr_link_destroy may follow. */
OFR_LOCKED void ofr_link_disown(struct ofr_link *link);
OFR_LOCKED void ofr_link_destroy(struct ofr_link *link);

static inline bool ofr_link_online(const struct ofr_link *link)
{
    return link->state == OFR_ONLINE;
}

#endif
