/* Parses the command line, and turns it into options for the origin, the cache and PostgreSQL. */
#include "settings.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

enum { DAY_MS = 24 * 60 * 60 * 1000, NUMBER = POPT_ARG_INT | POPT_ARGFLAG_SHOW_DEFAULT };

static bool within(const char *option, int value, int least, int most)
{
    if (value >= least && value <= most)
        return true;
    warnx("--%s must be between %d and %d, not %d", option, least, most, value);
    return false;
}

bool settings_parse(struct settings *settings, int argc, char **argv, struct poptOption *own)
{
    /* The origin sheds the loads that could not finish within the load timeout. That is a little
     * shorter than the deadline, so that the database works only for requests that still wait. */
    *settings = (struct settings){.port = 8080,
                                  .connections = 8,
                                  .max_queued = NO_LIMIT,
                                  .deadline_ms = 2000,
                                  .load_timeout_ms = 1500,
                                  .ttl_ms = 10000,
                                  .stale_if_error_ms = 60000};
    const struct poptOption table[] = {
        {"host", 0, POPT_ARG_STRING, &settings->host, 0,
         "IP address to listen on (default: 127.0.0.1)", "ADDRESS"},
        {"port", 0, NUMBER, &settings->port, 0, "port to listen on; 0 picks a free one", "N"},
        {"postgres", 0, POPT_ARG_STRING, &settings->postgres, 0, "PostgreSQL database", "URL"},
        {"connections", 0, NUMBER, &settings->connections, 0, "database connections", "N"},
        {"max-queued", 0, POPT_ARG_INT, &settings->max_queued, 0,
         "loads that may wait to start; further misses get 503 (default: no fixed limit)", "N"},
        {"deadline", 0, NUMBER, &settings->deadline_ms, 0, "longest wait of a request", "MS"},
        {"load-timeout", 0, NUMBER, &settings->load_timeout_ms, 0, "longest load", "MS"},
        {"ttl", 0, NUMBER, &settings->ttl_ms, 0, "how long a row is cached", "MS"},
        {"stale-if-error", 0, NUMBER, &settings->stale_if_error_ms, 0,
         "how long an expired row stands in while the database fails", "MS"},
        {"snapshot", 0, POPT_ARG_STRING, &settings->snapshot, 0,
         "restore the cache from this file at the start, and save it at the end", "FILE"},
        {"recordings", 0, POPT_ARG_STRING, &settings->recordings, 0,
         "where SIGUSR1 starts and stops a recording (default: the working directory)", "FOLDER"},
        {NULL, 0, POPT_ARG_INCLUDE_TABLE, own, 0, NULL, NULL},
        POPT_AUTOHELP POPT_TABLEEND};

    poptContext context = poptGetContext(NULL, argc, (void *)argv, table, 0);
    int code = poptGetNextOpt(context);
    const char *extra = poptPeekArg(context);
    if (code < -1)
        warnx("%s: %s", poptBadOption(context, 0), poptStrerror(code));
    else if (extra)
        warnx("%s: unexpected argument", extra);
    poptFreeContext(context);

    return code == -1 && !extra && within("port", settings->port, 0, UINT16_MAX) &&
           within("connections", settings->connections, 1, 1000) &&
           within("max-queued", settings->max_queued, 1, NO_LIMIT) &&
           within("deadline", settings->deadline_ms, 1, DAY_MS) &&
           within("load-timeout", settings->load_timeout_ms, 1, DAY_MS) &&
           within("ttl", settings->ttl_ms, 1, DAY_MS) &&
           within("stale-if-error", settings->stale_if_error_ms, 0, DAY_MS);
}

void settings_free(struct settings *settings)
{
    free(settings->host);
    free(settings->postgres);
    free(settings->snapshot);
    free(settings->recordings);
}

oneflight_origin *settings_origin_new(const struct settings *settings)
{
    oneflight_origin_options options = ONEFLIGHT_ORIGIN_OPTIONS_INIT;
    options.max_calls = (size_t)settings->connections;
    oneflight_origin *origin;
    (void)oneflight_origin_new(&options, &origin);
    return origin;
}

oneflight_options settings_cache_options(const struct settings *settings)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.default_ttl = settings->ttl_ms * ONEFLIGHT_MILLISECOND;
    options.load_timeout = settings->load_timeout_ms * ONEFLIGHT_MILLISECOND;
    options.stale_if_error = settings->stale_if_error_ms * ONEFLIGHT_MILLISECOND;
    options.error_ttl = 100 * ONEFLIGHT_MILLISECOND; /* spaces the retries of a row that fails */
    if (settings->max_queued != NO_LIMIT)
        options.max_queued_loads = (size_t)settings->max_queued;
    options.max_bytes = (size_t)256 << 20;
    return options;
}

oneflight_duration settings_longest_wait(const struct settings *settings)
{
    return (settings->deadline_ms + settings->load_timeout_ms) * ONEFLIGHT_MILLISECOND;
}

struct session_options settings_session_options(const struct settings *settings)
{
    struct session_options options;
    (void)snprintf(options.text, sizeof options.text,
                   "-c statement_timeout=%d -c client_min_messages=warning",
                   settings->deadline_ms + settings->load_timeout_ms);
    return options;
}
