/* Runs the sample's query or the user's on a pool of SQLite connections, and logs each one. */
#include "database.h"

#include "connection.h"
#include "sample.h"
#include "util.h"

#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SPARE_CONNECTIONS = 8, /* refreshes run beside the request threads */
    STEPS_BETWEEN_DEADLINE_CHECKS = 10000,
    MAX_ANSWER_MIB = 16,
};

struct database {
    const struct settings *settings;
    const char *name;
    bool hot_key_is_integer, mixed_costs;
    long long hot_integer;
    int64_t start, deadline;

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t returned;
    sqlite3_stmt **idle; /* each on a connection of its own */
    size_t idle_count;
    struct record *record;
    enum outage_phase outage;
    char first_error[MESSAGE_SIZE];
};

static int past_deadline(void *context)
{
    const struct database *database = context;
    return now() >= database->deadline;
}

static sqlite3_stmt *prepare(sqlite3 *connection, const char *query)
{
    sqlite3_stmt *statement, *second;
    const char *rest;
    if (sqlite3_prepare_v2(connection, query, -1, &statement, &rest) != SQLITE_OK)
        errx(EXIT_FAILURE, "--query: %s", sqlite3_errmsg(connection));
    if (!statement)
        errx(EXIT_FAILURE, "--query is empty");
    if (sqlite3_prepare_v2(connection, rest, -1, &second, NULL) != SQLITE_OK || second)
        errx(EXIT_FAILURE, "--query must be one statement, but goes on with '%s'", rest);
    if (!sqlite3_stmt_readonly(statement) || sqlite3_column_count(statement) == 0)
        errx(EXIT_FAILURE, "--query must be a SELECT, because the database is opened read-only");
    if (query != sample_query && sqlite3_bind_parameter_count(statement) != 1)
        errx(EXIT_FAILURE,
             "--query must have one parameter for the key, not %d; write ?1 wherever the key goes",
             sqlite3_bind_parameter_count(statement));
    return statement;
}

/* The path is made absolute, so that SQLite cannot take it for a URI or for ":memory:". */
static char *user_path_new(const char *name)
{
    char *path = realpath(name, NULL);
    struct stat status;
    if (!path || stat(path, &status) != 0)
        err(EXIT_FAILURE, "%s", name);
    if (!S_ISREG(status.st_mode))
        errx(EXIT_FAILURE, "%s: not a regular file", name);
    return path;
}

/* A connection takes a descriptor or two, and the usual soft limit is 1,024. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* Only a number's own spelling counts, so that "007" stays text. */
static bool parse_integer(const char *text, long long *integer)
{
    char spelling[32];
    *integer = strtoll(text, NULL, 10);
    snprintf(spelling, sizeof spelling, "%lld", *integer);
    return strcmp(spelling, text) == 0;
}

struct database *database_new(const struct settings *settings)
{
    /* SQLite's memory statistics would put all the connections behind one mutex. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    allow_many_files();

    struct database *database = array_new(1, sizeof *database);
    database->settings = settings;
    database->hot_key_is_integer = parse_integer(settings->hot_key, &database->hot_integer);
    database->deadline = ONEFLIGHT_FOREVER;
    pthread_mutex_init(&database->mutex, NULL);
    pthread_cond_init(&database->returned, NULL);

    bool sample = !settings->database;
    char *path = sample ? sample_file_new() : user_path_new(settings->database);
    database->name = sample ? "the sample database" : settings->database;
    database->idle_count = (size_t)settings->threads + SPARE_CONNECTIONS;
    database->idle = array_new(database->idle_count, sizeof *database->idle);
    for (size_t i = 0; i < database->idle_count; i++) {
        sqlite3 *connection = connect_read_only(path, database->name);
        sqlite3_progress_handler(connection, STEPS_BETWEEN_DEADLINE_CHECKS, past_deadline,
                                 database);
        database->idle[i] = prepare(connection, sample ? sample_query : settings->query);
    }
    if (sample)
        unlink(path); /* now, so that an interrupted run leaves nothing behind */
    free(path);
    return database;
}

void database_free(struct database *database)
{
    for (size_t i = 0; i < database->idle_count; i++)
        disconnect(database->idle[i]);
    pthread_cond_destroy(&database->returned);
    pthread_mutex_destroy(&database->mutex);
    free(database->idle);
    free(database);
}

void database_reset(struct database *database, struct record *record, int64_t start,
                    int64_t deadline)
{
    database->record = record;
    database->start = start;
    database->deadline = deadline;
    database->outage = OUTAGE_AHEAD;
    database->first_error[0] = '\0';
}

void database_mix_costs(struct database *database, bool mixed)
{
    database->mixed_costs = mixed;
}

void database_advance_outage(struct database *database, enum outage_phase phase)
{
    pthread_mutex_lock(&database->mutex);
    if (phase > database->outage)
        database->outage = phase;
    pthread_mutex_unlock(&database->mutex);
}

const char *database_first_error(const struct database *database)
{
    return database->first_error;
}

