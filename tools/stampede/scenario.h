/* A scenario sends the same traffic through a plain cache, through oneflight, and through oneflight
 * with the options that answer its trouble; or through oneflight with each eviction policy. */
#ifndef STAMPEDE_SCENARIO_H
#define STAMPEDE_SCENARIO_H

#include "figures.h"
#include "traffic.h"

enum { RUN_PLAIN, RUN_ONEFLIGHT, RUN_REMEDY, RUN_COUNT };
enum { SCENARIO_COUNT = TROUBLE_EVICTION + 1 };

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
/* The entries that fit in the eviction scenario. */
size_t scenario_capacity(const struct settings *settings);

struct comparison *scenario_run(enum trouble trouble, const struct settings *settings,
                                struct database *database);
void comparison_free(struct comparison *comparison);

#endif
