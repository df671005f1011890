/* Threads for tasks that block. They start on demand and leave when they have long been idle. */
#ifndef OF_SYS_POOL_H
#define OF_SYS_POOL_H

#include "sys/backlog.h"
#include "sys/os.h"

struct of_pool {
    struct of_mutex lock;
    size_t max_threads;
    /* Called instead of `run`, with no lock held, for tasks that are called off or that no thread
     * will ever reach. */
    void (*refuse)(struct of_task *first);

    struct of_backlog backlog;
    struct of_link idle;     /* most recent last */
    struct of_link starting; /* tasks, each with its siblings, that a new thread is coming for */
    size_t threads;
    size_t aside; /* those of them that do not count toward max_threads just now */
    bool stopping;
    struct of_cond emptied;
    /* Each thread that leaves joins the one before it, so only the last is left to join. */
    struct of_thread leaver;
    bool has_leaver;
};

void of_pool_init(struct of_pool *pool, size_t max_threads, void (*refuse)(struct of_task *));

/* Ends the threads. No task may be left. */
void of_pool_destroy(struct of_pool *pool);

/* Submits a task and its siblings. */
void of_pool_submit(struct of_pool *pool, struct of_task *first);

/* Call after raising a task's priority, wherever the task is. */
void of_pool_promote(struct of_pool *pool, struct of_task *task);

/* Takes the task back if it is still waiting here. */
bool of_pool_withdraw(struct of_pool *pool, struct of_task *task);

/* If this is one of the pool's threads, it stops counting toward the limit until it steps back. For
 * a thread that is about to wait for something that may need the pool. */
bool of_pool_step_aside(struct of_pool *pool);
void of_pool_step_back(struct of_pool *pool);

#endif
