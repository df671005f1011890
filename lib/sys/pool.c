#include "sys/pool.h"

#include "sys/process.h"

#define IDLE_TIMEOUT (30 * ONEFLIGHT_SECOND)

/* Tasks are handed to a particular thread, so that a backlog only ever means all are busy. */
struct worker {
    struct of_pool *pool;
    struct of_link link;
    struct of_cond handed;
    struct of_task *task;
};

static OF_THREAD_LOCAL struct of_pool *own_pool;

static void *work(void *argument);

void of_pool_init(struct of_pool *pool, size_t max_threads, void (*refuse)(struct of_task *))
{
    *pool = (struct of_pool){.max_threads = max_threads, .refuse = refuse};
    of_mutex_init(&pool->lock);
    of_cond_init(&pool->emptied);
    of_backlog_init(&pool->backlog);
    of_list_init(&pool->idle);
    of_list_init(&pool->starting);
}

/* Hands out what can start now. Returns tasks to refuse, if it comes to any. */
static struct of_task *hand_out_locked(struct of_pool *pool) OF_REQUIRES(pool->lock)
{
    while (of_backlog_count(&pool->backlog)) {
        if (!of_list_empty(&pool->idle)) {
            struct worker *worker = OF_CONTAINER(pool->idle.prev, struct worker, link);
            of_unlink(&worker->link);
            worker->task = of_backlog_pop(&pool->backlog, SIZE_MAX);
            of_cond_broadcast(&worker->handed);
            continue;
        }
        bool urgent = pool->backlog.counts[OF_URGENT] > 0;
        if (!urgent && pool->threads - pool->aside >= pool->max_threads)
            break;
        struct of_thread thread;
        if (!of_background_spawn(&thread, work, pool)) {
            /* A busy thread will come for it, unless that thread is the one waiting for it. */
            bool hopeless = urgent || pool->threads == pool->aside;
            return hopeless ? of_backlog_pop(&pool->backlog, SIZE_MAX) : NULL;
        }
        pool->threads++;
        of_list_append(&pool->starting, &of_backlog_pop(&pool->backlog, SIZE_MAX)->link);
    }
    return NULL;
}

static void hand_out_and_unlock(struct of_pool *pool) OF_RELEASES(pool->lock)
{
    for (struct of_task *refused; (refused = hand_out_locked(pool));) {
        of_unlock(&pool->lock);
        pool->refuse(refused);
        of_lock(&pool->lock);
    }
    of_unlock(&pool->lock);
}

/* The next tasks for a thread that has finished some; NULL if it is to leave. */
static struct of_task *await_task_locked(struct of_pool *pool, struct worker *worker)
    OF_REQUIRES(pool->lock)
{
    if (pool->threads - pool->aside > pool->max_threads)
        return NULL;
    worker->task = of_backlog_pop(&pool->backlog, SIZE_MAX);
    if (worker->task)
        return worker->task;
    of_list_append(&pool->idle, &worker->link);
    while (!worker->task && !pool->stopping &&
           of_cond_wait(&worker->handed, &pool->lock, IDLE_TIMEOUT)) {
    }
    of_unlink(&worker->link);
    return worker->task;
}

static void leave_and_unlock(struct of_pool *pool, struct worker *worker) OF_RELEASES(pool->lock)
{
    struct of_thread previous = pool->leaver;
    bool has_previous = pool->has_leaver;
    own_pool = NULL;
    pool->leaver = of_thread_self();
    pool->has_leaver = true;
    if (--pool->threads == 0)
        of_cond_broadcast(&pool->emptied);
    /* The pool outlives this call, because of_pool_destroy joins the last leaver. */
    hand_out_and_unlock(pool);
    of_cond_destroy(&worker->handed);
    if (has_previous)
        of_thread_join(previous);
}

static void task_exited_thread(void *argument)
{
    struct worker *worker = argument;
    struct of_pool *pool = worker->pool;
    of_background_end();
    of_lock(&pool->lock);
    leave_and_unlock(pool, worker);
}

static void run_task(struct worker *worker, struct of_task *task)
{
    of_background_begin();
    pthread_cleanup_push(task_exited_thread, worker);
    task->run(task);
    pthread_cleanup_pop(0);
    of_background_end();
}

static void *work(void *argument)
{
    struct of_pool *pool = argument;
    struct worker worker = {.pool = pool};
    of_cond_init(&worker.handed);
    own_pool = pool;
    of_background_end(); /* of starting up */
    of_lock(&pool->lock);
    struct of_task *task = OF_CONTAINER(of_list_pop(&pool->starting), struct of_task, link);
    while (task) {
        of_unlock(&pool->lock);
        run_task(&worker, task);
        of_lock(&pool->lock);
        task = await_task_locked(pool, &worker);
    }
    leave_and_unlock(pool, &worker);
    return NULL;
}

void of_pool_submit(struct of_pool *pool, struct of_task *first)
{
    of_lock(&pool->lock);
    struct of_task *called_off = of_backlog_push(&pool->backlog, first);
    hand_out_and_unlock(pool);
    if (called_off)
        pool->refuse(called_off);
}

void of_pool_promote(struct of_pool *pool, struct of_task *task)
{
    of_lock(&pool->lock);
    of_backlog_promote(&pool->backlog, task);
    hand_out_and_unlock(pool);
}

bool of_pool_withdraw(struct of_pool *pool, struct of_task *task)
{
    of_lock(&pool->lock);
    bool withdrawn = of_backlog_withdraw(&pool->backlog, task);
    of_unlock(&pool->lock);
    return withdrawn;
}

bool of_pool_step_aside(struct of_pool *pool)
{
    if (own_pool != pool)
        return false;
    own_pool = NULL;
    of_lock(&pool->lock);
    pool->aside++;
    hand_out_and_unlock(pool);
    return true;
}

void of_pool_step_back(struct of_pool *pool)
{
    of_lock(&pool->lock);
    pool->aside--;
    of_unlock(&pool->lock);
    own_pool = pool;
}

void of_pool_destroy(struct of_pool *pool)
{
    of_lock(&pool->lock);
    pool->stopping = true;
    OF_LIST_EACH (link, &pool->idle)
        of_cond_broadcast(&OF_CONTAINER(link, struct worker, link)->handed);
    while (pool->threads)
        of_cond_wait(&pool->emptied, &pool->lock, ONEFLIGHT_FOREVER);
    of_unlock(&pool->lock);
    if (pool->has_leaver)
        of_thread_join(pool->leaver);
    of_cond_destroy(&pool->emptied);
    of_mutex_destroy(&pool->lock);
}
