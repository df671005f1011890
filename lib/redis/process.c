/*
 * A child inherits a tier's cache but not its threads, and hits never reach the tier, so nothing
 * would tell it of an invalidation. The cache is therefore made with ONEFLIGHT_CLEAR_AFTER_FORK,
 * and the child's first miss starts threads and connections of its own. The parent goes on as
 * before.
 */
#include "redis/process.h"

#include "sys/fork.h"

/* A worker that takes longer is stuck in the program's code, and that is a call in progress. */
#define PATIENCE ONEFLIGHT_SECOND

static struct of_link tiers OF_GUARDED_BY(ofr_loop_lock) = {&tiers, &tiers};
static enum { NO_THREADS, THREADS, ENDING } threads OF_GUARDED_BY(ofr_loop_lock);
static struct of_cond threads_ended = {PTHREAD_COND_INITIALIZER};
static bool handles_fork;

/* To a cache a worker is one of the program's threads, so its fork handler does not wait for it. */
static void before_fork(void) OF_ACQUIRES(ofr_loop_lock)
{
    int cancellation = of_cancellation_disable();
    ofr_lock();
    ofr_workers_pause(ofr_now() + PATIENCE);
    of_cancellation_restore(cancellation);
}

static void in_parent(void) OF_RELEASES(ofr_loop_lock)
{
    int cancellation = of_cancellation_disable();
    ofr_workers_resume();
    ofr_unlock();
    of_cancellation_restore(cancellation);
}

static void in_child(void) OF_RELEASES(ofr_loop_lock)
{
    int cancellation = of_cancellation_disable();
    ofr_loop_forget();
    ofr_workers_start();
    threads = of_list_empty(&tiers) ? NO_THREADS : THREADS;
    of_cond_init(&threads_ended);
    OF_LIST_EACH (link, &tiers)
        ofr_tier_disown(OF_CONTAINER(link, oneflight_redis, all));
    ofr_unlock();
    of_cancellation_restore(cancellation);
}

/* This follows the first oneflight_new and the pool's setup, so before_fork runs ahead of their
 * handlers, while the workers can still finish, and the other two run after theirs. */
static void handle_fork(void)
{
    handles_fork = of_fork_setup() && pthread_atfork(before_fork, in_parent, in_child) == 0;
}

bool ofr_process_join(oneflight_redis *tier)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, handle_fork);
    if (!handles_fork)
        return false;
    ofr_lock();
    while (threads == ENDING)
        ofr_wait_until(&threads_ended, ONEFLIGHT_FOREVER);
    if (threads == NO_THREADS)
        ofr_workers_start();
    threads = THREADS;
    of_list_append(&tiers, &tier->all);
    ofr_unlock();
    return true;
}

void ofr_process_leave(oneflight_redis *tier)
{
    ofr_lock();
    ofr_tier_destroy(tier);
    bool joined = of_linked(&tier->all);
    of_unlink(&tier->all);
    if (joined && of_list_empty(&tiers)) {
        threads = ENDING;
        ofr_unlock();
        ofr_workers_stop();
        ofr_loop_stop();
        ofr_lock();
        threads = NO_THREADS;
        of_cond_broadcast(&threads_ended);
    }
    ofr_unlock();
}
