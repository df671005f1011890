/* The driver for SQLite. */
#include "common/deadline.h"
#include "common/revalidation.h"
#include "database.h"

#include <sqlite3.h>

static void sql_digest(sqlite3_context *call, int count, sqlite3_value **arguments)
{
    (void)count;
    const unsigned char *text = sqlite3_value_text(arguments[0]);
    struct digest digest = digest_of(text, (size_t)sqlite3_value_bytes(arguments[0]));
    sqlite3_result_text(call, digest.text, -1, SQLITE_TRANSIENT);
}

static void *sqlite_open(const struct database_address *address, struct attempt *attempt)
{
    sqlite3 *db;
    if (sqlite3_open(address->location, &db) != SQLITE_OK ||
        sqlite3_create_function(db, "digest", 1, SQLITE_UTF8, NULL, sql_digest, NULL, NULL) !=
            SQLITE_OK) {
        attempt_fail(attempt, sqlite3_errmsg(db));
    } else if (*sqlite3_db_filename(db, "main") == '\0') {
        attempt_fail(attempt, "SQLite needs a file, for its connections do not share memory");
    } else {
        return db;
    }
    sqlite3_close(db);
    return NULL;
}

static bool sqlite_is_alive(void *db)
{
    (void)db;
    return true;
}

/* Waiting for a lock is all that can make these statements slow. */
static int retry_until_deadline(void *context, int tries)
{
    (void)tries;
    const struct attempt *attempt = context;
    sqlite3_sleep(1);
    return milliseconds_until(attempt->deadline) > 0;
}

static int visit_rows(sqlite3_stmt *query, const struct statement *statement)
{
    int code;
    while ((code = sqlite3_step(query)) == SQLITE_ROW) {
        const char *columns[MAX_COLUMNS];
        for (int i = 0; i < sqlite3_column_count(query) && i < MAX_COLUMNS; i++) {
            bool null = sqlite3_column_type(query, i) == SQLITE_NULL;
            columns[i] = (const char *)sqlite3_column_text(query, i);
            if (!columns[i] && !null)
                return SQLITE_NOMEM;
        }
        statement->visit(columns, statement->context);
    }
    return code;
}

static bool sqlite_run(void *db, const struct statement *statement, struct attempt *attempt)
{
    sqlite3_busy_handler(db, retry_until_deadline, attempt);
    sqlite3_stmt *query;
    int code = sqlite3_prepare_v2(db, statement->sql, -1, &query, NULL);
    for (int i = 0; code == SQLITE_OK && statement->parameters[i]; i++) {
        const char name[] = {'$', (char)('1' + i),
                             '\0'}; /* to SQLite, $1 is a name like any other */
        code = sqlite3_bind_text(query, sqlite3_bind_parameter_index(query, name),
                                 statement->parameters[i], -1, SQLITE_STATIC);
    }
    if (code == SQLITE_OK)
        code = visit_rows(query, statement);
    bool ok = code == SQLITE_DONE || attempt_fail(attempt, sqlite3_errmsg(db));
    sqlite3_finalize(query);
    sqlite3_busy_handler(db, NULL, NULL);
    return ok;
}

static void sqlite_close(void *db)
{
    sqlite3_close(db);
}

const struct driver sqlite_driver = {sqlite_open, sqlite_is_alive, sqlite_run, sqlite_close};
