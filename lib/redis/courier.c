#include "courier.h"

void ofr_couriers_init(struct ofr_couriers *couriers, pthread_mutex_t *mutex)
{
    *couriers = (struct ofr_couriers){.mutex = mutex};
    ofr_cond_init(&couriers->work);
    ofr_cond_init(&couriers->idle);
    STAILQ_INIT(&couriers->tasks);
}

void ofr_couriers_destroy(struct ofr_couriers *couriers)
{
    pthread_mutex_lock(couriers->mutex);
    couriers->stopping = true;
    pthread_cond_broadcast(&couriers->work);
    pthread_mutex_unlock(couriers->mutex);
    for (size_t i = 0; i < couriers->count; i++)
        pthread_join(couriers->threads[i], NULL);
    pthread_cond_destroy(&couriers->work);
    pthread_cond_destroy(&couriers->idle);
}

static void *run_courier(void *argument)
{
    struct ofr_couriers *couriers = argument;
    pthread_mutex_lock(couriers->mutex);
    couriers->starting--;
    pthread_cond_broadcast(&couriers->idle);
    while (!couriers->stopping) {
        struct ofr_task *task = STAILQ_FIRST(&couriers->tasks);
        if (!task || couriers->paused) {
            pthread_cond_wait(&couriers->work, couriers->mutex);
            continue;
        }
        STAILQ_REMOVE_HEAD(&couriers->tasks, next);
        couriers->backlog--;
        couriers->running++;
        couriers->progressed = true;
        pthread_mutex_unlock(couriers->mutex);
        task->run(task);
        pthread_mutex_lock(couriers->mutex);
        if (--couriers->running == 0 || couriers->paused)
            pthread_cond_broadcast(&couriers->idle);
    }
    pthread_mutex_unlock(couriers->mutex);
    return NULL;
}

static void add_courier_locked(struct ofr_couriers *couriers)
{
    if (couriers->count < OFR_MAX_COURIERS &&
        ofr_spawn(&couriers->threads[couriers->count], run_courier, couriers)) {
        couriers->count++;
        couriers->starting++;
    }
}

bool ofr_couriers_start_locked(struct ofr_couriers *couriers)
{
    if (couriers->count == 0)
        add_courier_locked(couriers);
    return couriers->count > 0;
}

void ofr_couriers_post_locked(struct ofr_couriers *couriers, struct ofr_task *task)
{
    /* A task has a whole interval of watching to be taken up in. */
    if (couriers->backlog++ == 0)
        couriers->progressed = true;
    STAILQ_INSERT_TAIL(&couriers->tasks, task, next);
    pthread_cond_signal(&couriers->work);
}

void ofr_couriers_watch_locked(struct ofr_couriers *couriers)
{
    if (couriers->backlog && !couriers->progressed && !couriers->paused &&
        couriers->running == couriers->count)
        add_courier_locked(couriers);
    couriers->progressed = false;
}

void ofr_couriers_drain_locked(struct ofr_couriers *couriers)
{
    while (couriers->backlog || couriers->running)
        pthread_cond_wait(&couriers->idle, couriers->mutex);
}

void ofr_couriers_pause_locked(struct ofr_couriers *couriers)
{
    couriers->paused = true;
}

void ofr_couriers_await_pause_locked(struct ofr_couriers *couriers, int64_t deadline)
{
    size_t own = 0; /* a callback can fork */
    for (size_t i = 0; i < couriers->count; i++)
        own += pthread_equal(couriers->threads[i], pthread_self()) != 0;
    while ((couriers->starting || couriers->running > own) &&
           ofr_wait_until(&couriers->idle, couriers->mutex, deadline))
        continue;
}

void ofr_couriers_resume_locked(struct ofr_couriers *couriers)
{
    couriers->paused = false;
    pthread_cond_broadcast(&couriers->work);
}
