/* Callbacks that make gets of their own while the line is being served. */
#include "service.h"

#include <poll.h>

enum { BACKLOG = 500 };

static int depth, deepest, callbacks;

static void enter_callback(void)
{
    callbacks++;
    if (++depth > deepest)
        deepest = depth;
}

static void get_with_callback(oneflight_cache *from, oneflight_request request,
                              oneflight_callback *callback, void *context)
{
    oneflight_result result;
    CHECK_EQ(oneflight_get_async(from, &request, &result, callback, context), ONEFLIGHT_PENDING);
}

/* A client that goes on to its next key as soon as it has an answer. */
static void ask_for_next_key(oneflight_result *result, void *context)
{
    (void)context;
    oneflight_release(result);
    enter_callback();
    ask(REQUEST(numbered(BACKLOG + (size_t)callbacks)));
    depth--;
}

static void queue_clients(void)
{
    ask(REQUEST("first"));
    for (size_t i = 0; i < BACKLOG; i++)
        get_with_callback(cache, REQUEST(numbered(i)), ask_for_next_key, NULL);
}

TEST(callbacks, a_queue_that_a_pause_refuses_does_not_recurse)
{
    use_service();
    use_origin(1, 1, 0);
    open_cache();
    queue_clients();
    oneflight_load_pause_origin(load_of_call(0, 0), MINUTE);
    answer_oldest(ONEFLIGHT_ELOAD);
    CHECK(callbacks == BACKLOG && answers.unavailable == BACKLOG && calls_made() == 1);
    CHECK_EQ(deepest, 1);
    close_service();
}

TEST(callbacks, a_queue_that_is_shed_does_not_recurse)
{
    use_service();
    options.max_loads = 1;
    options.load_timeout = 10 * SECOND;
    open_cache();
    teach_pace(SECOND);
    queue_clients();
    jump(options.load_timeout - SECOND / 2);
    answer_oldest(ONEFLIGHT_OK);
    CHECK_EQ(callbacks, BACKLOG);
    CHECK_EQ(deepest, 1);
    close_service();
}

/* A client that tries again after a refusal by callback, but not after one that comes at once. */
static void try_again(oneflight_result *result, void *key)
{
    oneflight_request request = REQUEST(key);
    oneflight_result again;
    CHECK_STATUS(*result, ONEFLIGHT_EUNAVAILABLE, LED);
    CHECK(++callbacks <= 2);
    if (oneflight_get_async(cache, &request, &again, try_again, key) != ONEFLIGHT_PENDING)
        CHECK_STATUS(again, ONEFLIGHT_EUNAVAILABLE, LED);
}

TEST(callbacks, a_get_of_an_origin_that_is_down_is_refused_at_once)
{
    char keys[][2] = {"a", "b"};
    use_service();
    use_origin(1, 1, 0);
    open_cache();
    ask(REQUEST("first"));
    for (size_t i = 0; i < COUNT(keys); i++)
        get_with_callback(cache, REQUEST(keys[i]), try_again, keys[i]);
    oneflight_load_pause_origin(load_of_call(0, 0), MINUTE);
    answer_oldest(ONEFLIGHT_ELOAD);
    CHECK_EQ(callbacks, 2);
    close_service();
}

/* ---- A cache of pages whose loader gets a row from another cache ---- */

static void finish_page(oneflight_result *row, void *page)
{
    oneflight_release(row);
    enter_callback();
    oneflight_load_finish(page, oneflight_load_set(page, "page", 4));
    depth--;
}

static oneflight_status load_page(oneflight_load *page, void *context)
{
    static struct script quick;
    oneflight_request request = REQUEST(oneflight_load_key(page, NULL), BY(&quick));
    oneflight_result row;
    (void)context;
    if (oneflight_get_async(cache, &request, &row, finish_page, page) != ONEFLIGHT_PENDING)
        finish_page(&row, page);
    return ONEFLIGHT_PENDING;
}

