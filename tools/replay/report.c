#include "report.h"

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

static void print_summary(const struct trace *trace)
{
    printf("Requests: %zu. Distinct keys: %zu. Best possible hit ratio: %.2f%%.\n", trace->length,
           trace->distinct, 100 * hit_ratio(trace, trace->distinct));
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

struct text {
    char chars[32];
};

static struct text bytes_text(size_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    double amount = (double)bytes;
    for (; amount >= 1024 && unit + 1 < sizeof units / sizeof *units; unit++)
        amount /= 1024;
    struct text text;
    snprintf(text.chars, sizeof text.chars, "%.4g %s", amount, units[unit]);
    return text;
}

static struct text duration_text(oneflight_duration duration)
{
    static const struct {
        oneflight_duration size;
        char name;
    } units[] = {{24 * ONEFLIGHT_HOUR, 'd'},
                 {ONEFLIGHT_HOUR, 'h'},
                 {ONEFLIGHT_MINUTE, 'm'},
                 {ONEFLIGHT_SECOND, 's'}};
    size_t unit = 0;
    while (duration < units[unit].size && unit + 1 < sizeof units / sizeof *units)
        unit++;
    struct text text;
    snprintf(text.chars, sizeof text.chars, "%.3g%c", (double)duration / (double)units[unit].size,
             units[unit].name);
    return text;
}

static double total_cost(const struct trace *trace)
{
    double cost = 0;
    for (size_t i = 0; trace->costs && i < trace->length; i++)
        cost += trace->costs[i];
    return cost;
}

/* Enough for the cost without a cache to have six digits. */
static int cost_decimals(double total)
{
    return total > 0 && total < 1e5 ? (int)fmin(5 - floor(log10(total)), 9) : 0;
}

static void print_heading(const struct trace *trace, const struct settings *settings, double total)
{
    print_summary(trace);
    if (trace->sizes)
        printf("All keys fit in %s.\n", bytes_text(trace_bytes(trace)).chars);
    if (trace->times)
        printf("The log spans %s.\n", duration_text(trace->times[trace->length - 1]).chars);
    if (trace->costs)
        printf("Total cost without a cache: %.*f.\n", cost_decimals(total), total);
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
        print_heading(trace, settings, total);
    const struct choices *entries = &settings->entries, *bytes = &settings->bytes;
    for (size_t ttl = 0; ttl < settings->ttls.count; ttl++) {
        for (size_t i = 0; i < entries->count + bytes->count; i++) {
            struct setup setup = {.ttl = (oneflight_duration)settings->ttls.values[ttl]};
            if (i < entries->count)
                setup.max_entries = (size_t)entries->values[i];
            else
                setup.max_bytes = (size_t)bytes->values[i - entries->count];
            if (settings->csv)
                print_csv_rows(trace, &settings->policies, setup);
            else
                print_row(trace, &settings->policies, setup, cost_decimals(total));
            flush();
        }
    }
}

void report(const struct trace *trace, const struct settings *settings)
{
    if (settings->compare)
        print_comparison(trace, settings);
    else
        print_chart(trace, settings);
}
