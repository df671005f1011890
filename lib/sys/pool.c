/* Starts threads for blocking tasks, and lets them exit when they are idle. */
#include "sys/pool.h"

#include "sys/callout.h"
#include "sys/unwind.h"

#define IDLE_TIMEOUT (30 * ONEFLIGHT_SECOND)

/* A task is handed to a particular thread, so one that waits means that all threads are busy. */
struct worker {
    struct of_pool *pool;
    struct of_link link;
    struct of_cond handed;
    struct of_task *task;
};

static OF_THREAD_LOCAL struct of_pool *own_pool;

static void *work(void *argument);

OF_UNCHECKED_LOCKING void of_pool_init(struct of_pool *pool, struct of_pool_settings settings)
{
    *pool = (struct of_pool){.settings = settings};
    of_mutex_init(&pool->lock);
    of_cond_init(&pool->emptied);
    of_list_init(&pool->waiting);
    of_list_init(&pool->idle);
    of_list_init(&pool->starting);
}

static bool start_thread(struct of_pool *pool)
{
    struct of_thread thread;
    of_lock_process();
    bool started = of_background_spawn(&thread, work, pool, pool->settings.stack_size);
    of_unlock_process();
    return started;
}

static struct of_task *take_waiting(struct of_pool *pool) OF_REQUIRES(of_pool_lock)
{
    struct of_link *link = of_list_pop(&pool->waiting);
    return link ? OF_CONTAINER(link, struct of_task, link) : NULL;
}

/* The threads that may be waiting for a task, and so do not count toward max_threads. */
static size_t count_held_up(struct of_pool *pool) OF_REQUIRES(of_pool_lock)
{
    return pool->blocked + (pool->settings.lent ? atomic_load(pool->settings.lent) : 0);
}

static size_t count_working(struct of_pool *pool) OF_REQUIRES(of_pool_lock)
{
    size_t held_up = count_held_up(pool);
    return pool->threads > held_up ? pool->threads - held_up : 0;
}

/* Gives the first waiting task to an idle thread or to a new one. False if none can be started. */
static bool find_thread(struct of_pool *pool) OF_REQUIRES(of_pool_lock)
{
    if (!of_list_empty(&pool->idle)) {
        struct worker *worker = OF_CONTAINER(pool->idle.prev, struct worker, link);
        of_unlink(&worker->link);
        worker->task = take_waiting(pool);
        of_cond_broadcast(&worker->handed);
    } else if (start_thread(pool)) {
        pool->threads++;
        of_list_append(&pool->starting, &take_waiting(pool)->link);
    } else {
        return false;
    }
    return true;
}

/* Hands out what can start now. Returns a task to refuse, if it comes to one. */
static struct of_task *hand_out(struct of_pool *pool) OF_REQUIRES(of_pool_lock)
{
    while (!of_list_empty(&pool->waiting) &&
           (!of_list_empty(&pool->idle) || count_working(pool) < pool->settings.max_threads)) {
        /* If no thread can be started, a working one will come for the task. */
        if (!find_thread(pool))
            return count_working(pool) ? NULL : take_waiting(pool);
    }
    return NULL;
}

static void hand_out_and_unlock(struct of_pool *pool) OF_RELEASES(of_pool_lock)
{
    for (struct of_task *refused; (refused = hand_out(pool));) {
        OF_UNLOCK(&pool->lock, of_pool_lock);
        pool->settings.refuse(refused);
        OF_LOCK(&pool->lock, of_pool_lock);
    }
    OF_UNLOCK(&pool->lock, of_pool_lock);
}

/* The next task for a thread that has finished one; NULL if it is to exit. */
static struct of_task *await_task(struct of_pool *pool, struct worker *worker)
    OF_REQUIRES(of_pool_lock)
{
    size_t working = count_working(pool);
    if (working > pool->exiting && working - pool->exiting > pool->settings.max_threads)
        return NULL;
    worker->task = take_waiting(pool);
    if (worker->task)
        return worker->task;
    of_list_append(&pool->idle, &worker->link);
    while (!worker->task && !pool->stopping &&
           of_cond_wait(&worker->handed, &pool->lock, IDLE_TIMEOUT)) {
    }
    of_unlink(&worker->link);
    return worker->task;
}

