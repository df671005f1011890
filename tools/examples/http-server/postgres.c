/* The driver for PostgreSQL. libpq's blocking calls take no deadline, so the driver polls between
 * the nonblocking ones. */
#include "common/deadline.h"
#include "database.h"

#include <errno.h>
#include <libpq-fe.h>
#include <poll.h>

static bool await(PGconn *pg, short events, struct attempt *attempt)
{
    struct pollfd socket = {.fd = PQsocket(pg), .events = events};
    int ready;
    do
        ready = poll(&socket, 1, milliseconds_until(attempt->deadline));
    while (ready < 0 && errno == EINTR);
    return ready > 0 || attempt_fail(attempt, "timed out waiting for PostgreSQL");
}

static bool receive(PGconn *pg, short events, struct attempt *attempt)
{
    return await(pg, events, attempt) &&
           (PQconsumeInput(pg) || attempt_fail(attempt, PQerrorMessage(pg)));
}

static bool finish_connecting(PGconn *pg, struct attempt *attempt)
{
    PostgresPollingStatusType step =
        PQstatus(pg) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    while (step == PGRES_POLLING_READING || step == PGRES_POLLING_WRITING) {
        if (!await(pg, step == PGRES_POLLING_READING ? POLLIN : POLLOUT, attempt))
            return false;
        step = PQconnectPoll(pg);
    }
    return (step == PGRES_POLLING_OK && PQsetnonblocking(pg, 1) == 0) ||
           attempt_fail(attempt, PQerrorMessage(pg));
}

static void *postgres_open(const struct database_address *address, struct attempt *attempt)
{
    PGconn *pg = PQconnectStartParams(
        (const char *[]){"options", "dbname", "client_encoding", NULL},
        (const char *[]){address->options.text, address->location, "UTF8", NULL}, 1);
    if (finish_connecting(pg, attempt))
        return pg;
    PQfinish(pg);
    return NULL;
}

/* An idle connection that becomes readable has nearly always been closed by PostgreSQL. */
static bool postgres_is_alive(void *pg)
{
    return poll(&(struct pollfd){.fd = PQsocket(pg), .events = POLLIN}, 1, 0) == 0;
}

static bool visit_rows(PGresult *answer, const struct statement *statement, struct attempt *attempt)
{
    if (PQresultStatus(answer) != PGRES_TUPLES_OK && PQresultStatus(answer) != PGRES_COMMAND_OK)
        return attempt_fail(attempt, PQresultErrorMessage(answer));
    for (int row = 0; row < PQntuples(answer); row++) {
        const char *columns[MAX_COLUMNS];
        for (int i = 0; i < PQnfields(answer) && i < MAX_COLUMNS; i++)
            columns[i] = PQgetisnull(answer, row, i) ? NULL : PQgetvalue(answer, row, i);
        statement->visit(columns, statement->context);
    }
    return true;
}

static bool postgres_run(void *pg, const struct statement *statement, struct attempt *attempt)
{
    int count = 0;
    while (statement->parameters[count])
        count++;
    if (!PQsendQueryParams(pg, statement->sql, count, NULL, statement->parameters, NULL, NULL, 0))
        return attempt_fail(attempt, PQerrorMessage(pg));

    int unsent;
    while ((unsent = PQflush(pg)) > 0)
        if (!receive(pg, POLLIN | POLLOUT, attempt))
            return false;
    if (unsent < 0)
        return attempt_fail(attempt, PQerrorMessage(pg));

    for (;;) {
        while (PQisBusy(pg))
            if (!receive(pg, POLLIN, attempt))
                return false;
        PGresult *answer = PQgetResult(pg);
        if (!answer)
            return true;
        bool ok = visit_rows(answer, statement, attempt);
        PQclear(answer);
        if (!ok)
            return false;
    }
}

static void postgres_close(void *pg)
{
    PQfinish(pg);
}

const struct driver postgres_driver = {postgres_open, postgres_is_alive, postgres_run,
                                       postgres_close};
