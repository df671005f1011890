/* The queue through which loaders and callbacks reach an event loop's thread. */
#include "flight/event_queue.h"

#include "sys/atomic.h"
#include "sys/os.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

OF_LOCK_KIND(of_queue_lock);

struct oneflight_queue {
    struct of_mutex lock;
    struct of_link tasks OF_GUARDED_BY(of_queue_lock);
    size_t count OF_GUARDED_BY(of_queue_lock);
    int fd; /* becomes -1, under the lock, when the program frees the queue */
    bool readable OF_GUARDED_BY(of_queue_lock);
    _Atomic size_t references;
};

OF_UNCHECKED_LOCKING oneflight_queue *of_queue_new(void)
{
    oneflight_queue *queue = malloc(sizeof *queue);
    if (!queue)
        return NULL;
    *queue = (oneflight_queue){.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), .references = 1};
    if (queue->fd < 0) {
        free(queue);
        return NULL;
    }
    of_mutex_init(&queue->lock);
    of_list_init(&queue->tasks);
    return queue;
}

int of_queue_fd(const oneflight_queue *queue)
{
    return queue->fd;
}

oneflight_queue *of_queue_retain(oneflight_queue *queue)
{
    atomic_fetch_add_explicit(&queue->references, 1, memory_order_relaxed);
    return queue;
}

void of_queue_release(oneflight_queue *queue)
{
    /* Every holder's release goes to the last one's acquire. */
    if (of_atomic_fetch_sub(&queue->references, 1, acq_rel) == 1) {
        of_mutex_destroy(&queue->lock);
        free(queue);
    }
}

/* Makes the descriptor agree with the list. The counter is only ever 0 or 1, so neither call can
 * block or fail. */
static void signal_and_unlock(oneflight_queue *queue) OF_RELEASES(of_queue_lock)
{
    bool has_work = queue->count > 0;
    if (has_work != queue->readable && queue->fd >= 0) {
        int state = of_cancellation_disable();
        eventfd_t ignored;
        if (has_work)
            eventfd_write(queue->fd, 1);
        else
            eventfd_read(queue->fd, &ignored);
        of_cancellation_restore(state);
        queue->readable = has_work;
    }
    OF_UNLOCK(&queue->lock, of_queue_lock);
}

bool of_queue_post(oneflight_queue *queue, struct of_task *task)
{
    OF_LOCK(&queue->lock, of_queue_lock);
    bool posted = task->posted = queue->fd >= 0 && !task->withdrawn;
    if (posted) {
        of_list_append(&queue->tasks, &task->link);
        queue->count++;
    }
    signal_and_unlock(queue);
    return posted;
}

static void take_off(oneflight_queue *queue, struct of_task *task) OF_REQUIRES(of_queue_lock)
{
    of_unlink(&task->link);
    task->posted = false;
    queue->count--;
}

bool of_queue_withdraw(oneflight_queue *queue, struct of_task *task)
{
    OF_LOCK(&queue->lock, of_queue_lock);
    bool was_posted = task->posted;
    task->withdrawn = true;
    if (was_posted)
        take_off(queue, task);
    signal_and_unlock(queue);
    return was_posted;
}

static size_t run_waiting(oneflight_queue *queue)
{
    OF_LOCK(&queue->lock, of_queue_lock);
    /* What the tasks add waits for the next run, so that the loop gets to its other work. */
    size_t waiting = queue->count;
    size_t ran = 0;
    for (; ran < waiting && queue->count; ran++) {
        struct of_task *task = OF_CONTAINER(queue->tasks.next, struct of_task, link);
        take_off(queue, task);
        signal_and_unlock(queue);
        task->run(task);
        OF_LOCK(&queue->lock, of_queue_lock);
    }
    OF_UNLOCK(&queue->lock, of_queue_lock);
    return ran;
}

size_t of_queue_run(oneflight_queue *queue)
{
    of_queue_retain(queue); /* the last callback may free it */
    size_t ran = run_waiting(queue);
    of_queue_release(queue);
    return ran;
}

void of_queue_close(oneflight_queue *queue)
{
    OF_LOCK(&queue->lock, of_queue_lock);
    int fd = queue->fd;
    queue->fd = -1;
    OF_UNLOCK(&queue->lock, of_queue_lock);
    run_waiting(queue); /* loads that were to start here */
    int state = of_cancellation_disable();
    close(fd);
    of_cancellation_restore(state);
    of_queue_release(queue);
}
