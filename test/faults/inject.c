/* The linker sends the calls of the core and of the rig's allocator through these wrappers. */
#include "inject.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Requests use relaxed atomics, which give ThreadSanitizer no ordering that the library lacks. */
static _Atomic unsigned targets;
static _Atomic long countdown;
static _Atomic bool for_good, struck;

void inject(unsigned resources, long number, bool lasting)
{
    countdown = number;
    for_good = lasting;
    struck = false;
    targets = resources;
}

void stop_injecting(void)
{
    targets = 0;
}

bool has_struck(void)
{
    return atomic_load_explicit(&struck, memory_order_relaxed);
}

static bool fails(enum resource resource)
{
    if (!(atomic_load_explicit(&targets, memory_order_relaxed) & resource))
        return false;
    long left = atomic_fetch_sub_explicit(&countdown, 1, memory_order_relaxed);
    if (left > 0 || (left < 0 && !atomic_load_explicit(&for_good, memory_order_relaxed)))
        return false;
    atomic_store_explicit(&struck, true, memory_order_relaxed);
    return true;
}

void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size);
void *__real_aligned_alloc(size_t alignment, size_t size);
void *__wrap_aligned_alloc(size_t alignment, size_t size);
int __real_eventfd(unsigned count, int flags);
int __wrap_eventfd(unsigned count, int flags);
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument);

void *__wrap_malloc(size_t size)
{
    return fails(MEMORY) ? NULL : __real_malloc(size);
}

void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
    return fails(RECORDS) ? NULL : __real_aligned_alloc(alignment, size);
}

int __wrap_eventfd(unsigned count, int flags)
{
    return fails(MEMORY) ? -1 : __real_eventfd(count, flags);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument)
{
    return fails(THREADS) ? EAGAIN : __real_pthread_create(thread, attributes, run, argument);
}
