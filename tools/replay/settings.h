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
    bool csv, html;
    bool compare; /* print the policies side by side, and not the chart of one */
    struct choices entries, bytes, ttls, policies;
};

extern const char usage[];

/* The index is the value of options.eviction. */
extern const char *const policy_names[];

/* Returns false if help was asked for. */
bool settings_parse(struct settings *settings, int argc, char **argv);

/* Refuses the options that a log without columns cannot answer. */
void settings_check_for_log(const struct settings *settings);

/* Fills in what the user left open, and refuses what this log cannot answer. */
void settings_complete(struct settings *settings, const struct trace *trace);

/* Refuses the options that are about a log's columns, and chooses all policies unless some are. */
void settings_complete_for_recording(struct settings *settings);

/* Adds the usual TTLs that are no longer than `span`. */
void choose_ttls_within(struct choices *ttls, oneflight_duration span);

#endif
