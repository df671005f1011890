/* Writes the sample database, and defines its query. */
#include "sample.h"

#include "util.h"

#include <math.h>
#include <sqlite3.h>

static const char schema[] =
    "PRAGMA journal_mode = OFF;"
    "PRAGMA synchronous = OFF;"
    "CREATE TABLE orders (id INTEGER PRIMARY KEY, quantity INTEGER, cents INTEGER);"
    "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 100000)"
    "  INSERT INTO orders SELECT i, 1 + i * 7 % 5, 99 + i * 7919 % 20000 FROM n;";

const char sample_query[] = "SELECT count(*), sum(quantity * cents), max(cents) FROM orders"
                            " WHERE id > iif(?1 = 1, 0, ?1 % (100000 / ?2) * ?2)"
                            " AND id <= iif(?1 = 1, 100000, ?1 % (100000 / ?2) * ?2 + ?2)";

int sample_orders(uint32_t key, bool mixed)
{
    if (!mixed)
        return 2000;
    /* Multiples of the golden ratio give the popular keys and the rare ones the same mix. */
    double place = fmod(key * 0.6180339887498949, 1);
    return place < 0.8 ? 200 : place < 0.95 ? 2000 : 20000;
}

char *sample_file_new(void)
{
    char *path = temporary_file_new("the sample database");
    sqlite3 *connection;
    if (sqlite3_open(path, &connection) != SQLITE_OK ||
        sqlite3_exec(connection, schema, NULL, NULL, NULL) != SQLITE_OK) {
        unlink(path);
        errx(EXIT_FAILURE, "cannot write the sample database %s: %s", path,
             sqlite3_errmsg(connection));
    }
    sqlite3_close(connection);
    return path;
}
