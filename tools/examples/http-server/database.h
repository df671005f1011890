/* A pool of connections to SQLite or PostgreSQL, on which every call has a deadline. */
#ifndef DATABASE_H
#define DATABASE_H

#include "common/settings.h"

/* Receives the columns of one row of an answer, as text or NULL. */
typedef void row_visitor(const char *const *columns, void *context);

enum { MAX_COLUMNS = 2 };

struct statement {
    const char *sql;           /* with $1, $2... */
    const char *parameters[4]; /* ends at NULL */
    row_visitor *visit;        /* needed if there are rows */
    void *context;
};

/* One use of the database: when to give up, and why it failed if it did. */
struct attempt {
    int64_t deadline;
    char error[256];
};

/* Records the first line of the message, and returns false. */
bool attempt_fail(struct attempt *attempt, const char *message);

struct database_address;

struct driver {
    void *(*open)(const struct database_address *address, struct attempt *attempt);
    bool (*is_alive)(void *idle_connection);
    bool (*run)(void *connection, const struct statement *statement, struct attempt *attempt);
    void (*close)(void *connection);
};

struct database_address {
    const struct driver *driver;
    const char *location; /* a file or a URL */
    struct session_options options;
};

extern const struct driver sqlite_driver, postgres_driver;

/* Returns NULL without memory. Connections are opened when they are first needed. */
struct database *database_new(const struct database_address *address, size_t connections);
void database_free(struct database *database);

/* Runs the statements in order on one connection, and stops at the first that fails. */
bool database_run(struct database *database, const struct statement *statements, size_t count,
                  struct attempt *attempt);

#endif
