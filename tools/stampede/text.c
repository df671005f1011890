/* Prints each scenario for a terminal: an introduction, a chart and a table. */
#include "overload.h"
#include "report.h"
#include "util.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { LABEL_WIDTH = 29, COLUMN_WIDTH = 16, NAME_WIDTH = 14, CHART_ROWS = 5, EIGHTHS = 8 };

/* ---- Colours and numbers ---- */

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define NORMAL "\033[0m"

static const char *const run_colours[RUN_COUNT] = {"\033[31m", "\033[32m", "\033[36m"};

static const char *style(const char *escape)
{
    const char *no_colour = getenv("NO_COLOR");
    return isatty(STDOUT_FILENO) && !(no_colour && *no_colour) ? escape : "";
}

/* A cell is returned by value, so that several can be arguments of one printf. */
struct cell {
    char text[48];
};

static struct cell grouped(int64_t count)
{
    struct cell cell;
    if (count < 1000)
        snprintf(cell.text, sizeof cell.text, "%" PRId64, count);
    else
        snprintf(cell.text, sizeof cell.text, "%.20s,%03d", grouped(count / 1000).text,
                 (int)(count % 1000));
    return cell;
}

static struct cell milliseconds(oneflight_duration duration)
{
    struct cell cell;
    double ms = to_milliseconds(duration);
    if (duration == NEVER)
        snprintf(cell.text, sizeof cell.text, "never");
    else if (ms < 10)
        snprintf(cell.text, sizeof cell.text, "%.*f ms", ms < 1 ? 2 : 1, ms);
    else
        snprintf(cell.text, sizeof cell.text, "%.20s ms", grouped((int64_t)ms).text);
    return cell;
}

static int64_t largest(const int64_t *values, size_t count)
{
    int64_t most = 0;
    for (size_t i = 0; i < count; i++)
        if (values[i] > most)
            most = values[i];
    return most;
}

/* ---- Before the runs ---- */

void text_print_database(const struct settings *settings, struct probe probe)
{
    printf("%sDatabase:%s %s\n", style(BOLD), style(NORMAL),
           settings->database ? settings->database : "sales reports over a SQLite table of orders");
    printf("On its own, the hot key's query takes %s and another key's %s.\n",
           milliseconds(probe.hot).text, milliseconds(probe.other).text);
}

static void print_legend_line(enum trouble trouble, int run)
{
    printf("  %s%-*s%s  ", style(run_colours[run]), NAME_WIDTH, scenarios[trouble].run_names[run],
           style(NORMAL));
}

static void print_traffic(enum trouble trouble, const struct settings *settings)
{
    struct cell keys = grouped((int64_t)scenario_keys(trouble, settings));
    if (trouble == TROUBLE_OVERLOAD) {
        printf("For %g s, %s requests a second ask for %s keys. A load may take %s.\n"
               "SQLite has one core, and a query takes %s. The cache is cleared after %.3g s.\n",
               settings->duration, grouped(settings->rate).text, keys.text,
               milliseconds(OVERLOAD_TIMEOUT).text, milliseconds(ONE_CORE_QUERY_TIME).text,
               settings->duration / OVERLOAD_CALM_PART);
        return;
    }
    printf("%d threads serve %s requests a second", settings->threads,
           grouped(settings->rate).text);
    if (trouble == TROUBLE_COLD_START)
        printf(", one for each of %s keys.\n", keys.text);
    else if (trouble == TROUBLE_RESTART || trouble == TROUBLE_EVICTION)
        printf(" for %g s.\nThe %s keys follow Zipf's law, and no value expires.\n",
               settings->duration, keys.text);
    else
        printf(" for %g s, with a TTL of %g s.\n", settings->duration, settings->ttl);
    if (trouble == TROUBLE_STAMPEDE)
        printf("Of %s keys, the hot one gets %g%% of the requests.\n", keys.text,
               settings->hot_share * 100);
    if (trouble == TROUBLE_OUTAGE)
        printf("All %s keys start out cached. Every query fails from %g s to %g s.\n", keys.text,
               settings->duration / 4, settings->duration * 3 / 4);
    if (trouble == TROUBLE_EVICTION)
        printf("The cache holds %s.%s\n", grouped((int64_t)scenario_capacity(settings)).text,
               settings->database ? ""
                                  : " 80% of the keys read 200 rows, 15% 2,000, and 5% 20,000.");
}

