/* Adds to, removes from and grows an intrusive chained hash table. */
#include "sys/chain.h"

static size_t bytes_for(uint32_t mask)
{
    return ((size_t)mask + 1) * sizeof(struct of_chain_node *);
}

void of_chains_rebuild(struct of_chains *chains, const oneflight_allocator *allocator,
                       uint32_t mask)
{
    struct of_chains rebuilt = {.only = NULL, .mask = mask, .count = chains->count};
    if (mask) {
        rebuilt.buckets = of_allocate_zeros(allocator, bytes_for(mask));
        if (!rebuilt.buckets)
            return;
    }
    for (size_t i = 0; i <= chains->mask; i++) {
        for (struct of_chain_node *node = *of_chain(chains, i), *next; node; node = next) {
            next = node->next;
            of_chains_push(&rebuilt, node);
        }
    }
    if (chains->mask)
        of_deallocate(allocator, chains->buckets, bytes_for(chains->mask));
    *chains = rebuilt;
}
