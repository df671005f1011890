/* Remembers the known servers, and picks the next one to try. */
#include "redis/net/topology.h"

/* Any one node that is up leads to all the others. */
enum { MAX_LEARNT = 16 };

void ofr_topology_free(struct ofr_topology *topology)
{
    free(topology->learnt);
    *topology = (struct ofr_topology){.url = topology->url};
}

size_t ofr_topology_count(const struct ofr_topology *topology)
{
    return topology->url->seed_count + topology->learnt_count;
}

const struct ofr_node *ofr_topology_current(const struct ofr_topology *topology)
{
    size_t seeds = topology->url->seed_count, index = topology->current;
    return index < seeds ? &topology->url->seeds[index] : &topology->learnt[index - seeds];
}

void ofr_topology_advance(struct ofr_topology *topology)
{
    topology->current = (topology->current + 1) % ofr_topology_count(topology);
}

static bool is_among(const struct ofr_node *node, const struct ofr_node *nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ofr_node_same(node, &nodes[i]))
            return true;
    return false;
}

/* An empty or null host is the one that was asked, and "?" is unknown. */
static bool read_node(struct ofr_node *node, const redisReply *entry, const struct ofr_node *source)
{
    if (entry->type != REDIS_REPLY_ARRAY || entry->elements < 2)
        return false;
    const redisReply *host = entry->element[0];
    bool named = host->type == REDIS_REPLY_STRING && host->len > 0;
    return (named ? strcmp(host->str, "?") != 0 : source->port != 0) &&
           ofr_node_set(node, ofr_text(named ? host->str : source->host),
                        entry->element[1]->integer);
}

/* Each range of slots is {first, last, primary, replica...}. */
void ofr_topology_learn(struct ofr_topology *topology, const redisReply *slots,
                        const struct ofr_node *source)
{
    const struct ofr_url *url = topology->url;
    struct ofr_node *nodes =
        slots->type == REDIS_REPLY_ARRAY ? malloc(MAX_LEARNT * sizeof *nodes) : NULL;
    if (!nodes)
        return;
    size_t count = 0;
    for (size_t i = 0; i < slots->elements; i++) {
        const redisReply *range = slots->element[i];
        for (size_t j = 2; j < range->elements && count < MAX_LEARNT; j++)
            count += read_node(&nodes[count], range->element[j], source) &&
                     !is_among(&nodes[count], nodes, count) &&
                     !is_among(&nodes[count], url->seeds, url->seed_count);
    }
    free(topology->learnt);
    topology->learnt = nodes;
    topology->learnt_count = count;
    topology->current %= ofr_topology_count(topology);
}

bool ofr_moved_to(struct ofr_node *node, const char *error, const struct ofr_node *source)
{
    const char *space = strrchr(error, ' ');
    return space && space[1] != '?' &&
           ofr_node_parse(node, space + 1, source->port ? source->host : NULL);
}