static void print_meaning(enum trouble trouble, int run, const struct settings *settings)
{
    static const char *const policies[RUN_COUNT] = {"evicts what was read longest ago",
                                                    "aims for the fewest queries",
                                                    "aims for the least time in queries"};
    static const char *const protections[RUN_COUNT] = {
        "oneflight, where each key that misses is queried at once",
        "with an origin, which learns how many queries SQLite can take",
        "with max_batch_size too, so that loads which wait share a query"};
    if (trouble == TROUBLE_EVICTION)
        puts(policies[run]);
    else if (trouble == TROUBLE_OVERLOAD)
        puts(protections[run]);
    else if (run == RUN_PLAIN)
        puts("get; on a miss, query the database and set");
    else if (run == RUN_ONEFLIGHT)
        puts("one caller queries, and the others wait for its answer");
    else if (trouble == TROUBLE_STAMPEDE)
        printf("oneflight, reloading in the last %g%% of the TTL\n", settings->refresh_ahead * 100);
    else if (trouble == TROUBLE_OUTAGE)
        printf("oneflight, serving old values, with an error_ttl of %g s\n", settings->error_ttl);
    else if (trouble == TROUBLE_COLD_START)
        printf("oneflight, with max_loads at %d\n", settings->max_loads);
    else
        puts("oneflight, restored from the snapshot of the process before it");
}

void text_print_introduction(enum trouble trouble, const struct settings *settings)
{
    printf("\n%s%s%s\n", style(BOLD), scenarios[trouble].title, style(NORMAL));
    print_traffic(trouble, settings);
    putchar('\n');
    for (int run = 0; run < RUN_COUNT; run++) {
        print_legend_line(trouble, run);
        print_meaning(trouble, run, settings);
    }
    putchar('\n');
    fflush(stdout);
}

/* ---- The table ---- */

#define IN(trouble) (1u << TROUBLE_##trouble)
#define EVERYWHERE (~0u)

/* In the other scenarios, a row is shown only if `if_any` is set and it is not all zeros. */
static const struct row {
    const char *label;
    enum figure figure;
    unsigned scenarios;
    bool if_any;
} rows[] = {
    {"Hot-key queries in all", HOT_QUERIES, IN(STAMPEDE), false},
    {"Values restored", RESTORED, IN(RESTART), false},
    {"Failed requests", FAILED_REQUESTS, IN(OUTAGE) | IN(OVERLOAD), true},
    {"Time to recover", RECOVERY, IN(OVERLOAD), false},
    {"Queries during the outage", OUTAGE_ATTEMPTS, IN(OUTAGE), false},
    {"Most for one key in error_ttl", MOST_ATTEMPTS, IN(OUTAGE), false},
    {"Most queries at once", PEAK_QUERIES, EVERYWHERE, false},
    {"Queries in all", QUERIES, ~IN(OUTAGE), false},
    {"Duplicate queries", DUPLICATE_QUERIES, IN(STAMPEDE), false},
    {"Database busy time", BUSY_TIME, IN(RESTART) | IN(EVICTION), false},
    {"Steps that SQLite ran", STEPS, IN(EVICTION), false},
    {"Hot gets waiting for a query", HOT_REQUESTS_WAITED, IN(STAMPEDE), false},
    {"Requests waiting for a thread", QUEUED_REQUESTS, IN(STAMPEDE), false},
    {"Requests abandoned at the end", ABANDONED_REQUESTS, 0, true},
    {"Latency p50", P50, EVERYWHERE, false},
    {"Latency p99", P99, EVERYWHERE, false},
    {"Latency p99.9", P999, EVERYWHERE, false},
};

static void print_table(const struct comparison *comparison)
{
    printf("  %*s", LABEL_WIDTH, "");
    for (int run = 0; run < RUN_COUNT; run++)
        printf("%s%*s%s", style(run_colours[run]), COLUMN_WIDTH,
               scenarios[comparison->trouble].run_names[run], style(NORMAL));
    putchar('\n');

    for (const struct row *row = rows; row < rows + sizeof rows / sizeof *rows; row++) {
        int64_t values[RUN_COUNT];
        for (int run = 0; run < RUN_COUNT; run++)
            values[run] = comparison->runs[run]->value[row->figure];
        if (!(row->scenarios >> comparison->trouble & 1) &&
            !(row->if_any && largest(values, RUN_COUNT)))
            continue;
        printf("  %-*s", LABEL_WIDTH, row->label);
        for (int run = 0; run < RUN_COUNT; run++) {
            struct cell cell = (row->figure >= P50 ? milliseconds : grouped)(values[run]);
            printf("%*s", COLUMN_WIDTH, cell.text);
        }
        putchar('\n');
    }
}

