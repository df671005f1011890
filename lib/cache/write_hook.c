/*
 * The public calls that invalidate and expire. Each describes its write, offers the description to
 * the cache's write hook, and then applies it with the functions of invalidate.c and visit.c.
 */
#include "cache/arguments.h"
#include "cache/invalidate.h"
#include "flight/result.h"

oneflight_status oneflight_on_write(oneflight_cache *cache, oneflight_write_hook *hook,
                                    void *context)
{
    if (!cache || !hook)
        return ONEFLIGHT_EINVAL;
    if (cache->write_hook)
        return ONEFLIGHT_EBUSY;
    cache->write_hook = hook;
    cache->write_hook_context = context;
    return ONEFLIGHT_OK;
}

/* The write is valid, and the cache has been entered. */
static oneflight_status apply(oneflight_cache *cache, const oneflight_write *write)
{
    bool soft = write->kind == ONEFLIGHT_WRITE_EXPIRE;
    if (write->key)
        return of_invalidate_key(cache, write->key, write->key_size, soft, NULL);
    if (write->tag)
        of_invalidate_tag(cache, write->tag, soft);
    else if (write->matches)
        of_invalidate_matching(cache, write->matches, write->matches_context, soft);
    else
        of_invalidate_all(cache, soft);
    return ONEFLIGHT_OK;
}

oneflight_status oneflight_apply_write(oneflight_cache *cache, const oneflight_write *write)
{
    bool valid =
        write &&
        (write->kind == ONEFLIGHT_WRITE_INVALIDATE || write->kind == ONEFLIGHT_WRITE_EXPIRE) &&
        of_key_valid(write->key, write->key_size) && (!write->tag || of_tag_valid(write->tag));
    oneflight_status status = valid ? of_cache_enter(cache) : ONEFLIGHT_EINVAL;
    return status == ONEFLIGHT_OK ? apply(cache, write) : status;
}

static oneflight_status perform(oneflight_cache *cache, bool valid, oneflight_write write)
{
    oneflight_status status = valid ? of_cache_enter(cache) : ONEFLIGHT_EINVAL;
    if (status == ONEFLIGHT_OK)
        status = of_announce_write(cache, &write);
    return status == ONEFLIGHT_OK ? apply(cache, &write) : status;
}

oneflight_status oneflight_invalidate(oneflight_cache *cache, const void *key, size_t key_size)
{
    return perform(cache, of_key_valid(key, key_size),
                   of_write_of_key(ONEFLIGHT_WRITE_INVALIDATE, key, key_size));
}

oneflight_status oneflight_expire(oneflight_cache *cache, const void *key, size_t key_size)
{
    return perform(cache, of_key_valid(key, key_size),
                   of_write_of_key(ONEFLIGHT_WRITE_EXPIRE, key, key_size));
}

/* A get may bring the value back from the layer before its hook has run. The second invalidation
 * removes that copy too. */
oneflight_status oneflight_invalidate_if_same(oneflight_cache *cache, const void *key,
                                              size_t key_size, const oneflight_result *seen)
{
    struct of_entry *value = of_result_value(seen);
    oneflight_status status =
        value && of_key_valid(key, key_size) ? of_cache_enter(cache) : ONEFLIGHT_EINVAL;
    if (status == ONEFLIGHT_OK)
        status = of_invalidate_key(cache, key, key_size, false, value);
    return status == ONEFLIGHT_OK && cache->write_hook ? oneflight_invalidate(cache, key, key_size)
                                                       : status;
}

oneflight_status oneflight_invalidate_tag(oneflight_cache *cache, const char *tag)
{
    return perform(cache, of_tag_valid(tag),
                   (oneflight_write){.kind = ONEFLIGHT_WRITE_INVALIDATE, .tag = tag});
}

oneflight_status oneflight_expire_tag(oneflight_cache *cache, const char *tag)
{
    return perform(cache, of_tag_valid(tag),
                   (oneflight_write){.kind = ONEFLIGHT_WRITE_EXPIRE, .tag = tag});
}

oneflight_status oneflight_invalidate_matching(oneflight_cache *cache,
                                               oneflight_key_filter *matches, void *context)
{
    oneflight_write write = {
        .kind = ONEFLIGHT_WRITE_INVALIDATE, .matches = matches, .matches_context = context};
    return perform(cache, matches, write);
}

oneflight_status oneflight_clear(oneflight_cache *cache)
{
    return perform(cache, true, (oneflight_write){.kind = ONEFLIGHT_WRITE_INVALIDATE});
}

oneflight_status oneflight_expire_all(oneflight_cache *cache)
{
    return perform(cache, true, (oneflight_write){.kind = ONEFLIGHT_WRITE_EXPIRE});
}
