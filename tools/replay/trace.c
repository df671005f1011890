/* Reads a log into memory. */
#include "trace.h"

#include "cache.h"
#include "quantity.h"
#include "rows.h"
#include "timeline.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_COST 1e30

struct reader {
    struct trace trace;
    struct rows *rows;
    struct row row;
    oneflight_cache *numbers; /* from a key to its number */
    size_t request_room, key_room;
    char point;
    bool has_cost, costs_have_units;
    size_t empty_cost_line; /* the first that has a cost to be estimated, or 0 */
    struct timeline timeline;
    char key[MAX_LINE];
};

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
    }
    if (trace->distinct == reader->key_room && fields[SIZE_COLUMN]) {
        reader->key_room = trace->distinct ? 2 * trace->distinct : FIRST_ROOM;
        trace->sizes = resize(trace->sizes, reader->key_room, sizeof *trace->sizes);
    }
}

_Noreturn static void refuse(const struct reader *reader, size_t column, const char *expected)
{
    const char *text = reader->row.fields[column];
    const char *advice = column == SIZE_COLUMN ? "" : decimal_advice(text, reader->point);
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
    size_t key_size = join_key(reader), known = trace->distinct, size;
    size_t number = number_of(reader->numbers, reader->key, key_size);
    if (number >= UINT32_MAX)
        log_fail(&reader->rows->log, reader->row.line, "too many distinct keys");
    trace->requests[trace->length] = (uint32_t)number;

    if (!trace->sizes)
        return;
    if (!parse_bytes(reader->row.fields[SIZE_COLUMN], reader->point, &size))
        refuse(reader, SIZE_COLUMN, "a size in bytes, such as 1500 or 1.5K");
    /* A key keeps its largest size, because a server logs no size for "not modified". */
    if (number == known || key_size + size > trace->sizes[number])
        trace->sizes[number] = key_size + size;
}

/* Databases and spreadsheets have their own words for an empty field. */
static bool is_empty(const char *text)
{
    static const char *const words[] = {"", "-", "NULL", "\\N", "NA", "N/A", "#N/A"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strcasecmp(text, words[i]) == 0)
            return true;
    return false;
}

/* A cost that is to be estimated is NAN until the end of the log. */
static float read_cost(struct reader *reader)
{
    double cost;
    bool has_unit, given = !is_empty(reader->row.fields[COST_COLUMN]);
    const char *stand_in = reader->rows->layout->empty_cost;
    if (!given && stand_in && parse_duration(stand_in, '.', &cost, &has_unit))
        return (float)fmin(cost, MAX_COST);
    if (!given) {
        if (!reader->empty_cost_line)
            reader->empty_cost_line = reader->row.line;
        return NAN;
    }
    if (!parse_duration(reader->row.fields[COST_COLUMN], reader->point, &cost, &has_unit) ||
        cost > MAX_COST)
        refuse(reader, COST_COLUMN, "a cost, such as 0.25 or 12ms");
    if (!reader->has_cost)
        reader->costs_have_units = has_unit;
    reader->has_cost = true;
    if (has_unit != reader->costs_have_units && cost > 0)
        refuse(reader, COST_COLUMN, "like the first cost: either all have a unit or none");
    return (float)cost;
}

/* A row without a cost gets the mean of its key's other rows, or else that of the whole log. */
static void estimate_empty_costs(struct reader *reader)
{
    struct trace *trace = &reader->trace;
    if (!reader->has_cost)
        log_fail(&reader->rows->log, reader->empty_cost_line,
                 "the cost is empty, as in all other rows. Is --cost the right column?");
    struct sum {
        double costs, count;
    } all = {0}, *by_key = calloc(trace->distinct, sizeof *by_key);
    if (!by_key)
        err(EXIT_FAILURE, "%s", reader->rows->log.name);
    for (size_t i = 0; i < trace->length; i++) {
        if (isnan(trace->costs[i]))
            continue;
        struct sum *sum = &by_key[trace->requests[i]];
        *sum = (struct sum){sum->costs + trace->costs[i], sum->count + 1};
        all = (struct sum){all.costs + trace->costs[i], all.count + 1};
    }
    for (size_t i = 0; i < trace->length; i++) {
        const struct sum *own = &by_key[trace->requests[i]], *sum = own->count > 0 ? own : &all;
        if (isnan(trace->costs[i]))
            trace->costs[i] = (float)(sum->costs / sum->count);
    }
    free(by_key);
    log_warn(&reader->rows->log, reader->empty_cost_line,
             "the cost is empty. Such rows get the mean cost of their key, or else of the log; "
             "--empty-cost 0 makes them free.");
}

struct trace trace_read(struct input input, const struct layout *layout)
{
    static struct reader reader; /* so that its memory is still reachable after a refusal */
    reader = (struct reader){.rows = rows_open(input, layout), .point = decimal_point(layout)};
    reader.timeline = (struct timeline){.log = &reader.rows->log, .layout = layout};
    struct trace *trace = &reader.trace;
    reader.numbers = numbers_new(&trace->distinct);
    for (; rows_next(reader.rows, &reader.row); trace->length++) {
        make_room(&reader);
        read_key_and_size(&reader);
        if (trace->costs)
            trace->costs[trace->length] = read_cost(&reader);
        if (reader.row.fields[TIME_COLUMN])
            timeline_add(&reader.timeline, reader.row.fields[TIME_COLUMN], reader.row.line);
    }
    oneflight_free(reader.numbers);

    if (!trace->length)
        errx(EXIT_FAILURE, "%s has no keys", input.name);
    if (reader.timeline.count)
        trace->times = timeline_finish(&reader.timeline);
    if (reader.empty_cost_line)
        estimate_empty_costs(&reader);
    rows_advise(reader.rows, trace->length, trace->distinct);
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
