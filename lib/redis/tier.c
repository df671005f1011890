#include "tier.h"

#include <stdio.h>
#include <stdlib.h>

enum { LARGEST_VALUE = 256 << 20, LARGEST_STRUCT = 4096 };

static _Thread_local char last_failure[OFR_PROBLEM_SIZE];

oneflight_status ofr_fail(oneflight_status status, const char *why)
{
    snprintf(last_failure, sizeof last_failure, "%s",
             status == ONEFLIGHT_ENOMEM ? oneflight_strerror(status) : why);
    return status;
}

const char *oneflight_redis_error(void)
{
    return last_failure;
}

static bool understood(const oneflight_redis_options *options)
{
    if (options->struct_size < sizeof *options || options->struct_size > LARGEST_STRUCT)
        return false;
    for (size_t i = sizeof *options; i < options->struct_size; i++)
        if (((const char *)options)[i])
            return false;
    return true;
}

static const char *check_options(const oneflight_redis_options *options)
{
    if (!options || !understood(options))
        return "the options must be set up with ONEFLIGHT_REDIS_OPTIONS_INIT, and use no field "
               "that is newer than the library";
    if (!options->url)
        return "url is not set";
    if (!options->prefix || !*options->prefix || strlen(options->prefix) > OFR_MAX_PREFIX ||
        strpbrk(options->prefix, "{}"))
        return "prefix must be 1 to 200 bytes without braces";
    if (options->timeout < ONEFLIGHT_MILLISECOND || options->timeout > ONEFLIGHT_HOUR)
        return "timeout must be from 1 ms to 1 h, in nanoseconds";
    if (options->lease < 100 * ONEFLIGHT_MILLISECOND || options->lease > ONEFLIGHT_HOUR)
        return "lease must be from 100 ms to 1 h, in nanoseconds";
    if (options->offline_ttl < 0)
        return "offline_ttl must not be negative";
    if (options->max_value_size > LARGEST_VALUE)
        return "max_value_size must be at most 256 MiB";
    return NULL;
}

/* The options may come from an older or a newer header than this file's. */
static oneflight_status new_cache(oneflight_redis *tier, const oneflight_options *given)
{
    static const oneflight_options defaults = ONEFLIGHT_OPTIONS_INIT;
    if (!given)
        given = &defaults;
    const char *why = oneflight_options_check(given);
    if (why)
        return ofr_fail(ONEFLIGHT_EINVAL, why);

    size_t size = given->struct_size > sizeof defaults ? given->struct_size : sizeof defaults;
    oneflight_options *options = malloc(size);
    if (!options)
        return ofr_fail(ONEFLIGHT_ENOMEM, "");
    *options = defaults;
    memcpy(options, given, given->struct_size);
    options->struct_size = size;

    oneflight_status status;
    if (options->interceptor) {
        status =
            ofr_fail(ONEFLIGHT_EINVAL, "interceptor must be NULL, as the tier needs its place");
    } else {
        options->interceptor = ofr_intercept;
        options->interceptor_context = tier;
        tier->refresh_ahead = options->refresh_ahead;
        tier->ttl_jitter = options->ttl_jitter;
        tier->cache_nothing = options->cache_nothing;
        status = oneflight_new(options, &tier->cache);
        if (status != ONEFLIGHT_OK)
            ofr_fail(status, oneflight_strerror(status));
    }
    free(options);
    return status;
}

static oneflight_status connect_first(oneflight_redis *tier)
{
    oneflight_status status = ONEFLIGHT_OK;
    pthread_mutex_lock(&tier->mutex);
    if (!ofr_start_locked(tier))
        status = ofr_fail(ONEFLIGHT_ENOMEM, "");
    while (tier->state == OFR_STARTING)
        pthread_cond_wait(&tier->changed, &tier->mutex);
    if (tier->refused)
        status = ofr_fail(ONEFLIGHT_EINVAL, tier->stats.last_error);
    pthread_mutex_unlock(&tier->mutex);
    return status;
}

