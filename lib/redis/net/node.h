/* The address of one server. */
#ifndef OF_REDIS_NODE_H
#define OF_REDIS_NODE_H

#include "redis/runtime/base.h"

struct ofr_node {
    char host[256]; /* or the path of a Unix socket */
    int port;       /* 0 for a Unix socket */
};

/* False if the host is empty or too long, or the port out of range. */
static inline bool ofr_node_set(struct ofr_node *node, struct ofr_bytes host, long long port)
{
    if (!host.size || host.size >= sizeof node->host || port < 1 || port > UINT16_MAX)
        return false;
    memmove(node->host, host.data, host.size);
    node->host[host.size] = '\0';
    node->port = (int)port;
    return true;
}

static inline bool ofr_node_same(const struct ofr_node *a, const struct ofr_node *b)
{
    return a->port == b->port && strcmp(a->host, b->host) == 0;
}

/* "<what> at <node>: <why>" */
static inline struct ofr_problem ofr_node_problem(const struct ofr_node *node, bool lasting,
                                                  const char *what, const char *why)
{
    return node->port
               ? ofr_problem(lasting, "%s at %.100s:%d: %s", what, node->host, node->port, why)
               : ofr_problem(lasting, "%s at %.108s: %s", what, node->host, why);
}

#endif
