/* The chained table of flights and tags grows and shrinks with its contents, without thrashing. */
#include "sys/chain.h"
#include "support/heap.h"

#include <criterion/criterion.h>

enum { NODES = 2000 };

static struct of_chains chains;
static struct of_chain_node nodes[NODES];

static void add_or_remove(size_t index, bool adds, enum of_chain_load load)
{
    nodes[index].hash = index;
    if (adds)
        of_chains_add(&chains, &heap_allocator, &nodes[index], load);
    else
        of_chains_remove(&chains, &heap_allocator, &nodes[index], load);
}

/* Takes a step, takes it back and takes it again. Only the first may rebuild the table. */
static void waver(size_t index, bool adds, enum of_chain_load load)
{
    add_or_remove(index, adds, load);
    uint32_t mask = chains.mask;
    add_or_remove(index, !adds, load);
    cr_assert_eq(chains.mask, mask, "load %d, at %zu nodes", load, index);
    add_or_remove(index, adds, load);
    cr_assert(chains.mask == mask && chains.count <= (mask + 1) * load + OF_CHAIN_FEW);
}

Test(chains, follow_their_count_without_thrashing_and_own_nothing_when_empty)
{
    const enum of_chain_load loads[] = {OF_CHAINS_FAST, OF_CHAINS_COMPACT};
    for (size_t i = 0; i < sizeof loads / sizeof *loads; i++) {
        for (size_t index = 0; index < NODES; index++)
            waver(index, true, loads[i]);
        for (size_t index = NODES; index--;)
            waver(index, false, loads[i]);
        cr_assert_eq(heap.live, 0);
    }
}
