#include "sys/process.h"

struct of_mutex of_process_lock = {PTHREAD_MUTEX_INITIALIZER};
struct of_cond of_process_changed = {PTHREAD_COND_INITIALIZER};

/* Guarded by of_process_lock. */
static struct of_link watches = {&watches, &watches};
static size_t active_threads;
static size_t forking_threads;

static OF_THREAD_LOCAL bool in_background;
static OF_THREAD_LOCAL unsigned callouts;

static void before_fork(void) OF_ACQUIRES(of_process_lock)
{
    of_lock(&of_process_lock);
    forking_threads++;
    while (active_threads)
        of_cond_wait(&of_process_changed, &of_process_lock, ONEFLIGHT_FOREVER);
}

static void after_fork_in_parent(void) OF_RELEASES(of_process_lock)
{
    forking_threads--;
    of_cond_broadcast(&of_process_changed);
    of_unlock(&of_process_lock);
}

static void after_fork_in_child(void) OF_RELEASES(of_process_lock)
{
    forking_threads = 0;
    of_cond_init(&of_process_changed); /* its waiters did not come along */
    OF_LIST_EACH (link, &watches) {
        struct of_fork_watch *watch = OF_CONTAINER(link, struct of_fork_watch, link);
        watch->in_child(watch);
    }
    of_unlock(&of_process_lock);
}

static bool handles_fork;

static void handle_fork(void)
{
    handles_fork = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
}

bool of_process_setup(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, handle_fork);
    return handles_fork;
}

void of_fork_watch_locked(struct of_fork_watch *watch)
{
    of_list_append(&watches, &watch->link);
}

void of_fork_unwatch_locked(struct of_fork_watch *watch)
{
    of_unlink(&watch->link);
}

void of_background_begin(void)
{
    of_lock(&of_process_lock);
    while (forking_threads)
        of_cond_wait(&of_process_changed, &of_process_lock, ONEFLIGHT_FOREVER);
    active_threads++;
    of_unlock(&of_process_lock);
    in_background = true;
}

static void count_inactive(void)
{
    of_lock(&of_process_lock);
    if (--active_threads == 0 && forking_threads)
        of_cond_broadcast(&of_process_changed);
    of_unlock(&of_process_lock);
}

void of_background_end(void)
{
    in_background = false;
    count_inactive();
}

bool of_background_spawn(struct of_thread *thread, void *(*run)(void *), void *argument)
{
    /* This does not give way to a waiting fork, which may be waiting for the caller. */
    of_lock(&of_process_lock);
    active_threads++;
    of_unlock(&of_process_lock);
    bool started = of_thread_start(thread, run, argument);
    if (!started)
        count_inactive();
    return started;
}

bool of_in_background(void)
{
    return in_background;
}

struct of_callout of_callout_begin(void)
{
    struct of_callout callout = {of_cancellation_disable(), in_background};
    if (callout.background)
        of_background_end();
    callouts++;
    return callout;
}

void of_callout_end(struct of_callout callout)
{
    callouts--;
    if (callout.background)
        of_background_begin();
    of_cancellation_restore(callout.cancellation);
}

unsigned of_callout_depth(void)
{
    return callouts;
}
