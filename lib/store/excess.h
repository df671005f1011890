/* Brings a cache that is over a limit back within it, with room from any of its shards. */
#ifndef OF_STORE_EXCESS_H
#define OF_STORE_EXCESS_H

#include "store/store.h"

/* Recalls loans, removes dead entries and evicts, in this order, until the cache is within its
 * limits or the change has given back its excess. It spares the key that the change has added.
 * False if it stopped after `most_steps`. No lock may be held. */
bool of_remove_excess(struct of_store *store, struct of_change *change, size_t most_steps);

#endif
