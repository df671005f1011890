/* Writes the figures of caches in Prometheus text format. All numbers are printed as integers, so
 * no locale affects them. */
#include "cache/stats.h"

#include <iconv.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* All that the text says about one cache. A limit of 0 is none. */
struct figures {
    struct of_totals totals;
    uint64_t max_entries, max_bytes, max_loads, max_queued_loads, queued_loads;
    oneflight_origin_stats origin;
    size_t origin_number; /* the position of the first cache that has the same origin */
};

static const struct family {
    const char *name, *type;
    size_t offset;
    const char *help;
} families[] = {
#define FIGURE(field) offsetof(struct figures, field)
#define STAT(field) FIGURE(totals.stats.field)
    {"hits_total", "counter", STAT(hits), "Gets answered from the cache."},
    {"joins_total", "counter", STAT(joins), "Gets that shared a load under way."},
    {"leads_total", "counter", STAT(leads), "Gets that started a load."},
    {"not_found_total", "counter", STAT(not_found), "Loads that found no row."},
    {"load_errors_total", "counter", STAT(load_errors), "Loads that failed."},
    {"load_timeouts_total", "counter", STAT(load_timeouts), "Loads that ran past load_timeout."},
    {"caller_timeouts_total", "counter", STAT(caller_timeouts), "Gets ended by their timeout."},
    {"caller_cancels_total", "counter", STAT(caller_cancels), "Gets ended by their token."},
    {"expirations_total", "counter", STAT(expirations), "Entries removed after their expiry."},
    {"evictions_total", "counter", STAT(evictions), "Entries removed to make room."},
    {"stale_hits_total", "counter", STAT(stale_hits), "Gets answered with an expired value."},
    {"refreshes_total", "counter", STAT(refreshes), "Background loads started."},
    {"rejected_total", "counter", STAT(rejected), "Gets refused at a limit on loads or waiters."},
    {"not_present_total", "counter", STAT(not_present),
     "Calls of get_if_present that found no value."},
    {"failed_gets_total", "counter", STAT(failed_gets),
     "Gets that failed, also from a remembered failure."},
    {"entries", "gauge", STAT(entries), "Entries stored."},
    {"stored_bytes", "gauge", STAT(bytes), "What the stored entries count toward max_bytes."},
    {"unfinished_loads", "gauge", STAT(unfinished), "Loads queued or running."},
    {"queued_loads", "gauge", FIGURE(queued_loads), "Loads waiting to start."},
    {"too_large_total", "counter", FIGURE(totals.counts[OF_TOO_LARGE]),
     "Values not stored because they exceed max_bytes."},
    {"max_entries", "gauge", FIGURE(max_entries), "The limit on entries, or 0."},
    {"max_bytes", "gauge", FIGURE(max_bytes), "The limit on bytes, or 0."},
    {"max_loads", "gauge", FIGURE(max_loads), "The limit on running loads, or 0."},
    {"max_queued_loads", "gauge", FIGURE(max_queued_loads), "The limit on queued loads, or 0."},
};

static const struct family origin_families[] = {
    {"origin_limit", "gauge", FIGURE(origin.limit), "Calls that the origin may have at once."},
    {"origin_running", "gauge", FIGURE(origin.running), "Calls that are running."},
    {"origin_queued", "gauge", FIGURE(origin.queued), "Loads waiting for the origin."},
    {"origin_down", "gauge", FIGURE(origin.down), "1 while the origin counts as down."},
    {"origin_calls_total", "counter", FIGURE(origin.calls), "Calls of loaders and batch loaders."},
    {"origin_keys_total", "counter", FIGURE(origin.keys), "Keys in those calls."},
    {"origin_failed_calls_total", "counter", FIGURE(origin.failed_calls), "Calls that failed."},
    {"origin_shed_total", "counter", FIGURE(origin.shed), "Loads not started for lack of time."},
#undef STAT
#undef FIGURE
};

static uint64_t limit_or_zero(size_t limit)
{
    return limit == SIZE_MAX ? 0 : limit;
}

static oneflight_origin *origin_of(const oneflight_named_cache *named)
{
    return named->cache->store.options.origin;
}

/* An origin is read once, so that all its caches show the same figures. */
static void take_figures(const oneflight_named_cache *caches, struct figures *all, size_t index)
{
    oneflight_cache *cache = caches[index].cache;
    struct of_store *store = &cache->store;
    struct figures *figures = &all[index];
    of_totals_take(cache, &figures->totals);
    figures->max_entries = limit_or_zero(atomic_load(&store->max_entries));
    figures->max_bytes = limit_or_zero(atomic_load(&store->max_bytes));
    figures->max_loads = store->options.max_loads;
    figures->max_queued_loads = store->options.max_queued_loads;
    figures->queued_loads = of_line_count_queued(&cache->loads.line);
    if (!store->options.origin)
        return;
    size_t first = 0;
    while (origin_of(&caches[first]) != store->options.origin)
        first++;
    figures->origin_number = first;
    if (first == index)
        of_origin_read_stats(store->options.origin, &figures->origin);
    else
        figures->origin = all[first].origin;
}

