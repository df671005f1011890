/* An intrusive chained hash table. Adding never fails: without memory the chains just grow. */
#ifndef OF_SYS_CHAIN_H
#define OF_SYS_CHAIN_H

#include "sys/alloc.h"

struct of_chain_node {
    struct of_chain_node *next;
    uint64_t hash;
};

/* All zeros is an empty table, and an empty table owns no memory. */
struct of_chains {
    union {
        struct of_chain_node *only;     /* while mask is 0 */
        struct of_chain_node **buckets; /* mask + 1 of them */
    };
    uint32_t mask;
    uint32_t count;
};

/* Returns the chain to search for this hash. */
static inline struct of_chain_node **of_chain(struct of_chains *chains, uint64_t hash)
{
    return chains->mask ? &chains->buckets[hash & chains->mask] : &chains->only;
}

/* A table grows when its chains reach about this mean length. Every call on one table passes the
 * same load. */
enum of_chain_load { OF_CHAINS_FAST = 1, OF_CHAINS_COMPACT = 4 };

/* A table of so few nodes allocates nothing. */
enum { OF_CHAIN_FEW = 3, OF_CHAIN_GROWTH = 4 };

/* Moves the nodes to mask + 1 buckets. Without memory it leaves them as they are. */
void of_chains_rebuild(struct of_chains *chains, const oneflight_allocator *allocator,
                       uint32_t mask);

static inline void of_chains_push(struct of_chains *chains, struct of_chain_node *node)
{
    struct of_chain_node **head = of_chain(chains, node->hash);
    node->next = *head;
    *head = node;
}

static inline void of_chains_add(struct of_chains *chains, const oneflight_allocator *allocator,
                                 struct of_chain_node *node, enum of_chain_load load)
{
    of_chains_push(chains, node);
    if (++chains->count > (uint64_t)chains->mask * load + OF_CHAIN_FEW)
        of_chains_rebuild(chains, allocator, (chains->mask + 1) * OF_CHAIN_GROWTH - 1);
}

static inline void of_chains_remove(struct of_chains *chains, const oneflight_allocator *allocator,
                                    struct of_chain_node *node, enum of_chain_load load)
{
    struct of_chain_node **at = of_chain(chains, node->hash);
    while (*at != node)
        at = &(*at)->next;
    *at = node->next;
    uint64_t fewest = (uint64_t)chains->mask * load / OF_CHAIN_GROWTH / OF_CHAIN_GROWTH;
    if (--chains->count <= fewest && chains->mask)
        of_chains_rebuild(chains, allocator, chains->count ? chains->mask / OF_CHAIN_GROWTH : 0);
}

#endif
