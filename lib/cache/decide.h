/* The locked half of a get: the one place that decides between hit, join and lead. */
#ifndef OF_CACHE_DECIDE_H
#define OF_CACHE_DECIDE_H

#include "cache/hit.h"
#include "flight/waiter.h"

/* Either fills `result`, or attaches `waiter`, whose flight must be NULL, to a flight. Returns a
 * flight that this get has led and prepared, for the caller to send on its way. */
oneflight_load *of_decide(const struct of_get *get, struct of_waiter *waiter,
                          oneflight_result *result);

/* Whether there is a loader for this get. */
bool of_can_load(const struct of_get *get);

/* Starts the refresh that this get has claimed, of an entry that it holds. */
void of_refresh(const struct of_get *get, struct of_entry *entry, int64_t now);

#endif
