/* An intrusive pairing heap of times. It allocates nothing, and equal times leave in the order in
 * which they came. A removal takes amortised logarithmic time. A run of times that come in order,
 * as those of a batch do, forms a single path, from which it takes constant time. */
#ifndef OF_SYS_HEAP_H
#define OF_SYS_HEAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros is a node in no heap. */
struct of_heap_node {
    struct of_heap_node *child, *sibling;
    struct of_heap_node **from; /* the pointer to this node */
    int64_t time;
    uint64_t order;
};

/* All zeros is an empty heap. */
struct of_heap {
    struct of_heap_node *first;
    struct of_heap_node *latest; /* the one that was added last, or NULL once that has left */
    uint64_t added;
};

/* Adding and removing call these when other nodes are involved. */
void of_heap_meld_in(struct of_heap *heap, struct of_heap_node *node);
void of_heap_replace_by_children(struct of_heap_node *node);

static inline void of_heap_add(struct of_heap *heap, struct of_heap_node *node, int64_t time)
{
    *node = (struct of_heap_node){.from = &heap->first, .time = time, .order = heap->added++};
    if (heap->first)
        of_heap_meld_in(heap, node);
    else
        heap->first = node;
    heap->latest = node;
}

/* Returns INT64_MAX if the heap is empty. */
static inline int64_t of_heap_earliest(const struct of_heap *heap)
{
    return heap->first ? heap->first->time : INT64_MAX;
}

/* Does nothing to a node that is in no heap. */
static inline void of_heap_remove(struct of_heap *heap, struct of_heap_node *node)
{
    if (!node->from)
        return;
    if (node->child) {
        of_heap_replace_by_children(node);
    } else {
        *node->from = node->sibling;
        if (node->sibling)
            node->sibling->from = node->from;
    }
    node->from = NULL;
    if (heap->latest == node)
        heap->latest = NULL;
}

#endif
