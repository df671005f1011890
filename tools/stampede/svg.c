/* Draws a panel for each scenario. The overload's has its runs side by side, with their failed gets
 * and their queries at once. The others have the queries a second of all runs in one plot. */
#include "overload.h"
#include "report.h"
#include "util.h"

#include <inttypes.h>
#include <math.h>

enum { WIDTH = 720, LEFT = 64, RIGHT = 700, RATES_HEIGHT = 250, OVERLOAD_HEIGHT = 384 };

static const char *const colours[RUN_COUNT] = {"#d1452b", "#1a7f4b", "#2a6fc9"};

/* ---- Plots ---- */

struct axis {
    double step, most;
};

struct plot {
    int left, right, top, bottom;
    struct axis time, value;
};

/* The axis has about `ticks` steps, each 1, 2 or 5 times a power of ten. */
static struct axis axis_to(double most, int ticks)
{
    double power = pow(10, floor(log10(most / ticks))), digit = most / ticks / power;
    return (struct axis){power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10), most};
}

/* Returns an axis that ends on a step, and holds the series of the first `runs` runs. */
static struct axis axis_for(const struct comparison *comparison, int runs, enum series series,
                            double scale, int ticks)
{
    double most = ticks;
    for (int run = 0; run < runs; run++)
        for (int slice = 0; slice < SLICES; slice++)
            most = fmax(most, (double)comparison->runs[run]->series[series][slice] * scale);
    struct axis axis = axis_to(most, ticks);
    axis.most = ceil(most / axis.step) * axis.step;
    return axis;
}

static double seconds_of(oneflight_duration duration)
{
    return to_milliseconds(duration) / 1000;
}

static double x_of(const struct plot *plot, double share)
{
    return plot->left + share * (plot->right - plot->left);
}

static double y_of(const struct plot *plot, double value)
{
    return plot->bottom - value / plot->value.most * (plot->bottom - plot->top);
}

/* If `unit` is NULL, the values get their lines but no labels. */
static void draw_axes(FILE *file, const struct plot *plot, const char *unit)
{
    for (long tick = 0; tick <= lround(plot->value.most / plot->value.step); tick++) {
        double value = (double)tick * plot->value.step, y = y_of(plot, value);
        fprintf(file, "<path d='M%d %.1fH%d' stroke='#ddd'/>\n", plot->left, y, plot->right);
        if (unit)
            fprintf(file, "<text x='%d' y='%.1f' text-anchor='end'>%.0f%s</text>\n", plot->left - 8,
                    y + 4, value, unit);
    }
    const struct axis time = plot->time;
    for (int tick = 0; tick * time.step <= time.most * 1.001; tick++)
        fprintf(file, "<text x='%.1f' y='%d' text-anchor='middle'>%g s</text>\n",
                x_of(plot, tick * time.step / time.most), plot->bottom + 18, tick * time.step);
}

static void draw_series(FILE *file, const struct plot *plot, const int64_t *values, double scale,
                        const char *colour)
{
    fprintf(file, "<path stroke='%s' stroke-width='1.5' fill='%s' fill-opacity='.15' d='M%d %d",
            colour, colour, plot->left, plot->bottom);
    for (int slice = 0; slice < SLICES; slice++)
        fprintf(file, "V%.1fH%.1f", y_of(plot, (double)values[slice] * scale),
                x_of(plot, (slice + 1.0) / SLICES));
    fprintf(file, "V%d'/>\n", plot->bottom);
}

/* ---- Queries a second ---- */

static void draw_rates(FILE *file, const struct comparison *comparison,
                       const struct settings *settings)
{
    /* A stampede is about the hot key. Its third run differs only in who waits, so it is left out.
     */
    bool hot = comparison->trouble == TROUBLE_STAMPEDE;
    int runs = hot ? 2 : RUN_COUNT;
    enum series series = hot ? HOT_QUERIES_BEGUN : QUERIES_BEGUN;
    double seconds = seconds_of(comparison->span), scale = SLICES / seconds;
    const struct plot plot = {.left = LEFT,
                              .right = RIGHT,
                              .top = 76,
                              .bottom = 220,
                              .time = axis_to(seconds, 6),
                              .value = axis_for(comparison, runs, series, scale, 4)};
    fprintf(file,
            "<text x='%d' y='40' fill='#666'>%s a second at the database, while %d threads serve "
            "%d requests a second</text>\n",
            LEFT, hot ? "The hot key's queries" : "Queries", settings->threads, settings->rate);
    draw_axes(file, &plot, "");
    for (int run = 0; run < runs; run++) {
        const struct figures *figures = comparison->runs[run];
        draw_series(file, &plot, figures->series[series], scale, colours[run]);
        int x = LEFT + run * (RIGHT - LEFT) / RUN_COUNT;
        fprintf(file, "<rect x='%d' y='52' width='10' height='10' fill='%s'/>", x, colours[run]);
        fprintf(file, "<text x='%d' y='61'>%s: %" PRId64 " queries</text>\n", x + 16,
                scenarios[comparison->trouble].run_names[run],
                figures->value[hot ? HOT_QUERIES : QUERIES]);
    }
}

