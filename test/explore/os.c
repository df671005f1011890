/* Takes the place of lib/sys/os.c. A lock's state is in the lock's own memory, so that
 * AddressSanitizer sees a use after its owner was freed. */
#include "sys/os.h"

#include "fail.h"
#include "scheduler.h"
#include "seam.h"
#include "store_buffer.h"
#include "sys/atomic.h"
#include "sys/clock.h"

enum { DESTROYED = -1 };

uint64_t seam_hash_mask = UINT64_MAX;
unsigned seam_shard_entries;

/* The state of a mutex is 0, or its holder's number plus 1. That of a condition is 0. */
static int *state_of(void *object)
{
    int *state = object;
    require(*state != DESTROYED, "a lock or a condition is used after it was destroyed");
    return state;
}

void of_schedule_point(const volatile void *object)
{
    (void)object;
    store_buffer_point();
}

void of_mutex_init(struct of_mutex *mutex)
{
    *mutex = (struct of_mutex){0};
}

void of_mutex_destroy(struct of_mutex *mutex)
{
    require(!*state_of(mutex), "a lock is destroyed while it is held");
    *state_of(mutex) = DESTROYED;
}

static void take(struct of_mutex *mutex)
{
    *state_of(mutex) = thread_self() + 1;
    ++*thread_locks_held();
}

static void give(struct of_mutex *mutex)
{
    require(*state_of(mutex) == thread_self() + 1, "a thread unlocks what it does not hold");
    *state_of(mutex) = 0;
    --*thread_locks_held();
}

void of_lock(struct of_mutex *mutex)
{
    schedule_wait((struct wait){.what = "a lock", .lock = state_of(mutex)});
    take(mutex);
}

void of_unlock(struct of_mutex *mutex)
{
    give(mutex);
    schedule_minor_point();
}

void of_cond_init(struct of_cond *cond)
{
    *cond = (struct of_cond){0};
}

void of_cond_destroy(struct of_cond *cond)
{
    require(!schedule_wake(cond), "a condition is destroyed while a thread waits for it");
    *state_of(cond) = DESTROYED;
}

void of_cond_broadcast(struct of_cond *cond)
{
    schedule_point();
    schedule_wake(state_of(cond));
}

static bool wait_for(struct of_cond *cond, struct of_mutex *mutex, oneflight_duration timeout,
                     bool in_get)
{
    schedule_point();
    give(mutex);
    /* The timeout was worked out from that reading. Counting it from now would put the wake off
     * until a time that the scenario may never reach. */
    bool woken = schedule_wait((struct wait){.what = "a condition",
                                             .in_get = in_get,
                                             .lock = state_of(mutex),
                                             .condition = state_of(cond),
                                             .deadline = of_time_add(time_last_read(), timeout)});
    take(mutex);
    return woken;
}

bool of_cond_wait(struct of_cond *cond, struct of_mutex *mutex, oneflight_duration timeout)
{
    return wait_for(cond, mutex, timeout, false);
}

bool of_cond_wait_cancellable(struct of_cond *cond, struct of_mutex *mutex,
                              oneflight_duration timeout)
{
    return wait_for(cond, mutex, timeout, true);
}

void of_scheduling_capture(struct of_scheduling *scheduling)
{
    *scheduling = (struct of_scheduling){0};
}

void of_thread_configure(const char *name, const struct of_scheduling *scheduling)
{
    (void)name;
    (void)scheduling;
}

bool of_thread_start(struct of_thread *thread, void *(*run)(void *), void *argument,
                     size_t stack_size)
{
    (void)stack_size;
    schedule_point();
    thread->native = (pthread_t)thread_start(run, argument, false);
    return true;
}

struct of_thread of_thread_self(void)
{
    return (struct of_thread){(pthread_t)thread_self()};
}

void of_thread_join(struct of_thread thread)
{
    thread_join((int)thread.native);
}

bool of_membarrier_register(void)
{
    return true;
}

bool of_membarrier(void)
{
    store_buffers_drain();
    return true;
}

void of_sleep(oneflight_duration duration)
{
    (void)duration;
    fail("the library sleeps, which it should only where membarrier fails");
}

int64_t of_monotonic_now(void)
{
    return time_read();
}

bool of_random_seed(uint64_t *seed)
{
    *seed = 1;
    return true;
}

int seam_clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    int64_t now = time_read();
    *time = (struct timespec){now / ONEFLIGHT_SECOND, now % ONEFLIGHT_SECOND};
    return 0;
}

int seam_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    (void)before;
    (void)in_parent;
    (void)in_child;
    return 0;
}

/* The library has one key. */
static void (*key_destructor)(void *);

int seam_key_create(pthread_key_t *key, void (*destructor)(void *))
{
    require(!key_destructor || key_destructor == destructor, "the library has a second key");
    key_destructor = destructor;
    *key = 0;
    return 0;
}

int seam_setspecific(pthread_key_t key, void *value)
{
    (void)key;
    thread_at_exit(key_destructor, value);
    return 0;
}
