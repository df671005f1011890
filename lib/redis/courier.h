/*
 * Threads that carry the tier's decisions into the cache.
 *
 * Finishing a load or invalidating a key runs the program's callbacks, listeners and destructors.
 * Those may be slow, or call back in and wait for Redis, so the thread that talks to Redis runs
 * none of them. One courier is normally enough; another starts when all are stuck.
 */
#ifndef OF_REDIS_COURIER_H
#define OF_REDIS_COURIER_H

#include "base.h"

#include <sys/queue.h>

enum { OFR_MAX_COURIERS = 64 };

struct ofr_task {
    STAILQ_ENTRY(ofr_task) next;
    void (*run)(struct ofr_task *task); /* without the mutex; it may free the task */
};

struct ofr_couriers {
    pthread_mutex_t *mutex; /* the tier's */
    pthread_cond_t work, idle;
    STAILQ_HEAD(, ofr_task) tasks;
    size_t backlog, starting, running;
    bool progressed, paused, stopping;
    size_t count;
    pthread_t threads[OFR_MAX_COURIERS];
};

void ofr_couriers_init(struct ofr_couriers *couriers, pthread_mutex_t *mutex);
void ofr_couriers_destroy(struct ofr_couriers *couriers);

/* Sees to it that there is at least one. */
bool ofr_couriers_start_locked(struct ofr_couriers *couriers);
void ofr_couriers_post_locked(struct ofr_couriers *couriers, struct ofr_task *task);

/* Adds a courier if tasks are waiting and none has been taken up since the last call. */
void ofr_couriers_watch_locked(struct ofr_couriers *couriers);

/* Waits until no task is waiting or running. */
void ofr_couriers_drain_locked(struct ofr_couriers *couriers);

/* Around fork. The wait is for couriers to start and for running tasks to end. */
void ofr_couriers_pause_locked(struct ofr_couriers *couriers);
void ofr_couriers_await_pause_locked(struct ofr_couriers *couriers, int64_t deadline);
void ofr_couriers_resume_locked(struct ofr_couriers *couriers);

#endif
