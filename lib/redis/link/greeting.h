/* The two round trips that turn a new connection into a session: log in, select the database and
 * identify the server; then load the script and see that this is the slot's primary. */
#ifndef OF_REDIS_GREETING_H
#define OF_REDIS_GREETING_H

#include "redis/protocol/protocol.h"
#include "redis/net/topology.h"

struct ofr_greeting {
    struct ofr_session *session;
    struct ofr_topology *topology;
    /* Runs once, unless the connection is closed first. With a problem it has to close that, and
     * `error` is the server's, or "". */
    void (*done)(struct ofr_greeting *greeting, const struct ofr_problem *problem,
                 const char *error);

    /* What has been found out. */
    bool cluster; /* it is a node of one, or will not say */
    bool migrating;
    struct ofr_census census; /* of nobody and no age, if the server put off the question */
    int64_t asked_at;         /* for the latest answer, such as the census */
    int64_t started_at;       /* no later than the server did; 0 if that is unknown */
};

/* The session's connection has just been opened. */
OFR_LOCKED void ofr_greet(struct ofr_greeting *greeting, const struct ofr_password *password);

/* Has a cluster tell the topology of its nodes, as each greeting does. */
OFR_LOCKED void ofr_learn_nodes(struct ofr_greeting *greeting);

#endif
