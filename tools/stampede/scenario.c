/* Defines the scenarios, and makes the runs of one. */
#include "scenario.h"

#include "overload.h"
#include "util.h"

#include <math.h>

const struct scenario scenarios[SCENARIO_COUNT] = {
    [TROUBLE_STAMPEDE] = {"stampede",
                          "Stampede: a popular value expires",
                          {"plain", "oneflight", "refresh-ahead"},
                          200,
                          HOT_QUERIES_AT_ONCE},
    [TROUBLE_OUTAGE] = {"outage",
                        "Outage: the database goes down",
                        {"plain", "oneflight", "stale-if-error"},
                        200,
                        QUERIES_BEGUN},
    [TROUBLE_COLD_START] = {"cold-start",
                            "Cold start: the cache is empty",
                            {"plain", "oneflight", "max-loads"},
                            10000,
                            QUERIES_AT_ONCE},
    [TROUBLE_RESTART] = {"restart",
                         "Restart: a new process takes over",
                         {"plain", "cold", "warm"},
                         10000,
                         QUERIES_BEGUN},
    [TROUBLE_EVICTION] = {"eviction",
                          "Eviction: not all keys fit, and some queries are costly",
                          {"recency", "default", "cost"},
                          10000,
                          QUERIES_AT_ONCE},
    [TROUBLE_OVERLOAD] = {"overload",
                          "Overload: the cache is emptied, and SQLite cannot take the misses",
                          {"no-limit", "origin", "merged"},
                          1000,
                          QUERIES_AT_ONCE},
};

size_t scenario_keys(enum trouble trouble, const struct settings *settings)
{
    return settings->keys ? (size_t)settings->keys : scenarios[trouble].default_keys;
}

size_t scenario_capacity(const struct settings *settings)
{
    return (size_t)ceil(settings->capacity * (double)scenario_keys(TROUBLE_EVICTION, settings));
}

static void set_up_cache(struct traffic *traffic, int run)
{
    static const uint64_t policies[RUN_COUNT] = {
        ONEFLIGHT_EVICTION_RECENCY, ONEFLIGHT_EVICTION_DEFAULT, ONEFLIGHT_EVICTION_COST};
    const struct settings *settings = traffic->settings;
    oneflight_options *options = &traffic->options;
    bool remedy = run == RUN_REMEDY;
    traffic->plain = run == RUN_PLAIN;
    options->default_ttl = from_seconds(settings->ttl);
    switch (traffic->trouble) {
    case TROUBLE_STAMPEDE:
        options->refresh_ahead = remedy ? settings->refresh_ahead : 0;
        break;
    case TROUBLE_OUTAGE:
        options->stale_if_error = remedy ? ONEFLIGHT_HOUR : 0; /* no run is as long */
        options->error_ttl = remedy ? from_seconds(settings->error_ttl) : 0;
        break;
    case TROUBLE_COLD_START:
        options->max_loads = remedy ? (size_t)settings->max_loads : 0;
        break;
    case TROUBLE_RESTART:
        options->default_ttl = ONEFLIGHT_HOUR;
        traffic->warm = remedy;
        break;
    case TROUBLE_EVICTION:
        options->default_ttl = ONEFLIGHT_HOUR;
        options->max_entries = scenario_capacity(settings);
        options->eviction = policies[run];
        traffic->plain = false;
        break;
    case TROUBLE_OVERLOAD: /* overload_run makes its own cache */
        break;
    }
}

struct comparison *scenario_run(enum trouble trouble, const struct settings *settings,
                                struct database *database)
{
    struct comparison *comparison = array_new(1, sizeof *comparison);
    comparison->trouble = trouble;
    if (trouble != TROUBLE_COLD_START)
        comparison->span = from_seconds(settings->duration);

    size_t keys = scenario_keys(trouble, settings);
    struct one_core *one_core = trouble == TROUBLE_OVERLOAD ? one_core_new(keys) : NULL;
    struct record *records[RUN_COUNT];
    struct yardsticks yardsticks[RUN_COUNT];
    for (int run = 0; run < RUN_COUNT; run++) {
        struct traffic traffic = {
            .settings = settings,
            .database = database,
            .trouble = trouble,
            .keys = keys,
            .options = ONEFLIGHT_OPTIONS_INIT,
            .label = scenarios[trouble].run_names[run],
        };
        set_up_cache(&traffic, run);
        records[run] =
            one_core ? overload_run(one_core, (enum protection)run, keys, settings, traffic.label)
                     : traffic_run(&traffic);
        if (!one_core && *database_first_error(database))
            warnx("a query of the %s run failed: %s", traffic.label,
                  database_first_error(database));

        yardsticks[run].fresh_for =
            from_seconds(settings->ttl * (1 - traffic.options.refresh_ahead));
        yardsticks[run].error_ttl = from_seconds(settings->error_ttl);
        if (trouble == TROUBLE_COLD_START && records[run]->elapsed > comparison->span)
            comparison->span = records[run]->elapsed;
    }
    if (one_core)
        one_core_free(one_core);

    for (int run = 0; run < RUN_COUNT; run++) {
        yardsticks[run].span = comparison->span;
        comparison->runs[run] = figures_new(records[run], yardsticks[run]);
        record_free(records[run]);
    }
    return comparison;
}

void comparison_free(struct comparison *comparison)
{
    for (int run = 0; run < RUN_COUNT; run++)
        figures_free(comparison->runs[run]);
    free(comparison);
}
