/* Replays a log with each size and policy, and reports the results. */
#include "report.h"

#include "findings/findings.h"
#include "replay.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

void flush(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        err(EXIT_FAILURE, "standard output");
}

static double hit_ratio(const struct trace *trace, size_t misses)
{
    return (double)(trace->length - misses) / (double)trace->length;
}

static double total_cost(const struct trace *trace)
{
    double cost = 0;
    for (size_t i = 0; trace->costs && i < trace->length; i++)
        cost += trace->costs[i];
    return cost;
}

/* Returns enough decimals for the cost without a cache to have six digits. */
static int cost_decimals(double total)
{
    return total > 0 && total < 1e5 ? (int)fmin(5 - floor(log10(total)), 9) : 0;
}

static void summarise(const struct trace *trace, struct findings *findings)
{
    double total = total_cost(trace);
    add_fact(findings, "Requests: %zu. Distinct keys: %zu. Best possible hit ratio: %.2f%%.",
             trace->length, trace->distinct, 100 * hit_ratio(trace, trace->distinct));
    if (trace->sizes)
        add_fact(findings, "All keys fit in %s.", bytes_text(trace_bytes(trace)).chars);
    if (trace->times)
        add_fact(findings, "The log spans %s.",
                 duration_text(trace->times[trace->length - 1]).chars);
    if (trace->costs)
        add_fact(findings, "Total cost without a cache: %.*f.", cost_decimals(total), total);
}

static void print_summary(const struct trace *trace)
{
    struct findings findings = {0};
    summarise(trace, &findings);
    print_text(&findings);
}

/* The capacities come first, and then the limits on bytes. */
static struct setup setup_at(const struct settings *settings, size_t ttl, size_t size)
{
    struct setup setup = {.ttl = (oneflight_duration)settings->ttls.values[ttl]};
    if (size < settings->entries.count)
        setup.max_entries = (size_t)settings->entries.values[size];
    else
        setup.max_bytes = (size_t)settings->bytes.values[size - settings->entries.count];
    return setup;
}

/* ---- One policy, with a chart ---- */

static void print_chart(const struct trace *trace, const struct settings *settings)
{
    static const char bar[] = "########################################";
    enum { WIDTH = sizeof bar - 1 };
    if (settings->csv) {
        puts("capacity,requests,hits,misses,hit_ratio");
    } else {
        print_summary(trace);
        printf("\n%10s  %10s  %9s  %-21s%-17s%s\n", "capacity", "misses", "hit ratio", "0%", "50%",
               "100%");
    }
    for (size_t i = 0; i < settings->entries.count; i++) {
        size_t capacity = (size_t)settings->entries.values[i];
        size_t misses = replay(trace, &(struct setup){.max_entries = capacity}).misses;
        double ratio = hit_ratio(trace, misses);
        if (settings->csv)
            printf("%zu,%zu,%zu,%zu,%.6f\n", capacity, trace->length, trace->length - misses,
                   misses, ratio);
        else
            printf("%10zu  %10zu  %8.2f%%  |%-*.*s|\n", capacity, misses, 100 * ratio, WIDTH,
                   (int)((2 * WIDTH * ratio + 1) / 2), bar);
        flush();
    }
}

/* ---- The policies side by side ---- */

static void print_heading(const struct trace *trace, const struct settings *settings)
{
    print_summary(trace);
    printf("\n%18s", "");
    for (size_t i = 0; i < settings->policies.count; i++)
        printf("  %22s", policy_names[settings->policies.values[i]]);
    printf("\n%10s  %6s", "capacity", "TTL");
    for (size_t i = 0; i < settings->policies.count; i++)
        printf("  %10s %11s", "hit ratio", trace->costs ? "total cost" : "misses");
    putchar('\n');
}

