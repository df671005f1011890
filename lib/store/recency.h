/*
 * Eviction by recency, which comes close to LRU although a hit moves nothing in a list.
 *
 * The cache counts epochs, some dozens of them in the time in which it replaces all its values. A
 * hit writes the number of the epoch into its entry, so each entry tells its age. A hand goes round
 * the main queue, evicts the entries that its last lap has shown to be among the oldest, and notes
 * the oldest of the rest for the next lap.
 *
 * Adds end the epochs, which are numbered modulo 256. Keys that are written again and again must
 * not hurry them, or the ages of all other entries would wrap. So a removal cancels an add if the
 * entry had just been used, or if the shard's victims are old enough already. Ages can still wrap
 * in a cache that evicts nothing for a long time, which costs wrong guesses until it has turned
 * over.
 */
#ifndef OF_STORE_RECENCY_H
#define OF_STORE_RECENCY_H

#include "store/queues.h"

struct of_recency {
    _Atomic uint8_t *epoch; /* the cache's, which all its shards advance; it orders nothing */
    uint32_t adds;          /* since this shard first saw `seen_epoch` */
    uint32_t cancelling;    /* so many more removals each cancel an add, whatever their age */
    uint32_t left_in_lap;
    uint32_t oldest_count; /* how many of the entries passed in this lap were used in `oldest` */
    uint8_t seen_epoch, oldest;
    uint8_t due; /* entries that were last used in this epoch or before are evicted */
    bool has_due;
};

void of_recency_add(struct of_recency *recency, struct of_queues *queues, struct of_entry *entry);

/* Notes that an entry is leaving for a reason other than room. */
void of_recency_note_removal(struct of_recency *recency, struct of_entry *entry);

/* Returns a victim that is still in the queue, which must not be empty. */
struct of_entry *of_recency_victim(struct of_recency *recency, struct of_queues *queues);

/* The more lately an entry was used, the higher is its rank. */
unsigned of_recency_rank(const struct of_recency *recency, struct of_entry *entry);

/* Gives an entry that has just been added the age of that rank. */
void of_recency_restore_rank(struct of_recency *recency, struct of_entry *entry, unsigned rank);

#endif
