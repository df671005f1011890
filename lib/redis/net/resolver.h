/* The addresses of a node. A name is looked up on a worker, since that blocks. */
#ifndef OF_REDIS_RESOLVER_H
#define OF_REDIS_RESOLVER_H

#include "redis/net/node.h"
#include "redis/net/stream.h"

struct ofr_addresses {
    struct ofr_address list[4];
    size_t count;
};

/* False if it takes a lookup. */
bool ofr_resolve_at_once(const struct ofr_node *node, struct ofr_addresses *addresses);

struct ofr_lookup;

/* Runs under the mutex. `error` is NULL if there is an address. */
typedef void ofr_lookup_handler(const struct ofr_addresses *addresses, const char *error,
                                void *context);

/* NULL without memory. The lookup frees itself. */
OFR_LOCKED struct ofr_lookup *ofr_lookup_begin(const struct ofr_node *node,
                                               ofr_lookup_handler *handler, void *context);

/* The handler, which has not run yet, never will. */
OFR_LOCKED void ofr_lookup_cancel(struct ofr_lookup *lookup);

#endif
