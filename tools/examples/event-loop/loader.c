/* Takes each load through connecting, sending its query and reading the answer, in steps that the
 * loop runs when the connection's socket is ready. */
#include "loader.h"

#include "common/deadline.h"
#include "common/protocol.h"

#include <assert.h>
#include <err.h>
#include <libpq-fe.h>
#include <stdlib.h>
#include <string.h>

static const char SELECT[] =
    "SELECT " VALUE_IF_CHANGED(POSTGRES_DIGEST, "$3") " FROM items WHERE tenant = $1 AND name = $2";

struct connection;
typedef void step(struct connection *connection);

struct connection {
    PGconn *pg;              /* NULL until it is needed, and after any failure */
    oneflight_load *load;    /* NULL while idle */
    oneflight_status status; /* the load's outcome so far */
    struct digest known;     /* of its old value */
    struct revalidations *log;
    uv_timer_t timeout;
    uv_poll_t *watcher; /* NULL unless it is waiting for its socket */
    step *next;         /* what to do when that is ready */
};

struct pool {
    const char *url;
    struct session_options options;
    size_t count;
    struct connection connections[];
};

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

/* libpq may close or replace its socket during a call, and libuv must not be watching it then. So a
 * watcher lasts for one event. */
static void unwatch(struct connection *connection)
{
    if (connection->watcher)
        uv_close((uv_handle_t *)connection->watcher, free_handle);
    connection->watcher = NULL;
}

static void disconnect(struct connection *connection)
{
    unwatch(connection);
    PQfinish(connection->pg);
    connection->pg = NULL;
}

/* A step calls this last, because finishing may start the next load on this very connection. */
static void finish(struct connection *connection, oneflight_status status)
{
    oneflight_load *load = connection->load;
    connection->load = NULL;
    uv_timer_stop(&connection->timeout);
    revalidation_end(connection->log, load);
    oneflight_load_finish(load, status);
}

static void fail(struct connection *connection, const char *message)
{
    warnx("load failed: %.*s", (int)strcspn(message, "\n"), message);
    oneflight_status status = oneflight_load_fail(connection->load, 0, message);
    disconnect(connection); /* the message may belong to it */
    finish(connection, status);
}

/* An error on the socket is left to libpq, which will meet it and can describe it. */
static void on_ready(uv_poll_t *watcher, int error, int events)
{
    (void)error, (void)events;
    struct connection *connection = watcher->data;
    unwatch(connection);
    connection->next(connection);
}

static bool watch(struct connection *connection, int events, step *next)
{
    uv_poll_t *watcher = malloc(sizeof *watcher);
    if (!watcher || uv_poll_init(connection->timeout.loop, watcher, PQsocket(connection->pg))) {
        free(watcher);
        return false;
    }
    watcher->data = connection;
    connection->watcher = watcher;
    connection->next = next;
    return uv_poll_start(watcher, events, on_ready) == 0;
}

static void await(struct connection *connection, int events, step *next)
{
    if (!watch(connection, events, next))
        fail(connection, "cannot watch the connection to PostgreSQL");
}

/* Returns false if it has failed the load. */
static bool take_answer(struct connection *connection, PGresult *answer)
{
    bool ok = PQresultStatus(answer) == PGRES_TUPLES_OK;
    if (!ok)
        fail(connection, PQresultErrorMessage(answer));
    else if (PQntuples(answer) > 0)
        connection->status = revalidation_answer(
            connection->load, PQgetisnull(answer, 0, 0) ? NULL : PQgetvalue(answer, 0, 0));
    PQclear(answer);
    return ok;
}

static void continue_query(struct connection *connection)
{
    PGconn *pg = connection->pg;
    int unsent = PQconsumeInput(pg) ? PQflush(pg) : -1;
    if (unsent < 0) {
        fail(connection, PQerrorMessage(pg));
        return;
    }
    while (!PQisBusy(pg)) {
        PGresult *answer = PQgetResult(pg);
        if (!answer) {
            /* An idle connection that becomes readable has nearly always been closed. */
            if (!watch(connection, UV_READABLE, disconnect))
                disconnect(connection);
            finish(connection, connection->status);
            return;
        }
        if (!take_answer(connection, answer))
            return;
    }
    await(connection, unsent ? UV_READABLE | UV_WRITABLE : UV_READABLE, continue_query);
}

