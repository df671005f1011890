/* The second and third step of a change (store.h), which concern the whole cache. No lock may be
 * held for them. */
#ifndef OF_STORE_CHANGE_H
#define OF_STORE_CHANGE_H

#include "store/store.h"
#include "store/upkeep.h"

/* How long a dead entry, or a removed object, may wait for the timer. Both are promised to be gone
 * within a second, so the other half of that is left for the work. */
static inline oneflight_duration of_upkeep_delay(const struct of_store *store)
{
    oneflight_duration interval = store->options.cleanup_interval;
    return interval > 0 ? of_earlier(interval, ONEFLIGHT_SECOND / 2) : ONEFLIGHT_SECOND / 2;
}

void of_change_complete_now(struct of_store *store, struct of_change *change);

/* Afterwards the limits hold again. It calls nothing of the program's but its clock and allocator.
 */
OF_INLINE void of_change_complete(struct of_store *store, struct of_change *change)
{
    if (of_unlikely(change->unfinished))
        of_change_complete_now(store, change);
}

void of_change_reclaim_now(struct of_store *store, const struct of_change *change);

/* Tells the listener of what was removed, and frees it when enough has gathered. */
OF_INLINE void of_change_reclaim(struct of_store *store, const struct of_change *change)
{
    if (of_unlikely(change->work.stripe))
        of_change_reclaim_now(store, change);
}

/* Takes both steps. */
void of_change_finish(struct of_store *store, struct of_change *change);

#endif
