/*
 * Every lock, wait, wake and thread of the library reaches the operating system through here. The
 * schedule explorer links its own os.c. Only of_cond_wait_cancellable is a cancellation point.
 */
#ifndef OF_SYS_OS_H
#define OF_SYS_OS_H

#include "sys/compiler.h"

#include <oneflight/oneflight.h>
#include <pthread.h>
#include <sched.h>

struct of_mutex {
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
void of_lock(struct of_mutex *mutex);
void of_unlock(struct of_mutex *mutex);

/*
 * In C, -Wthread-safety cannot tie a field to a mutex in the same struct. So it follows kinds of
 * lock: OF_LOCK_KIND declares one, fields are OF_GUARDED_BY it, and OF_LOCK says of which kind a
 * mutex is. That misses only a field of one shard, say, used under the lock of another.
 */
struct OF_ANALYSED(capability("mutex")) of_lock_kind {
    char unused;
};

#define OF_LOCK_KIND(kind) static const struct of_lock_kind kind __attribute__((unused)) = {0}
#define OF_LOCK(mutex, kind) of_lock_as(mutex, &(kind))
#define OF_UNLOCK(mutex, kind) of_unlock_as(mutex, &(kind))

OF_INLINE OF_UNCHECKED_LOCKING void of_lock_as(struct of_mutex *mutex,
                                               const struct of_lock_kind *kind) OF_ACQUIRES(kind)
{
    (void)kind;
    of_lock(mutex);
}

OF_INLINE OF_UNCHECKED_LOCKING void of_unlock_as(struct of_mutex *mutex,
                                                 const struct of_lock_kind *kind) OF_RELEASES(kind)
{
    (void)kind;
    of_unlock(mutex);
}

void of_cond_init(struct of_cond *cond);
void of_cond_destroy(struct of_cond *cond);
void of_cond_broadcast(struct of_cond *cond);
/* Waits for a wake or for `timeout` of real time, which may be FOREVER. Returns false after a
 * timeout. */
bool of_cond_wait(struct of_cond *cond, struct of_mutex *mutex, oneflight_duration timeout);
/* A thread that is cancelled in here unwinds without the mutex. */
bool of_cond_wait_cancellable(struct of_cond *cond, struct of_mutex *mutex,
                              oneflight_duration timeout);

/* This is how a thread is scheduled. A new thread would otherwise inherit that from whoever starts
 * it. */
struct of_scheduling {
    cpu_set_t affinity; /* empty if unknown */
    int policy, priority, nice;
};

void of_scheduling_capture(struct of_scheduling *scheduling);

/* The thread starts with asynchronous signals blocked. A `stack_size` of 0 is the default. */
bool of_thread_start(struct of_thread *thread, void *(*run)(void *), void *argument,
                     size_t stack_size);
/* Gives the calling thread its name, and as much of that scheduling as the system permits. */
void of_thread_configure(const char *name, const struct of_scheduling *scheduling);
struct of_thread of_thread_self(void);
void of_thread_join(struct of_thread thread);

/* Makes every running thread of the process pass a full memory fence. It does not wait for any that
 * is descheduled. Both return false where the kernel or a sandbox refuses. */
bool of_membarrier_register(void);
bool of_membarrier(void);

void of_sleep(oneflight_duration duration);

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
