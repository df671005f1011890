/* What the program has found out, in a form that can be printed as text, as CSV or as a page. */
#ifndef REPLAY_FINDINGS_FINDINGS_H
#define REPLAY_FINDINGS_FINDINGS_H

#include "units.h"

#include <stdio.h>

struct finding {
    struct text name; /* of a trial or a cause */
    const char *key;  /* in a table of keys, and otherwise NULL; any bytes */
    size_t key_size;
    uint64_t gets, hits, loads;
    double load_seconds; /* for a log, the cost of its loads in the log's unit */
    double share;        /* of a trial, its hit ratio in the second half; else of all loads */

    /* These describe a trial. */
    size_t max_entries, max_bytes;
    oneflight_duration ttl;
    const char *eviction;
    bool is_recorded; /* it has the settings of the live cache */
    double size;      /* where it lies on the curve, or 0 */
};

enum shape { SHAPE_TRIALS, SHAPE_LOG_TRIALS, SHAPE_CAUSES, SHAPE_KEYS };

struct section {
    const char *name; /* in the CSV */
    char title[96];
    const char *subject; /* the heading of the column of names or keys */
    const char *note;    /* may be NULL */
    enum shape shape;
    const char *series; /* the name of its line in the curve, or NULL */
    size_t count, room;
    struct finding *rows;
};

enum { MAX_FACTS = 12 };

struct findings {
    const char *source;               /* the name of the file */
    size_t fact_count, warning_count; /* the last so many facts say that the data is incomplete */
    char facts[MAX_FACTS][256];       /* sentences of our own */
    bool sizes_are_bytes;
    struct finding live; /* it has no gets if the source is a log */
    size_t count, room;
    struct section *sections;
};

__attribute__((format(printf, 2, 3))) void add_fact(struct findings *findings, const char *format,
                                                    ...);
/* The pointer is valid until the next section is added. */
struct section *add_section(struct findings *findings, struct section section);
void add_finding(struct section *section, struct finding finding);
void findings_free(struct findings *findings);

static inline double ratio_of(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

/* The columns of figures, which the text and the page have in common. Unused ones are NULL. */
enum { MAX_FIGURES = 4 };
const char *figure_heading(const struct section *section, size_t column);
struct text figure_text(const struct section *section, const struct finding *row, size_t column);

/* These write to standard output. */
void print_text(const struct findings *findings);
void print_csv(const struct findings *findings);
void print_page(const struct findings *findings);

#endif