/* ---- The overload ---- */

static void draw_recovery(FILE *file, int x, int run, oneflight_duration recovery)
{
    static const char *const headings[RUN_COUNT] = {"No limit", "An origin",
                                                    "An origin, merged loads"};
    fprintf(file, "<text x='%d' y='70' font-size='14' font-weight='bold' fill='%s'>%s</text>\n", x,
            colours[run], headings[run]);
    fprintf(file, "<text x='%d' y='87' fill='%s'>", x, colours[run]);
    if (recovery == NEVER)
        fputs("does not recover", file);
    else if (recovery == 0)
        fputs("no get fails after the clear", file);
    else
        fprintf(file, "recovers in %.2g s", seconds_of(recovery));
    fputs("</text>\n", file);
}

static void draw_overload(FILE *file, const struct comparison *comparison,
                          const struct settings *settings)
{
    enum { GAP = 30, COLUMN = (RIGHT - LEFT + GAP) / RUN_COUNT };
    fprintf(file,
            "<text x='%d' y='40' fill='#666'>%d gets a second for %zu keys, and a database for "
            "%.0f queries a second. The clear comes at %.3g s.</text>\n",
            LEFT, settings->rate, scenario_keys(TROUBLE_OVERLOAD, settings),
            1 / seconds_of(ONE_CORE_QUERY_TIME), settings->duration / OVERLOAD_CALM_PART);
    for (int run = 0; run < RUN_COUNT; run++) {
        const struct figures *figures = comparison->runs[run];
        int x = LEFT + run * COLUMN;
        draw_recovery(file, x, run, figures->value[RECOVERY]);

        struct plot plot = {.left = x,
                            .right = x + COLUMN - GAP,
                            .top = 124,
                            .bottom = 212,
                            .time = axis_to(seconds_of(comparison->span), 3),
                            .value = {.step = 50, .most = 100}};
        fprintf(file, "<text x='%d' y='114'>Failed gets: %" PRId64 " of %" PRId64 "</text>\n", x,
                figures->value[FAILED_REQUESTS], figures->value[REQUESTS]);
        draw_axes(file, &plot, run == 0 ? "%" : NULL);
        draw_series(file, &plot, figures->series[FAILED_PERCENT], 1, colours[run]);

        plot.top = 268;
        plot.bottom = 356;
        plot.value = axis_for(comparison, RUN_COUNT, QUERIES_AT_ONCE, 1, 4);
        fprintf(file, "<text x='%d' y='258'>Queries at once: up to %" PRId64 "</text>\n", x,
                figures->value[PEAK_QUERIES]);
        draw_axes(file, &plot, run == 0 ? "" : NULL);
        draw_series(file, &plot, figures->series[QUERIES_AT_ONCE], 1, colours[run]);
    }
}

/* ---- The picture ---- */

static int height_of(const struct comparison *comparison)
{
    return comparison->trouble == TROUBLE_OVERLOAD ? OVERLOAD_HEIGHT : RATES_HEIGHT;
}

void svg_draw(FILE *file, struct comparison *const *comparisons, size_t count,
              const struct settings *settings)
{
    int height = 0;
    for (size_t i = 0; i < count; i++)
        height += height_of(comparisons[i]);
    fprintf(file,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='12' fill='#222'>\n"
            "<title>What the database sees</title>\n"
            "<rect width='100%%' height='100%%' rx='6' fill='#fff'/>\n",
            WIDTH, height, WIDTH, height);
    int top = 0;
    for (size_t i = 0; i < count; i++) {
        const struct comparison *comparison = comparisons[i];
        fprintf(file, "<g transform='translate(0 %d)'>\n", top);
        fprintf(file, "<text x='%d' y='22' font-size='15' font-weight='bold'>%s</text>\n", LEFT,
                scenarios[comparison->trouble].title);
        if (comparison->trouble == TROUBLE_OVERLOAD)
            draw_overload(file, comparison, settings);
        else
            draw_rates(file, comparison, settings);
        fputs("</g>\n", file);
        top += height_of(comparison);
    }
    fputs("</svg>\n", file);
}
