/* The heap of deadlines always gives the node that a search of all its nodes would find. */
#include "sys/heap.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum { NODES = 200, STEPS = 50000, SEED = 7 };

static struct of_heap heap;
static struct of_heap_node nodes[NODES];
static int added_in_step[NODES]; /* 0 while it is out */

static struct of_heap_node *expected_first(void)
{
    int first = -1;
    for (int i = 0; i < NODES; i++)
        if (added_in_step[i] &&
            (first < 0 || nodes[i].time < nodes[first].time ||
             (nodes[i].time == nodes[first].time && added_in_step[i] < added_in_step[first])))
            first = i;
    return first < 0 ? NULL : &nodes[first];
}

static void take_out(struct of_heap_node *node)
{
    of_heap_remove(&heap, node);
    added_in_step[node - nodes] = 0;
}

Test(heap, gives_the_earliest_and_then_the_oldest_however_ordered_the_times_come)
{
    unsigned short random[3] = {SEED};
    for (long disorder = 1; disorder <= 1000; disorder *= 10) {
        for (int step = 1; step <= STEPS || heap.first; step++) {
            struct of_heap_node *node = &nodes[nrand48(random) % NODES];
            if (heap.first && (step > STEPS || nrand48(random) % 5 == 0))
                node = heap.first;
            bool was_in = added_in_step[node - nodes];
            take_out(node);
            if (!was_in) {
                of_heap_add(&heap, node, step / 4 + nrand48(random) % disorder);
                added_in_step[node - nodes] = step;
            }
            if (heap.first != expected_first())
                cr_assert_fail("seed %d, disorder %ld, step %d", SEED, disorder, step);
        }
    }
}

Test(heap, times_in_order_form_one_path_that_removals_keep)
{
    for (int i = 0; i < NODES; i++)
        of_heap_add(&heap, &nodes[i], i / 2);
    for (int i = 0; i < NODES; i += 2)
        of_heap_remove(&heap, &nodes[i]);
    const struct of_heap_node *node = heap.first;
    for (int i = 1; i < NODES; i += 2, node = node->child)
        cr_assert(node == &nodes[i] && !node->sibling, "at node %d", i);
    cr_assert_null(node);
}
