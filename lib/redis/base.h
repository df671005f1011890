/* What every part of the tier uses: byte ranges, real time, randomness and threads. */
#ifndef OF_REDIS_BASE_H
#define OF_REDIS_BASE_H

#include <oneflight/redis.h>

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

#define OFR_PROBLEM_SIZE sizeof(((oneflight_redis_stats *)NULL)->last_error)

struct ofr_bytes {
    const char *data;
    size_t size;
};

static inline struct ofr_bytes ofr_text(const char *text)
{
    return (struct ofr_bytes){text, strlen(text)};
}

static inline bool ofr_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static inline int64_t ofr_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * ONEFLIGHT_SECOND + now.tv_nsec;
}

static inline struct timespec ofr_timespec(int64_t time)
{
    return (struct timespec){time / ONEFLIGHT_SECOND, time % ONEFLIGHT_SECOND};
}

static inline int64_t ofr_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* `duration` is not negative. */
static inline int64_t ofr_after(int64_t time, oneflight_duration duration)
{
    return time > INT64_MAX - duration ? INT64_MAX : time + duration;
}

/* Rounds up. */
static inline int64_t ofr_to_ms(oneflight_duration duration)
{
    return duration / ONEFLIGHT_MILLISECOND + (duration % ONEFLIGHT_MILLISECOND > 0);
}

static inline oneflight_duration ofr_from_ms(uint64_t ms)
{
    return ms > INT64_MAX / ONEFLIGHT_MILLISECOND ? INT64_MAX : (int64_t)ms * ONEFLIGHT_MILLISECOND;
}

/* From the kernel, because a generator's state would be the same in every forked child. */
static inline uint64_t ofr_random(void)
{
    uint64_t bits = 0;
    while (getrandom(&bits, sizeof bits, 0) < 0 && errno == EINTR)
        continue;
    return bits;
}

/* The thread has asynchronous signals blocked. So does SIGPIPE, which is why only the tier's own
 * threads write to Redis. */
static inline bool ofr_spawn(pthread_t *thread, void *(*run)(void *), void *argument)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

/* Its timed waits are on ofr_now's clock. */
static inline void ofr_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

/* False once the deadline has passed. */
static inline bool ofr_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline)
{
    struct timespec until = ofr_timespec(deadline);
    return pthread_cond_timedwait(cond, mutex, &until) != ETIMEDOUT;
}

#endif
