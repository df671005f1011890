/* Parses the command line, and checks the ranges of its numbers. */
#include "settings.h"

#include "util.h"

#include <popt.h>
#include <stdio.h>
#include <string.h>

enum { MAX_REQUESTS = 10000000 };

static struct settings settings = {
    .scenario = "stampede",
    .rate = 10000,
    .threads = 100,
    .hot_share = 0.3,
    .ttl = 1,
    .duration = 6,
    .drain = 2,
    .refresh_ahead = 0.5,
    .error_ttl = 0.25,
    .max_loads = 4,
    .capacity = 0.1,
    .hot_key = "1",
};

#define INTEGER (POPT_ARG_INT | POPT_ARGFLAG_SHOW_DEFAULT)
#define REAL (POPT_ARG_DOUBLE | POPT_ARGFLAG_SHOW_DEFAULT)

/* A numeric flag's `val` is its index in `ranges`. */
enum { RATE = 1, KEYS, THREADS, SHARE, INNER_SHARE, SECONDS, HELP };

static const struct range {
    double least, most;
} ranges[] = {
    [RATE] = {1, 1000000}, [KEYS] = {1, 1000000},          [THREADS] = {1, 1000},
    [SHARE] = {0, 1},      [INNER_SHARE] = {0.001, 0.999}, [SECONDS] = {0.001, 600},
};

static struct poptOption traffic_flags[] = {
    {"rate", 0, INTEGER, &settings.rate, RATE, "requests a second", "N"},
    {"threads", 0, INTEGER, &settings.threads, THREADS, "threads that serve them", "N"},
    {"hot-share", 0, REAL, &settings.hot_share, SHARE, "share that is for the hot key", "0..1"},
    {"keys", 0, POPT_ARG_INT, &settings.keys, KEYS,
     "distinct keys (default: 200 in the stampede and the outage, 1000 in the overload, or else "
     "10000)",
     "N"},
    {"duration", 0, REAL, &settings.duration, SECONDS,
     "length of each run; a cold start ends with its last key", "SECONDS"},
    {"drain", 0, REAL, &settings.drain, SECONDS,
     "time after that for late requests, before they are abandoned", "SECONDS"},
    POPT_TABLEEND,
};

static struct poptOption cache_flags[] = {
    {"ttl", 0, REAL, &settings.ttl, SECONDS, "lifetime of a value", "SECONDS"},
    {"refresh-ahead", 0, REAL, &settings.refresh_ahead, INNER_SHARE,
     "last share of the TTL, in which a hit starts a refresh", "0..1"},
    {"error-ttl", 0, REAL, &settings.error_ttl, SECONDS,
     "how long a failure is remembered in the outage", "SECONDS"},
    {"max-loads", 0, INTEGER, &settings.max_loads, THREADS, "queries at once in the cold start",
     "N"},
    {"capacity", 0, REAL, &settings.capacity, INNER_SHARE,
     "share of the keys that fits in the eviction scenario", "0..1"},
    POPT_TABLEEND,
};

static struct poptOption database_flags[] = {
    {"database", 0, POPT_ARG_STRING, &settings.database, 0, "SQLite file, opened read-only",
     "FILE"},
    {"query", 0, POPT_ARG_STRING, &settings.query, 0, "a SELECT with one ? for the key", "SQL"},
    {"hot-key", 0, POPT_ARG_STRING, &settings.hot_key, 0,
     "an integer or text; the other keys count up from 1 (default: 1)", "KEY"},
    POPT_TABLEEND,
};

static const struct poptOption flags[] = {
    {"scenario", 0, POPT_ARG_STRING, &settings.scenario, 0,
     "stampede (the default), outage, cold-start, restart, eviction, overload or all", "NAME"},
    {"json", 0, POPT_ARG_NONE, &settings.json, 0, "print the figures as JSON", NULL},
    {"svg", 0, POPT_ARG_STRING, &settings.svg, 0, "also draw a picture of the runs", "FILE"},
    {"help", 'h', POPT_ARG_NONE, NULL, HELP, "show this help", NULL},
    {NULL, 0, POPT_ARG_INCLUDE_TABLE, traffic_flags, 0, "Traffic:", NULL},
    {NULL, 0, POPT_ARG_INCLUDE_TABLE, cache_flags, 0, "Cache:", NULL},
    {NULL, 0, POPT_ARG_INCLUDE_TABLE, database_flags, 0, "Your own database:", NULL},
    POPT_TABLEEND,
};

/* Checks the flags of `table` that have the range `kind`. */
static void check_ranges(const struct poptOption *table, int kind)
{
    const struct range *range = &ranges[kind];
    for (const struct poptOption *flag = table; flag->longName; flag++) {
        if (flag->val != kind)
            continue;
        double value = flag->argInfo == REAL ? *(double *)flag->arg : *(int *)flag->arg;
        if (!(value >= range->least && value <= range->most))
            errx(EXIT_USAGE, "--%s must be from %.10g to %.10g, not %.10g", flag->longName,
                 range->least, range->most, value);
    }
}

/* For "--rate fast" popt reports only the second word, so this looks for the flag before it. */
static void refuse(const char **argv, const char *word, int error)
{
    bool is_value = error == POPT_ERROR_BADNUMBER || error == POPT_ERROR_OVERFLOW;
    for (const char **flag = argv + 1; is_value && flag[0] && flag[1]; flag++)
        if (strcmp(flag[1], word) == 0 && strncmp(word, "--", 2) != 0)
            errx(EXIT_USAGE, "%s %s: %s; see --help", *flag, word, poptStrerror(error));
    errx(EXIT_USAGE, "%s: %s; see --help", word, poptStrerror(error));
}

const struct settings *settings_parse(int argc, const char **argv)
{
    poptContext context = poptGetContext(NULL, argc, argv, flags, 0);
    poptSetOtherOptionHelp(
        context,
        "[OPTION...]\n\n"
        "Sends requests to a SQLite database through a plain cache, then through\n"
        "oneflight, and compares the queries that arrive and the time that requests take.\n");
    int kind;
    while ((kind = poptGetNextOpt(context)) > 0) {
        if (kind == HELP) {
            poptPrintHelp(context, stdout, 0);
            exit(EXIT_SUCCESS);
        }
        check_ranges(traffic_flags, kind);
        check_ranges(cache_flags, kind);
    }
    if (kind < -1)
        refuse(argv, poptBadOption(context, 0), kind);
    if (poptPeekArg(context))
        errx(EXIT_USAGE, "unexpected argument '%s'; see --help", poptPeekArg(context));
    poptFreeContext(context);

    if (settings.database && !settings.query)
        errx(EXIT_USAGE, "--database needs --query, such as 'SELECT * FROM t WHERE id = ?'");
    if (settings.query && !settings.database)
        errx(EXIT_USAGE, "--query needs --database");
    double requests = settings.rate * settings.duration;
    if (requests < 1 || requests > MAX_REQUESTS)
        errx(EXIT_USAGE, "--rate times --duration must be from 1 to %d requests, not %.10g",
             MAX_REQUESTS, requests);
    return &settings;
}
