/* Asks a sentinel for the address of the primary. The connection stays open for the next time. */
#ifndef OF_REDIS_SENTINEL_H
#define OF_REDIS_SENTINEL_H

#include "redis/link/context.h"

struct ofr_sentinel {
    const struct ofr_url *url;
    struct ofr_connection connection;
    /* One of the two is NULL. After a problem, which may come at any time, it is closed. */
    void (*answered)(struct ofr_sentinel *sentinel, const struct ofr_node *primary,
                     const struct ofr_problem *problem);
};

/* `answered` is left for the caller to set. */
void ofr_sentinel_init(struct ofr_sentinel *sentinel, const struct ofr_context *context);

/* `node` is used if the connection is closed. It does nothing while a question is open. */
OFR_LOCKED void ofr_sentinel_ask(struct ofr_sentinel *sentinel, const struct ofr_node *node);

#endif
