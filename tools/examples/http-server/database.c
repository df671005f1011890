/* The pool of connections, which works with either driver. */
#include "database.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct database {
    struct database_address address;
    pthread_mutex_t mutex;
    pthread_cond_t returned;
    size_t idle_count;
    void *idle[]; /* a stack of the slots not in use: each a connection, or NULL for room for one */
};

bool attempt_fail(struct attempt *attempt, const char *message)
{
    (void)snprintf(attempt->error, sizeof attempt->error, "%.*s", (int)strcspn(message, "\n"),
                   message);
    return false;
}

struct database *database_new(const struct database_address *address, size_t connections)
{
    struct database *database = calloc(1, sizeof *database + connections * sizeof(void *));
    if (!database)
        return NULL;
    database->address = *address;
    database->idle_count = connections;
    pthread_mutex_init(&database->mutex, NULL);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&database->returned, &monotonic);
    pthread_condattr_destroy(&monotonic);
    return database;
}

void database_free(struct database *database)
{
    if (!database)
        return;
    for (size_t i = 0; i < database->idle_count; i++)
        if (database->idle[i])
            database->address.driver->close(database->idle[i]);
    pthread_cond_destroy(&database->returned);
    pthread_mutex_destroy(&database->mutex);
    free(database);
}

static bool take_slot(struct database *database, int64_t deadline, void **connection)
{
    const struct timespec until = {deadline / ONEFLIGHT_SECOND, deadline % ONEFLIGHT_SECOND};
    pthread_mutex_lock(&database->mutex);
    int late = 0;
    while (database->idle_count == 0 && !late)
        late = pthread_cond_timedwait(&database->returned, &database->mutex, &until);
    bool taken = database->idle_count > 0;
    if (taken)
        *connection = database->idle[--database->idle_count];
    pthread_mutex_unlock(&database->mutex);
    return taken;
}

static void return_slot(struct database *database, void *connection)
{
    pthread_mutex_lock(&database->mutex);
    database->idle[database->idle_count++] = connection;
    pthread_cond_signal(&database->returned);
    pthread_mutex_unlock(&database->mutex);
}

bool database_run(struct database *database, const struct statement *statements, size_t count,
                  struct attempt *attempt)
{
    const struct driver *driver = database->address.driver;
    void *connection;
    if (!take_slot(database, attempt->deadline, &connection))
        return attempt_fail(attempt, "timed out waiting for a connection");

    /* Without this check, a restart of the database would fail one request on each connection. */
    if (connection && !driver->is_alive(connection)) {
        driver->close(connection);
        connection = NULL;
    }
    if (!connection)
        connection = driver->open(&database->address, attempt);

    bool ok = connection != NULL;
    for (size_t i = 0; ok && i < count; i++)
        ok = driver->run(connection, &statements[i], attempt);

    /* After a failure the connection may be in the middle of a query or a transaction. Closing it
     * rolls that back. */
    if (!ok && connection) {
        driver->close(connection);
        connection = NULL;
    }
    return_slot(database, connection);
    return ok;
}
