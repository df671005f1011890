/* With a oneflight_queue, a cache can live on an event loop and have no thread of its own. */
#include "support/rig.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>

static oneflight_queue *queue;

static void open_loop(void)
{
    queue = oneflight_queue_new();
    CHECK(queue);
    options.nonblocking_loader = origin.pending = true;
    open_cache();
}

static bool readable(int milliseconds)
{
    struct pollfd watched = {.fd = oneflight_queue_fd(queue), .events = POLLIN};
    return poll(&watched, 1, milliseconds) == 1;
}

TEST(queue, is_readable_exactly_while_callbacks_wait_and_runs_them_in_order)
{
    struct call calls[5], hit;
    open_loop();
    for (int round = 0; round < 2; round++) {
        invalidate("a");
        for (size_t i = 0; i < COUNT(calls); i++)
            start(&calls[i], ASYNC, REQUEST("a", .queue = queue));
        CHECK(!readable(0));
        CHECK_EQ(oneflight_queue_run(queue), 0);
        finish_load(&origin, round);
        CHECK(readable(0) && readable(0) && !calls[0].done);
        CHECK_EQ(oneflight_queue_run(queue), COUNT(calls));
        for (size_t i = 0; i < COUNT(calls); i++) {
            CHECK_EQ(calls[i].rank, calls[0].rank + (int)i);
            CHECK_STATUS(outcome(&calls[i]), ONEFLIGHT_OK, i ? JOINED : LED);
        }
        start(&hit, ASYNC, REQUEST("a", .queue = queue));
        CHECK_STATUS(outcome(&hit), ONEFLIGHT_OK, HIT);
        CHECK(!readable(0));
    }
    oneflight_queue_free(queue);
}

TEST(queue, brings_callbacks_from_loader_threads_to_the_loop)
{
    struct call calls[200];
    size_t ran = 0, pending = 0;
    queue = oneflight_queue_new();
    options.max_loader_threads = 3;
    open_cache();
    for (size_t i = 0; i < COUNT(calls); i++) {
        start(&calls[i], ASYNC, REQUEST(numbered(i), .queue = queue));
        pending += calls[i].went_pending;
        ran += oneflight_queue_run(queue);
    }
    while (ran < pending) {
        CHECK(readable(30000));
        ran += oneflight_queue_run(queue);
    }
    CHECK(!readable(0));
    oneflight_queue_free(queue);
    for (size_t i = 0; i < COUNT(calls); i++) {
        CHECK(!calls[i].went_pending || pthread_equal(calls[i].thread, pthread_self()));
        CHECK_STATUS(outcome(&calls[i]), ONEFLIGHT_OK, LED);
    }
}

TEST(queue, carries_every_kind_of_outcome)
{
    oneflight_cancel *token = oneflight_cancel_new();
    struct call cancelled, timed_out, overdue, closed;
    open_loop();
    start(&cancelled, ASYNC, REQUEST("a", .queue = queue, .cancel = token));
    start(&timed_out, ASYNC, REQUEST("a", .queue = queue, .timeout = SECOND));
    start(&overdue, ASYNC, REQUEST("a", .queue = queue));
    oneflight_cancel_trigger(token);
    advance(options.load_timeout);
    start(&closed, ASYNC, REQUEST("a", .queue = queue));
    oneflight_close(cache);
    CHECK_EQ(cancelled.done + timed_out.done + overdue.done + closed.done, 0);
    CHECK_EQ(oneflight_queue_run(queue), 4);
    oneflight_queue_free(queue);
    oneflight_cancel_free(token);
    CHECK_STATUS(outcome(&cancelled), ONEFLIGHT_ECANCELED, LED);
    CHECK_STATUS(outcome(&timed_out), ONEFLIGHT_ETIMEDOUT, JOINED);
    CHECK_STATUS(outcome(&overdue), ONEFLIGHT_ELOADTIMEOUT, JOINED);
    CHECK_STATUS(outcome(&closed), ONEFLIGHT_ECLOSED, LED);
    finish_load(&origin, 0);
    finish_load(&origin, 1);
    CHECK_EQ(stats().unfinished, 0);
}

static void add_more_work(oneflight_result *result, void *next)
{
    oneflight_release(result);
    start(next, ASYNC, REQUEST("b", .queue = queue));
    finish_load(&origin, 1);
}

TEST(queue, work_that_a_callback_adds_waits_for_the_next_run)
{
    oneflight_result result;
    struct call next;
    open_loop();
    const oneflight_request request = REQUEST("a", .queue = queue);
    oneflight_get_async(cache, &request, &result, add_more_work, &next);
    finish_load(&origin, 0);
    CHECK_EQ(oneflight_queue_run(queue), 1);
    CHECK(readable(0) && !next.done);
    CHECK_EQ(oneflight_queue_run(queue), 1);
    CHECK_VALUE(outcome(&next), LED, "v2");
    oneflight_queue_free(queue);
}

static void free_the_queue(oneflight_result *result, void *context)
{
    (void)context;
    oneflight_release(result);
    oneflight_queue_free(queue);
}

TEST(queue, may_be_freed_by_its_last_callback)
{
    oneflight_result result;
    open_loop();
    const oneflight_request request = REQUEST("a", .queue = queue);
    oneflight_get_async(cache, &request, &result, free_the_queue, NULL);
    finish_load(&origin, 0);
    CHECK_EQ(oneflight_queue_run(queue), 1);
}

