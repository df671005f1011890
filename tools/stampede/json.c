/* Prints the settings and the figures of all runs as JSON. */
#include "report.h"
#include "util.h"

#include <jansson.h>

static const char *const figure_names[FIGURE_COUNT] = {
    [REQUESTS] = "requests",
    [FAILED_REQUESTS] = "failed_requests",
    [ABANDONED_REQUESTS] = "abandoned_requests",
    [HOT_REQUESTS_WAITED] = "hot_requests_waited",
    [QUEUED_REQUESTS] = "queued_requests",
    [QUERIES] = "queries",
    [HOT_QUERIES] = "hot_queries",
    [DUPLICATE_QUERIES] = "duplicate_queries",
    [PEAK_QUERIES] = "peak_concurrent_queries",
    [OUTAGE_ATTEMPTS] = "outage_attempts",
    [MOST_ATTEMPTS] = "most_attempts_per_key_per_error_ttl",
    [RESTORED] = "restored_values",
    [STEPS] = "sqlite_steps",
    [P50] = "p50_ms",
    [P99] = "p99_ms",
    [P999] = "p999_ms",
    [BUSY_TIME] = "busy_ms",
    [ELAPSED] = "elapsed_ms",
    [RECOVERY] = "recovery_ms",
};

static bool applies(int figure, enum trouble trouble)
{
    if (figure == HOT_REQUESTS_WAITED || figure == DUPLICATE_QUERIES)
        return trouble == TROUBLE_STAMPEDE;
    if (figure == RECOVERY)
        return trouble == TROUBLE_OVERLOAD;
    if (figure == RESTORED)
        return trouble == TROUBLE_RESTART;
    return trouble == TROUBLE_OUTAGE || (figure != OUTAGE_ATTEMPTS && figure != MOST_ATTEMPTS);
}

static json_t *value_new(int figure, int64_t value)
{
    if (figure == RECOVERY && value == NEVER)
        return json_null();
    return figure >= P50 ? json_real(to_milliseconds(value)) : json_integer(value);
}

static json_t *counts_new(const int64_t *counts, size_t length)
{
    json_t *array = json_array();
    for (size_t i = 0; i < length; i++)
        json_array_append_new(array, json_integer(counts[i]));
    return array;
}

static json_t *run_new(const struct comparison *comparison, int run,
                       const struct settings *settings)
{
    const struct scenario *scenario = &scenarios[comparison->trouble];
    const struct figures *figures = comparison->runs[run];
    json_t *object =
        json_pack("{ss ss sI}", "name", scenario->run_names[run], "scenario", scenario->name,
                  "keys", (json_int_t)scenario_keys(comparison->trouble, settings));
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        int64_t value = figures->value[figure];
        if (applies(figure, comparison->trouble))
            json_object_set_new(object, figure_names[figure], value_new(figure, value));
    }
    json_object_set_new(object, "queries_by_second",
                        counts_new(figures->queries_by_second, figures->seconds));
    if (comparison->trouble == TROUBLE_STAMPEDE)
        json_object_set_new(object, "hot_queries_by_expiry",
                            counts_new(figures->hot_queries_by_expiry, figures->expiries));
    return object;
}

void json_print(struct comparison *const *comparisons, size_t count,
                const struct settings *settings, struct probe probe)
{
    json_t *runs = json_array();
    for (size_t i = 0; i < count; i++)
        for (int run = 0; run < RUN_COUNT; run++)
            json_array_append_new(runs, run_new(comparisons[i], run, settings));

    json_t *used = json_pack("{si si sf sf sf sf sf si sf}", "rate", settings->rate, "threads",
                             settings->threads, "hot_share", settings->hot_share, "ttl",
                             settings->ttl, "duration", settings->duration, "refresh_ahead",
                             settings->refresh_ahead, "error_ttl", settings->error_ttl, "max_loads",
                             settings->max_loads, "capacity", settings->capacity);
    json_t *report = json_pack("{so sf so}", "settings", used, "hot_query_ms",
                               to_milliseconds(probe.hot), "runs", runs);
    if (!report)
        errx(EXIT_FAILURE, "out of memory");
    json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    putchar('\n');
    json_decref(report);
}
