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

/* The chain to search for this hash. */
static inline struct of_chain_node **of_chain(struct of_chains *chains, uint64_t hash)
{
    return chains->mask ? &chains->buckets[hash & chains->mask] : &chains->only;
}

void of_chains_add(struct of_chains *chains, const oneflight_allocator *allocator,
                   struct of_chain_node *node);
void of_chains_remove(struct of_chains *chains, const oneflight_allocator *allocator,
                      struct of_chain_node *node);

#endif
