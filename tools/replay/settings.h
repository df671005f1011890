/* The command line. A bad argument ends the program. */
#ifndef REPLAY_SETTINGS_H
#define REPLAY_SETTINGS_H

#include "trace.h"

#include <oneflight/oneflight.h>

enum { MAX_CHOICES = 1000 };

struct choices {
    size_t count;
    uint64_t values[MAX_CHOICES];
};

struct settings {
    const char *path;
    struct layout layout;
    bool csv;
    bool compare; /* print the policies side by side, and not the chart of one */
    struct choices entries, bytes, ttls, policies;
};

extern const char usage[];

/* By the value of options.eviction. */
extern const char *const policy_names[];

/* False if help was asked for. */
bool settings_parse(struct settings *settings, int argc, char **argv);

/* Fills in what the user left open, and refuses what this log cannot answer. */
void settings_complete(struct settings *settings, const struct trace *trace);

#endif
