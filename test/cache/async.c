/* oneflight_get_async either returns an outcome at once, or calls back exactly once. */
#include "support/rig.h"

TEST(async, a_hit_is_returned_at_once)
{
    struct call call;
    open_cache();
    set("a", "cached", 0);
    start(&call, ASYNC, REQUEST("a"));
    CHECK(!call.went_pending);
    CHECK_VALUE(outcome(&call), HIT, "cached");
}

TEST(async, a_blocking_loader_runs_elsewhere_and_its_thread_calls_back)
{
    struct call call;
    origin.held = true;
    open_cache();
    start(&call, ASYNC, REQUEST("a"));
    CHECK(call.went_pending && !call.done);
    latch_open(&origin.latch);
    CHECK_VALUE(outcome(&call), LED, "v1");
    CHECK(!pthread_equal(origin.threads[0], pthread_self()));
    CHECK(pthread_equal(origin.threads[0], call.thread));
}

TEST(async, a_nonblocking_loader_runs_on_the_thread_of_the_get)
{
    struct call call;
    options.nonblocking_loader = true;
    open_cache();
    start(&call, ASYNC, REQUEST("a"));
    CHECK(call.done);
    CHECK_VALUE(outcome(&call), LED, "v1");
    CHECK(pthread_equal(origin.threads[0], pthread_self()));
}

TEST(async, callbacks_come_in_join_order_also_where_some_have_left)
{
    enum { CALLS = 30 };
    struct call calls[CALLS];
    options.nonblocking_loader = origin.pending = true;
    for (int timed_out = 0; timed_out < 2; timed_out++) {
        open_cache();
        for (size_t i = 0; i < CALLS; i++)
            start(&calls[i], ASYNC, REQUEST("a", .timeout = i % 3 == 1 ? SECOND : FOREVER));
        advance(SECOND);
        advance(timed_out ? options.load_timeout : 0);
        finish_load(&origin, 0);
        int last = -1;
        for (size_t i = 0; i < CALLS; i++) {
            oneflight_status status = timed_out ? ONEFLIGHT_ELOADTIMEOUT : ONEFLIGHT_OK;
            CHECK(calls[i].done);
            if (i % 3 == 1) {
                status = ONEFLIGHT_ETIMEDOUT;
            } else {
                CHECK(calls[i].rank > last);
                last = calls[i].rank;
            }
            CHECK_STATUS(outcome(&calls[i]), status, i ? JOINED : LED);
        }
    }
}

static void use_the_cache(oneflight_result *result, void *next)
{
    CHECK_VALUE(*result, LED, "v1");
    CHECK_VALUE(get("a"), HIT, "v1");
    CHECK_EQ(oneflight_in_flight_count(cache), 0);
    invalidate("a");
    oneflight_maintain(cache);
    start(next, ASYNC, REQUEST("a"));
}

TEST(async, a_callback_finds_the_value_stored_and_may_use_the_cache)
{
    const oneflight_request request = REQUEST("a");
    oneflight_result result;
    struct call joiner, next;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    CHECK_EQ(oneflight_get_async(cache, &request, &result, use_the_cache, &next),
             ONEFLIGHT_PENDING);
    CHECK_STATUS(result, ONEFLIGHT_PENDING, result.source);
    start(&joiner, ASYNC, request);
    finish_load(&origin, 0);
    CHECK_VALUE(outcome(&joiner), JOINED, "v1");
    finish_load(&origin, 1);
    CHECK_VALUE(outcome(&next), LED, "v2");
}

/* In a server, the callback often frees the connection that holds both request and result. */
struct connection {
    oneflight_request request;
    oneflight_result result;
    char key[16];
};

static atomic_int answered;

static void answer_and_free(oneflight_result *result, void *connection)
{
    CHECK_OK(result->status);
    oneflight_release(result);
    free(connection);
    answered++;
}

enum { CONNECTIONS = 500, SERVERS = 3 };

static void serve_connection(size_t number)
{
    struct connection *connection = malloc(sizeof *connection);
    CHECK(connection);
    (void)snprintf(connection->key, sizeof connection->key, "%zu", number);
    connection->request = REQUEST(connection->key);
    if (oneflight_get_async(cache, &connection->request, &connection->result, answer_and_free,
                            connection) != ONEFLIGHT_PENDING)
        answer_and_free(&connection->result, connection);
}

static void serve(size_t thread)
{
    (void)thread;
    for (size_t i = 0; i < CONNECTIONS; i++) {
        if (i % 50 == 0)
            meet();
        serve_connection(i);
    }
}

TEST(async, threads_that_get_the_same_keys_have_one_answer_for_each_get)
{
    options.max_loader_threads = 2;
    for (int nonblocking = 0; nonblocking < 2; nonblocking++) {
        options.nonblocking_loader = nonblocking;
        answered = 0;
        open_cache();
        run_threads(SERVERS, serve);
        AWAIT(answered >= SERVERS * CONNECTIONS);
        free_cache();
        CHECK_EQ(answered, SERVERS * CONNECTIONS);
        CHECK_EQ(origin.calls, CONNECTIONS);
    }
}

TEST(async, whatever_follows_the_first_outcome_brings_no_second_callback)
{
    oneflight_cancel *token = oneflight_cancel_new();
    struct call call;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    start(&call, ASYNC, REQUEST("a", .timeout = SECOND, .cancel = token));
    advance(SECOND);
    oneflight_cancel_trigger(token);
    advance(options.load_timeout);
    oneflight_close(cache);
    finish_load(&origin, 0);
    CHECK_EQ(call.done, 1);
    CHECK_STATUS(outcome(&call), ONEFLIGHT_ETIMEDOUT, LED);
    oneflight_cancel_free(token);
}
