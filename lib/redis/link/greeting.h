/* The two round trips that turn a new connection into a session. The first logs in and finds out
 * whether this is the primary of the slot. The second loads the script and identifies the server.
 */
#ifndef OF_REDIS_GREETING_H
#define OF_REDIS_GREETING_H

#include "redis/net/topology.h"
#include "redis/protocol/protocol.h"

struct ofr_greeting {
    struct ofr_session *session;
    struct ofr_topology *topology;
    /* Runs once, unless the connection is closed first. With a problem it has to close that, and
     * `error` is the server's, or "". */
    void (*done)(struct ofr_greeting *greeting, const struct ofr_problem *problem,
                 const char *error);

    bool knocked; /* the first round trip is over */
    bool cluster; /* the server is a node of one, or will not say */
};

/* The session's connection has just been opened. */
OFR_LOCKED void ofr_greet(struct ofr_greeting *greeting, const struct ofr_password *password);

/* Has a cluster tell the topology of its nodes, as each greeting does. */
OFR_LOCKED void ofr_learn_nodes(struct ofr_greeting *greeting);

#endif
