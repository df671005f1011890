/* Splits a log into lines. Bad input ends the program with a message. */
#ifndef REPLAY_LOG_H
#define REPLAY_LOG_H

#include <oneflight/oneflight.h>
#include <stdio.h>

enum { MAX_LINE = ONEFLIGHT_MAX_KEY_SIZE };

struct log {
    FILE *file;
    const char *name;
    size_t line;   /* the number of the line that is in `text` */
    bool after_cr; /* so an LF that comes next ends no further line */
    size_t size;
    char text[MAX_LINE + 1]; /* without its line ending, and with a NUL behind it */
};

struct input {
    FILE *file;
    const char *name;
};

/* "-" is standard input. */
struct input input_open(const char *path);

/* Reads the next line, or the next that is not blank. False at the end. */
bool log_read(struct log *log);
bool log_next(struct log *log);

/* Ends the program with a message about that line. */
__attribute__((format(printf, 3, 4))) _Noreturn void log_fail(const struct log *log, size_t line,
                                                              const char *format, ...);
void log_warn(const struct log *log, size_t line, const char *message);

#endif
