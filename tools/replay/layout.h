/* Where the user says that a log has its keys, sizes, costs and times. */
#ifndef REPLAY_LAYOUT_H
#define REPLAY_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>

enum { MAX_KEY_COLUMNS = 8 };
enum { SIZE_COLUMN, COST_COLUMN, TIME_COLUMN, KEY_COLUMN, COLUMNS = KEY_COLUMN + MAX_KEY_COLUMNS };

struct column {
    const char *name; /* as the user wrote it; NULL if the column is not wanted */
    size_t number;    /* from 1, if that is a number; else 0 */
};

struct layout {
    struct column columns[COLUMNS]; /* without a key column, each line is a key */
    char separator;                 /* 0 to detect it */
    bool decimal_comma;
    bool has_skip;
    size_t skip;                 /* lines to pass over */
    bool needs_size, needs_time; /* an access log has these without being told where */
};

/* The text of each wanted column, valid until the next row is read. */
struct row {
    size_t line;
    const char *fields[COLUMNS];
};

#endif
