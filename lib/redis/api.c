/* Making and freeing a tier, and its stats. */
#include "redis/failure.h"
#include "redis/options.h"
#include "redis/process.h"
#include "redis/write.h"
#include "sys/sized.h"

static oneflight_status connect_first(oneflight_redis *tier)
{
    if (!ofr_process_join(tier))
        return ofr_fail(ONEFLIGHT_ENOMEM, "");
    ofr_lock();
    const struct ofr_problem *refusal = NULL;
    oneflight_status status = ONEFLIGHT_OK;
    if (!ofr_tier_start(tier))
        status = ofr_fail(ONEFLIGHT_ENOMEM, "");
    else if ((refusal = ofr_tier_await_start(tier)))
        status = ofr_fail(ONEFLIGHT_EINVAL, refusal->text);
    ofr_unlock();
    return status;
}

/* The links outlive the cache, because a last callback may still invalidate. */
static void free_tier(oneflight_redis *tier)
{
    oneflight_cache *cache = tier->context.cache;
    if (cache) {
        oneflight_close(cache);
        ofr_lock();
        ofr_tier_leave_cache(tier);
        ofr_unlock();
        oneflight_free(cache);
        ofr_process_leave(tier);
    }
    ofr_context_free(&tier->context);
    free(tier);
}

oneflight_status oneflight_redis_new(const oneflight_redis_options *options,
                                     const oneflight_options *cache_options, oneflight_redis **tier)
{
    if (!tier)
        return ofr_fail(ONEFLIGHT_EINVAL, "tier is NULL");
    *tier = NULL;
    oneflight_redis_options checked;
    oneflight_status status = ofr_options_read(&checked, options);
    if (status != ONEFLIGHT_OK)
        return status;
    oneflight_redis *made = calloc(1, sizeof *made + checked.partitions * sizeof *made->partitions);
    if (!made)
        return ofr_fail(ONEFLIGHT_ENOMEM, "");

    int cancellation = of_cancellation_disable();
    status = ofr_context_set_up(&made->context, &checked, cache_options, ofr_tier_intercept, made);
    if (status == ONEFLIGHT_OK) {
        ofr_tier_init(made, checked.prefix);
        oneflight_on_write(made->context.cache, ofr_hear_write, made);
        status = connect_first(made);
    }
    if (status == ONEFLIGHT_OK)
        *tier = made;
    else
        free_tier(made);
    of_cancellation_restore(cancellation);
    return status;
}

void oneflight_redis_free(oneflight_redis *tier)
{
    int cancellation = of_cancellation_disable();
    if (tier)
        free_tier(tier);
    of_cancellation_restore(cancellation);
}

oneflight_status oneflight_redis_flush(oneflight_redis *tier, oneflight_duration timeout)
{
    if (!tier)
        return ofr_fail(ONEFLIGHT_EINVAL, "tier is NULL");
    int cancellation = of_cancellation_disable();
    ofr_lock();
    bool flushed = ofr_tier_flush(tier, of_time_add(ofr_now(), timeout));
    oneflight_status status = flushed ? ONEFLIGHT_OK : ofr_unavailable(&tier->context);
    ofr_unlock();
    of_cancellation_restore(cancellation);
    return status;
}

oneflight_cache *oneflight_redis_cache(oneflight_redis *tier)
{
    return tier ? tier->context.cache : NULL;
}

oneflight_status oneflight_redis_get_stats(oneflight_redis *tier, oneflight_redis_stats *stats)
{
    if (tier && stats) {
        ofr_lock();
        oneflight_redis_stats full = ofr_tier_stats(tier);
        ofr_unlock();
        /* Fields that this library does not know are zeroed, whatever they held. */
        if (of_sized_init(stats, stats->struct_size, &full,
                          offsetof(oneflight_redis_stats, invalidations_pending)))
            return ONEFLIGHT_OK;
    }
    return ofr_fail(ONEFLIGHT_EINVAL,
                    "a tier is needed, and stats set up with ONEFLIGHT_REDIS_STATS_INIT");
}
