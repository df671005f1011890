/* Sets up the cache and its origin, loads rows for it, and writes rows past it. */
#include "rows.h"

#include "common/deadline.h"

#include <err.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#ifdef WITH_REDIS
#include <oneflight/redis.h>
#endif

static const char CREATE[] =
    "CREATE TABLE IF NOT EXISTS items (tenant text NOT NULL,"
    " name text NOT NULL, value text NOT NULL, PRIMARY KEY (tenant, name))";

#define INSERT                                                                                     \
    "INSERT INTO items (tenant, name, value) VALUES ($1, $2, $3) ON CONFLICT (tenant, name)"
#define ROW "WHERE tenant = $1 AND name = $2"

/* A conditional statement returns a row if its condition held. */
static const struct write_statements {
    const char *always, *if_exists, *if_missing;
} PUT = {INSERT " DO UPDATE SET value = excluded.value",
         "UPDATE items SET value = $3 " ROW " RETURNING 1", INSERT " DO NOTHING RETURNING 1"},
  DELETE = {"DELETE FROM items " ROW, "DELETE FROM items " ROW " RETURNING 1",
            "SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM items " ROW ")"};

/* For `one`, $3 is the digest of the old value. For `many`, $1 is a JSON array of [tenant, name,
 * digest], and each row found comes with its index in that array. The keys are thus a parameter,
 * and the text of the query is the same for any keys. */
struct selects {
    const char *one, *many;
};

/* clang-format off */
static const struct selects SQLITE_SELECTS = {
    "SELECT " VALUE_IF_CHANGED(SQLITE_DIGEST, "$3") " FROM items " ROW,
    "SELECT wanted.key, " VALUE_IF_CHANGED(SQLITE_DIGEST, "json_extract(wanted.value, '$[2]')")
    " FROM json_each($1) AS wanted CROSS JOIN items"
    " ON tenant = json_extract(wanted.value, '$[0]') AND name = json_extract(wanted.value, '$[1]')",
};
static const struct selects POSTGRES_SELECTS = {
    "SELECT " VALUE_IF_CHANGED(POSTGRES_DIGEST, "$3") " FROM items " ROW,
    "SELECT n - 1, " VALUE_IF_CHANGED(POSTGRES_DIGEST, "id ->> 2")
    " FROM json_array_elements($1) WITH ORDINALITY AS wanted (id, n)"
    " JOIN items ON tenant = id ->> 0 AND name = id ->> 1",
};
/* clang-format on */

/* ---- Loading ---- */

struct fetch {
    oneflight_load *load;
    oneflight_status status; /* NOT_FOUND until its row arrives */
};

static void set_value(const char *const *columns, void *context)
{
    struct fetch *fetch = context;
    fetch->status = revalidation_answer(fetch->load, columns[0]);
}

static oneflight_status load_row(oneflight_load *load, void *context)
{
    struct rows *rows = context;
    const struct row_id *id = oneflight_load_input(load, NULL);
    struct fetch fetch = {load, ONEFLIGHT_NOT_FOUND};
    struct digest known = revalidation_begin(rows->revalidations, load);
    const struct statement select = {
        rows->selects->one, {id->tenant, id->name, known.text}, set_value, &fetch};
    struct attempt attempt = {.deadline = deadline_after(oneflight_load_time_left(load))};
    bool ok = database_run(rows->database, &select, 1, &attempt);
    revalidation_end(rows->revalidations, load);
    if (ok)
        return fetch.status;
    warnx("load failed: %s", attempt.error);
    return oneflight_load_fail(load, 0, attempt.error);
}

static void set_value_by_index(const char *const *columns, void *context)
{
    struct fetch *fetches = context;
    set_value(columns + 1, &fetches[strtoul(columns[0], NULL, 10)]);
}

/* Returns the ids and digests of the loads as JSON, or NULL without memory. */
static char *id_list_new(struct rows *rows, oneflight_load *const *loads, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        const struct row_id *id = oneflight_load_input(loads[i], NULL);
        struct digest known = revalidation_begin(rows->revalidations, loads[i]);
        json_array_append_new(list, json_pack("[sss]", id->tenant, id->name, known.text));
    }
    char *text = json_array_size(list) == count ? json_dumps(list, JSON_COMPACT) : NULL;
    json_decref(list);
    return text;
}

/* Loads the rows of any number of requests with one query, which may take until the last of their
 * deadlines. Every load has to be finished, whatever goes wrong. */
