/* Opens and closes the read-only connections to SQLite, each of which has one statement. */
#ifndef STAMPEDE_CONNECTION_H
#define STAMPEDE_CONNECTION_H

#include <err.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>

enum { BUSY_TIMEOUT_MS = 1000 };

/* If the file cannot be read, this ends the program with a message that calls the file `name`. */
static inline sqlite3 *connect_read_only(const char *path, const char *name)
{
    sqlite3 *connection;
    int status =
        sqlite3_open_v2(path, &connection, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, NULL);
    if (status == SQLITE_OK) {
        sqlite3_busy_timeout(connection, BUSY_TIMEOUT_MS);
        /* Mapped pages are shared by all the connections. The SELECT makes SQLite read the file. */
        status = sqlite3_exec(connection,
                              "PRAGMA mmap_size = 268435456; SELECT 1 FROM sqlite_master LIMIT 1",
                              NULL, NULL, NULL);
    }
    if (status != SQLITE_OK)
        errx(EXIT_FAILURE, "%s: %s", name,
             status == SQLITE_CANTOPEN ? strerror(sqlite3_system_errno(connection))
                                       : sqlite3_errmsg(connection));
    return connection;
}

/* Frees the statement and closes its connection. */
static inline void disconnect(sqlite3_stmt *statement)
{
    sqlite3 *connection = sqlite3_db_handle(statement);
    sqlite3_finalize(statement);
    sqlite3_close(connection);
}

#endif
