/*
 * Sends the overload's requests as async gets, on schedule. A pool of threads that wait for their
 * gets would itself limit the queries at once, and so hide what the scenario is there to show.
 */
#include "overload.h"

#include "pace.h"
#include "schedule.h"
#include "util.h"

#include <string.h>

/* Each value lives for a random share of this. With 1,000 keys, the reloads of a calm day take
 * about a tenth of the database's time. */
#define LONGEST_TTL (20 * ONEFLIGHT_SECOND)

/* ---- Loading ---- */

static void load_totals(oneflight_load *const *loads, size_t count, void *database)
{
    uint32_t keys[OVERLOAD_BATCH_SIZE];
    int64_t totals[OVERLOAD_BATCH_SIZE];
    oneflight_duration time_left = 0;
    for (size_t i = 0; i < count; i++) {
        memcpy(&keys[i], oneflight_load_key(loads[i], NULL), sizeof *keys);
        oneflight_duration left = oneflight_load_time_left(loads[i]);
        time_left = left > time_left ? left : time_left;
    }
    bool answered = one_core_query(database, keys, totals, count, now() + time_left);
    for (size_t i = 0; i < count; i++)
        oneflight_load_finish(loads[i],
                              answered ? oneflight_load_set(loads[i], &totals[i], sizeof *totals)
                                       : oneflight_load_fail(loads[i], 0, "the query timed out"));
}

static oneflight_status load_total(oneflight_load *load, void *database)
{
    load_totals(&load, 1, database);
    return ONEFLIGHT_PENDING; /* which a loader returns if oneflight_load_finish has the outcome */
}

static oneflight_cache *warm_cache_new(struct one_core *database, oneflight_origin *origin,
                                       bool merges, size_t key_count)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = load_total;
    options.batch_loader = load_totals;
    options.loader_context = database;
    options.default_ttl = LONGEST_TTL;
    options.ttl_jitter = 1;
    options.load_timeout = OVERLOAD_TIMEOUT;
    options.max_loader_threads = ONE_CORE_CONNECTIONS;
    options.origin = origin;
    options.max_batch_size = merges ? OVERLOAD_BATCH_SIZE : 0;
    oneflight_cache *cache = cache_new(&options);

    /* The values are set and not loaded, so the origin has only the calm start to learn from. */
    uint32_t *keys = array_new(key_count, sizeof *keys);
    int64_t *totals = array_new(key_count, sizeof *totals);
    for (uint32_t i = 0; i < key_count; i++)
        keys[i] = HOT_KEY + 1 + i;
    one_core_log_to(database, NULL, 0);
    one_core_query(database, keys, totals, key_count, now() + ONEFLIGHT_HOUR);
    for (size_t i = 0; i < key_count; i++)
        oneflight_set(cache, &keys[i], sizeof *keys, &totals[i], sizeof *totals, 0);
    free(totals);
    free(keys);
    return cache;
}

/* ---- Requests ---- */

struct get {
    struct request *request;
    int64_t due;
};

static void on_result(oneflight_result *result, void *context)
{
    const struct get *get = context;
    get->request->latency = now() - get->due;
    get->request->outcome = result->status == ONEFLIGHT_OK ? REQUEST_SERVED : REQUEST_FAILED;
    oneflight_release(result);
}

static void start_get(oneflight_cache *cache, struct get *get)
{
    const uint32_t *key = &get->request->key;
    oneflight_request request = oneflight_request_for(key, sizeof *key);
    oneflight_result result;
    if (oneflight_get_async(cache, &request, &result, on_result, get) != ONEFLIGHT_PENDING)
        on_result(&result, get);
}

struct record *overload_run(struct one_core *database, enum protection protection, size_t keys,
                            const struct settings *settings, const char *label)
{
    oneflight_origin *origin = NULL;
    if (protection != PROTECTION_NONE && oneflight_origin_new(NULL, &origin) != ONEFLIGHT_OK)
        errx(EXIT_FAILURE, "out of memory");
    oneflight_cache *cache =
        warm_cache_new(database, origin, protection == PROTECTION_MERGING, keys);
    struct record *record = record_new(TROUBLE_OVERLOAD, keys, settings, SEED);
    size_t count = record->request_count;
    record->cleared_at = count / OVERLOAD_CALM_PART;
    struct get *gets = array_new(count, sizeof *gets);

    bool shows_progress = isatty(STDERR_FILENO);
    int64_t start = now();
    one_core_log_to(database, record, start);
    for (size_t i = 0; i < count; i++) {
        gets[i] = (struct get){&record->requests[i], start + due_after(settings, i)};
        sleep_until(gets[i].due);
        if (i == record->cleared_at)
            oneflight_clear(cache);
        start_get(cache, &gets[i]);
        if (shows_progress && i % (count / 100 + 1) == 0)
            progress_show(label, i, count, now() - gets[i].due);
    }
    if (shows_progress)
        progress_erase();

    await_loads(cache);
    oneflight_free(cache);
    oneflight_origin_free(origin);
    record->elapsed = now() - start;
    free(gets);
    return record;
}