static void load_rows(oneflight_load *const *loads, size_t count, void *context)
{
    /* On a calm day most calls have one row, and the database plans the simple query faster. */
    if (count == 1) {
        oneflight_load_finish(loads[0], load_row(loads[0], context));
        return;
    }
    struct rows *rows = context;
    struct fetch *fetches = calloc(count, sizeof *fetches);
    char *ids = id_list_new(rows, loads, count);
    struct attempt attempt = {.error = "out of memory"};
    bool ok = fetches && ids;
    if (ok) {
        for (size_t i = 0; i < count; i++) {
            fetches[i] = (struct fetch){loads[i], ONEFLIGHT_NOT_FOUND};
            int64_t deadline = deadline_after(oneflight_load_time_left(loads[i]));
            if (deadline > attempt.deadline)
                attempt.deadline = deadline;
        }
        const struct statement select = {rows->selects->many, {ids}, set_value_by_index, fetches};
        ok = database_run(rows->database, &select, 1, &attempt);
    }
    if (!ok)
        warnx("batch load failed: %s", attempt.error);
    for (size_t i = 0; i < count; i++) {
        revalidation_end(rows->revalidations, loads[i]);
        oneflight_load_finish(loads[i], ok ? fetches[i].status
                                           : oneflight_load_fail(loads[i], 0, attempt.error));
    }
    free(ids);
    free(fetches);
}

/* ---- One cache, or one for a fleet: this section is all that Redis changes ---- */

#ifdef WITH_REDIS
static oneflight_duration clamp(oneflight_duration value, oneflight_duration least,
                                oneflight_duration most)
{
    if (value < least)
        return least;
    return value < most ? value : most;
}
#endif

static bool open_cache(struct rows *rows, const oneflight_options *options, const char *redis)
{
    if (redis) {
#ifdef WITH_REDIS
        oneflight_redis_options shared = ONEFLIGHT_REDIS_OPTIONS_INIT;
        shared.url = redis;
        shared.prefix = "rows";
        /* A load must have time left after waiting for a silent Redis or a silent server. */
        shared.timeout = clamp(options->load_timeout / 4, ONEFLIGHT_MILLISECOND, shared.timeout);
        shared.lease = clamp(options->load_timeout / 3, 100 * ONEFLIGHT_MILLISECOND, shared.lease);
        if (oneflight_redis_new(&shared, options, &rows->tier) == ONEFLIGHT_OK)
            rows->cache = oneflight_redis_cache(rows->tier);
        else
            warnx("--redis: %s", oneflight_redis_error());
#else
        warnx("--redis: this server was built without hiredis");
#endif
        return rows->cache != NULL;
    }
    oneflight_status status = oneflight_new(options, &rows->cache);
    if (status != ONEFLIGHT_OK)
        warnx("cannot make the cache: %s", oneflight_strerror(status));
    return status == ONEFLIGHT_OK;
}

static bool invalidate(struct rows *rows, const struct row_key *key)
{
#ifdef WITH_REDIS
    if (rows->tier) {
        bool sent = oneflight_redis_invalidate(rows->tier, key->bytes, key->size) == ONEFLIGHT_OK;
        if (!sent)
            warnx("invalidation failed: %s", oneflight_redis_error());
        return sent;
    }
#endif
    return oneflight_invalidate(rows->cache, key->bytes, key->size) == ONEFLIGHT_OK;
}

static void close_cache(struct rows *rows)
{
#ifdef WITH_REDIS
    if (rows->tier) {
        oneflight_redis_free(rows->tier);
        return;
    }
#endif
    oneflight_free(rows->cache);
}

/* ---- Reading and writing ---- */

/* For --no-coalesce alone: the usual cache-aside code, in which each request that misses queries
 * the database and stores what it read. A key of its own keeps other requests from joining it. */
static void get_uncoalesced(struct rows *rows, const oneflight_request *request,
                            oneflight_result *result)
{
    if (oneflight_peek(rows->cache, request->key, request->key_size, result) == ONEFLIGHT_OK)
        return;
    uint_fast64_t own_key = rows->misses++;
    oneflight_request alone = *request;
    alone.key = &own_key;
    alone.key_size = sizeof own_key;
    alone.ttl = ONEFLIGHT_NO_CACHE;
    if (oneflight_get_with(rows->cache, &alone, result) == ONEFLIGHT_OK)
        oneflight_set(rows->cache, request->key, request->key_size, result->data, result->size, 0);
}

void rows_get(struct rows *rows, const struct row_id *id, oneflight_duration timeout,
              oneflight_result *result)
{
    struct row_key key;
    oneflight_request request = row_request(id, &key, timeout);
    if (rows->coalesce)
        oneflight_get_with(rows->cache, &request, result);
    else
        get_uncoalesced(rows, &request, result);
}