static oneflight_status set_up(oneflight_redis *tier, const oneflight_redis_options *options,
                               const oneflight_options *cache_options)
{
    tier->options = *options;
    tier->options.url = tier->options.prefix = NULL;
    pthread_mutex_init(&tier->mutex, NULL);
    ofr_cond_init(&tier->changed);
    ofr_couriers_init(&tier->couriers, &tier->mutex);
    STAILQ_INIT(&tier->ready_jobs);
    STAILQ_INIT(&tier->unsent);

    const char *why;
    oneflight_status status = ofr_address_parse(&tier->address, options->url, &why);
    if (status != ONEFLIGHT_OK)
        return ofr_fail(status, why);
    ofr_names_init(&tier->names, options->prefix, tier->address.database);
    status = new_cache(tier, cache_options);
    if (status != ONEFLIGHT_OK)
        return status;
    return ofr_watch_forks(tier) ? connect_first(tier) : ofr_fail(ONEFLIGHT_ENOMEM, "");
}

oneflight_status oneflight_redis_new(const oneflight_redis_options *options,
                                     const oneflight_options *cache_options, oneflight_redis **tier)
{
    if (!tier)
        return ofr_fail(ONEFLIGHT_EINVAL, "tier is NULL");
    *tier = NULL;
    const char *why = check_options(options);
    if (why)
        return ofr_fail(ONEFLIGHT_EINVAL, why);
    oneflight_redis *made = calloc(1, sizeof *made);
    if (!made)
        return ofr_fail(ONEFLIGHT_ENOMEM, "");

    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    oneflight_status status = set_up(made, options, cache_options);
    if (status == ONEFLIGHT_OK)
        *tier = made;
    else
        oneflight_redis_free(made);
    pthread_setcancelstate(cancellation, NULL);
    return status;
}

/* Closing leaves every load without time, so the pump ends the waits and gives up the leases. It
 * outlives the cache, because a last callback may still invalidate. */
static void free_cache(oneflight_redis *tier)
{
    oneflight_close(tier->cache);
    pthread_mutex_lock(&tier->mutex);
    tier->closing = true;
    ofr_tend_jobs_locked(tier, ofr_now());
    while (!LIST_EMPTY(&tier->jobs))
        pthread_cond_wait(&tier->changed, &tier->mutex);
    ofr_couriers_drain_locked(&tier->couriers);
    pthread_mutex_unlock(&tier->mutex);
    oneflight_free(tier->cache);
}

void oneflight_redis_free(oneflight_redis *tier)
{
    if (!tier)
        return;
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    ofr_unwatch_forks(tier);
    if (tier->cache)
        free_cache(tier);
    ofr_stop(tier);
    ofr_couriers_destroy(&tier->couriers);
    ofr_forget_invalidations_locked(tier); /* no other thread is left */
    ofr_address_free(&tier->address);
    pthread_cond_destroy(&tier->changed);
    pthread_mutex_destroy(&tier->mutex);
    free(tier);
    pthread_setcancelstate(cancellation, NULL);
}

oneflight_cache *oneflight_redis_cache(oneflight_redis *tier)
{
    return tier ? tier->cache : NULL;
}

oneflight_status oneflight_redis_get_stats(oneflight_redis *tier, oneflight_redis_stats *stats)
{
    if (!tier || !stats || stats->struct_size < sizeof *stats ||
        stats->struct_size > LARGEST_STRUCT)
        return ofr_fail(ONEFLIGHT_EINVAL,
                        "a tier is needed, and stats set up with ONEFLIGHT_REDIS_STATS_INIT");
    size_t size = stats->struct_size;
    memset(stats, 0, size);
    pthread_mutex_lock(&tier->mutex);
    *stats = tier->stats;
    stats->connected = tier->state == OFR_ONLINE && tier->drops_unfinished == 0;
    pthread_mutex_unlock(&tier->mutex);
    stats->struct_size = size;
    return ONEFLIGHT_OK;
}
