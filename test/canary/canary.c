/* Deliberate faults. Each has to fail its run, or a green run of the real suites proves nothing. */
#include <criterion/criterion.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

TestSuite(canary, .timeout = 60);

Test(canary, sound)
{
    void *volatile block = malloc(1);
    cr_assert_not_null(block);
    free(block);
}

Test(canary, assertion)
{
    cr_assert_fail("a deliberate failure");
}

static volatile int unguarded;
static atomic_bool written;

static void *write_unguarded(void *unused)
{
    unguarded = 1;
    atomic_store_explicit(&written, true, memory_order_relaxed);
    return unused;
}

Test(canary, race)
{
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, write_unguarded, NULL), 0);
    /* TSan can miss two accesses at the very same instant. A relaxed flag keeps them apart in time
     * and does not order them. */
    while (!atomic_load_explicit(&written, memory_order_relaxed))
        sched_yield();
    unguarded = 2;
    pthread_join(thread, NULL);
}

Test(canary, leak)
{
    /* Many blocks, since a stale register or stack slot can keep a few of them reachable. */
    for (int i = 0; i < 100; i++) {
        void *volatile block = malloc(64);
        cr_assert_not_null(block);
    }
}

Test(canary, use_after_free)
{
    volatile char *volatile block = malloc(1);
    free((void *)block);
    *block = 1;
}

Test(canary, overflow)
{
    volatile int number = INT_MAX;
    number = number + 1;
}
