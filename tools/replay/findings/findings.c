/* Collects the program's findings as tables. */
#include "findings.h"

#include "cache.h"

#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>

void add_fact(struct findings *findings, const char *format, ...)
{
    assert(findings->fact_count < MAX_FACTS);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(findings->facts[findings->fact_count++], sizeof *findings->facts, format, arguments);
    va_end(arguments);
}

struct section *add_section(struct findings *findings, struct section section)
{
    findings->sections =
        grow(findings->sections, &findings->room, findings->count + 1, sizeof section);
    findings->sections[findings->count] = section;
    return &findings->sections[findings->count++];
}

void add_finding(struct section *section, struct finding finding)
{
    section->rows = grow(section->rows, &section->room, section->count + 1, sizeof finding);
    section->rows[section->count++] = finding;
}

void findings_free(struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++)
        free(findings->sections[i].rows);
    free(findings->sections);
}

enum figure { NO_FIGURE, GETS, HIT_RATIO, LATER_HIT_RATIO, LOADS, SHARE, LOAD_TIME, COST };

static const enum figure figures[][MAX_FIGURES] = {
    [SHAPE_TRIALS] = {HIT_RATIO, LATER_HIT_RATIO, LOADS, LOAD_TIME},
    [SHAPE_LOG_TRIALS] = {HIT_RATIO, LOADS, COST},
    [SHAPE_CAUSES] = {LOADS, SHARE, LOAD_TIME},
    [SHAPE_KEYS] = {GETS, HIT_RATIO, LOADS, LOAD_TIME}};

const char *figure_heading(const struct section *section, size_t column)
{
    static const char *const headings[] = {
        [GETS] = "gets",      [HIT_RATIO] = "hit ratio", [LATER_HIT_RATIO] = "2nd half",
        [LOADS] = "loads",    [SHARE] = "share",         [LOAD_TIME] = "load time",
        [COST] = "total cost"};
    return column < MAX_FIGURES ? headings[figures[section->shape][column]] : NULL;
}

struct text figure_text(const struct section *section, const struct finding *row, size_t column)
{
    switch (figures[section->shape][column]) {
    case GETS:
        return text_of_format("%" PRIu64, row->gets);
    case HIT_RATIO:
        return text_of_format("%.2f%%", 100 * ratio_of(row->hits, row->gets));
    case LOADS:
        return text_of_format("%" PRIu64, row->loads);
    case LOAD_TIME:
        return seconds_text(row->load_seconds);
    case COST:
        return text_of_format("%.7g", row->load_seconds);
    default:
        return text_of_format("%.2f%%", 100 * row->share);
    }
}
