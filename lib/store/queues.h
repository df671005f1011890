/*
 * The two queues of an eviction policy. Both are rings without a head, so that passing an entry
 * moves a pointer and relinks nothing. From `oldest`, the small ring has its old entries and then,
 * from `halfway`, its young.
 *
 * entry->policy has the entry's standing in its low byte, and a stamp of the policy's in the other.
 */
#ifndef OF_STORE_QUEUES_H
#define OF_STORE_QUEUES_H

#include "store/entry.h"

/* A standing. That of an entry in the main queue is OF_MAIN plus its credit. */
enum { OF_YOUNG = 1, OF_OLD, OF_MAIN, OF_MAX_CREDIT = UINT8_MAX - OF_MAIN, OF_STAMP_SHIFT = 8 };

/* For a snapshot, a policy sorts its entries into this many ranks. */
enum { OF_RANKS = 8 };

/* All zeros is empty. */
struct of_queues {
    struct of_link *oldest;  /* of the small queue */
    struct of_link *halfway; /* the oldest of its young entries */
    struct of_link *hand;    /* of the main queue */
    size_t count, small_count, young_count;
};

static inline struct of_entry *of_queued(struct of_link *link)
{
    return OF_CONTAINER(link, struct of_entry, link);
}

static inline unsigned of_standing(const struct of_entry *entry)
{
    return (uint8_t)entry->policy;
}

static inline unsigned of_stamp(const struct of_entry *entry)
{
    return entry->policy >> OF_STAMP_SHIFT;
}

static inline void of_set_standing(struct of_entry *entry, unsigned standing, unsigned stamp)
{
    entry->policy = (uint16_t)(stamp << OF_STAMP_SHIFT | standing);
}

static inline bool of_was_used(struct of_entry *entry)
{
    return atomic_load_explicit(&entry->used, memory_order_relaxed);
}

/* Clears the flag that a hit sets, and returns whether it was set. A hit between the two steps is
 * lost, which is rare and costs less than an atomic exchange would. */
static inline bool of_take_use(struct of_entry *entry)
{
    if (!of_was_used(entry))
        return false;
    atomic_store_explicit(&entry->used, 0, memory_order_relaxed);
    return true;
}

static inline void of_ring_append(struct of_link **first, struct of_link *link)
{
    if (*first) {
        of_list_append(*first, link);
    } else {
        of_list_init(link);
        *first = link;
    }
}

static inline void of_ring_remove(struct of_link **first, struct of_link *link)
{
    struct of_link *prev = link->prev, *next = link->next;
    if (*first == link)
        *first = next != link ? next : NULL;
    prev->next = next;
    next->prev = prev;
}

/* Puts an entry at the end of the queue that the standing names. The young come last, so none may
 * be there when an old one is added. */
OF_INLINE void of_queues_add(struct of_queues *queues, struct of_entry *entry, unsigned standing,
                             unsigned stamp)
{
    of_set_standing(entry, standing, stamp);
    queues->count++;
    if (standing >= OF_MAIN) {
        of_ring_append(&queues->hand, &entry->link);
        return;
    }
    of_ring_append(&queues->oldest, &entry->link);
    queues->small_count++;
    if (standing == OF_YOUNG && !queues->young_count++)
        queues->halfway = &entry->link;
}

static inline void of_pass_halfway(struct of_queues *queues)
{
    queues->halfway = --queues->young_count ? queues->halfway->next : NULL;
}

OF_INLINE void of_queues_age_one(struct of_queues *queues)
{
    struct of_entry *aged = of_queued(queues->halfway);
    atomic_store_explicit(&aged->used, 0, memory_order_relaxed);
    aged->policy += OF_OLD - OF_YOUNG;
    of_pass_halfway(queues);
}

/* Adds a young entry, and makes others old and unused if the young are over half of the small
 * queue. One step keeps pace with the adds, and a second catches up after old entries have left. */
OF_INLINE void of_queues_add_young(struct of_queues *queues, struct of_entry *entry, unsigned stamp)
{
    of_queues_add(queues, entry, OF_YOUNG, stamp);
    size_t most_young = queues->small_count / 2;
    if (queues->young_count <= most_young)
        return;
    of_queues_age_one(queues);
    if (of_unlikely(queues->young_count > most_young))
        of_queues_age_one(queues);
}

OF_INLINE void of_queues_remove(struct of_queues *queues, struct of_entry *entry)
{
    unsigned standing = of_standing(entry);
    entry->policy = 0;
    queues->count--;
    if (standing >= OF_MAIN) {
        of_ring_remove(&queues->hand, &entry->link);
        return;
    }
    if (of_unlikely(standing == OF_YOUNG)) {
        if (queues->halfway == &entry->link)
            of_pass_halfway(queues);
        else
            queues->young_count--;
    }
    queues->small_count--;
    of_ring_remove(&queues->oldest, &entry->link);
}

typedef bool of_entry_test(struct of_entry *entry, const void *context);

/* Moves the entries that pass the test, or all if that is NULL, in order and with their standing.
 * It adds `stamp_shift` to their stamps. */
void of_queues_move(struct of_queues *from, struct of_queues *to, unsigned stamp_shift,
                    of_entry_test *moves, const void *context);

#endif
