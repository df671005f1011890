/* What every call on a cache does first. */
#ifndef OF_CACHE_ENTER_H
#define OF_CACHE_ENTER_H

#include "cache/cache.h"

/* In a forked child: ends the parent's loads, and under ONEFLIGHT_CLEAR_AFTER_FORK removes its
 * entries. The fork handler cannot, because it may take no lock. */
void of_cache_adopt(oneflight_cache *cache);

/* Gives OK, EINVAL or ECLOSED. */
static inline oneflight_status of_cache_enter(oneflight_cache *cache)
{
    if (!cache)
        return ONEFLIGHT_EINVAL;
    int state = of_atomic_load(&cache->store.state, acquire); /* from of_cache_adopt */
    if (of_unlikely(state & OF_INHERITED))
        of_cache_adopt(cache);
    return state & OF_CLOSED ? ONEFLIGHT_ECLOSED : ONEFLIGHT_OK;
}

#endif
