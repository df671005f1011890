/* Logs in CSV, TSV and their like. Bad input ends the program with a message. */
#ifndef REPLAY_TABLE_H
#define REPLAY_TABLE_H

#include "layout.h"
#include "log.h"

#include <csv.h>

enum { MAX_FIELDS = 1024 };

/* The fields of one row. */
struct record {
    size_t line, count, size;
    bool complete, overflowed;
    const char *fields[MAX_FIELDS];
    char text[MAX_LINE + MAX_FIELDS];
};

struct table {
    struct csv_parser parser;
    struct record record;
    size_t indexes[COLUMNS];  /* of the wanted columns among the fields */
    size_t width, width_line; /* the number of fields in a row, and the line that showed it */
    char *header;             /* its line, or NULL */
    /* The line that came closest to being the header, for the message if none is. */
    size_t closest_line, closest_width;
    char closest[256];
};

enum table_start { NOT_YET, AT_HEADER, AT_FIRST_ROW };

void table_init(struct table *table);
void table_free(struct table *table);

/* Whether the table starts at the log's current line. If so, its separator and columns are set. */
enum table_start table_try_start(struct table *table, const struct log *log,
                                 const struct layout *layout);

/* Says why it started at none of the lines that were tried. */
_Noreturn void table_fail_to_start(const struct table *table, const struct log *log,
                                   const struct layout *layout);

/* Picks the columns out of the row that begins at the current line. False if that is blank, or is
 * the header again, as where files were joined. */
bool table_row(struct table *table, struct log *log, const struct layout *layout, struct row *row);

#endif
