/*
 * Splitting and merging shards, so that each has enough entries to evict well and no more than it
 * needs. Only here are two shards locked at once, the one with the lower slots first.
 */
#ifndef OF_STORE_REGROUP_H
#define OF_STORE_REGROUP_H

#include "store/crowding.h"

/* A shard splits at this many entries, and two merge at three quarters of it together. With half as
 * many in each, they evict as well as one would. The schedule explorer builds with fewer. */
#ifndef OF_SHARD_ENTRIES
#define OF_SHARD_ENTRIES 1024
#endif

/* Whether the shard's count is one at which it splits, or merges if its sibling is small too. */
bool of_may_regroup(struct of_store *store, struct of_shard *shard);

/* Splits the shard, or merges it with its sibling and so on up, as far as their sizes call for and
 * memory allows. No shard's lock may be held. */
void of_regroup(struct of_store *store, struct of_shard *shard, struct of_retired *retired);

/* Splits a new cache into at least this many shards, if memory allows. */
void of_presplit(struct of_store *store, unsigned shards);

#endif
