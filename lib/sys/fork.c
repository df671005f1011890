/* The handlers that run around fork, and the lock of the whole process. */
#include "sys/fork.h"

#include "sys/alloc.h"
#include "sys/atomic.h"

struct of_mutex of_process_mutex = {PTHREAD_MUTEX_INITIALIZER};
struct of_cond of_process_changed = {PTHREAD_COND_INITIALIZER};
OF_THREAD_LOCAL bool of_in_background;

static struct of_link watches OF_GUARDED_BY(of_process_lock) = {&watches, &watches};

/* Each side counts itself and then reads the other's count, all seq_cst, so one sees the other.
 * `forking` changes under the process lock. */
static struct {
    _Alignas(OF_CACHE_LINE) _Atomic size_t active;
    _Atomic size_t forking;
} threads;

static void await_change(void) OF_REQUIRES(of_process_lock)
{
    of_cond_wait(&of_process_changed, &of_process_mutex, ONEFLIGHT_FOREVER);
}

static void before_fork(void) OF_ACQUIRES(of_process_lock)
{
    of_lock_process();
    of_atomic_fetch_add(&threads.forking, 1, seq_cst);
    while (of_atomic_load(&threads.active, seq_cst))
        await_change();
}

static void after_fork_in_parent(void) OF_RELEASES(of_process_lock)
{
    of_atomic_fetch_sub(&threads.forking, 1, seq_cst);
    of_cond_broadcast(&of_process_changed);
    of_unlock_process();
}

static void after_fork_in_child(void) OF_RELEASES(of_process_lock)
{
    atomic_store(&threads.active, 0); /* a thread may have been about to give way */
    atomic_store(&threads.forking, 0);
    of_cond_init(&of_process_changed); /* its waiters did not come along */
    OF_LIST_EACH (link, &watches) {
        struct of_fork_watch *watch = OF_CONTAINER(link, struct of_fork_watch, link);
        watch->in_child(watch);
    }
    of_unlock_process();
}

static bool handles_fork;

static void handle_fork(void)
{
    handles_fork = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
}

bool of_fork_setup(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, handle_fork);
    return handles_fork;
}

void of_fork_watch(struct of_fork_watch *watch)
{
    of_list_append(&watches, &watch->link);
}

void of_fork_unwatch(struct of_fork_watch *watch)
{
    of_unlink(&watch->link);
}

static void count_inactive(void) OF_REQUIRES(of_process_lock)
{
    atomic_fetch_sub(&threads.active, 1);
    of_cond_broadcast(&of_process_changed);
}

void of_background_begin(void)
{
    atomic_fetch_add(&threads.active, 1);
    if (atomic_load(&threads.forking)) {
        of_lock_process();
        count_inactive();
        while (atomic_load(&threads.forking))
            await_change();
        atomic_fetch_add(&threads.active, 1);
        of_unlock_process();
    }
    of_in_background = true;
}

void of_background_end(void)
{
    of_in_background = false;
    if (atomic_fetch_sub(&threads.active, 1) == 1 && atomic_load(&threads.forking)) {
        of_lock_process();
        of_cond_broadcast(&of_process_changed);
        of_unlock_process();
    }
}

bool of_background_spawn(struct of_thread *thread, void *(*run)(void *), void *argument,
                         size_t stack_size)
{
    /* This does not give way to a waiting fork, which may be waiting for the caller. */
    atomic_fetch_add(&threads.active, 1);
    bool started = of_thread_start(thread, run, argument, stack_size);
    if (!started)
        count_inactive();
    return started;
}
