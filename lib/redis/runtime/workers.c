/* The threads that run the tier's tasks which may block. */
#include "redis/runtime/workers.h"

#include "sys/callout.h"
#include "sys/pool.h"

/* While a task has been waiting this long, a worker is added this often. */
#define STUCK (20 * ONEFLIGHT_MILLISECOND)

enum { MAX_WORKERS = 256 };

/* A worker is a task of the pool's that runs ours until none is left. */
struct summons {
    struct of_task task;
    _Atomic bool out; /* not under the mutex, since the pool may refuse it with or without that */
};

/* The pool keeps one thread. Those that relief adds are past its limit, and so leave when done. */
static struct of_pool pool;
static struct of_scheduling scheduling;
static struct summons first, relief;

static struct workers {
    struct of_link turns; /* the queues that have a task waiting */
    struct ofr_queue common;
    size_t working, running, pauses;
    bool watching;
    struct ofr_timer watch;
    struct of_cond quiet;
} workers OF_GUARDED_BY(ofr_loop_lock);

static _Thread_local bool is_worker;

void ofr_queue_init(struct ofr_queue *queue)
{
    *queue = (struct ofr_queue){0};
    of_list_init(&queue->turn);
    of_list_init(&queue->tasks);
    of_cond_init(&queue->drained);
}

void ofr_queue_destroy(struct ofr_queue *queue)
{
    of_cond_destroy(&queue->drained);
}

void ofr_queue_drain(struct ofr_queue *queue)
{
    while (queue->waiting || queue->running)
        ofr_wait_until(&queue->drained, ONEFLIGHT_FOREVER);
}

OFR_LOCKED static void run_next(struct ofr_queue *queue)
{
    struct ofr_task *task = OF_CONTAINER(of_list_pop(&queue->tasks), struct ofr_task, link);
    if (--queue->waiting)
        of_list_append(&workers.turns, &queue->turn);
    queue->running++;
    workers.running++;
    ofr_unlock();
    task->run(task);
    ofr_lock();
    workers.running--;
    if (--queue->running == 0 && queue->waiting == 0)
        of_cond_broadcast(&queue->drained);
    if (workers.pauses)
        of_cond_broadcast(&workers.quiet);
}

static void answer_summons(struct of_task *task)
{
    atomic_store(&OF_CONTAINER(task, struct summons, task)->out, false);
}

/* The pool is told that this is a call into the program. Otherwise fork, which holds the mutex,
 * would wait for a worker that is waiting for the mutex. */
static void work(struct of_task *task)
{
    of_callout_begin();
    is_worker = true;
    ofr_lock();
    answer_summons(task);
    workers.working++;
    for (struct of_link *turn; !workers.pauses && (turn = of_list_pop(&workers.turns));)
        run_next(OF_CONTAINER(turn, struct ofr_queue, turn));
    workers.working--;
    ofr_unlock();
    is_worker = false;
    of_callout_end();
}

OFR_LOCKED static void summon(struct summons *summons)
{
    if (workers.pauses || workers.working >= MAX_WORKERS || atomic_exchange(&summons->out, true))
        return;
    if (summons == &relief)
        of_pool_submit_beyond_limit(&pool, &summons->task);
    else
        of_pool_submit(&pool, &summons->task);
}

OFR_LOCKED static bool is_behind(void)
{
    int64_t late = ofr_now() - STUCK;
    OF_LIST_EACH (turn, &workers.turns) {
        const struct ofr_queue *queue = OF_CONTAINER(turn, struct ofr_queue, turn);
        if (OF_CONTAINER(queue->tasks.next, struct ofr_task, link)->posted_at <= late)
            return true;
    }
    return false;
}

/* It also tries again where no thread could be had. */
OFR_LOCKED static void on_watch(struct ofr_timer *timer)
{
    workers.watching = !of_list_empty(&workers.turns);
    if (!workers.watching)
        return;
    if (is_behind())
        summon(workers.working ? &relief : &first);
    ofr_timer_set(timer, ofr_now() + STUCK);
}

void ofr_post(struct ofr_queue *queue, struct ofr_task *task, void (*run)(struct ofr_task *task))
{
    if (!queue)
        queue = &workers.common;
    task->posted_at = ofr_now();
    task->run = run;
    of_list_append(&queue->tasks, &task->link);
    if (queue->waiting++ == 0)
        of_list_append(&workers.turns, &queue->turn);
    if (!workers.working)
        summon(&first);
    if (!workers.watching)
        ofr_timer_set(&workers.watch, ofr_now() + STUCK);
    workers.watching = true;
}

void ofr_workers_start(void)
{
    workers = (struct workers){.watch.fire = on_watch};
    of_list_init(&workers.turns);
    ofr_queue_init(&workers.common);
    of_cond_init(&workers.quiet);
    first = (struct summons){.task = {.run = work}};
    relief = (struct summons){.task = {.run = work}};
    of_scheduling_capture(&scheduling);
    of_pool_init(&pool, (struct of_pool_settings){.name = "oneflight-tier",
                                                  .scheduling = &scheduling,
                                                  .max_threads = 1,
                                                  .refuse = answer_summons});
}

void ofr_workers_stop(void)
{
    ofr_lock();
    ofr_queue_drain(&workers.common);
    ofr_timer_set(&workers.watch, ONEFLIGHT_FOREVER);
    ofr_unlock();
    of_pool_destroy(&pool);
}

void ofr_workers_pause(int64_t deadline)
{
    workers.pauses++;
    /* A callback can fork. */
    while (workers.running > is_worker && ofr_wait_until(&workers.quiet, deadline))
        continue;
}

void ofr_workers_resume(void)
{
    workers.pauses--;
    if (workers.watching && !workers.working && !of_list_empty(&workers.turns))
        summon(&first);
}
