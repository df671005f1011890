/* A panel for each scenario, with the queries a second of each of its runs. */
#include "report.h"
#include "util.h"

#include <inttypes.h>
#include <math.h>

enum { WIDTH = 720, PANEL_HEIGHT = 250, LEFT = 64, RIGHT = 700, TOP = 76, BOTTOM = 220 };

static const char *const colours[RUN_COUNT] = {"#d1452b", "#1a7f4b", "#2a6fc9"};

struct axis {
    double step, most;
};

/* About `ticks` steps of 1, 2 or 5 times a power of ten. */
static struct axis axis_to(double most, int ticks)
{
    double power = pow(10, floor(log10(most / ticks))), digit = most / ticks / power;
    return (struct axis){power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10), most};
}

static double seconds_of(const struct comparison *comparison)
{
    return to_milliseconds(comparison->span) / 1000;
}

/* A stampede is about the hot key. Its third run differs in who waits, which this cannot show. */
static bool is_stampede(const struct comparison *comparison)
{
    return comparison->trouble == TROUBLE_STAMPEDE;
}

static int runs_drawn(const struct comparison *comparison)
{
    return is_stampede(comparison) ? 2 : RUN_COUNT;
}

static double rate_at(const struct comparison *comparison, int run, int slice)
{
    enum series series = is_stampede(comparison) ? HOT_QUERIES_BEGUN : QUERIES_BEGUN;
    return (double)comparison->runs[run]->series[series][slice] * SLICES / seconds_of(comparison);
}

static struct axis rate_axis(const struct comparison *comparison)
{
    double most = 4;
    for (int run = 0; run < runs_drawn(comparison); run++)
        for (int slice = 0; slice < SLICES; slice++)
            most = fmax(most, rate_at(comparison, run, slice));
    struct axis axis = axis_to(most, 4);
    axis.most = ceil(most / axis.step) * axis.step;
    return axis;
}

static double x_of(double share)
{
    return LEFT + share * (RIGHT - LEFT);
}

static double y_of(double share)
{
    return BOTTOM - share * (BOTTOM - TOP);
}

static void draw_axes(FILE *file, struct axis time, struct axis rate)
{
    for (long tick = 0; tick <= lround(rate.most / rate.step); tick++) {
        double value = (double)tick * rate.step, y = y_of(value / rate.most);
        fprintf(file, "<path d='M%d %.1fH%d' stroke='#ddd'/>", LEFT, y, RIGHT);
        fprintf(file, "<text x='%d' y='%.1f' text-anchor='end'>%.0f</text>\n", LEFT - 8, y + 4,
                value);
    }
    for (int tick = 0; tick * time.step <= time.most * 1.001; tick++)
        fprintf(file, "<text x='%.1f' y='%d' text-anchor='middle'>%g s</text>\n",
                x_of(tick * time.step / time.most), BOTTOM + 18, tick * time.step);
}

static void draw_run(FILE *file, const struct comparison *comparison, int run, struct axis rate)
{
    fprintf(file, "<path stroke='%s' stroke-width='1.5' fill='%s' fill-opacity='.15' d='M%d %d",
            colours[run], colours[run], LEFT, BOTTOM);
    for (int slice = 0; slice < SLICES; slice++)
        fprintf(file, "V%.1fH%.1f", y_of(rate_at(comparison, run, slice) / rate.most),
                x_of((slice + 1.0) / SLICES));
    fprintf(file, "V%d'/>\n", BOTTOM);

    int x = LEFT + run * (RIGHT - LEFT) / RUN_COUNT;
    fprintf(file, "<rect x='%d' y='52' width='10' height='10' fill='%s'/>", x, colours[run]);
    fprintf(file, "<text x='%d' y='61'>%s: %" PRId64 " queries</text>\n", x + 16,
            scenarios[comparison->trouble].run_names[run],
            comparison->runs[run]->value[is_stampede(comparison) ? HOT_QUERIES : QUERIES]);
}

static void draw_panel(FILE *file, const struct comparison *comparison,
                       const struct settings *settings)
{
    fprintf(file, "<text x='%d' y='22' font-size='15' font-weight='bold'>%s</text>\n", LEFT,
            scenarios[comparison->trouble].title);
    fprintf(file,
            "<text x='%d' y='40' fill='#666'>%s a second at the database, while %d threads serve "
            "%d requests a second</text>\n",
            LEFT, is_stampede(comparison) ? "The hot key's queries" : "Queries", settings->threads,
            settings->rate);
    struct axis rate = rate_axis(comparison);
    draw_axes(file, axis_to(seconds_of(comparison), 6), rate);
    for (int run = 0; run < runs_drawn(comparison); run++)
        draw_run(file, comparison, run, rate);
}

void svg_draw(FILE *file, struct comparison *const *comparisons, size_t count,
              const struct settings *settings)
{
    fprintf(file,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%zu' viewBox='0 0 %d %zu' "
            "font-family='sans-serif' font-size='12' fill='#222'>\n"
            "<title>Queries a second at the database</title>\n"
            "<rect width='100%%' height='100%%' rx='6' fill='#fff'/>\n",
            WIDTH, count * PANEL_HEIGHT, WIDTH, count * PANEL_HEIGHT);
    for (size_t i = 0; i < count; i++) {
        fprintf(file, "<g transform='translate(0 %zu)'>\n", i * PANEL_HEIGHT);
        draw_panel(file, comparisons[i], settings);
        fputs("</g>\n", file);
    }
    fputs("</svg>\n", file);
}
