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

static void pause_threads(oneflight_redis *tier)
{
    pthread_mutex_lock(&tier->mutex);
    ofr_couriers_pause_locked(&tier->couriers);
    pthread_mutex_unlock(&tier->mutex);
}

/* A pump dials without the mutex, and may then hold a lock of the resolver's or the allocator's. */
static void await_threads(oneflight_redis *tier, int64_t deadline)
{
    pthread_mutex_lock(&tier->mutex);
    ofr_couriers_await_pause_locked(&tier->couriers, deadline);
    while (tier->dialing && ofr_wait_until(&tier->changed, &tier->mutex, deadline))
        continue;
    pthread_mutex_unlock(&tier->mutex);
}

/* In passes, since a listener or callback of one tier may use another. All are paused before any is
 * waited for, so that one which uses up the time leaves the others no less of it. */
static void before_fork(void)
{
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_mutex_lock(&mutex);
    oneflight_redis *tier;
    LIST_FOREACH(tier, &tiers, all)
    oneflight_clear(tier->cache);
    LIST_FOREACH(tier, &tiers, all)
    pause_threads(tier);
    int64_t deadline = ofr_now() + PATIENCE;
    LIST_FOREACH(tier, &tiers, all)
    await_threads(tier, deadline);
    LIST_FOREACH(tier, &tiers, all)
    pthread_mutex_lock(&tier->mutex);
    pthread_setcancelstate(cancellation, NULL);
}

static void resume_locked(oneflight_redis *tier)
{
    ofr_couriers_resume_locked(&tier->couriers);
    pthread_cond_broadcast(&tier->changed);
}

/* Closing a socket sends nothing, so the parent's connections are unharmed. */
static void make_dormant_locked(oneflight_redis *tier)
{
    ofr_link_close(&tier->commands, false);
    ofr_link_close(&tier->messages, false);
    if (tier->state != OFR_DORMANT)
        close(tier->bell);
    tier->state = OFR_DORMANT;
    tier->asleep = tier->dialing = tier->drop_posted = false;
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