static uint64_t value_of(const struct figures *figures, const struct family *family)
{
    uint64_t value;
    memcpy(&value, (const char *)figures + family->offset, sizeof value);
    return value;
}

/* The length goes on growing when the buffer is full, so the caller learns what it would take. */
struct text {
    char *buffer;
    size_t capacity, length;
};

__attribute__((format(printf, 2, 3))) static void add(struct text *text, const char *format, ...)
{
    size_t room = text->length < text->capacity ? text->capacity - text->length : 0;
    va_list arguments;
    va_start(arguments, format);
    int added = vsnprintf(room ? text->buffer + text->length : NULL, room, format, arguments);
    va_end(arguments);
    text->length += added > 0 ? (size_t)added : 0;
}

/* Writes a sample up to the end of its `cache` label. */
static void open_sample(struct text *text, const char *metric, const char *cache_name)
{
    add(text, "oneflight_%s{cache=\"", metric);
    for (const char *rest = cache_name; *rest;) {
        size_t plain = strcspn(rest, "\\\"\n");
        add(text, "%.*s", (int)plain, rest);
        rest += plain;
        if (*rest) {
            add(text, "\\%c", *rest == '\n' ? 'n' : *rest);
            rest++;
        }
    }
    add(text, "\"");
}

static void add_count(struct text *text, const char *metric, const char *cache_name, uint64_t count)
{
    open_sample(text, metric, cache_name);
    add(text, "} %" PRIu64 "\n", count);
}

/* Trailing zeros are left out, because Prometheus 2 compares `le` labels as text. */
static void add_seconds(struct text *text, uint64_t microseconds)
{
    add(text, "%" PRIu64, microseconds / 1000000);
    uint64_t fraction = microseconds % 1000000;
    int digits = 6;
    for (; fraction && fraction % 10 == 0; digits--)
        fraction /= 10;
    if (fraction)
        add(text, ".%0*" PRIu64, digits, fraction);
}

static void add_time(struct text *text, const char *metric, const char *cache_name,
                     uint64_t microseconds)
{
    open_sample(text, metric, cache_name);
    add(text, "} ");
    add_seconds(text, microseconds);
    add(text, "\n");
}

static uint64_t count_loads(const uint64_t *counts)
{
    uint64_t loads = 0;
    for (int bucket = 0; bucket < OF_LOAD_BUCKETS; bucket++)
        loads += counts[OF_FIRST_LOAD_BUCKET + bucket];
    return loads;
}

/* Hits record nothing but their number, so each is taken to have saved a load of the mean length.
 */
static uint64_t microseconds_saved(const struct of_totals *totals)
{
    uint64_t loads = count_loads(totals->counts);
    double saved = loads ? (double)totals->counts[OF_LOADER_MICROSECONDS] / (double)loads *
                               (double)totals->stats.hits
                         : 0;
    return saved < 0x1p63 ? (uint64_t)saved : INT64_MAX;
}

static void add_histogram(struct text *text, const char *cache_name, const uint64_t *counts)
{
    uint64_t total = 0;
    for (int bucket = 0; bucket < OF_LOAD_BUCKETS; bucket++) {
        total += counts[OF_FIRST_LOAD_BUCKET + bucket];
        open_sample(text, "load_duration_seconds_bucket", cache_name);
        add(text, ",le=\"");
        if (bucket < OF_LOAD_BUCKETS - 1)
            add_seconds(text, (uint64_t)of_load_bucket_bound(bucket) / 1000);
        else
            add(text, "+Inf");
        add(text, "\"} %" PRIu64 "\n", total);
    }
    add_time(text, "load_duration_seconds_sum", cache_name, counts[OF_LOAD_MICROSECONDS]);
    add_count(text, "load_duration_seconds_count", cache_name, total);
}

static void add_heading(struct text *text, const char *metric, const char *type, const char *help)
{
    add(text, "# HELP oneflight_%s %s\n# TYPE oneflight_%s %s\n", metric, help, metric, type);
}

