/* Loaders on the fibers of one thread yield to each other, as fiber-aware I/O does. */
#include "support/rig.h"

#include <sys/mman.h>
#include <ucontext.h>

enum { FIBERS = 4, STACK_SIZE = 256 * 1024 };

static struct fiber {
    ucontext_t context;
    void *stack;
    void (*run)(void);
    bool done;
    char key[2];
} fibers[FIBERS];

static struct fiber *running;
static ucontext_t scheduler;

static void yield(void)
{
    CHECK_EQ(swapcontext(&running->context, &scheduler), 0);
}

static void enter(void)
{
    running->run();
    running->done = true;
}

/* The stack of a fiber that ends becomes inaccessible, so any pointer into it is fatal. */
static void resume(size_t index)
{
    running = &fibers[index];
    CHECK_EQ(swapcontext(&scheduler, &running->context), 0);
    if (running->done)
        CHECK_EQ(mprotect(running->stack, STACK_SIZE, PROT_NONE), 0);
    running = NULL;
}

static void begin(size_t index, void (*run)(void))
{
    struct fiber *fiber = &fibers[index];
    if (fiber->stack)
        munmap(fiber->stack, STACK_SIZE);
    *fiber = (struct fiber){.run = run, .key = {(char)('a' + index)}};
    fiber->stack =
        mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(fiber->stack != MAP_FAILED);
    CHECK_EQ(getcontext(&fiber->context), 0);
    fiber->context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = STACK_SIZE};
    fiber->context.uc_link = &scheduler;
    makecontext(&fiber->context, enter, 0);
    resume(index);
}

static oneflight_status yield_and_load(oneflight_load *load, void *context)
{
    (void)context;
    size_t size;
    yield();
    const char *key = oneflight_load_key(load, &size);
    return oneflight_load_set(load, key, size);
}

static void get_own_key(void)
{
    const char *key = running->key;
    CHECK_VALUE(get_with(REQUEST(key, .loader = yield_and_load)), LED, key);
}

/* The thread must be as it was: no loader on it, and open to cancellation. */
static void check_thread_is_clean(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &state);
    CHECK_EQ(state, PTHREAD_CANCEL_ENABLE);
    CHECK_EQ(stats().unfinished, 0);
    CHECK_OK(oneflight_clear(cache));
    CHECK_EQ(source_of(get("plain")), LED);
    CHECK_EQ(source_of(get_by(TIMED, REQUEST("timed"))), LED);
    settle();
}

/* Starts a fiber for each key, and runs them to their ends in the `number`th order. */
static void run_in_order(size_t number, void (*run)(void))
{
    size_t left[FIBERS];
    for (size_t i = 0; i < FIBERS; i++)
        begin(left[i] = i, run);
    CHECK(stats().unfinished >= FIBERS);
    for (size_t count = FIBERS; count > 0; number /= count--) {
        size_t next = left[number % count];
        left[number % count] = left[count - 1];
        while (!fibers[next].done)
            resume(next);
        CHECK_CACHED(fibers[next].key, fibers[next].key);
    }
    check_thread_is_clean();
}

enum { ORDERS = 4 * 3 * 2 };

TEST(fibers, loaders_may_end_in_any_order)
{
    open_cache();
    for (size_t order = 0; order < ORDERS; order++)
        run_in_order(order, get_own_key);
}

static oneflight_status load_through_another_key(oneflight_load *load, void *context)
{
    const char *key = oneflight_load_key(load, NULL);
    const char inner[] = {key[0], '+', '\0'};
    yield();
    CHECK_VALUE(get_with(REQUEST(inner, .loader = yield_and_load)), LED, inner);
    return yield_and_load(load, context);
}

static void get_nested(void)
{
    const char *key = running->key;
    CHECK_VALUE(get_with(REQUEST(key, .loader = load_through_another_key)), LED, key);
}

TEST(fibers, and_may_make_gets_whose_loaders_yield_too)
{
    open_cache();
    for (size_t order = 0; order < ORDERS; order++)
        run_in_order(order, get_nested);
}

static void proceed_after_yielding(oneflight_load *const *loads, size_t count, void *context)
{
    (void)context;
    if (running)
        yield();
    oneflight_load_proceed(loads, count);
}

TEST(fibers, an_interceptor_may_yield_as_well)
{
    options.nonblocking_loader = true;
    options.interceptor = proceed_after_yielding;
    open_cache();
    for (size_t order = 0; order < ORDERS; order++)
        run_in_order(order, get_own_key);
}

TEST(fibers, other_threads_and_async_gets_join_a_suspended_loader)
{
    struct call blocking, async;
    open_cache();
    begin(0, get_own_key);
    begin(1, get_own_key);
    start(&blocking, PLAIN, REQUEST("a"));
    start(&async, ASYNC, REQUEST("b"));
    resume(0);
    CHECK_VALUE(outcome(&blocking), JOINED, "a");
    CHECK(!async.done);
    resume(1);
    CHECK_VALUE(outcome(&async), JOINED, "b");
    CHECK_EQ(origin.calls, 0);
    check_thread_is_clean();
}

TEST(fibers, a_blocking_get_for_a_suspended_loader_of_the_thread_is_refused_and_does_not_hang)
{
    open_cache();
    begin(0, get_own_key);
    begin(1, get_own_key);
    for (size_t i = 0; i < 2; i++) {
        oneflight_result result = get(fibers[i].key);
        CHECK_EQ(result.status, ONEFLIGHT_EDEADLK);
        oneflight_release(&result);
    }
    resume(0);
    resume(1);
    check_thread_is_clean();
}
