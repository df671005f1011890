/* Recognises the kind of a log, and reads its rows. */
#include "rows.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TITLE_LINES = 50 };

static void find_start(struct rows *rows)
{
    const struct layout *layout = rows->layout;
    size_t tried = 0;
    for (; tried < MAX_TITLE_LINES && log_next(&rows->log); tried++) {
        if (access_matches(&rows->access, &rows->log)) {
            if (tried)
                warnx("%s: the access log starts at line %zu", rows->log.name, rows->log.line);
            rows->format = ACCESS_LOG;
            rows->line_is_unread = true;
            return;
        }
        enum table_start start = table_try_start(&rows->table, &rows->log, layout);
        if (start != NOT_YET) {
            rows->format = TABLE;
            rows->line_is_unread = start == AT_FIRST_ROW;
            return;
        }
    }
    if (tried)
        table_fail_to_start(&rows->table, &rows->log, layout);
}

struct rows *rows_open(struct input input, const struct layout *layout)
{
    struct rows *rows = calloc(1, sizeof *rows);
    if (!rows)
        err(EXIT_FAILURE, "%s", input.name);
    rows->layout = layout;
    rows->log.file = input.file;
    rows->log.name = input.name;
    table_init(&rows->table);
    while (rows->log.line < layout->skip && log_read(&rows->log))
        continue;
    if (layout->columns[KEY_COLUMN].name)
        find_start(rows);
    return rows;
}

void rows_close(struct rows *rows)
{
    table_free(&rows->table);
    free(rows);
}

static void look_for_columns(struct rows *rows)
{
    if (access_matches(&rows->access, &rows->log))
        rows->advice = "This looks like an access log: try --key url";
    else if (!rows->advice && strpbrk(rows->log.text, " \t,;|"))
        rows->advice = "If the log has columns, choose the key with --key NAME or --key NUMBER";
}

static bool take_row(struct rows *rows, struct row *row)
{
    if (rows->format == TABLE)
        return table_row(&rows->table, &rows->log, rows->layout, row);
    if (rows->format == ACCESS_LOG) {
        bool has_request = access_row(&rows->access, &rows->log, rows->layout, row);
        rows->left_out += !has_request;
        return has_request;
    }
    if (rows->log.line <= rows->layout->skip + MAX_TITLE_LINES)
        look_for_columns(rows);
    *row = (struct row){.line = rows->log.line, .fields[KEY_COLUMN] = rows->log.text};
    return true;
}

bool rows_next(struct rows *rows, struct row *row)
{
    while (rows->line_is_unread || log_next(&rows->log)) {
        rows->line_is_unread = false;
        if (take_row(rows, row))
            return true;
    }
    return false;
}

void rows_advise(const struct rows *rows, size_t requests, size_t distinct)
{
    const char *name = rows->log.name;
    if (rows->left_out)
        warnx("%s: lines without a request were left out: %zu", name, rows->left_out);
    if (requests - distinct >= (requests + 9) / 10)
        return;
    if (rows->advice)
        warnx("%s: nearly every line is distinct, and the whole line is the key. %s.", name,
              rows->advice);
    else if (rows->format != KEY_LINES)
        warnx("%s: nearly every key is distinct. Is --key the right column?%s", name,
              rows->format == ACCESS_LOG ? " --key path leaves out the query string." : "");
}
