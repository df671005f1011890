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

enum time_order { ORDER_UNKNOWN, ORDER_DMY, ORDER_MDY };
enum time_unit { UNIT_UNKNOWN, UNIT_SECONDS, UNIT_DAYS };

struct layout {
    struct column columns[COLUMNS]; /* without a key column, each line is a key */
    char separator;                 /* 0 to detect it */
    bool decimal_comma;
    enum time_order time_order;
    enum time_unit time_unit;
    const char *empty_cost; /* what stands for a cost that is missing; NULL to estimate it */
    bool has_skip;
    size_t skip;                 /* lines to pass over */
    bool needs_size, needs_time; /* an access log has these without being told where */
};

static inline char decimal_point(const struct layout *layout)
{
    return layout->decimal_comma ? ',' : '.';
}

/* The text of each wanted column, valid until the next row is read. */
struct row {
    size_t line;
    const char *fields[COLUMNS];
};

#endif
