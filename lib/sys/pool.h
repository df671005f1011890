/*
 * Threads for tasks that block. They start on demand and exit when they have long been idle.
 *
 * The pool does not rank its tasks. A cache submits a task only when a thread may be had, so a task
 * waits here only for the moment in which a thread returns from its last one, or if none can be
 * started.
 */
#ifndef OF_SYS_POOL_H
#define OF_SYS_POOL_H

#include "sys/atomic.h"
#include "sys/os.h"
#include "sys/task.h"

struct of_pool_settings {
    const char *name; /* of its threads: at most 15 bytes */
    const struct of_scheduling *scheduling;
    size_t max_threads;
    _Atomic size_t *lent; /* further threads, for tasks that others wait for; or NULL */
    size_t stack_size;    /* 0 for the default */
    /* The program's, for each thread; either may be NULL. */
    void (*on_start)(void *context);
    void (*on_stop)(void *context);
    void *context;
    /* Called instead of `run`, with no lock held, for a task that no thread will ever reach. */
    void (*refuse)(struct of_task *task);
};

OF_LOCK_KIND(of_pool_lock);

struct of_pool {
    struct of_pool_settings settings;
    struct of_mutex lock;
    struct of_cond emptied;
    struct of_link waiting OF_GUARDED_BY(of_pool_lock);
    struct of_link idle OF_GUARDED_BY(of_pool_lock); /* most recent last */
    /* The tasks that new threads are coming for. */
    struct of_link starting OF_GUARDED_BY(of_pool_lock);
    size_t threads OF_GUARDED_BY(of_pool_lock);
    /* Those of them that do not count toward max_threads just now. */
    size_t blocked OF_GUARDED_BY(of_pool_lock);
    /* Those that will take no more tasks. They count until on_stop has returned. */
    size_t exiting OF_GUARDED_BY(of_pool_lock);
    bool stopping OF_GUARDED_BY(of_pool_lock);
    /* Each thread that exits joins the one before it, so only the last is left to join. */
    struct of_thread exited OF_GUARDED_BY(of_pool_lock);
    bool has_exited OF_GUARDED_BY(of_pool_lock);
};

/* After fork, a child has to call this again. */
void of_pool_init(struct of_pool *pool, struct of_pool_settings settings);

/* Ends the threads. No task may be left. */
void of_pool_destroy(struct of_pool *pool);

void of_pool_submit(struct of_pool *pool, struct of_task *task);

/* The task starts at once, if need be on a thread beyond max_threads. */
void of_pool_submit_beyond_limit(struct of_pool *pool, struct of_task *task);

/* For a thread that is about to wait for something that may need the pool. If it is one of the
 * pool's, this is true, and it does not count toward the limit until of_pool_unblock. */
bool of_pool_block(struct of_pool *pool);
void of_pool_unblock(struct of_pool *pool);

#endif
