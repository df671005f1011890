/* The command-line options that both example servers take. */
#ifndef SETTINGS_H
#define SETTINGS_H

#include <limits.h>
#include <oneflight/oneflight.h>
#include <popt.h>

/* The default of the fixed limits, which the origin makes unnecessary. */
enum { NO_LIMIT = INT_MAX };

struct settings {
    char *host;       /* NULL for loopback */
    char *postgres;   /* NULL if not given */
    char *snapshot;   /* NULL if not given */
    char *recordings; /* a folder, or NULL for the working directory */
    int port;
    int connections;
    int max_queued;
    int deadline_ms;
    int load_timeout_ms;
    int ttl_ms;
    int stale_if_error_ms;
};

/* `own` lists the program's further options. If an argument is wrong, this prints why and returns
 * false. The settings have to be freed in either case. */
bool settings_parse(struct settings *settings, int argc, char **argv, struct poptOption *own);
void settings_free(struct settings *settings);

/* Makes the origin that stands for the database, or returns NULL without memory. It learns how many
 * queries the database can take at once, and never allows more than there are connections. */
oneflight_origin *settings_origin_new(const struct settings *settings);

/* Returns the cache's options, to which the program adds its loaders and the origin. */
oneflight_options settings_cache_options(const struct settings *settings);

/* Returns how long after the start of a load a request can still be waiting for it. */
oneflight_duration settings_longest_wait(const struct settings *settings);

/* The `options` of a PostgreSQL connection. Hanging up does not stop a query that waits for a lock,
 * so the database is told to give up by itself once no caller can be waiting any more. */
struct session_options {
    char text[80];
};
struct session_options settings_session_options(const struct settings *settings);

#endif