void rows_get_many(struct rows *rows, const struct row_id *ids, size_t count,
                   oneflight_duration timeout, oneflight_result *results)
{
    struct row_key keys[MAX_BATCH];
    oneflight_request requests[MAX_BATCH];
    for (size_t i = 0; i < count; i++)
        requests[i] = row_request(&ids[i], &keys[i], timeout);
    oneflight_get_many(rows->cache, requests, count, results);
}

static void note_applied(const char *const *columns, void *write)
{
    (void)columns;
    ((struct row_write *)write)->applied = true;
}

oneflight_status rows_write(struct rows *rows, struct row_write *write, oneflight_duration timeout)
{
    const struct row_id *id = write->id;
    const struct preconditions *wanted = &write->wanted;
    write->applied = false;
    if (wanted->cannot_hold || (wanted->must_exist && wanted->must_be_missing))
        return ONEFLIGHT_OK;
    const struct write_statements *statements = write->value ? &PUT : &DELETE;
    const char *sql = statements->always;
    if (wanted->must_exist)
        sql = statements->if_exists;
    else if (wanted->must_be_missing)
        sql = statements->if_missing;
    else
        write->applied = true;

    /* The write needs a transaction. Without one, a write that timed out waiting for a lock would
     * still be committed later, after its invalidation. */
    const struct statement transaction[] = {
        {.sql = "BEGIN"},
        {sql, {id->tenant, id->name, write->value}, note_applied, write},
        {.sql = "COMMIT"},
    };
    struct attempt attempt = {.deadline = deadline_after(timeout)};
    oneflight_status status = ONEFLIGHT_OK;
    if (!database_run(rows->database, transaction, 3, &attempt)) {
        status = milliseconds_until(attempt.deadline) ? ONEFLIGHT_ELOAD : ONEFLIGHT_ETIMEDOUT;
        warnx("write failed: %s", attempt.error);
    }

    /* The invalidation follows the commit, so that a load which read the old row is beaten and any
     * later one reads the new row. Setting the value instead would let two writers store theirs in
     * the wrong order. A failure invalidates too, since only the answer to COMMIT may be lost. */
    struct row_key key;
    row_key_init(&key, id);
    write->everywhere = invalidate(rows, &key);
    return status;
}

/* ---- Opening and closing ---- */

static bool open_database(struct rows *rows, const char *sqlite)
{
    const struct settings *settings = rows->settings;
    struct database_address address = {&postgres_driver, settings->postgres,
                                       settings_session_options(settings)};
    rows->selects = &POSTGRES_SELECTS;
    if (!settings->postgres) {
        address.driver = &sqlite_driver;
        address.location = sqlite ? sqlite : "rows.db";
        rows->selects = &SQLITE_SELECTS;
    }
    rows->database = database_new(&address, (size_t)settings->connections);
    struct attempt attempt = {deadline_after(10 * ONEFLIGHT_SECOND), "out of memory"};
    if (rows->database &&
        database_run(rows->database, &(struct statement){.sql = CREATE}, 1, &attempt))
        return true;
    /* The URL is not printed, because it may hold a password. */
    warnx("cannot open %s: %s", settings->postgres ? "the database" : address.location,
          attempt.error);
    return false;
}

bool rows_open(struct rows *rows, const struct settings *settings,
               const struct rows_options *options)
{
    rows->settings = settings;
    rows->coalesce = !options->no_coalesce;
    if (!open_database(rows, options->sqlite))
        return false;
    rows->revalidations = revalidations_new(settings_longest_wait(settings));
    rows->origin = settings_origin_new(settings);
    if (!rows->revalidations || !rows->origin) {
        warnx("out of memory");
        return false;
    }

    oneflight_options cache = settings_cache_options(settings);
    cache.loader = load_row;
    cache.batch_loader = load_rows;
    /* A load can outlast its request, so the context is what outlasts the cache. What belongs to
     * one request goes in its input, which the cache copies. */
    cache.loader_context = rows;
    if (rows->coalesce)
        cache.origin = rows->origin;
    /* Loads that wait for the origin then share a query, whichever requests have led them. */
    if (rows->coalesce && !options->no_merge)
        cache.max_batch_size = MAX_BATCH;
    if (options->max_loads != NO_LIMIT)
        cache.max_loads = (size_t)options->max_loads;
    return open_cache(rows, &cache, options->redis);
}

/* The cache is freed first, because until then it uses the origin and the database. */
void rows_close(struct rows *rows)
{
    close_cache(rows);
    oneflight_origin_free(rows->origin);
    revalidations_free(rows->revalidations);
    database_free(rows->database);
}
