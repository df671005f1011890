/* What every write does to the key's flight and old entry, under one hold of the shard's lock. */
#ifndef OF_CACHE_INVALIDATE_H
#define OF_CACHE_INVALIDATE_H

#include "cache/enter.h"
#include "sys/callout.h"

/* Beats the key's flight, and keeps restores and offered rows from undoing the write. */
void of_overtake(oneflight_cache *cache, struct of_shard *shard, const struct of_key *key)
    OF_REQUIRES(of_shard_lock);

/* Empties the cache of a child of fork, under ONEFLIGHT_CLEAR_AFTER_FORK. */
void of_clear_inherited(oneflight_cache *cache);

/* These take checked arguments, and do not tell the write hook. `seen` is the value that the key
 * must still have, or NULL. The first gives OK, ECONFLICT or ECLOSED. */
oneflight_status of_invalidate_key(oneflight_cache *cache, const void *data, size_t size, bool soft,
                                   struct of_entry *seen);
void of_invalidate_tag(oneflight_cache *cache, const char *tag, bool soft);
void of_invalidate_all(oneflight_cache *cache, bool soft);

/* A NULL key would stand for everything, so the empty key gets an address. */
static inline oneflight_write of_write_of_key(oneflight_write_kind kind, const void *key,
                                              size_t size)
{
    return (oneflight_write){
        .kind = kind, .key = key ? key : "", .key_size = size, .max_ttl = ONEFLIGHT_FOREVER};
}

/* Offers a write to the cache's hook. Any status but OK is a refusal. */
static inline oneflight_status of_announce_write(oneflight_cache *cache, oneflight_write *write)
{
    if (!cache->write_hook)
        return ONEFLIGHT_OK;
    of_callout_begin();
    oneflight_status status = cache->write_hook(write, cache->write_hook_context);
    of_callout_end();
    return status;
}

/* Invalidates or expires the keys that the filter picks, without telling the write hook.
 * invalidate_matching.c defines it. */
void of_invalidate_matching(oneflight_cache *cache, oneflight_key_filter *matches, void *context,
                            bool soft);

#endif