static void start_query(struct connection *connection)
{
    const struct row_id *id = oneflight_load_input(connection->load, NULL);
    const char *const parameters[] = {id->tenant, id->name, connection->known.text};
    if (PQsetnonblocking(connection->pg, 1) == 0 &&
        PQsendQueryParams(connection->pg, SELECT, 3, NULL, parameters, NULL, NULL, 0))
        continue_query(connection);
    else
        fail(connection, PQerrorMessage(connection->pg));
}

static void continue_connecting(struct connection *connection)
{
    PostgresPollingStatusType status = PQconnectPoll(connection->pg);
    if (status == PGRES_POLLING_OK)
        start_query(connection);
    else if (status == PGRES_POLLING_FAILED)
        fail(connection, PQerrorMessage(connection->pg));
    else
        await(connection, status == PGRES_POLLING_READING ? UV_READABLE : UV_WRITABLE,
              continue_connecting);
}

static void start_connecting(struct connection *connection, const struct pool *pool)
{
    connection->pg =
        PQconnectStartParams((const char *[]){"options", "dbname", "client_encoding", NULL},
                             (const char *[]){pool->options.text, pool->url, "UTF8", NULL}, 1);
    if (PQstatus(connection->pg) == CONNECTION_BAD)
        fail(connection, PQerrorMessage(connection->pg));
    else
        await(connection, UV_WRITABLE, continue_connecting);
}

/* The cache answers the callers at load_timeout by itself, but the origin counts the load
 * until it is finished. This gets the connection back from a database that hangs. */
static void on_timeout(uv_timer_t *timer)
{
    struct connection *connection = timer->data;
    int left = whole_milliseconds(oneflight_load_time_left(connection->load));
    if (left > 0)
        uv_timer_start(timer, on_timeout, (uint64_t)left, 0);
    else
        fail(connection, "timed out waiting for PostgreSQL");
}

oneflight_status pool_load(oneflight_load *load, void *context)
{
    struct pool *pool = context;
    struct connection *connection = pool->connections;
    while (connection->load) {
        connection++;
        assert(connection < pool->connections + pool->count); /* max_calls leaves one free */
    }
    connection->load = load;
    connection->status = ONEFLIGHT_NOT_FOUND;
    connection->known = revalidation_begin(connection->log, load);
    uv_timer_start(&connection->timeout, on_timeout, 0, 0); /* on_timeout sets the real delay */

    unwatch(connection);
    if (connection->pg)
        start_query(connection);
    else
        start_connecting(connection, pool);
    return ONEFLIGHT_PENDING; /* even if it has been finished already */
}

struct pool *pool_new(uv_loop_t *loop, const struct settings *settings, struct revalidations *log)
{
    size_t count = (size_t)settings->connections;
    struct pool *pool = calloc(1, sizeof *pool + count * sizeof *pool->connections);
    if (!pool)
        return NULL;
    pool->url = settings->postgres;
    pool->options = settings_session_options(settings);
    pool->count = count;
    for (size_t i = 0; i < count; i++) {
        pool->connections[i].log = log;
        uv_timer_init(loop, &pool->connections[i].timeout);
        pool->connections[i].timeout.data = &pool->connections[i];
    }
    return pool;
}

void pool_close(struct pool *pool)
{
    for (size_t i = 0; i < pool->count; i++) {
        struct connection *connection = &pool->connections[i];
        if (connection->load)
            fail(connection, "shutting down");
        disconnect(connection);
        uv_close((uv_handle_t *)&connection->timeout, NULL);
    }
}

void pool_free(struct pool *pool)
{
    free(pool);
}