TEST(callbacks, two_caches_that_start_each_others_loads_do_not_recurse)
{
    oneflight_cache *pages;
    use_service();
    options.max_loads = 1;
    open_cache();
    options.max_loads = BACKLOG / 2;
    options.loader = load_page;
    CHECK_OK(oneflight_new(&options, &pages));
    ask(REQUEST("first"));
    for (size_t i = 0; i < BACKLOG; i++)
        ask_of(pages, REQUEST(numbered(i)));
    answer_oldest(ONEFLIGHT_OK);
    CHECK_EQ(answers.values, BACKLOG + 1);
    CHECK_RANGE(deepest, 1, 2);
    oneflight_free(pages);
    close_service();
}

/* ---- A queued load starts through its event queue, whoever serves the line ---- */

static oneflight_queue *loop;
static struct script on_loop;
static struct call looped;

static void check_that_it_starts_on_the_loop(void)
{
    CHECK_EQ(on_loop.calls, 0);
    CHECK_EQ(oneflight_queue_run(loop), 1);
    CHECK(on_loop.calls == 1 && pthread_equal(on_loop.threads[0], pthread_self()));
    oneflight_queue_run(loop);
    CHECK_VALUE(outcome(&looped), LED, "v1");
    oneflight_queue_free(loop);
}

static void queue_for_loop(void)
{
    loop = oneflight_queue_new();
    start(&looped, ASYNC, REQUEST("looped", BY(&on_loop), .queue = loop));
}

/* The permit is free by now, and this thread has not yet served the line. */
static void let_another_thread_join(oneflight_result *result, void *joiner)
{
    struct pollfd work = {.fd = oneflight_queue_fd(loop), .events = POLLIN};
    oneflight_release(result);
    start(joiner, PLAIN, REQUEST("looped"));
    AWAIT(on_loop.calls || poll(&work, 1, 0) == 1);
}

TEST(callbacks, a_blocking_get_leaves_a_load_to_its_event_queue)
{
    struct call joiner;
    use_service();
    options.max_loads = 1;
    open_cache();
    get_with_callback(cache, REQUEST("first"), let_another_thread_join, &joiner);
    queue_for_loop();
    answer_oldest(ONEFLIGHT_OK);
    check_that_it_starts_on_the_loop();
    CHECK_VALUE(outcome(&joiner), JOINED, "v1");
    close_service();
}

static oneflight_status join_looped(oneflight_load *load, void *context)
{
    (void)context;
    ask(REQUEST("looped"));
    return oneflight_load_set(load, "page", 4);
}

TEST(callbacks, a_loaders_async_get_leaves_a_load_to_its_event_queue)
{
    use_service();
    options.max_loads = 2;
    open_cache();
    ask_range(0, 2);
    queue_for_loop();
    answer_oldest(ONEFLIGHT_OK);
    answer_oldest(ONEFLIGHT_OK);
    ask(REQUEST("page", .loader = join_looped));
    check_that_it_starts_on_the_loop();
    close_service();
}

static void ask_when_a_probe_is_due(oneflight_result *result, void *context)
{
    (void)context;
    CHECK_STATUS(*result, ONEFLIGHT_EUNAVAILABLE, LED);
    jump(SECOND);
    ask(REQUEST("late"));
}

TEST(callbacks, a_probe_starts_through_its_event_queue)
{
    struct script failing = {.status = ONEFLIGHT_ELOAD};
    use_service();
    use_origin(1, 1, 0);
    open_cache();
    ask_range(0, 20);
    /* Once those have failed, this is the first probe, and fails at once. */
    ask(REQUEST("probe", BY(&failing)));
    get_with_callback(cache, REQUEST("refused"), ask_when_a_probe_is_due, NULL);
    queue_for_loop();
    for (int i = 0; i < 20; i++)
        answer_oldest(ONEFLIGHT_ELOAD);
    check_that_it_starts_on_the_loop();
    close_service();
}
