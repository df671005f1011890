/*
 * A child inherits a tier's cache but not its threads, and hits never reach the tier, so nothing
 * would tell it of an invalidation. It therefore starts with an empty cache, and its first miss
 * starts threads and connections of its own.
 *
 * It is the parent that empties the cache. In the child, one of the cache's locks may be held by a
 * thread that no longer exists, which must not hang a child that only means to exec.
 */
#include "tier.h"

#include <unistd.h>

/* A courier that takes longer is stuck in the program's code, and that is a call in progress. A
 * pump that does is waiting for the network. */
#define PATIENCE ONEFLIGHT_SECOND

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, oneflight_redis) tiers;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static bool registered;

/* A pump dials without the mutex, and may then hold a lock of the resolver's or the allocator's. */
static void pause_dialing_locked(oneflight_redis *tier)
{
    tier->forking = true;
}

static void await_dial_locked(oneflight_redis *tier, int64_t deadline)
{
    while (tier->dialing && ofr_wait_until(&tier->changed, &tier->mutex, deadline))
        continue;
}

static void pause_couriers_locked(oneflight_redis *tier)
{
    ofr_couriers_pause_locked(&tier->couriers);
}

static void await_couriers_locked(oneflight_redis *tier, int64_t deadline)
{
    ofr_couriers_await_pause_locked(&tier->couriers, deadline);
}

/* All are paused before any is waited for, so that one which uses up the time leaves the others no
 * less of it. One mutex at a time, since a listener or callback of one tier may use another. */
static void pause_all(void (*pause_locked)(oneflight_redis *tier),
                      void (*await_locked)(oneflight_redis *tier, int64_t deadline))
{
    oneflight_redis *tier;
    LIST_FOREACH(tier, &tiers, all)
    {
        pthread_mutex_lock(&tier->mutex);
        pause_locked(tier);
        pthread_mutex_unlock(&tier->mutex);
    }
    int64_t deadline = ofr_now() + PATIENCE;
    LIST_FOREACH(tier, &tiers, all)
    {
        pthread_mutex_lock(&tier->mutex);
        await_locked(tier, deadline);
        pthread_mutex_unlock(&tier->mutex);
    }
}

/* Dials are slow in every outage, so they are awaited first: what is stored after the clear reaches
 * the child, and paused couriers deliver no invalidation. The couriers are paused last because the
 * clear runs listeners, which may wait for them. */
static void before_fork(void)
{
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_mutex_lock(&mutex);
    pause_all(pause_dialing_locked, await_dial_locked);
    oneflight_redis *tier;
    LIST_FOREACH(tier, &tiers, all)
    oneflight_clear(tier->cache);
    pause_all(pause_couriers_locked, await_couriers_locked);
    LIST_FOREACH(tier, &tiers, all)
    pthread_mutex_lock(&tier->mutex);
    pthread_setcancelstate(cancellation, NULL);
}

static void resume_locked(oneflight_redis *tier)
{
    tier->forking = false;
    pthread_cond_broadcast(&tier->changed);
    ofr_couriers_resume_locked(&tier->couriers);
}

/* Closing a socket sends nothing, so the parent's connections are unharmed. */
static void make_dormant_locked(oneflight_redis *tier)
{
    ofr_link_close(&tier->commands, false);
    ofr_link_close(&tier->messages, false);
    if (tier->state != OFR_DORMANT)
        close(tier->bell);
    tier->state = OFR_DORMANT;
    tier->asleep = tier->dialing = tier->forking = tier->drop_posted = false;
    tier->drops_unfinished = 0;
    tier->stats = (oneflight_redis_stats){0};
    ofr_forget_invalidations_locked(tier);
    ofr_couriers_init(&tier->couriers, &tier->mutex);
    ofr_cond_init(&tier->changed);
}

static void after_fork(void (*mend_locked)(oneflight_redis *tier))
{
    oneflight_redis *tier;
    LIST_FOREACH(tier, &tiers, all)
    {
        mend_locked(tier);
        pthread_mutex_unlock(&tier->mutex);
    }
    pthread_mutex_unlock(&mutex);
}

static void in_parent(void)
{
    after_fork(resume_locked);
}

static void in_child(void)
{
    after_fork(make_dormant_locked);
}

/* This follows the first oneflight_new, so before_fork runs ahead of the core's own handler. */
static void register_handlers(void)
{
    registered = pthread_atfork(before_fork, in_parent, in_child) == 0;
}

bool ofr_watch_forks(oneflight_redis *tier)
{
    pthread_once(&once, register_handlers);
    if (!registered)
        return false;
    pthread_mutex_lock(&mutex);
    LIST_INSERT_HEAD(&tiers, tier, all);
    pthread_mutex_unlock(&mutex);
    return true;
}

void ofr_unwatch_forks(oneflight_redis *tier)
{
    pthread_mutex_lock(&mutex);
    if (tier->all.le_prev)
        LIST_REMOVE(tier, all);
    pthread_mutex_unlock(&mutex);
}
