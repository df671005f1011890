/* Finds out what kind of log it is, and reads its rows. Bad input ends the program. */
#ifndef REPLAY_ROWS_H
#define REPLAY_ROWS_H

#include "access.h"
#include "table.h"

struct rows {
    const struct layout *layout;
    enum { KEY_LINES, TABLE, ACCESS_LOG } format;
    bool line_is_unread; /* the log's current line is the first row */
    size_t left_out;     /* lines of an access log that have no request */
    const char *advice;  /* for KEY_LINES: what to try if its lines seem to have columns, or NULL */
    struct log log;
    struct table table;
    struct access access;
};

struct rows *rows_open(struct input input, const struct layout *layout);
void rows_close(struct rows *rows);

/* False at the end. */
bool rows_next(struct rows *rows, struct row *row);

/* Tells the user of rows that were left out, and of keys that are probably not what was meant. */
void rows_advise(const struct rows *rows, size_t requests, size_t distinct);

#endif
