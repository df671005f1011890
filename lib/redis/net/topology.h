/* Which server to try next: the url's seeds, and the nodes that a cluster has told of. */
#ifndef OF_REDIS_TOPOLOGY_H
#define OF_REDIS_TOPOLOGY_H

#include "redis/net/url.h"

#include <hiredis.h>

struct ofr_topology {
    const struct ofr_url *url;
    struct ofr_node *learnt;
    size_t learnt_count;
    size_t current; /* among the seeds, and then the learnt nodes */
};

void ofr_topology_free(struct ofr_topology *topology);
size_t ofr_topology_count(const struct ofr_topology *topology);

/* It stays the same for as long as it serves. */
const struct ofr_node *ofr_topology_current(const struct ofr_topology *topology);
void ofr_topology_advance(struct ofr_topology *topology);

/* Replaces the learnt nodes with those in the answer that `source` gave to CLUSTER SLOTS. */
void ofr_topology_learn(struct ofr_topology *topology, const redisReply *slots,
                        const struct ofr_node *source);

/* The node in an error "MOVED <slot> <host>:<port>", or the same with ASK, from `source`. */
bool ofr_moved_to(struct ofr_node *node, const char *error, const struct ofr_node *source);

#endif