TEST(queue, serves_several_caches)
{
    struct call calls[2];
    oneflight_cache *first;
    open_loop();
    first = cache;
    start(&calls[0], ASYNC, REQUEST("a", .queue = queue));
    CHECK_OK(oneflight_new(&options, &cache));
    start(&calls[1], ASYNC, REQUEST("a", .queue = queue));
    finish_load(&origin, 1);
    finish_load(&origin, 0);
    CHECK_EQ(oneflight_queue_run(queue), 2);
    CHECK_VALUE(outcome(&calls[0]), LED, "v1");
    CHECK_VALUE(outcome(&calls[1]), LED, "v2");
    oneflight_free(first);
    oneflight_queue_free(queue);
}

TEST(queue, starts_the_load_of_its_leader_when_max_loads_has_room)
{
    struct call first, second;
    options.max_loads = 1;
    open_loop();
    start(&first, ASYNC, REQUEST("a"));
    start(&second, ASYNC, REQUEST("b", .queue = queue));
    join(spawn(finish_first_load, NULL));
    CHECK_VALUE(outcome(&first), LED, "v1");
    CHECK(origin.calls == 1 && readable(0));
    CHECK_EQ(oneflight_queue_run(queue), 1);
    CHECK(origin.calls == 2 && pthread_equal(origin.threads[1], pthread_self()));
    finish_load(&origin, 1);
    CHECK_EQ(oneflight_queue_run(queue), 1);
    CHECK_VALUE(outcome(&second), LED, "v2");
    oneflight_queue_free(queue);
}

TEST(queue, may_be_freed_while_the_load_of_a_leader_that_left_is_still_queued)
{
    struct call first, left, joiner;
    options.max_loads = 1;
    open_loop();
    start(&first, ASYNC, REQUEST("a"));
    start(&left, ASYNC, REQUEST("b", .queue = queue, .timeout = SECOND));
    start(&joiner, ASYNC, REQUEST("b"));
    advance(SECOND);
    CHECK_EQ(oneflight_queue_run(queue), 1);
    CHECK_STATUS(outcome(&left), ONEFLIGHT_ETIMEDOUT, LED);
    oneflight_queue_free(queue);
    finish_load(&origin, 0);
    finish_load(&origin, 1);
    CHECK_VALUE(outcome(&first), LED, "v1");
    CHECK_VALUE(outcome(&joiner), JOINED, "v2");
}

/* This runs on a thread of its own, because a loader's get would not have to queue. */
static void *lead_b_and_make_room(void *call)
{
    start(call, ASYNC, REQUEST("b", .queue = queue));
    origin.pending = false;
    finish_load(&origin, 0);
    return NULL;
}

static oneflight_status queue_b_and_get_it(oneflight_load *load, void *call)
{
    join(spawn(lead_b_and_make_room, call));
    CHECK(readable(0) && origin.calls == 1);
    CHECK_VALUE(get("b"), JOINED, "v2");
    return oneflight_load_set(load, "outer", 5);
}

TEST(queue, a_loader_that_needs_a_load_waiting_in_it_starts_that_load)
{
    struct call first, second;
    oneflight_result result;
    options.max_loads = 2;
    open_loop();
    start(&first, ASYNC, REQUEST("a"));
    result = get_with(REQUEST("outer", .loader = queue_b_and_get_it, .loader_context = &second));
    CHECK_VALUE(result, LED, "outer");
    CHECK_EQ(oneflight_queue_run(queue), 1);
    CHECK_VALUE(outcome(&first), LED, "v1");
    CHECK_VALUE(outcome(&second), LED, "v2");
    oneflight_queue_free(queue);
}

TEST(queue, a_load_start_that_close_overtakes_is_dropped)
{
    struct call first, second;
    options.max_loads = 1;
    open_loop();
    start(&first, ASYNC, REQUEST("a", .queue = queue));
    start(&second, ASYNC, REQUEST("b", .queue = queue));
    finish_load(&origin, 0);
    oneflight_close(cache);
    AWAIT((oneflight_queue_run(queue), stats().unfinished == 0));
    oneflight_queue_run(queue);
    CHECK_VALUE(outcome(&first), LED, "v1");
    CHECK_STATUS(outcome(&second), ONEFLIGHT_ECLOSED, LED);
    CHECK_EQ(origin.calls, 1);
    oneflight_queue_free(queue);
}

TEST(queue, an_event_loop_with_manual_maintenance_starts_no_thread)
{
    const oneflight_request batch[] = {REQUEST("x"), REQUEST("y")};
    oneflight_result results[2];
    struct call calls[3];
    int threads = thread_count();
    options.max_loads = 1;
    options.refresh_ahead = 0.5;
    open_loop();
    for (size_t i = 0; i < COUNT(calls); i++)
        start(&calls[i], ASYNC, REQUEST(numbered(i), .queue = queue, .timeout = SECOND));
    for (int i = 0; i < 3; i++) {
        finish_load(&origin, i);
        oneflight_queue_run(queue);
        CHECK_STATUS(outcome(&calls[i]), ONEFLIGHT_OK, LED);
    }
    origin.pending = false;
    advance(options.default_ttl - 1);
    CHECK_VALUE(get(numbered(0)), HIT, "v1");
    CHECK_CACHED(numbered(0), "v4");
    CHECK_OK(oneflight_get_many(cache, batch, 2, results));
    CHECK_VALUE(results[0], LED, "v5");
    CHECK_VALUE(results[1], LED, "v6");
    CHECK_EQ(thread_count(), threads);
    oneflight_queue_free(queue);
}

TEST(queue, owns_one_close_on_exec_descriptor_and_is_null_without_one)
{
    struct rlimit limit;
    queue = oneflight_queue_new();
    int fd = oneflight_queue_fd(queue);
    CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
    oneflight_queue_free(queue);
    CHECK_EQ(fcntl(fd, F_GETFD), -1);

    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}), 0);
    queue = oneflight_queue_new();
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    CHECK(!queue);
}
