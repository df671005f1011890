/* Parses the rows and columns of a log in CSV, TSV or a like form. */
#include "table.h"

#include <ctype.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>

void table_init(struct table *table)
{
    *table = (struct table){0};
    csv_init(&table->parser, 0);
}

void table_free(struct table *table)
{
    csv_free(&table->parser);
    free(table->header);
}

/* ---- Records ---- */

static void end_field(void *field, size_t size, void *context)
{
    struct record *record = context;
    if (record->count == MAX_FIELDS || size >= sizeof record->text - record->size) {
        record->overflowed = true;
        return;
    }
    char *copy = memcpy(record->text + record->size, field, size);
    copy[size] = '\0';
    record->size += size + 1;
    record->fields[record->count++] = copy;
}

static void end_record(int terminator, void *context)
{
    (void)terminator;
    ((struct record *)context)->complete = true;
}

/* Returns false if a quote is out of place. */
static bool parse_line(struct table *table, const struct log *log)
{
    struct csv_parser *parser = &table->parser;
    if (csv_parse(parser, log->text, log->size, end_field, end_record, &table->record) ==
            log->size &&
        csv_parse(parser, "\n", 1, end_field, end_record, &table->record) == 1)
        return true;
    if (csv_error(parser) != CSV_EPARSE)
        log_fail(log, log->line, "%s", csv_strerror(csv_error(parser)));
    return false;
}

/* A writer that quotes no field leaves quotes as they are, as is usual in TSV. */
static bool has_quoted_field(struct table *table, const struct log *log)
{
    const char opener[] = {(char)csv_get_delim(&table->parser), '"', '\0'};
    return *log->text == '"' || strstr(log->text, opener);
}

static bool parse_first_line(struct table *table, const struct log *log, bool strict)
{
    struct record *record = &table->record;
    record->line = log->line;
    record->count = record->size = 0;
    record->complete = record->overflowed = false;
    csv_set_opts(&table->parser, strict || has_quoted_field(table, log) ? CSV_STRICT : 0);
    return parse_line(table, log);
}

static void read_record(struct table *table, struct log *log)
{
    const struct record *record = &table->record;
    bool parsed = parse_first_line(table, log, false);
    for (size_t size = log->size; parsed && !record->complete; parsed = parse_line(table, log)) {
        if (!log_read(log))
            log_fail(log, record->line, "a quote is never closed");
        size += log->size + 1;
        if (size > MAX_LINE)
            log_fail(log, record->line, "a quote is not closed within %d bytes", MAX_LINE);
    }
    if (!parsed)
        log_fail(log, record->line,
                 "a quote is out of place; a field with one is quoted whole, and has it doubled");
    if (record->overflowed)
        log_fail(log, record->line, "more than the %d columns that a row may have", MAX_FIELDS);
}

/* Counts the fields up to the last that is not empty. */
static size_t used_width(const struct record *record)
{
    size_t width = record->count;
    while (width && !*record->fields[width - 1])
        width--;
    return width;
}

static void set_width(struct table *table)
{
    table->width = table->record.count;
    table->width_line = table->record.line;
}

/* ---- Finding the start ---- */

/* Parses the current line by itself, as far as that goes, and returns the number of fields. */
static size_t split(struct table *table, const struct log *log, char separator, bool strict)
{
    csv_set_delim(&table->parser, (unsigned char)separator);
    parse_first_line(table, log, strict);
    csv_fini(&table->parser, end_field, NULL, &table->record);
    return table->record.count;
}

/* Fields seldom hold a tab, so that wins. Otherwise the separator with the most fields does. */
static char detect_separator(struct table *table, const struct log *log)
{
    if (split(table, log, '\t', true) > 1)
        return '\t';
    char best = ',';
    size_t most = 1;
    for (const char *separator = ";,|"; *separator; separator++) {
        size_t width = split(table, log, *separator, true);
        if (width > most) {
            best = *separator;
            most = width;
        }
    }
    return best;
}

static bool is_named(const char *field, const char *name)
{
    field += strspn(field, "# ");
    name += strspn(name, "# ");
    size_t size = strlen(name);
    return strncasecmp(field, name, size) == 0 && !field[size + strspn(field + size, " ")];
}

