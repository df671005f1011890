/* Keeps a table's tree of earliest deaths, and searches it. */
#include "store/expiry.h"

/* Each inner node takes the place of one leaf and adds OF_EXPIRY_FANOUT. */
static uint32_t inner_nodes(uint32_t groups)
{
    return (groups - 1 + OF_EXPIRY_FANOUT - 2) / (OF_EXPIRY_FANOUT - 1);
}

struct of_expiry_index of_expiry_index_empty(void)
{
    static int64_t never = INT64_MAX;
    return (struct of_expiry_index){.times = &never};
}

size_t of_expiry_index_size(uint32_t groups)
{
    return ((size_t)inner_nodes(groups) + groups) * sizeof(int64_t);
}

void of_expiry_index_init(struct of_expiry_index *index, void *memory, uint32_t groups)
{
    *index = (struct of_expiry_index){memory, inner_nodes(groups), inner_nodes(groups) + groups};
    for (uint32_t node = 0; node < index->count; node++)
        index->times[node] = INT64_MAX;
}

static uint32_t earliest_child(const struct of_expiry_index *index, uint32_t node)
{
    uint32_t first = OF_EXPIRY_FANOUT * node + 1;
    uint32_t earliest = first;
    for (uint32_t child = first + 1; child < first + OF_EXPIRY_FANOUT && child < index->count;
         child++)
        if (index->times[child] < index->times[earliest])
            earliest = child;
    return earliest;
}

uint32_t of_expiry_index_first(const struct of_expiry_index *index)
{
    uint32_t node = 0;
    while (node < index->first_leaf)
        node = earliest_child(index, node);
    return node - index->first_leaf;
}

void of_expiry_index_set(struct of_expiry_index *index, uint32_t group, int64_t time)
{
    uint32_t node = index->first_leaf + group;
    index->times[node] = time;
    while (node) {
        node = (node - 1) / OF_EXPIRY_FANOUT;
        index->times[node] = index->times[earliest_child(index, node)];
    }
}