/* These families are left out altogether if no cache has an origin. */
static void add_origins(struct text *text, const oneflight_named_cache *caches,
                        const struct figures *figures, size_t count)
{
    for (size_t f = 0; f < sizeof origin_families / sizeof *origin_families; f++) {
        const struct family *family = &origin_families[f];
        for (size_t i = 0, samples = 0; i < count; i++) {
            if (!origin_of(&caches[i]))
                continue;
            if (!samples++)
                add_heading(text, family->name, family->type, family->help);
            open_sample(text, family->name, caches[i].name);
            add(text, ",origin=\"%zu\"} %" PRIu64 "\n", figures[i].origin_number,
                value_of(&figures[i], family));
        }
    }
}

static void add_all(struct text *text, const oneflight_named_cache *caches,
                    const struct figures *figures, size_t count)
{
    for (size_t f = 0; f < sizeof families / sizeof *families; f++) {
        add_heading(text, families[f].name, families[f].type, families[f].help);
        for (size_t i = 0; i < count; i++)
            add_count(text, families[f].name, caches[i].name, value_of(&figures[i], &families[f]));
    }
    add_origins(text, caches, figures, count);
    add_heading(text, "loader_seconds_total", "counter",
                "Time that loaders took, without time in a queue.");
    for (size_t i = 0; i < count; i++)
        add_time(text, "loader_seconds_total", caches[i].name,
                 figures[i].totals.counts[OF_LOADER_MICROSECONDS]);
    add_heading(text, "saved_seconds", "gauge",
                "An estimate: the hits times the mean time of a loader.");
    for (size_t i = 0; i < count; i++)
        add_time(text, "saved_seconds", caches[i].name, microseconds_saved(&figures[i].totals));
    add_heading(text, "load_duration_seconds", "histogram",
                "Time from the get that led a load until its loader finished.");
    for (size_t i = 0; i < count; i++)
        add_histogram(text, caches[i].name, figures[i].totals.counts);
}

/* One label that is not UTF-8 would make Prometheus reject the whole scrape. */
static oneflight_status check_name(const char *name)
{
    size_t left = name ? strnlen(name, ONEFLIGHT_MAX_KEY_SIZE + 1) : SIZE_MAX;
    if (left > ONEFLIGHT_MAX_KEY_SIZE)
        return ONEFLIGHT_EINVAL;
    iconv_t converter = iconv_open("WCHAR_T", "UTF-8");
    if ((intptr_t)converter == -1)
        return ONEFLIGHT_ENOMEM;
    union {
        const char *given;
        char *as_iconv_wants_it;
    } rest = {name};
    bool valid = true;
    while (valid && left) { /* a character at a time, for glibc also decodes past Unicode's end */
        wchar_t character = WCHAR_MAX;
        char *out = (char *)&character;
        size_t room = sizeof character;
        iconv(converter, &rest.as_iconv_wants_it, &left, &out, &room);
        valid = character <= 0x10ffff;
    }
    iconv_close(converter);
    return valid ? ONEFLIGHT_OK : ONEFLIGHT_EINVAL;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static oneflight_status check_caches(const oneflight_named_cache *caches, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        oneflight_status status = caches[i].cache ? check_name(caches[i].name) : ONEFLIGHT_EINVAL;
        if (status != ONEFLIGHT_OK)
            return status;
    }
    const oneflight_allocator *allocator = &caches[0].cache->store.allocator;
    const char **names = of_allocate(allocator, count * sizeof *names);
    if (!names)
        return ONEFLIGHT_ENOMEM;
    for (size_t i = 0; i < count; i++)
        names[i] = caches[i].name;
    qsort(names, count, sizeof *names, compare_names);
    bool distinct = true;
    for (size_t i = 1; i < count; i++)
        distinct = distinct && strcmp(names[i - 1], names[i]) != 0;
    of_deallocate(allocator, names, count * sizeof *names);
    return distinct ? ONEFLIGHT_OK : ONEFLIGHT_EINVAL;
}

oneflight_status oneflight_format_metrics(const oneflight_named_cache *caches, size_t count,
                                          char *buffer, size_t *size)
{
    if (!size)
        return ONEFLIGHT_EINVAL;
    struct text text = {buffer, *size, 0};
    *size = 0;
    if (!caches || !count || (!buffer && text.capacity))
        return ONEFLIGHT_EINVAL;
    oneflight_status status = check_caches(caches, count);
    if (status != ONEFLIGHT_OK)
        return status;

    const oneflight_allocator *allocator = &caches[0].cache->store.allocator;
    struct figures *figures = of_allocate(allocator, count * sizeof *figures);
    if (!figures)
        return ONEFLIGHT_ENOMEM;
    for (size_t i = 0; i < count; i++)
        take_figures(caches, figures, i);
    add_all(&text, caches, figures, count);
    of_deallocate(allocator, figures, count * sizeof *figures);

    bool fits = text.length < text.capacity;
    *size = fits ? text.length : text.length + 1;
    return fits ? ONEFLIGHT_OK : ONEFLIGHT_EINVAL;
}