static void print_csv_rows(const struct trace *trace, const struct choices *policies,
                           struct setup setup)
{
    for (size_t i = 0; i < policies->count; i++) {
        setup.eviction = policies->values[i];
        struct outcome outcome = replay(trace, &setup);
        printf("%zu,%zu,%.10g,%s,%zu,%zu,%zu,%.6f,%.*g\n", setup.max_entries, setup.max_bytes,
               (double)setup.ttl / ONEFLIGHT_SECOND, policy_names[setup.eviction], trace->length,
               trace->length - outcome.misses, outcome.misses, hit_ratio(trace, outcome.misses),
               trace->costs ? 7 : 15, outcome.cost);
    }
}

static void print_row(const struct trace *trace, const struct choices *policies, struct setup setup,
                      int decimals)
{
    if (setup.max_bytes)
        printf("%10s", bytes_text(setup.max_bytes).chars);
    else
        printf("%10zu", setup.max_entries);
    printf("  %6s", setup.ttl ? duration_text(setup.ttl).chars : "none");
    for (size_t i = 0; i < policies->count; i++) {
        setup.eviction = policies->values[i];
        struct outcome outcome = replay(trace, &setup);
        printf("  %9.2f%% %11.*f", 100 * hit_ratio(trace, outcome.misses), decimals, outcome.cost);
    }
    putchar('\n');
}

static void print_comparison(const struct trace *trace, const struct settings *settings)
{
    double total = total_cost(trace);
    if (settings->csv)
        puts("max_entries,max_bytes,ttl,eviction,requests,hits,misses,hit_ratio,cost");
    else
        print_heading(trace, settings);
    for (size_t ttl = 0; ttl < settings->ttls.count; ttl++) {
        for (size_t i = 0; i < settings->entries.count + settings->bytes.count; i++) {
            struct setup setup = setup_at(settings, ttl, i);
            if (settings->csv)
                print_csv_rows(trace, &settings->policies, setup);
            else
                print_row(trace, &settings->policies, setup, cost_decimals(total));
            flush();
        }
    }
}

/* ---- A page ---- */

/* The curve has a line for each policy, at the last of the TTLs. */
static void add_table(const struct trace *trace, const struct settings *settings, size_t ttl,
                      uint64_t eviction, struct findings *findings)
{
    bool on_curve = ttl + 1 == settings->ttls.count;
    struct section *section =
        add_section(findings, (struct section){.subject = "size",
                                               .series = on_curve ? policy_names[eviction] : NULL,
                                               .shape = SHAPE_LOG_TRIALS});
    oneflight_duration lifetime = (oneflight_duration)settings->ttls.values[ttl];
    snprintf(section->title, sizeof section->title, "The %s policy, with %s%s",
             policy_names[eviction], lifetime ? "a TTL of " : "no TTL",
             lifetime ? duration_text(lifetime).chars : "");
    if (on_curve && settings->ttls.count > 1)
        section->note = "The curve shows these figures.";
    for (size_t i = 0; i < settings->entries.count + settings->bytes.count; i++) {
        struct setup setup = setup_at(settings, ttl, i);
        setup.eviction = eviction;
        struct outcome outcome = replay(trace, &setup);
        add_finding(section,
                    (struct finding){.name = setup.max_bytes
                                                 ? bytes_text(setup.max_bytes)
                                                 : text_of_format("%zu entries", setup.max_entries),
                                     .gets = trace->length,
                                     .hits = trace->length - outcome.misses,
                                     .loads = outcome.misses,
                                     .load_seconds = outcome.cost,
                                     .size = (double)(settings->bytes.count ? setup.max_bytes
                                                                            : setup.max_entries)});
    }
}

static void print_as_page(const struct trace *trace, const struct settings *settings,
                          const char *source)
{
    struct findings findings = {.source = source, .sizes_are_bytes = settings->bytes.count};
    summarise(trace, &findings);
    for (size_t ttl = 0; ttl < settings->ttls.count; ttl++)
        for (size_t i = 0; i < settings->policies.count; i++)
            add_table(trace, settings, ttl, settings->policies.values[i], &findings);
    print_page(&findings);
    findings_free(&findings);
}

void report(const struct trace *trace, const struct settings *settings, const char *source)
{
    if (settings->html)
        print_as_page(trace, settings, source);
    else if (settings->compare)
        print_comparison(trace, settings);
    else
        print_chart(trace, settings);
}
