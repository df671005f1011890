/*
 * Reads the column of times. Some times can be read in two ways: 01/02/2025 has the day or the
 * month first, and 46095.41668 counts seconds or a spreadsheet's days. Both readings are then kept
 * until the end of the log. If neither the log nor an option settles it, and it makes a difference,
 * the log is refused. Bad input ends the program with a message.
 */
#ifndef REPLAY_TIMELINE_H
#define REPLAY_TIMELINE_H

#include "layout.h"
#include "log.h"

/* The first reading is in seconds or has the day first. The second is the other way. */
enum { READINGS = 2 };

struct reading {
    int64_t *times;      /* of the rows; the second reading has none while it equals the first */
    int64_t latest;      /* of all times so far */
    size_t early_line;   /* the first that goes far back in time, or 0 */
    size_t refuted_line; /* the first that cannot be read in this way, or 0 */
};

/* All zeros, but for the first two fields, is empty. */
struct timeline {
    const struct log *log;
    const struct layout *layout;
    size_t count, room;
    struct reading readings[READINGS];
    bool starts_with_date, may_be_days;
    size_t line_without_seconds;
    /* The first time that the readings differ on, for the message. */
    size_t doubt_line;
    char doubt[64];
    /* Evidence that numbers are days. */
    size_t most_decimals, precise_rows;
    bool off_the_second;
    char previous[64]; /* the text of the row before */
};

void timeline_add(struct timeline *timeline, const char *text, size_t line);

/* Returns nanoseconds since the first row, which never fall. The caller frees them. */
int64_t *timeline_finish(struct timeline *timeline);

#endif
