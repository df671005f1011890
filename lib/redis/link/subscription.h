/*
 * A session's subscription to the fleet's channel and to its own inbox.
 *
 * A connection that has subscribed cannot log in again. So a new password takes a new connection,
 * and the old one is closed once it has delivered all that was published before the new one was
 * confirmed. No message is missed; a few come twice.
 */
#ifndef OF_REDIS_SUBSCRIPTION_H
#define OF_REDIS_SUBSCRIPTION_H

#include "redis/protocol/protocol.h"

struct ofr_subscription;

struct ofr_subscription_events {
    void (*confirmed)(struct ofr_subscription *subscription);
    /* An attempt has failed. The connection that it was to replace, if any, goes on. */
    void (*refused)(struct ofr_subscription *subscription, const struct ofr_problem *problem);
    /* Messages may have been missed, and the owner has to close it. */
    void (*lost)(struct ofr_subscription *subscription, const struct ofr_problem *problem);
    void (*notice)(struct ofr_subscription *subscription, struct ofr_bytes message);
    void (*letter)(struct ofr_subscription *subscription,
                   struct ofr_bytes message); /* to the inbox */
};

struct ofr_subscription {
    const struct ofr_session *session;
    const struct ofr_subscription_events *events;
    struct ofr_connection connections[2];
    struct ofr_connection *active, *candidate; /* or NULL */
};

void ofr_subscription_init(struct ofr_subscription *subscription, const struct ofr_session *session,
                           const struct ofr_subscription_events *events);

/* Tries to subscribe on the session's server. Returns false while the last attempt is not over. */
OFR_LOCKED bool ofr_subscribe(struct ofr_subscription *subscription,
                              const struct ofr_password *password);

OFR_LOCKED void ofr_subscription_close(struct ofr_subscription *subscription);

#endif
