/*
 * Runs SQLite's queries in turns. Pinning their threads to one core would do much the same, but the
 * outcome would then depend on the kernel's time slices, and the cache's own threads would have to
 * compete with hundreds of runnable ones.
 */
#include "one_core.h"

#include "connection.h"
#include "sample.h"
#include "util.h"

#include <assert.h>
#include <jansson.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/queue.h>

/* The customer is not indexed, so a query reads the first ?2 orders whether it asks for one
 * customer or for a hundred. ?1 is a JSON array of customers, and ?3 is how many customers there
 * are. */
static const char query[] = "SELECT 1 + id % ?3 AS customer, sum(quantity * cents) FROM orders"
                            " WHERE id <= ?2 AND customer IN (SELECT value FROM json_each(?1))"
                            " GROUP BY customer";

enum { FEWEST_ORDERS = 500, FIRST_ORDERS = 10000 };

struct session {
    struct one_core *database;
    sqlite3_stmt *statement;
    int64_t deadline;
    pthread_cond_t turn;        /* signalled when it becomes the first in the line */
    TAILQ_ENTRY(session) place; /* in the line or among the idle ones */
};

struct one_core {
    int keys, orders;
    int64_t start;
    struct session sessions[ONE_CORE_CONNECTIONS];

    pthread_mutex_t mutex;            /* guards the rest */
    TAILQ_HEAD(, session) line, idle; /* the first in the line has the core */
    struct record *record;
};

/* ---- Taking turns ---- */

/* Returns false if the deadline comes first. The session is still in the line in either case. */
static bool await_turn_locked(struct session *session)
{
    struct one_core *database = session->database;
    const struct timespec until = to_timespec(session->deadline);
    while (TAILQ_FIRST(&database->line) != session && now() < session->deadline)
        pthread_cond_timedwait(&session->turn, &database->mutex, &until);
    return now() < session->deadline;
}

static void leave_line_locked(struct session *session)
{
    struct one_core *database = session->database;
    bool had_core = TAILQ_FIRST(&database->line) == session;
    TAILQ_REMOVE(&database->line, session, place);
    if (had_core && !TAILQ_EMPTY(&database->line))
        pthread_cond_signal(&TAILQ_FIRST(&database->line)->turn);
}

/* SQLite calls this several times in each query, and stops the query if it returns true. */
static int pass_core_on(void *context)
{
    struct session *session = context;
    struct one_core *database = session->database;
    pthread_mutex_lock(&database->mutex);
    leave_line_locked(session);
    TAILQ_INSERT_TAIL(&database->line, session, place);
    bool in_time = await_turn_locked(session);
    pthread_mutex_unlock(&database->mutex);
    return !in_time;
}

/* ---- Queries ---- */

static void bind_keys(sqlite3_stmt *statement, const uint32_t *keys, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer(keys[i]));
    char *text = json_array_size(list) == count ? json_dumps(list, JSON_COMPACT) : NULL;
    json_decref(list);
    if (!text)
        errx(EXIT_FAILURE, "out of memory");
    sqlite3_bind_text(statement, 1, text, -1, free);
}

static bool read_totals(struct session *session, const uint32_t *keys, int64_t *totals,
                        size_t count)
{
    const struct one_core *database = session->database;
    sqlite3_stmt *statement = session->statement;
    sqlite3 *connection = sqlite3_db_handle(statement);
    bind_keys(statement, keys, count);
    sqlite3_bind_int(statement, 2, database->orders);
    sqlite3_bind_int(statement, 3, database->keys);
    /* An order takes SQLite about ten steps, so this gives a query about five turns. */
    sqlite3_progress_handler(connection, 2 * database->orders, pass_core_on, session);

    memset(totals, 0, count * sizeof *totals); /* a customer without orders has no row */
    int status;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
        int64_t customer = sqlite3_column_int64(statement, 0);
        for (size_t i = 0; i < count; i++)
            if (keys[i] == customer)
                totals[i] = sqlite3_column_int64(statement, 1);
    }
    if (status != SQLITE_DONE && status != SQLITE_INTERRUPT)
        errx(EXIT_FAILURE, "the query failed: %s", sqlite3_errmsg(connection));
    sqlite3_reset(statement);
    return status == SQLITE_DONE;
}

