/* Work on a whole store that is no part of a change to one key: maintenance, new limits, room for
 * loads, and the end. No lock may be held for these unless a comment says so. */
#ifndef OF_STORE_UPKEEP_H
#define OF_STORE_UPKEEP_H

#include "store/store.h"

/* Removes dead entries, up to a bound on the work. True if it has removed all that were dead at
 * `now`. It also returns a cache that is no longer crowded to its usual shape. */
bool of_store_reap_some(struct of_store *store, int64_t now);

/* Frees all that was removed and that no pin names. True if something is left for which the program
 * may be waiting. */
bool of_store_reclaim_all(struct of_store *store);

void of_store_resize(struct of_store *store, size_t max_entries, size_t max_bytes);

/* Counts the bytes of a load under way toward max_bytes, and evicts and frees entries to make room
 * for them. It returns what it has counted. That is 0 without max_bytes, and for bytes that exceed
 * it on their own, since such a value is never stored and evicts nothing. */
size_t of_store_reserve(struct of_store *store, size_t bytes);

/* Gives back what of_store_reserve has counted. Any lock may be held. */
void of_store_unreserve(struct of_store *store, size_t counted);

/* Gives back all reserved room in a new child, which may never finish its parent's loads and would
 * not store their values. It takes no lock. */
void of_store_drop_reservations(struct of_store *store);

/* Frees the entries of a closed store, which stays usable for the destructors that this calls. */
void of_store_empty(struct of_store *store);

#endif