/* Returns the index of the column, or at least record->count if there is none. */
static size_t find_column(const struct record *record, const struct log *log,
                          const struct column *column)
{
    if (column->number)
        return column->number - 1;
    size_t found = record->count;
    for (size_t i = 0; i < record->count; i++) {
        if (!is_named(record->fields[i], column->name))
            continue;
        if (found < i)
            log_fail(log, log->line, "columns %zu and %zu are both '%s'; choose one by number",
                     found + 1, i + 1, column->name);
        found = i;
    }
    return found;
}

static bool has_names(const struct layout *layout)
{
    for (size_t i = 0; i < COLUMNS; i++)
        if (layout->columns[i].name && !layout->columns[i].number)
            return true;
    return false;
}

/* Titles and the names of columns seldom start as a number, a date or a path does. */
static bool looks_like_data(const struct record *record)
{
    for (size_t i = 0; i < record->count; i++)
        if (isdigit((unsigned char)*record->fields[i]) || *record->fields[i] == '/')
            return true;
    return false;
}

static void note_closest(struct table *table)
{
    const struct record *record = &table->record;
    size_t width = used_width(record), size = 0;
    if (width <= table->closest_width)
        return;
    table->closest_line = record->line;
    table->closest_width = width;
    for (size_t i = 0; i < width && size < sizeof table->closest; i++)
        size += (size_t)snprintf(table->closest + size, sizeof table->closest - size, "%s'%s'",
                                 i ? ", " : "", record->fields[i]);
}

enum table_start table_try_start(struct table *table, const struct log *log,
                                 const struct layout *layout)
{
    const struct record *record = &table->record;
    char separator = layout->separator;
    if (!separator)
        separator = detect_separator(table, log);
    split(table, log, separator, false);
    note_closest(table);
    bool by_name = has_names(layout);
    if (!by_name && !layout->has_skip && !looks_like_data(record))
        return NOT_YET;
    for (size_t i = 0; i < COLUMNS; i++) {
        if (!layout->columns[i].name)
            continue;
        table->indexes[i] = find_column(record, log, &layout->columns[i]);
        /* A first row that lacks a column is a bad row, and is reported as one. */
        if (by_name && table->indexes[i] >= record->count)
            return NOT_YET;
    }
    if (!by_name)
        return AT_FIRST_ROW;
    set_width(table);
    table->header = strdup(log->text);
    if (!table->header)
        err(EXIT_FAILURE, "%s", log->name);
    return AT_HEADER;
}

void table_fail_to_start(const struct table *table, const struct log *log,
                         const struct layout *layout)
{
    if (!table->closest_line)
        errx(EXIT_FAILURE, "%s has no header and no rows", log->name);
    if (!has_names(layout))
        log_fail(log, table->closest_line,
                 "cannot tell a header from a row; name the columns, or give the number of lines "
                 "above the first row with --skip");
    char wanted[256] = "";
    for (size_t i = 0, size = 0; i < COLUMNS && size < sizeof wanted; i++)
        if (layout->columns[i].name)
            size += (size_t)snprintf(wanted + size, sizeof wanted - size, "%s'%s'",
                                     size ? " and " : "", layout->columns[i].name);
    log_fail(log, table->closest_line,
             "found no header with %s, and no access log; this line has %s. Columns can also be "
             "chosen by number, and --separator and --skip may help",
             wanted, table->closest);
}

/* ---- Rows ---- */

bool table_row(struct table *table, struct log *log, const struct layout *layout, struct row *row)
{
    if (table->header && strcmp(log->text, table->header) == 0)
        return false;
    const struct record *record = &table->record;
    read_record(table, log);
    size_t width = used_width(record);
    if (!width)
        return false;
    if (!table->width)
        set_width(table);
    if (width > table->width)
        log_fail(log, record->line,
                 "%zu columns, where line %zu has %zu; a field with a separator needs quotes",
                 width, table->width_line, table->width);
    *row = (struct row){.line = record->line};
    for (size_t i = 0; i < COLUMNS; i++) {
        if (!layout->columns[i].name)
            continue;
        if (table->indexes[i] >= record->count)
            log_fail(log, record->line, "no column '%s'; the row ends after column %zu",
                     layout->columns[i].name, record->count);
        row->fields[i] = record->fields[table->indexes[i]];
    }
    return true;
}
