/*
 * Threads that carry the loop's decisions into the caches, and do whatever else may block.
 *
 * Finishing a load or invalidating a key runs the program's callbacks, listeners and destructors.
 * Those may be slow, or call back in and wait for Redis, so the loop runs none of them. One worker
 * is normally enough for the whole process; more are added while tasks are kept waiting.
 */
#ifndef OF_REDIS_WORKERS_H
#define OF_REDIS_WORKERS_H

#include "redis/runtime/loop.h"

struct ofr_task {
    struct of_link link;
    int64_t posted_at;
    void (*run)(struct ofr_task *task); /* without the mutex; it may free the task */
};

/* The tasks of one tier. Queues take turns, so a long one does not hold up the others. */
struct ofr_queue {
    struct of_link turn, tasks;
    size_t waiting, running;
    struct of_cond drained;
};

void ofr_queue_init(struct ofr_queue *queue);
void ofr_queue_destroy(struct ofr_queue *queue);

/* `queue` is NULL for a task that may outlive its tier. */
OFR_LOCKED void ofr_post(struct ofr_queue *queue, struct ofr_task *task,
                         void (*run)(struct ofr_task *task));

/* Waits until no task is waiting or running. */
OFR_LOCKED void ofr_queue_drain(struct ofr_queue *queue);

/* Starting takes no thread yet. It is also how a new child forgets its parent's workers. */
OFR_LOCKED void ofr_workers_start(void);

/* Waits for all tasks and ends the threads. The loop has to be running still. */
void ofr_workers_stop(void);

/* Around fork: no task starts, and those that run on other threads are given until the deadline. */
OFR_LOCKED void ofr_workers_pause(int64_t deadline);
OFR_LOCKED void ofr_workers_resume(void);

#endif
