/* Refreshes: loads that no get waits for, set off by a hit or by oneflight_refresh. */
#ifndef OF_CACHE_REFRESH_H
#define OF_CACHE_REFRESH_H

#include "cache/get.h"

/* For a hit on an entry that it holds, with no lock. Returns the refresh that it has led, or NULL.
 */
oneflight_load *of_refresh_if_due(const struct of_get *get, struct of_entry *entry, int64_t now);

/* The failure that the key remembers, itself or beside its value, if that still stands. */
struct of_entry *of_standing_failure(struct of_entry *entry, int64_t now)
    OF_REQUIRES(of_shard_lock);

#endif
