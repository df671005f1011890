/* Counts the figures of a run from its requests and from the database's log. */
#include "figures.h"

#include "util.h"

#include <math.h>

static void raise_to(int64_t *most, int64_t value)
{
    if (value > *most)
        *most = value;
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_duration(const void *a, const void *b)
{
    return compare(*(const oneflight_duration *)a, *(const oneflight_duration *)b);
}

static int by_key_and_time(const void *left, const void *right)
{
    const struct event *a = left, *b = right;
    return a->key != b->key ? compare(a->key, b->key) : compare(a->time, b->time);
}

/* This is the nearest-rank method. */
static oneflight_duration percentile(const oneflight_duration *sorted, size_t count,
                                     uint64_t per_mille)
{
    return sorted[(count * per_mille + 999) / 1000 - 1];
}

static void count_requests(struct figures *figures, const struct record *record)
{
    size_t count = record->request_count;
    oneflight_duration *latencies = array_new(count, sizeof *latencies);
    for (size_t i = 0; i < count; i++) {
        const struct request *request = &record->requests[i];
        latencies[i] = request->latency;
        figures->value[FAILED_REQUESTS] += request->outcome == REQUEST_FAILED;
        figures->value[ABANDONED_REQUESTS] += request->outcome == REQUEST_ABANDONED;
        figures->value[QUEUED_REQUESTS] += request->queued;
        figures->value[HOT_REQUESTS_WAITED] += request->key == HOT_KEY && request->waited;
    }
    qsort(latencies, count, sizeof *latencies, by_duration);
    figures->value[REQUESTS] = (int64_t)count;
    figures->value[P50] = percentile(latencies, count, 500);
    figures->value[P99] = percentile(latencies, count, 990);
    figures->value[P999] = percentile(latencies, count, 999);
    free(latencies);
}

/* Requests fall due at even steps over the span, so the index of one tells its time. A run has not
 * recovered if requests still fail in its last tenth. */
static void count_failures(struct figures *figures, const struct record *record,
                           oneflight_duration span)
{
    size_t count = record->request_count, recovered_at = record->cleared_at;
    int64_t due[SLICES] = {0}, failed[SLICES] = {0};
    for (size_t i = 0; i < count; i++) {
        size_t slice = i * SLICES / count;
        due[slice]++;
        if (record->requests[i].outcome != REQUEST_SERVED) {
            failed[slice]++;
            recovered_at = i < record->cleared_at ? recovered_at : i + 1;
        }
    }
    for (int slice = 0; slice < SLICES; slice++)
        if (due[slice])
            figures->series[FAILED_PERCENT][slice] =
                (100 * failed[slice] + due[slice] - 1) / due[slice];
    double share = (double)(recovered_at - record->cleared_at) / (double)count;
    figures->value[RECOVERY] =
        10 * recovered_at > 9 * count ? NEVER : llround(share * (double)span);
}

static bool is_attempt(const struct event *event)
{
    return event->kind == QUERY_BEGUN || event->kind == QUERY_REFUSED;
}

static void count_queries(struct figures *figures, const struct record *record,
                          oneflight_duration span)
{
    int64_t *hot_at_once = figures->series[HOT_QUERIES_AT_ONCE];
    int64_t *at_once = figures->series[QUERIES_AT_ONCE];
    int64_t running = 0, hot_running = 0, slice = 0;
    for (size_t i = 0; i < record->event_count; i++) {
        const struct event *event = &record->events[i];
        /* What is running carries over into the slices up to this event's. */
        while (slice < event->time * SLICES / span && ++slice < SLICES) {
            at_once[slice] = running;
            hot_at_once[slice] = hot_running;
        }
        int change = event->kind == QUERY_BEGUN ? 1 : event->kind == QUERY_REFUSED ? 0 : -1;
        running += change;
        hot_running += event->key == HOT_KEY ? change : 0;

        figures->value[QUERIES] += is_attempt(event);
        figures->value[HOT_QUERIES] += is_attempt(event) && event->key == HOT_KEY;
        figures->value[BUSY_TIME] += event->busy;
        raise_to(&figures->value[PEAK_QUERIES], running);
        if (slice < SLICES) {
            figures->series[QUERIES_BEGUN][slice] += is_attempt(event);
            figures->series[HOT_QUERIES_BEGUN][slice] += is_attempt(event) && event->key == HOT_KEY;
            raise_to(&at_once[slice], running);
            raise_to(&hot_at_once[slice], hot_running);
        }
    }
}

/*
 * The database cannot see an expiry, but it knows that none is due until `fresh_for` after the
 * first answer to the one before. Queries that begin before half of that time is up are put down to
 * the earlier expiry. That takes in the stragglers of a stampede, and it would expose a cache that
 * ran its queries one after the other but kept no value.
 */
static void count_expiries(struct figures *figures, const struct record *record,
                           oneflight_duration fresh_for)
{
    int64_t *counts = array_new((size_t)figures->value[HOT_QUERIES], sizeof *counts);
    size_t expiries = 0;
    oneflight_duration next_due = 0;
    for (size_t i = 0; i < record->event_count; i++) {
        const struct event *event = &record->events[i];
        if (event->key != HOT_KEY)
            continue;
        if (is_attempt(event)) {
            if (event->time >= next_due) {
                expiries++;
                next_due = ONEFLIGHT_FOREVER;
            }
            counts[expiries - 1]++;
        } else if (event->kind == QUERY_ANSWERED && next_due == ONEFLIGHT_FOREVER) {
            next_due = event->time + fresh_for / 2;
        }
    }
    figures->hot_queries_by_expiry = counts;
    figures->expiries = expiries;
}

/* This applies the rule of count_expiries to every key. */
static void count_duplicates(struct figures *figures, const struct record *record,
                             oneflight_duration fresh_for)
{
    int64_t last_key = 0;
    for (size_t i = 0; i < record->event_count; i++)
        raise_to(&last_key, record->events[i].key);
    struct {
        int running;
        oneflight_duration next_due;
    } *keys = array_new((size_t)last_key + 1, sizeof *keys);

    for (size_t i = 0; i < record->event_count; i++) {
        const struct event *event = &record->events[i];
        uint32_t key = event->key;
        if (event->kind == QUERY_BEGUN)
            figures->value[DUPLICATE_QUERIES] +=
                keys[key].running++ > 0 || event->time < keys[key].next_due;
        else if (event->kind != QUERY_REFUSED)
            keys[key].running--;
        if (event->kind == QUERY_ANSWERED)
            keys[key].next_due = event->time + fresh_for / 2;
    }
    free(keys);
}

/* The seconds cover the span, and any later second that has a query. */
static void count_seconds(struct figures *figures, const struct record *record,
                          oneflight_duration span)
{
    int64_t last = span - 1;
    for (size_t i = 0; i < record->event_count; i++)
        if (is_attempt(&record->events[i]))
            raise_to(&last, record->events[i].time);
    figures->seconds = (size_t)(last / ONEFLIGHT_SECOND) + 1;
    figures->queries_by_second = array_new(figures->seconds, sizeof *figures->queries_by_second);
    for (size_t i = 0; i < record->event_count; i++)
        if (is_attempt(&record->events[i]))
            figures->queries_by_second[record->events[i].time / ONEFLIGHT_SECOND]++;
}

/* The window slides, so that no burst hides by straddling two fixed ones. */
static void count_outage_attempts(struct figures *figures, const struct record *record,
                                  oneflight_duration window)
{
    struct event *refused = array_new(record->event_count, sizeof *refused);
    size_t count = 0;
    for (size_t i = 0; i < record->event_count; i++)
        if (record->events[i].kind == QUERY_REFUSED)
            refused[count++] = record->events[i];
    qsort(refused, count, sizeof *refused, by_key_and_time);

    for (size_t first = 0, last = 0; last < count; last++) {
        while (refused[first].key != refused[last].key ||
               refused[last].time - refused[first].time >= window)
            first++;
        raise_to(&figures->value[MOST_ATTEMPTS], (int64_t)(last - first + 1));
    }
    figures->value[OUTAGE_ATTEMPTS] = (int64_t)count;
    free(refused);
}

struct figures *figures_new(const struct record *record, struct yardsticks yardsticks)
{
    struct figures *figures = array_new(1, sizeof *figures);
    count_requests(figures, record);
    count_failures(figures, record, yardsticks.span);
    count_queries(figures, record, yardsticks.span);
    count_expiries(figures, record, yardsticks.fresh_for);
    count_duplicates(figures, record, yardsticks.fresh_for);
    count_seconds(figures, record, yardsticks.span);
    figures->value[RESTORED] = (int64_t)record->restored;
    figures->value[STEPS] = record->steps;
    figures->value[ELAPSED] = record->elapsed;
    count_outage_attempts(figures, record, yardsticks.error_ttl);
    return figures;
}

void figures_free(struct figures *figures)
{
    free(figures->hot_queries_by_expiry);
    free(figures->queries_by_second);
    free(figures);
}
