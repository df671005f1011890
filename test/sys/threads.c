/* A thread may be cancelled, exit or take a signal while it is inside the library. */
#include "support/rig.h"

#include <signal.h>

static void *get_until_cancelled(void *context)
{
    struct call *call = context;
    if (call->way == BATCHED) {
        const oneflight_request requests[] = {REQUEST("cached"), call->request, call->request};
        oneflight_result results[COUNT(requests)];
        oneflight_get_many(cache, requests, COUNT(requests), results);
    } else {
        oneflight_get_with(cache, &call->request, &call->result);
    }
    return NULL;
}

TEST(threads, a_waiter_can_be_cancelled_and_the_load_goes_on)
{
    oneflight_cancel *token = oneflight_cancel_new();
    origin.held = true;
    options.max_waiters = 2;
    for (enum way way = TIMED; way <= BATCHED; way += BATCHED - TIMED) {
        struct object cached = {0};
        struct call victim = {.way = way,
                              .request = REQUEST("a", .timeout = SECOND, .cancel = token)},
                    joiners[2];
        open_cache();
        set_object("cached", &cached, 0);
        /* The first victim leads, and the others each use up max_waiters and give it back. */
        for (uint64_t i = 1; i <= 3; i++) {
            pthread_t thread = spawn(get_until_cancelled, &victim);
            AWAIT(stats().leads + stats().joins == (way == BATCHED ? 2 * i : i));
            CHECK_EQ(pthread_cancel(thread), 0);
            CHECK(join(thread) == PTHREAD_CANCELED);
        }
        for (size_t i = 0; i < 2; i++)
            start(&joiners[i], PLAIN, REQUEST("a"));
        advance(SECOND);
        latch_open(&origin.latch);
        for (size_t i = 0; i < 2; i++)
            CHECK_VALUE(outcome(&joiners[i]), JOINED, "v1");
        invalidate("cached");
        await_destruction(&cached);
    }
    oneflight_cancel_trigger(token);
    oneflight_cancel_free(token);
}

static void *get_and_test_cancel(void *result)
{
    oneflight_get(cache, "a", 1, result);
    pthread_testcancel();
    return NULL;
}

static struct rival waiter;
static oneflight_result waiters_result;

static void wait_for_a(void)
{
    oneflight_get(cache, "a", 1, &waiters_result);
}

static void cancel_the_waiter(void)
{
    CHECK_EQ(pthread_cancel(waiter.thread), 0);
    let_rival_run(&waiter);
}

/* The cancellation comes at each moment of the finish in turn. */
TEST(threads, a_cancellation_that_races_the_outcome_leaks_nothing)
{
    int cancelled = 0;
    bool overlapped = true;
    options.nonblocking_loader = origin.pending = true;
    for (int moment = 0; overlapped; moment++) {
        struct call leader;
        open_cache();
        start(&leader, ASYNC, REQUEST("a"));
        start_rival(&waiter, wait_for_a);
        AWAIT(stats().joins == 1);
        interrupt_at(ANY_MOMENT, moment, cancel_the_waiter);
        finish_load(&origin, 0);
        overlapped = end_interruption();
        if (join_rival(&waiter))
            CHECK_VALUE(waiters_result, JOINED, "v1");
        else
            cancelled++;
        CHECK_VALUE(outcome(&leader), LED, "v1");
    }
    CHECK(cancelled > 0);
}

TEST(threads, a_leader_is_not_cancelled_before_its_loader_has_returned)
{
    oneflight_result led;
    struct call joiner;
    origin.held = true;
    open_cache();
    pthread_t thread = spawn(get_and_test_cancel, &led);
    AWAIT(origin.calls == 1);
    start(&joiner, PLAIN, REQUEST("a"));
    CHECK_EQ(pthread_cancel(thread), 0);
    latch_open(&origin.latch);
    CHECK(join(thread) == PTHREAD_CANCELED);
    CHECK_VALUE(led, LED, "v1");
    CHECK_VALUE(outcome(&joiner), JOINED, "v1");
}

