/*
 * The seam to the operating system: every lock, wait, wake and thread of the library passes through
 * here. The schedule explorer links its own os.c. Only of_cond_wait_cancellable is a cancellation
 * point.
 */
#ifndef OF_SYS_OS_H
#define OF_SYS_OS_H

#include "sys/compiler.h"

#include <oneflight/oneflight.h>
#include <pthread.h>

struct OF_CAPABILITY of_mutex {
    pthread_mutex_t native;
};

struct of_cond {
    pthread_cond_t native;
};

struct of_thread {
    pthread_t native;
};

void of_mutex_init(struct of_mutex *mutex);
void of_mutex_destroy(struct of_mutex *mutex);
void of_lock(struct of_mutex *mutex) OF_ACQUIRES(mutex);
void of_unlock(struct of_mutex *mutex) OF_RELEASES(mutex);

void of_cond_init(struct of_cond *cond);
void of_cond_destroy(struct of_cond *cond);
void of_cond_broadcast(struct of_cond *cond);
/* Waits for a wake or for `timeout` of real time, which may be FOREVER; false after a timeout. */
bool of_cond_wait(struct of_cond *cond, struct of_mutex *mutex, oneflight_duration timeout)
    OF_REQUIRES(mutex);
/* A thread that is cancelled in here unwinds without the mutex. */
bool of_cond_wait_cancellable(struct of_cond *cond, struct of_mutex *mutex,
                              oneflight_duration timeout) OF_REQUIRES(mutex);

/* The thread starts with asynchronous signals blocked. */
bool of_thread_start(struct of_thread *thread, void *(*run)(void *), void *argument);
struct of_thread of_thread_self(void);
void of_thread_join(struct of_thread thread);

/* Lets other threads run. Later attempts sleep, which also helps those of lower priority. */
void of_yield(unsigned attempt);

int64_t of_monotonic_now(void);
bool of_random_seed(uint64_t *seed);

/* Disables cancellation, and returns the state for of_cancellation_restore. */
static inline int of_cancellation_disable(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void of_cancellation_restore(int state)
{
    pthread_setcancelstate(state, &state);
}

#endif
