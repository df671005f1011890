/* A scenario makes three runs with the same requests. Most compare a plain cache, oneflight, and
 * oneflight with the options that answer their trouble. The eviction and the overload compare three
 * sets of options. */
#ifndef STAMPEDE_SCENARIO_H
#define STAMPEDE_SCENARIO_H

#include "figures.h"
#include "traffic.h"

enum { RUN_PLAIN, RUN_ONEFLIGHT, RUN_REMEDY, RUN_COUNT };
enum { SCENARIO_COUNT = TROUBLE_OVERLOAD + 1 };

struct scenario {
    const char *name, *title;
    const char *run_names[RUN_COUNT];
    size_t default_keys;
    enum series charted;
};

/* Indexed by trouble. */
extern const struct scenario scenarios[SCENARIO_COUNT];

struct comparison {
    enum trouble trouble;
    oneflight_duration span; /* of every run's series */
    struct figures *runs[RUN_COUNT];
};

size_t scenario_keys(enum trouble trouble, const struct settings *settings);
/* Returns how many entries fit in the eviction scenario. */
size_t scenario_capacity(const struct settings *settings);

struct comparison *scenario_run(enum trouble trouble, const struct settings *settings,
                                struct database *database);
void comparison_free(struct comparison *comparison);

#endif