static void exit_pool(struct worker *worker)
{
    struct of_pool *pool = worker->pool;
    own_pool = NULL;
    of_callout(pool->settings.on_stop, pool->settings.context);
    OF_LOCK(&pool->lock, of_pool_lock);
    pool->exiting--;
    struct of_thread previous = pool->exited;
    bool has_previous = pool->has_exited;
    pool->exited = of_thread_self();
    pool->has_exited = true;
    if (--pool->threads == 0)
        of_cond_broadcast(&pool->emptied);
    /* The pool outlives this call, because of_pool_destroy joins the last to exit. */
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
    OF_LOCK(&pool->lock, of_pool_lock);
    pool->exiting++;
    OF_UNLOCK(&pool->lock, of_pool_lock);
    exit_pool(worker);
}

static void run_task(struct worker *worker, struct of_task *task)
{
    of_background_begin();
    OF_CLEANUP_PUSH(task_exited_thread, worker);
    task->run(task);
    OF_CLEANUP_POP(false);
    of_background_end();
}

static void *work(void *argument)
{
    struct of_pool *pool = argument;
    struct worker worker = {.pool = pool};
    of_cond_init(&worker.handed);
    own_pool = pool;
    of_thread_configure(pool->settings.name, pool->settings.scheduling);
    of_background_end(); /* of starting up */
    of_callout(pool->settings.on_start, pool->settings.context);
    OF_LOCK(&pool->lock, of_pool_lock);
    struct of_task *task = OF_CONTAINER(of_list_pop(&pool->starting), struct of_task, link);
    while (task) {
        OF_UNLOCK(&pool->lock, of_pool_lock);
        run_task(&worker, task);
        OF_LOCK(&pool->lock, of_pool_lock);
        task = await_task(pool, &worker);
    }
    pool->exiting++;
    OF_UNLOCK(&pool->lock, of_pool_lock);
    exit_pool(&worker);
    return NULL;
}

void of_pool_submit(struct of_pool *pool, struct of_task *task)
{
    OF_LOCK(&pool->lock, of_pool_lock);
    of_list_append(&pool->waiting, &task->link);
    hand_out_and_unlock(pool);
}

void of_pool_submit_beyond_limit(struct of_pool *pool, struct of_task *task)
{
    OF_LOCK(&pool->lock, of_pool_lock);
    of_list_append(pool->waiting.next, &task->link);
    struct of_task *refused = find_thread(pool) ? NULL : take_waiting(pool);
    OF_UNLOCK(&pool->lock, of_pool_lock);
    if (refused)
        pool->settings.refuse(refused);
}

bool of_pool_block(struct of_pool *pool)
{
    if (own_pool != pool)
        return false;
    own_pool = NULL;
    OF_LOCK(&pool->lock, of_pool_lock);
    pool->blocked++;
    hand_out_and_unlock(pool);
    return true;
}

void of_pool_unblock(struct of_pool *pool)
{
    OF_LOCK(&pool->lock, of_pool_lock);
    pool->blocked--;
    OF_UNLOCK(&pool->lock, of_pool_lock);
    own_pool = pool;
}

void of_pool_destroy(struct of_pool *pool)
{
    OF_LOCK(&pool->lock, of_pool_lock);
    pool->stopping = true;
    OF_LIST_EACH (link, &pool->idle)
        of_cond_broadcast(&OF_CONTAINER(link, struct worker, link)->handed);
    while (pool->threads)
        of_cond_wait(&pool->emptied, &pool->lock, ONEFLIGHT_FOREVER);
    struct of_thread last = pool->exited;
    bool has_last = pool->has_exited;
    OF_UNLOCK(&pool->lock, of_pool_lock);
    if (has_last)
        of_thread_join(last);
    of_cond_destroy(&pool->emptied);
    of_mutex_destroy(&pool->lock);
}