bool one_core_query(struct one_core *database, const uint32_t *keys, int64_t *totals, size_t count,
                    int64_t deadline)
{
    pthread_mutex_lock(&database->mutex);
    struct session *session = TAILQ_FIRST(&database->idle);
    assert(session);
    TAILQ_REMOVE(&database->idle, session, place);
    TAILQ_INSERT_TAIL(&database->line, session, place);
    session->deadline = deadline;
    record_event(database->record,
                 (struct event){now() - database->start, keys[0], QUERY_BEGUN, 0});
    bool in_time = await_turn_locked(session);
    pthread_mutex_unlock(&database->mutex);

    int64_t used = read_clock(CLOCK_THREAD_CPUTIME_ID);
    bool answered = in_time && read_totals(session, keys, totals, count);
    oneflight_duration busy = read_clock(CLOCK_THREAD_CPUTIME_ID) - used;

    pthread_mutex_lock(&database->mutex);
    record_event(database->record, (struct event){now() - database->start, keys[0],
                                                  answered ? QUERY_ANSWERED : QUERY_FAILED, busy});
    int steps = sqlite3_stmt_status(session->statement, SQLITE_STMTSTATUS_VM_STEP, true);
    if (database->record)
        database->record->steps += steps;
    leave_line_locked(session);
    TAILQ_INSERT_HEAD(&database->idle, session, place);
    pthread_mutex_unlock(&database->mutex);
    return answered;
}

void one_core_log_to(struct one_core *database, struct record *record, int64_t start)
{
    pthread_mutex_lock(&database->mutex);
    database->record = record;
    database->start = start;
    pthread_mutex_unlock(&database->mutex);
}

/* ---- Opening and closing ---- */

/* Chooses how many orders a query reads. It goes by the processor time of the fastest of several
 * tries, which other programs hardly disturb. */
static void size_query(struct one_core *database)
{
    database->orders = FIRST_ORDERS;
    oneflight_duration fastest = ONEFLIGHT_FOREVER;
    for (int try = 0; try < 10; try++) {
        int64_t total, used = read_clock(CLOCK_THREAD_CPUTIME_ID);
        one_core_query(database, &(uint32_t){1}, &total, 1, now() + ONEFLIGHT_HOUR);
        used = read_clock(CLOCK_THREAD_CPUTIME_ID) - used;
        fastest = used < fastest ? used : fastest;
    }
    double orders = (double)FIRST_ORDERS * ONE_CORE_QUERY_TIME / (double)fastest;
    database->orders = (int)fmin(fmax(orders, FEWEST_ORDERS), SAMPLE_ORDERS);
}

struct one_core *one_core_new(size_t keys)
{
    struct one_core *database = array_new(1, sizeof *database);
    database->keys = (int)keys;
    pthread_mutex_init(&database->mutex, NULL);
    TAILQ_INIT(&database->line);
    TAILQ_INIT(&database->idle);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);

    char *path = sample_file_new();
    for (size_t i = 0; i < ONE_CORE_CONNECTIONS; i++) {
        struct session *session = &database->sessions[i];
        sqlite3 *connection = connect_read_only(path, "the sample database");
        if (sqlite3_prepare_v2(connection, query, -1, &session->statement, NULL) != SQLITE_OK) {
            unlink(path);
            errx(EXIT_FAILURE, "the overload's query: %s", sqlite3_errmsg(connection));
        }
        session->database = database;
        pthread_cond_init(&session->turn, &monotonic);
        TAILQ_INSERT_TAIL(&database->idle, session, place);
    }
    unlink(path);
    free(path);
    pthread_condattr_destroy(&monotonic);
    size_query(database);
    return database;
}

void one_core_free(struct one_core *database)
{
    for (size_t i = 0; i < ONE_CORE_CONNECTIONS; i++) {
        disconnect(database->sessions[i].statement);
        pthread_cond_destroy(&database->sessions[i].turn);
    }
    pthread_mutex_destroy(&database->mutex);
    free(database);
}
