/* Draws the curve of hit ratio against size. */
#include "curve.h"

#include <math.h>

enum { WIDTH = 760, HEIGHT = 360, LEFT = 52, RIGHT = 715, TOP = 40, BOTTOM = 305 };
enum { COLOURS = 3, LABEL_WIDTH = 68, LEGEND_WIDTH = 150 };

/* Sizes lie on a logarithmic axis. */
struct axis {
    double least, most;
};

static struct axis axis_of(const struct findings *findings)
{
    struct axis axis = {INFINITY, 0};
    for (size_t i = 0; i < findings->count; i++) {
        const struct section *section = &findings->sections[i];
        for (size_t row = 0; section->series && row < section->count; row++) {
            double size = section->rows[row].size;
            if (size > 0)
                axis = (struct axis){fmin(axis.least, size), fmax(axis.most, size)};
        }
    }
    return axis;
}

static double x_of(struct axis axis, double size)
{
    double share =
        axis.most > axis.least ? log(size / axis.least) / log(axis.most / axis.least) : 0.5;
    return LEFT + share * (RIGHT - LEFT);
}

static double y_of(double ratio)
{
    return BOTTOM - ratio * (BOTTOM - TOP);
}

/* Returns the row with the next larger size, since users may give sizes in any order. */
static const struct finding *next_point(const struct section *section, const struct finding *point)
{
    const struct finding *next = NULL;
    for (const struct finding *row = section->rows; row < section->rows + section->count; row++)
        if (row->size > (point ? point->size : 0) && (!next || row->size < next->size))
            next = row;
    return next;
}

static void print_axes(const struct findings *findings, const struct section *section,
                       struct axis axis)
{
    for (int percent = 0; percent <= 100; percent += 20) {
        double y = y_of(percent / 100.0);
        printf("<path class=\"grid\" d=\"M%d %.1fH%d\"/>", LEFT, y, RIGHT);
        printf("<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%d%%</text>\n", LEFT - 10, y + 4,
               percent);
    }
    double free_from = 0;
    for (const struct finding *point = NULL; (point = next_point(section, point));) {
        double x = x_of(axis, point->size);
        if (x < free_from)
            continue;
        free_from = x + LABEL_WIDTH;
        struct text label = findings->sizes_are_bytes ? bytes_text((size_t)point->size)
                                                      : text_of_format("%.0f", point->size);
        printf("<path class=\"grid\" d=\"M%.1f %dV%d\"/>", x, TOP, BOTTOM + 5);
        printf("<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n", x, BOTTOM + 21,
               label.chars);
    }
    printf("<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">%s, on a logarithmic scale</text>\n",
           (LEFT + RIGHT) / 2, HEIGHT - 8, findings->sizes_are_bytes ? "max_bytes" : "max_entries");
}

static void print_point(struct axis axis, const struct finding *point, int radius)
{
    double ratio = ratio_of(point->hits, point->gets);
    printf("<circle cx=\"%.1f\" cy=\"%.1f\" r=\"%d\"><title>%s: %.2f%%</title></circle>\n",
           x_of(axis, point->size), y_of(ratio), radius, point->name.chars, 100 * ratio);
}

static void print_legend(int position, int radius, const char *name)
{
    int x = LEFT + 8 + position * LEGEND_WIDTH;
    printf("<circle cx=\"%d\" cy=\"14\" r=\"%d\"/><text x=\"%d\" y=\"18\">%s</text>\n", x, radius,
           x + 14, name);
}

static void print_series(const struct section *section, struct axis axis, int position)
{
    printf("<g class=\"series%d\"><polyline points=\"", position % COLOURS);
    for (const struct finding *point = NULL; (point = next_point(section, point));)
        printf("%.1f,%.1f ", x_of(axis, point->size), y_of(ratio_of(point->hits, point->gets)));
    puts("\"/>");
    for (const struct finding *point = NULL; (point = next_point(section, point));)
        print_point(axis, point, 4);
    print_legend(position, 4, section->series);
    puts("</g>");
}

void print_curve(const struct findings *findings)
{
    struct axis axis = axis_of(findings);
    printf("<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"Hit ratio against size\">\n",
           WIDTH, HEIGHT);
    int series = 0;
    for (size_t i = 0; i < findings->count; i++) {
        if (!findings->sections[i].series)
            continue;
        if (!series)
            print_axes(findings, &findings->sections[i], axis);
        print_series(&findings->sections[i], axis, series++);
    }
    if (findings->live.size >= axis.least && findings->live.size <= axis.most) {
        puts("<g class=\"live\">");
        print_point(axis, &findings->live, 8);
        print_legend(series, 7, findings->live.name.chars);
        puts("</g>");
    }
    puts("</svg>");
}
