/* Looks up a node's addresses without blocking the loop. */
#include "redis/net/resolver.h"

#include "redis/runtime/workers.h"

#include <netdb.h>
#include <sys/un.h>

struct ofr_lookup {
    struct ofr_task task;
    struct ofr_node node;
    ofr_lookup_handler *handler OF_GUARDED_BY(ofr_loop_lock);
    void *context;
};

/* Returns the error of getaddrinfo. */
static int resolve(const struct ofr_node *node, int flags, struct ofr_addresses *addresses)
{
    char port[12];
    snprintf(port, sizeof port, "%d", node->port);
    struct addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *all;
    addresses->count = 0;
    int error = getaddrinfo(node->host, port, &hints, &all);
    if (error)
        return error;
    for (struct addrinfo *one = all; one; one = one->ai_next) {
        /* The last place goes to the last address, so that both families get one. */
        addresses->count += addresses->count < OFR_COUNT(addresses->list);
        struct ofr_address *address = &addresses->list[addresses->count - 1];
        memcpy(&address->storage, one->ai_addr, one->ai_addrlen);
        address->size = one->ai_addrlen;
    }
    freeaddrinfo(all);
    return 0;
}

bool ofr_resolve_at_once(const struct ofr_node *node, struct ofr_addresses *addresses)
{
    if (node->port)
        return resolve(node, AI_NUMERICHOST, addresses) == 0;
    struct sockaddr_un local = {.sun_family = AF_UNIX};
    memcpy(local.sun_path, node->host, strnlen(node->host, sizeof local.sun_path - 1));
    memcpy(&addresses->list[0].storage, &local, sizeof local);
    addresses->list[0].size = sizeof local;
    addresses->count = 1;
    return true;
}

static void look_up(struct ofr_task *task)
{
    struct ofr_lookup *lookup = OF_CONTAINER(task, struct ofr_lookup, task);
    struct ofr_addresses addresses;
    int error = resolve(&lookup->node, 0, &addresses);
    ofr_lock();
    if (lookup->handler)
        lookup->handler(&addresses, error ? gai_strerror(error) : NULL, lookup->context);
    ofr_unlock();
    free(lookup);
}

struct ofr_lookup *ofr_lookup_begin(const struct ofr_node *node, ofr_lookup_handler *handler,
                                    void *context)
{
    struct ofr_lookup *lookup = malloc(sizeof *lookup);
    if (!lookup)
        return NULL;
    *lookup = (struct ofr_lookup){.node = *node, .handler = handler, .context = context};
    ofr_post(NULL, &lookup->task, look_up);
    return lookup;
}

void ofr_lookup_cancel(struct ofr_lookup *lookup)
{
    lookup->handler = NULL;
}
