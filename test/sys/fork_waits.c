/*
 * Fork waits for a library thread that is starting or reading the clock. Either may hold a lock
 * that the child would never see released: AddressSanitizer's allocator has such locks.
 *
 * The thread is held there until fork waits for it, so a child that finds it held came too soon.
 */
#include "support/latch.h"

#include <criterion/criterion.h>
#include <oneflight/oneflight.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(fork_waits, .timeout = 60);

static struct latch arrived, let_go;
static atomic_int held;
static bool hold_at_start;
static _Thread_local bool is_test_thread, is_forking;

static void hold(void)
{
    held++;
    latch_open(&arrived);
    latch_wait(&let_go);
    held--;
}

/* Each test starts one thread. */
static void *(*run_thread)(void *);

static void *start_slowly(void *argument)
{
    if (hold_at_start)
        hold();
    return run_thread(argument);
}

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument);
int __real_pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex);
int __wrap_pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex);

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument)
{
    run_thread = run;
    return __real_pthread_create(thread, attributes, start_slowly, argument);
}

int __wrap_pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    if (is_forking)
        latch_open(&let_go);
    return __real_pthread_cond_wait(cond, mutex);
}

static oneflight_status find_nothing(oneflight_load *load, void *context)
{
    (void)load, (void)context;
    return ONEFLIGHT_NOT_FOUND;
}

/* A get that does not wait starts a loader thread, and a set starts the timer thread. */
static void fork_while_held(oneflight_options options)
{
    oneflight_cache *cache;
    is_test_thread = true;
    cr_assert_eq(oneflight_new(&options, &cache), ONEFLIGHT_OK);
    if (options.loader) {
        oneflight_request request = ONEFLIGHT_REQUEST_INIT;
        oneflight_result result;
        request.key = "a";
        request.key_size = 1;
        request.timeout = 0;
        cr_assert_eq(oneflight_get_with(cache, &request, &result), ONEFLIGHT_ETIMEDOUT);
    } else {
        cr_assert_eq(oneflight_set(cache, "a", 1, "v", 1, 0), ONEFLIGHT_OK);
    }
    latch_wait(&arrived);

    is_forking = true;
    pid_t child = fork();
    if (child == 0)
        _exit(held);
    is_forking = false;
    latch_open(&let_go);
    int status = -1;
    cr_assert_eq(waitpid(child, &status, 0), child);
    oneflight_free(cache);
    cr_assert_eq(status, 0, "fork did not wait");
}

Test(fork_waits, for_the_timer_thread_to_start)
{
    hold_at_start = true;
    fork_while_held((oneflight_options)ONEFLIGHT_OPTIONS_INIT);
}

Test(fork_waits, for_a_loader_thread_to_start)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = find_nothing;
    options.manual_maintenance = true;
    hold_at_start = true;
    fork_while_held(options);
}

static int64_t read_slowly(void *context)
{
    (void)context;
    if (!is_test_thread)
        hold();
    return 0;
}

Test(fork_waits, for_the_timer_thread_to_read_the_clock)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.clock = read_slowly;
    fork_while_held(options);
}
