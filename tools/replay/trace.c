#include "trace.h"

#include "cache.h"
#include "quantity.h"
#include "rows.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

/* Servers log a request when it ends, with the time at which it began. */
#define MAX_DISORDER (10 * ONEFLIGHT_MINUTE)
#define MAX_COST 1e30

struct reader {
    struct trace trace;
    struct rows *rows;
    struct row row;
    oneflight_cache *numbers; /* from a key to its number */
    size_t request_room, key_room;
    char point;
    bool costs_have_units;
    int64_t first_time;
    char time_text[64]; /* of the row before */
    size_t first_early_line;
    char key[MAX_LINE];
};

static oneflight_status load_next_number(oneflight_load *load, void *context)
{
    size_t *distinct = context, number = (*distinct)++;
    return oneflight_load_set(load, &number, sizeof number);
}

static void make_room(struct reader *reader)
{
    enum { FIRST_ROOM = 4096 };
    struct trace *trace = &reader->trace;
    const char *const *fields = reader->row.fields;
    if (trace->length == reader->request_room) {
        size_t room = reader->request_room = trace->length ? 2 * trace->length : FIRST_ROOM;
        trace->requests = resize(trace->requests, room, sizeof *trace->requests);
        if (fields[COST_COLUMN])
            trace->costs = resize(trace->costs, room, sizeof *trace->costs);
        if (fields[TIME_COLUMN])
            trace->times = resize(trace->times, room, sizeof *trace->times);
    }
    if (trace->distinct == reader->key_room && fields[SIZE_COLUMN]) {
        reader->key_room = trace->distinct ? 2 * trace->distinct : FIRST_ROOM;
        trace->sizes = resize(trace->sizes, reader->key_room, sizeof *trace->sizes);
    }
}

_Noreturn static void refuse(const struct reader *reader, size_t column, const char *expected)
{
    const char *text = reader->row.fields[column], *advice = "";
    if (column != SIZE_COLUMN && strchr(text, reader->point == '.' ? ',' : '.'))
        advice = reader->point == '.' ? "; if the comma is the decimal sign, add --decimal-comma"
                                      : "; with --decimal-comma a number has no points";
    log_fail(&reader->rows->log, reader->row.line, "'%.60s' is not %s%s", text, expected, advice);
}

/* Joins the key's columns with NULs, which no line has, and returns the size. */
static size_t join_key(struct reader *reader)
{
    const struct log *log = &reader->rows->log;
    const struct row *row = &reader->row;
    size_t size = 0, text_size = 0;
    for (size_t i = KEY_COLUMN; i < COLUMNS && row->fields[i]; i++) {
        size_t part = strlen(row->fields[i]), gap = i > KEY_COLUMN;
        if (gap + part > sizeof reader->key - size)
            log_fail(log, row->line, "the key is longer than %zu bytes", sizeof reader->key);
        if (gap)
            reader->key[size++] = '\0';
        memcpy(reader->key + size, row->fields[i], part);
        size += part;
        text_size += part;
    }
    if (!text_size)
        log_fail(log, row->line, "the key is empty");
    return size;
}

static void read_key_and_size(struct reader *reader)
{
    struct trace *trace = &reader->trace;
    size_t key_size = join_key(reader), known = trace->distinct, number, size;
    oneflight_result result;
    check(oneflight_get(reader->numbers, reader->key, key_size, &result));
    memcpy(&number, result.data, sizeof number);
    oneflight_release(&result);
    if (number >= UINT32_MAX)
        log_fail(&reader->rows->log, reader->row.line, "too many distinct keys");
    trace->requests[trace->length] = (uint32_t)number;

    if (!trace->sizes)
        return;
    if (!parse_bytes(reader->row.fields[SIZE_COLUMN], reader->point, &size))
        refuse(reader, SIZE_COLUMN, "a size in bytes, such as 1500 or 1.5K");
    /* The largest, because a server logs no size for "not modified". */
    if (number == known || key_size + size > trace->sizes[number])
        trace->sizes[number] = key_size + size;
}

static void read_cost(struct reader *reader)
{
    double cost;
    bool has_unit;
    if (!parse_duration(reader->row.fields[COST_COLUMN], reader->point, &cost, &has_unit) ||
        cost > MAX_COST)
        refuse(reader, COST_COLUMN, "a cost, such as 0.25 or 12ms");
    if (!reader->trace.length)
        reader->costs_have_units = has_unit;
    if (has_unit != reader->costs_have_units && cost > 0)
        refuse(reader, COST_COLUMN, "like the first cost: either all have a unit or none");
    reader->trace.costs[reader->trace.length] = (float)cost;
}

static void read_time(struct reader *reader)
{
    struct trace *trace = &reader->trace;
    const char *text = reader->row.fields[TIME_COLUMN];
    /* Reading a date takes longer than all the rest of a row, and a busy log repeats each. */
    if (*text && strcmp(text, reader->time_text) == 0) {
        trace->times[trace->length] = trace->times[trace->length - 1];
        return;
    }
    snprintf(reader->time_text, sizeof reader->time_text, "%s", text);
    int64_t time;
    if (!parse_time(text, reader->point, &time))
        refuse(reader, TIME_COLUMN, "a time, such as 2025-01-31T23:59:59Z or 1738367999.5");
    if (!trace->length)
        reader->first_time = time;
    time -= reader->first_time;
    int64_t latest = trace->length ? trace->times[trace->length - 1] : 0;
    if (time < latest - MAX_DISORDER && !reader->first_early_line)
        reader->first_early_line = reader->row.line;
    trace->times[trace->length] = time > latest ? time : latest;
}

struct trace trace_read(const char *path, const struct layout *layout)
{
    struct reader reader = {.rows = rows_open(path, layout),
                            .point = layout->decimal_comma ? ',' : '.'};
    struct trace *trace = &reader.trace;
    oneflight_options options = cache_options(load_next_number, &trace->distinct);
    check(oneflight_new(&options, &reader.numbers));
    for (; rows_next(reader.rows, &reader.row); trace->length++) {
        make_room(&reader);
        read_key_and_size(&reader);
        if (trace->costs)
            read_cost(&reader);
        if (trace->times)
            read_time(&reader);
    }
    oneflight_free(reader.numbers);

    const char *name = reader.rows->log.name;
    if (!trace->length)
        errx(EXIT_FAILURE, "%s has no keys", name);
    rows_advise(reader.rows, trace->length, trace->distinct);
    if (reader.first_early_line)
        warnx("%s, line %zu: the time goes back by over ten minutes. Such rows are "
              "replayed at the latest time before them, so sort the log, oldest first.",
              name, reader.first_early_line);
    rows_close(reader.rows);
    return *trace;
}

void trace_free(struct trace *trace)
{
    free(trace->requests);
    free(trace->sizes);
    free(trace->costs);
    free(trace->times);
}

size_t trace_bytes(const struct trace *trace)
{
    size_t bytes = 0;
    for (size_t key = 0; key < trace->distinct; key++)
        if (__builtin_add_overflow(bytes, trace->sizes[key] + ONEFLIGHT_ENTRY_OVERHEAD, &bytes))
            return SIZE_MAX;
    return bytes;
}
