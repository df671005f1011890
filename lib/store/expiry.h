/*
 * Finds the dead entries of a table without looking at the rest. For each group of buckets it keeps
 * a time before which none of the group's entries dies, and over those a tree of minima. That is
 * less than half a byte an entry.
 *
 * The times are lower bounds. Removing an entry, or prolonging its life, leaves them alone, and
 * costs at most one look at its group later on.
 */
#ifndef OF_STORE_EXPIRY_H
#define OF_STORE_EXPIRY_H

#include <stddef.h>
#include <stdint.h>

enum { OF_EXPIRY_FANOUT = 8 };

struct of_expiry_index {
    int64_t *times; /* the root first; the children of i begin at OF_EXPIRY_FANOUT * i + 1 */
    uint32_t first_leaf, count;
};

/* The index of an empty table, which has no memory and must not be changed. */
struct of_expiry_index of_expiry_index_empty(void);

size_t of_expiry_index_size(uint32_t groups);
void of_expiry_index_init(struct of_expiry_index *index, void *memory, uint32_t groups);

static inline int64_t of_expiry_index_earliest(const struct of_expiry_index *index)
{
    return index->times[0];
}

static inline void of_expiry_index_lower(struct of_expiry_index *index, uint32_t group,
                                         int64_t time)
{
    for (uint32_t node = index->first_leaf + group; time < index->times[node];
         node = (node - 1) / OF_EXPIRY_FANOUT) {
        index->times[node] = time;
        if (!node)
            break;
    }
}

/* The group with the earliest time. */
uint32_t of_expiry_index_first(const struct of_expiry_index *index);

/* After a look at all of a group's entries. */
void of_expiry_index_set(struct of_expiry_index *index, uint32_t group, int64_t time);

#endif
