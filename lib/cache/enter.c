/* The first call on a cache in a forked child, which settles what the child has inherited. */
#include "cache/enter.h"

#include "cache/invalidate.h"
#include "flight/inherit.h"

void of_cache_adopt(oneflight_cache *cache)
{
    struct of_store *store = &cache->store;
    if (store->options.flags & ONEFLIGHT_CLEAR_AFTER_FORK && !of_store_closed(store))
        of_clear_inherited(cache);
    of_loads_disown(&cache->loads);
    of_atomic_fetch_and(&store->state, ~OF_INHERITED, release); /* to of_cache_enter */
}