static void print_expiries(const struct comparison *comparison)
{
    enum { SHOWN = 12 };
    printf("  %sQueries for the hot key at each expiry, counted at the database%s\n", style(BOLD),
           style(NORMAL));
    for (int run = 0; run < RUN_COUNT; run++) {
        const struct figures *figures = comparison->runs[run];
        const int64_t *counts = figures->hot_queries_by_expiry;
        print_legend_line(comparison->trouble, run);
        for (size_t i = 0; i < figures->expiries && i < SHOWN; i++)
            printf("%3" PRId64 " ", counts[i]);
        if (figures->expiries > SHOWN)
            printf("+%zu, max %" PRId64, figures->expiries - SHOWN,
                   largest(counts + SHOWN, figures->expiries - SHOWN));
        puts(figures->expiries ? "" : "none: it was never reloaded");
    }
    putchar('\n');
}

static void print_seconds(const struct comparison *comparison)
{
    enum { SHOWN = 8 };
    printf("  %sQueries in each second, counted at the database%s\n", style(BOLD), style(NORMAL));
    for (int run = 0; run < RUN_COUNT; run++) {
        const struct figures *figures = comparison->runs[run];
        print_legend_line(comparison->trouble, run);
        for (size_t i = 0; i < figures->seconds && i < SHOWN; i++)
            printf("%6s ", grouped(figures->queries_by_second[i]).text);
        puts(figures->seconds > SHOWN ? "..." : "");
    }
    putchar('\n');
}

/* ---- The chart ---- */

/* The height is rounded up, so that a single query shows beside a hundred. */
static int64_t bar_height(int64_t value, int64_t top)
{
    return (value * CHART_ROWS * EIGHTHS + top - 1) / top;
}

/* All runs have the same scale. Each takes only the rows that it reaches. */
static void print_bars(const struct comparison *comparison, enum series charted, int run,
                       int64_t top)
{
    static const char *const blocks[EIGHTHS + 1] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const struct scenario *scenario = &scenarios[comparison->trouble];
    const int64_t *values = comparison->runs[run]->series[charted];
    for (int64_t row = (bar_height(largest(values, SLICES), top) - 1) / EIGHTHS; row >= 0; row--) {
        printf("  %s%-*s%s %s│%s%s", style(run_colours[run]), NAME_WIDTH,
               row == 0 ? scenario->run_names[run] : "", style(NORMAL), style(DIM), style(NORMAL),
               style(run_colours[run]));
        for (int slice = 0; slice < SLICES; slice++) {
            int64_t height = bar_height(values[slice], top) - row * EIGHTHS;
            fputs(blocks[height < 0 ? 0 : height > EIGHTHS ? EIGHTHS : height], stdout);
        }
        puts(style(NORMAL));
    }
}

static void print_chart(const struct comparison *comparison, enum series charted)
{
    int64_t top = 1;
    for (int run = 0; run < RUN_COUNT; run++) {
        int64_t most = largest(comparison->runs[run]->series[charted], SLICES);
        top = most > top ? most : top;
    }
    printf("  %s", style(BOLD));
    if (charted == QUERIES_BEGUN)
        printf("Queries sent in each %s", milliseconds(comparison->span / SLICES).text);
    else if (charted == FAILED_PERCENT)
        printf("Failed requests, in percent");
    else
        printf("%s running at once", charted == QUERIES_AT_ONCE ? "Queries" : "Hot-key queries");
    printf("%s %s(full height: %s)%s\n", style(NORMAL), style(DIM), grouped(top).text,
           style(NORMAL));

    for (int run = 0; run < RUN_COUNT; run++) {
        print_bars(comparison, charted, run, top);
        printf("  %*s %s%s", NAME_WIDTH, "", style(DIM), run + 1 < RUN_COUNT ? "├" : "└");
        for (int slice = 0; slice < SLICES; slice++)
            fputs("─", stdout);
        puts(style(NORMAL));
    }
    printf("  %*s  0%*.3g s\n\n", NAME_WIDTH, "", SLICES - 3,
           to_milliseconds(comparison->span) / 1000);
}

void text_print_comparison(const struct comparison *comparison)
{
    if (comparison->trouble == TROUBLE_OVERLOAD)
        print_chart(comparison, FAILED_PERCENT);
    print_chart(comparison, scenarios[comparison->trouble].charted);
    if (comparison->trouble == TROUBLE_STAMPEDE)
        print_expiries(comparison);
    if (comparison->trouble == TROUBLE_RESTART)
        print_seconds(comparison);
    print_table(comparison);
}