TEST(threads, a_get_leaves_the_cancel_state_as_it_found_it)
{
    const int states[] = {PTHREAD_CANCEL_DISABLE, PTHREAD_CANCEL_ENABLE};
    for (size_t i = 0; i < COUNT(states); i++) {
        int state;
        open_cache();
        pthread_setcancelstate(states[i], NULL);
        CHECK_VALUE(get("a"), LED, "v1");
        CHECK_VALUE(get_with(REQUEST("b", .timeout = SECOND)), LED, "v2");
        free_cache();
        pthread_setcancelstate(states[i], &state);
        CHECK_EQ(state, states[i]);
    }
}

static void *write_with_cancellation_pending(void *queue)
{
    CHECK_EQ(pthread_cancel(pthread_self()), 0);
    finish_load(&origin, 0);
    oneflight_queue_run(queue);
    set("b", "written", 0);
    oneflight_maintain(cache);
    oneflight_free(cache);
    cache = NULL;
    pthread_testcancel();
    return NULL;
}

static void release_result(oneflight_result *result, void *context)
{
    (void)context;
    oneflight_release(result);
}

TEST(threads, no_call_but_a_waiting_get_is_a_cancellation_point)
{
    const oneflight_request request = REQUEST("a", .queue = oneflight_queue_new());
    oneflight_result result;
    options.manual_maintenance = false;
    origin.pending = true;
    open_cache();
    oneflight_get_async(cache, &request, &result, release_result, NULL);
    AWAIT(origin.calls == 1);
    CHECK(join(spawn(write_with_cancellation_pending, request.queue)) == PTHREAD_CANCELED);
    CHECK(!cache);
    oneflight_queue_free(request.queue);
}

static oneflight_status exit_thread(oneflight_load *load, void *latch)
{
    CHECK_OK(oneflight_load_set(load, "abandoned", 9));
    latch_wait(latch);
    pthread_exit(latch);
}

static oneflight_status lead_a_load_that_exits(oneflight_load *load, void *latch)
{
    (void)load;
    get_with(REQUEST("inner", .loader = exit_thread, .loader_context = latch));
    fail_at(HERE, "the thread should have exited");
}

TEST(threads, a_leader_that_exits_in_nested_loaders_fails_both_their_loads)
{
    struct latch latch = {0};
    struct call outer, inner;
    struct call leader = {
        .request = REQUEST("outer", .loader = lead_a_load_that_exits, .loader_context = &latch)};
    options.max_loads = 1;
    open_cache();
    pthread_t thread = spawn(get_until_cancelled, &leader);
    AWAIT(stats().leads == 2);
    start(&outer, PLAIN, REQUEST("outer"));
    start(&inner, ASYNC, REQUEST("inner"));
    latch_open(&latch);
    CHECK(join(thread) == &latch);
    CHECK_STATUS(outcome(&outer), ONEFLIGHT_ELOAD, JOINED);
    CHECK_STATUS(outcome(&inner), ONEFLIGHT_ELOAD, JOINED);
    CHECK_EQ(stats().load_errors, 2);
    CHECK_VALUE(get("outer"), LED, "v1");
    CHECK_VALUE(get("inner"), LED, "v2");
}

TEST(threads, a_loader_thread_that_exits_fails_its_load_and_is_replaced)
{
    options.max_loader_threads = 1;
    open_cache();
    for (size_t round = 0; round < 3; round++) {
        struct latch latch = {0};
        struct call leader, joiner, next;
        start(&leader, TIMED, REQUEST("a", .loader = exit_thread, .loader_context = &latch));
        start(&joiner, PLAIN, REQUEST("a"));
        start(&next, ASYNC, REQUEST(numbered(round)));
        latch_open(&latch);
        CHECK_STATUS(outcome(&leader), ONEFLIGHT_ELOAD, LED);
        CHECK_STATUS(outcome(&joiner), ONEFLIGHT_ELOAD, JOINED);
        CHECK_STATUS(outcome(&next), ONEFLIGHT_OK, LED);
    }
}

