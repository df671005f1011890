/* Inserts into and removes from an intrusive pairing heap of times. */
#include "sys/heap.h"

static void attach(struct of_heap_node **from, struct of_heap_node *node)
{
    *from = node;
    if (node)
        node->from = from;
}

/* Joins two trees. The caller attaches the root that is returned and sets its sibling. */
static struct of_heap_node *meld(struct of_heap_node *a, struct of_heap_node *b)
{
    if (!a || !b)
        return a ? a : b;
    bool a_first = a->time != b->time ? a->time < b->time : a->order < b->order;
    struct of_heap_node *root = a_first ? a : b;
    struct of_heap_node *under = a_first ? b : a;
    attach(&under->sibling, root->child);
    attach(&root->child, under);
    return root;
}

/* Melds a row of siblings in pairs, and then the pairs from the last to the first. */
static struct of_heap_node *meld_row(struct of_heap_node *row)
{
    struct of_heap_node *pairs = NULL;
    while (row) {
        struct of_heap_node *second = row->sibling;
        struct of_heap_node *rest = second ? second->sibling : NULL;
        struct of_heap_node *pair = meld(row, second);
        pair->sibling = pairs;
        pairs = pair;
        row = rest;
    }
    struct of_heap_node *root = NULL;
    while (pairs) {
        struct of_heap_node *rest = pairs->sibling;
        root = meld(root, pairs);
        pairs = rest;
    }
    return root;
}

void of_heap_meld_in(struct of_heap *heap, struct of_heap_node *node)
{
    if (heap->latest && heap->latest->time <= node->time) {
        meld(heap->latest, node); /* which leaves the earlier one where it is */
        return;
    }
    attach(&heap->first, meld(heap->first, node));
    heap->first->sibling = NULL;
}

void of_heap_replace_by_children(struct of_heap_node *node)
{
    struct of_heap_node *tree = meld_row(node->child);
    attach(node->from, tree);
    attach(&tree->sibling, node->sibling);
}