static void bind_key(const struct database *database, sqlite3_stmt *statement, uint32_t key)
{
    if (!database->settings->database)
        sqlite3_bind_int(statement, 2, sample_orders(key, database->mixed_costs));
    long long hot = database->hot_integer;
    if (key != HOT_KEY) {
        bool skips_hot = database->hot_key_is_integer && hot >= 1 && key >= hot;
        sqlite3_bind_int64(statement, 1, key + skips_hot);
    } else if (database->hot_key_is_integer) {
        sqlite3_bind_int64(statement, 1, hot);
    } else {
        sqlite3_bind_text(statement, 1, database->settings->hot_key, -1, SQLITE_STATIC);
    }
}

static int fetch_rows(sqlite3_stmt *statement, struct answer *answer)
{
    FILE *text = open_memstream(&answer->text, &answer->size);
    if (!text)
        errx(EXIT_FAILURE, "out of memory");
    int status;
    while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
        for (int column = 0; column < sqlite3_column_count(statement); column++) {
            const unsigned char *value = sqlite3_column_text(statement, column);
            if (value)
                fwrite(value, 1, (size_t)sqlite3_column_bytes(statement, column), text);
            fputc('\n', text);
        }
        if (ftell(text) > MAX_ANSWER_MIB << 20) {
            status = SQLITE_TOOBIG;
            break;
        }
    }
    if (fclose(text) != 0)
        errx(EXIT_FAILURE, "out of memory");
    if (status == SQLITE_TOOBIG)
        snprintf(answer->error, sizeof answer->error, "its rows exceed %d MiB", MAX_ANSWER_MIB);
    else if (status != SQLITE_DONE)
        snprintf(answer->error, sizeof answer->error, "%s",
                 sqlite3_errmsg(sqlite3_db_handle(statement)));
    sqlite3_reset(statement);
    return status;
}

static void log_locked(struct database *database, uint32_t key, enum event_kind kind,
                       oneflight_duration busy)
{
    record_event(database->record, (struct event){now() - database->start, key, kind, busy});
}

/* Returns NULL during an outage and after the deadline. */
static sqlite3_stmt *begin_query(struct database *database, uint32_t key)
{
    sqlite3_stmt *statement = NULL;
    pthread_mutex_lock(&database->mutex);
    while (database->idle_count == 0)
        pthread_cond_wait(&database->returned, &database->mutex);
    if (!past_deadline(database)) {
        if (database->outage != OUTAGE_NOW)
            statement = database->idle[--database->idle_count];
        log_locked(database, key, statement ? QUERY_BEGUN : QUERY_REFUSED, 0);
    }
    if (!statement)
        pthread_cond_signal(&database->returned); /* the connection is still there for another */
    pthread_mutex_unlock(&database->mutex);
    return statement;
}

bool database_query(struct database *database, uint32_t key, struct answer *answer)
{
    answer->text = NULL;
    sqlite3_stmt *statement = begin_query(database, key);
    if (!statement) {
        snprintf(answer->error, sizeof answer->error, "the database is down");
        return false;
    }
    bind_key(database, statement, key);
    int64_t used = read_clock(CLOCK_THREAD_CPUTIME_ID);
    int status = fetch_rows(statement, answer);
    oneflight_duration busy = read_clock(CLOCK_THREAD_CPUTIME_ID) - used;

    pthread_mutex_lock(&database->mutex);
    log_locked(database, key, status == SQLITE_DONE ? QUERY_ANSWERED : QUERY_FAILED, busy);
    int steps = sqlite3_stmt_status(statement, SQLITE_STMTSTATUS_VM_STEP, true);
    if (database->record)
        database->record->steps += steps;
    if (status != SQLITE_DONE && status != SQLITE_INTERRUPT && !database->first_error[0])
        memcpy(database->first_error, answer->error, sizeof answer->error);
    database->idle[database->idle_count++] = statement;
    pthread_cond_signal(&database->returned);
    pthread_mutex_unlock(&database->mutex);
    return status == SQLITE_DONE;
}

static oneflight_duration time_query(struct database *database, uint32_t key, bool *empty)
{
    double limit = database->settings->duration + database->settings->drain;
    int64_t start = now();
    database_reset(database, NULL, start, start + from_seconds(limit));
    struct answer answer;
    if (!database_query(database, key, &answer)) {
        if (past_deadline(database))
            errx(EXIT_FAILURE, "the query takes over %g s, a whole run; raise --duration", limit);
        errx(EXIT_FAILURE, "the query failed: %s", answer.error);
    }
    *empty = answer.size == 0;
    free(answer.text);
    return now() - start;
}

struct probe database_probe(struct database *database)
{
    struct probe probe;
    bool empty;
    oneflight_duration first = time_query(database, HOT_KEY, &empty); /* may have to read pages */
    probe.other = time_query(database, HOT_KEY + 1, &empty);
    probe.hot = time_query(database, HOT_KEY, &probe.hot_is_empty);
    if (first < probe.hot)
        probe.hot = first;
    return probe;
}