static void finish_one_and_exit(oneflight_load *const *loads, size_t count, void *context)
{
    CHECK_EQ(count, 3);
    CHECK_TEXT(oneflight_load_key(loads[0], NULL), "a");
    oneflight_load_finish(loads[0], oneflight_load_set(loads[0], "done", 4));
    pthread_exit(context);
}

TEST(threads, a_batch_loader_that_exits_fails_the_loads_that_it_had_left)
{
    const oneflight_request requests[] = {REQUEST("a"), REQUEST("b"), REQUEST("c")};
    oneflight_result results[3];
    options.batch_loader = finish_one_and_exit;
    open_cache();
    CHECK_OK(oneflight_get_many(cache, requests, 3, results));
    CHECK_VALUE(results[0], LED, "done");
    CHECK_STATUS(results[1], ONEFLIGHT_ELOAD, LED);
    CHECK_STATUS(results[2], ONEFLIGHT_ELOAD, LED);
}

static atomic_int signals;

static void count_signal(int number)
{
    (void)number;
    signals++;
}

TEST(threads, signals_do_not_end_a_wait)
{
    const enum way ways[] = {PLAIN, TIMED, BATCHED};
    struct sigaction without_restart = {.sa_handler = count_signal};
    struct call calls[COUNT(ways)];
    CHECK_EQ(sigaction(SIGUSR1, &without_restart, NULL), 0);
    origin.pending = true;
    open_cache();
    for (size_t i = 0; i < COUNT(ways); i++) {
        start(&calls[i], ways[i], REQUEST("a"));
        /* The signal is sent until it is handled, because the thread sanitizer holds back a signal
         * that comes just before a thread blocks. */
        for (int handled = signals + 5; signals < handled;) {
            int before = signals;
            AWAIT((pthread_kill(calls[i].thread, SIGUSR1), signals > before));
        }
        CHECK(!calls[i].done);
    }
    finish_load(&origin, 0);
    for (size_t i = 0; i < COUNT(ways); i++)
        CHECK_VALUE(outcome(&calls[i]), i ? JOINED : LED, "v1");
}

static atomic_int masks_checked;

static void check_mask(bool blocked)
{
    const int asynchronous[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGALRM, SIGCHLD, SIGRTMIN};
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    for (size_t i = 0; i < COUNT(asynchronous); i++)
        CHECK_EQ(sigismember(&mask, asynchronous[i]), blocked);
    /* A crash handler still has to run. */
    CHECK(!sigismember(&mask, SIGSEGV) && !sigismember(&mask, SIGBUS));
    masks_checked++;
}

static oneflight_status check_mask_and_stay_pending(oneflight_load *load, void *context)
{
    check_mask(true);
    return run_script(load, context);
}

static void check_mask_in_callback(oneflight_result *result, void *context)
{
    (void)context;
    CHECK_STATUS(*result, ONEFLIGHT_ETIMEDOUT, LED);
    check_mask(true);
}

TEST(threads, loader_and_timer_threads_block_signals_and_the_caller_keeps_its_mask)
{
    const oneflight_request request = REQUEST("a", .timeout = ONEFLIGHT_MILLISECOND);
    oneflight_result result;
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    options.manual_maintenance = false;
    options.loader = check_mask_and_stay_pending;
    origin.pending = true;
    open_cache();
    CHECK_EQ(oneflight_get_async(cache, &request, &result, check_mask_in_callback, NULL),
             ONEFLIGHT_PENDING);
    check_mask(false);
    jump(ONEFLIGHT_MILLISECOND);
    AWAIT(masks_checked == 3);
    finish_load(&origin, 0);
}
