/* The library's locks, waits and threads, on pthreads and Linux. */
#include "sys/os.h"

#include "sys/unwind.h"

#include <ck_pr.h>
#include <errno.h>
#include <linux/membarrier.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { LOCK_ATTEMPTS = 16, STALLS_BETWEEN_ATTEMPTS = 12 };

/* glibc's default follows the limit on the main stack. musl's 128 KiB is too little for a loader.
 */
#ifdef __GLIBC__
enum { DEFAULT_STACK_SIZE = 0 };
#else
enum { DEFAULT_STACK_SIZE = 2 * 1024 * 1024 };
#endif

void of_mutex_init(struct of_mutex *mutex)
{
    pthread_mutex_init(&mutex->native, NULL);
}

void of_mutex_destroy(struct of_mutex *mutex)
{
    pthread_mutex_destroy(&mutex->native);
}

/* Our critical sections are far shorter than a sleep in the kernel, so try for a few microseconds
 * first. glibc's adaptive mutexes give up too soon where cores are far apart. */
OF_NOINLINE static void lock_contended(struct of_mutex *mutex)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        for (int i = 0; i < STALLS_BETWEEN_ATTEMPTS; i++)
            ck_pr_stall();
        if (pthread_mutex_trylock(&mutex->native) == 0)
            return;
    }
    pthread_mutex_lock(&mutex->native);
}

OF_HOT void of_lock(struct of_mutex *mutex)
{
    if (of_unlikely(pthread_mutex_trylock(&mutex->native)))
        lock_contended(mutex);
}

OF_HOT void of_unlock(struct of_mutex *mutex)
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
    OF_CLEANUP_PUSH(unlock_on_cancel, &mutex->native);
    woken = wait_for(cond, mutex, timeout);
    OF_CLEANUP_POP(false);
    return woken;
}

void of_scheduling_capture(struct of_scheduling *scheduling)
{
    struct sched_param parameters = {0};
    *scheduling = (struct of_scheduling){.nice = getpriority(PRIO_PROCESS, 0)};
    sched_getaffinity(0, sizeof scheduling->affinity, &scheduling->affinity);
    pthread_getschedparam(pthread_self(), &scheduling->policy, &parameters);
    scheduling->priority = parameters.sched_priority;
}

void of_thread_configure(const char *name, const struct of_scheduling *scheduling)
{
    /* On Linux each of these acts on the calling thread alone. */
    prctl(PR_SET_NAME, name);
    sched_setaffinity(0, sizeof scheduling->affinity, &scheduling->affinity);
    pthread_setschedparam(pthread_self(), scheduling->policy,
                          &(struct sched_param){.sched_priority = scheduling->priority});
    setpriority(PRIO_PROCESS, 0, scheduling->nice);
}

bool of_thread_start(struct of_thread *thread, void *(*run)(void *), void *argument,
                     size_t stack_size)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes))
        return false;
    size_t size = stack_size ? stack_size : DEFAULT_STACK_SIZE;
    int error = size ? pthread_attr_setstacksize(&attributes, size) : 0;

    /* A fault in a loader must still reach the program's crash handler. */
    static const int synchronous[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof synchronous / sizeof *synchronous; i++)
        sigdelset(&blocked, synchronous[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    if (!error)
        error = pthread_create(&thread->native, size ? &attributes : NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return error == 0;
}

OF_HOT struct of_thread of_thread_self(void)
{
    return (struct of_thread){pthread_self()};
}

void of_thread_join(struct of_thread thread)
{
    int state = of_cancellation_disable();
    pthread_join(thread.native, NULL);
    of_cancellation_restore(state);
}

bool of_membarrier_register(void)
{
    return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

bool of_membarrier(void)
{
    return syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
}

void of_sleep(oneflight_duration duration)
{
    struct timespec left = {(time_t)(duration / ONEFLIGHT_SECOND),
                            (long)(duration % ONEFLIGHT_SECOND)};
    int state = of_cancellation_disable();
    while (nanosleep(&left, &left) && errno == EINTR) {
    }
    of_cancellation_restore(state);
}

OF_HOT int64_t of_monotonic_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * ONEFLIGHT_SECOND + now.tv_nsec;
}

bool of_random_seed(uint64_t *seed)
{
    return getentropy(seed, sizeof *seed) == 0;
}
