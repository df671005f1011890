#include "sys/os.h"

#include <ck_pr.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

enum { LOCK_ATTEMPTS = 16, STALLS_BETWEEN_ATTEMPTS = 12 };
enum { YIELDS_BEFORE_SLEEPING = 32, SLEEP_NANOSECONDS = 50000 };

void of_mutex_init(struct of_mutex *mutex)
{
    pthread_mutex_init(&mutex->native, NULL);
}

void of_mutex_destroy(struct of_mutex *mutex)
{
    pthread_mutex_destroy(&mutex->native);
}

OF_UNCHECKED_LOCKING void of_lock(struct of_mutex *mutex)
{
    /* Our critical sections are far shorter than a sleep in the kernel, so try for a few
     * microseconds first. glibc's adaptive mutexes give up too soon where cores are far apart. */
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        if (pthread_mutex_trylock(&mutex->native) == 0)
            return;
        for (int i = 0; i < STALLS_BETWEEN_ATTEMPTS; i++)
            ck_pr_stall();
    }
    pthread_mutex_lock(&mutex->native);
}

OF_UNCHECKED_LOCKING void of_unlock(struct of_mutex *mutex)
{
    pthread_mutex_unlock(&mutex->native);
}

void of_cond_init(struct of_cond *cond)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&cond->native, &attributes);
    pthread_condattr_destroy(&attributes);
}

void of_cond_destroy(struct of_cond *cond)
{
    pthread_cond_destroy(&cond->native);
}

void of_cond_broadcast(struct of_cond *cond)
{
    pthread_cond_broadcast(&cond->native);
}

static bool wait_for(struct of_cond *cond, struct of_mutex *mutex, oneflight_duration timeout)
{
    if (timeout == ONEFLIGHT_FOREVER)
        return pthread_cond_wait(&cond->native, &mutex->native) == 0;
    /* Callers wait in a loop, and a day fits any time_t. */
    const oneflight_duration day = 24 * ONEFLIGHT_HOUR;
    int64_t end = of_monotonic_now() + (timeout < day ? timeout : day);
    struct timespec until = {(time_t)(end / ONEFLIGHT_SECOND), (long)(end % ONEFLIGHT_SECOND)};
    return pthread_cond_timedwait(&cond->native, &mutex->native, &until) != ETIMEDOUT;
}

bool of_cond_wait(struct of_cond *cond, struct of_mutex *mutex, oneflight_duration timeout)
{
    int state = of_cancellation_disable();
    bool woken = wait_for(cond, mutex, timeout);
    of_cancellation_restore(state);
    return woken;
}

static void unlock_on_cancel(void *mutex)
{
    pthread_mutex_unlock(mutex);
}

bool of_cond_wait_cancellable(struct of_cond *cond, struct of_mutex *mutex,
                              oneflight_duration timeout)
{
    bool woken;
    pthread_cleanup_push(unlock_on_cancel, &mutex->native);
    woken = wait_for(cond, mutex, timeout);
    pthread_cleanup_pop(0);
    return woken;
}

bool of_thread_start(struct of_thread *thread, void *(*run)(void *), void *argument)
{
    /* A fault in a loader must still reach the program's crash handler. */
    static const int synchronous[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof synchronous / sizeof *synchronous; i++)
        sigdelset(&blocked, synchronous[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    int error = pthread_create(&thread->native, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return error == 0;
}

struct of_thread of_thread_self(void)
{
    return (struct of_thread){pthread_self()};
}

void of_thread_join(struct of_thread thread)
{
    int state = of_cancellation_disable();
    pthread_join(thread.native, NULL);
    of_cancellation_restore(state);
}

void of_yield(unsigned attempt)
{
    if (attempt < YIELDS_BEFORE_SLEEPING) {
        sched_yield();
        return;
    }
    int state = of_cancellation_disable();
    nanosleep(&(struct timespec){0, SLEEP_NANOSECONDS}, NULL);
    of_cancellation_restore(state);
}

int64_t of_monotonic_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * ONEFLIGHT_SECOND + now.tv_nsec;
}

bool of_random_seed(uint64_t *seed)
{
    return getentropy(seed, sizeof *seed) == 0;
}
