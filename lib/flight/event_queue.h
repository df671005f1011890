/* An oneflight_queue: tasks for an event loop's thread, with a descriptor that wakes the loop. */
#ifndef OF_FLIGHT_EVENT_QUEUE_H
#define OF_FLIGHT_EVENT_QUEUE_H

#include "sys/task.h"

#include <oneflight/oneflight.h>

/* NULL without memory or a descriptor. */
oneflight_queue *of_queue_new(void);
int of_queue_fd(const oneflight_queue *queue);
size_t of_queue_run(oneflight_queue *queue);

/* Runs what is left, takes no more tasks, and drops the program's reference. */
void of_queue_close(oneflight_queue *queue);

/* A queued load can outlive its leader's callback, after which the program may free the queue. A
 * reference keeps it safe to ask. */
oneflight_queue *of_queue_retain(oneflight_queue *queue);
void of_queue_release(oneflight_queue *queue);

/* False if the task has been withdrawn, or the program has freed the queue. */
bool of_queue_post(oneflight_queue *queue, struct of_task *task);

/* Keeps the task out of the queue from now on. True if it was in, and is now the caller's. */
bool of_queue_withdraw(oneflight_queue *queue, struct of_task *task);

#endif
