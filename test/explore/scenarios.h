/* The written scenarios, and how deeply each has to be searched. */
#ifndef EXPLORE_SCENARIOS_H
#define EXPLORE_SCENARIOS_H

#include <stdbool.h>
#include <stddef.h>

struct scenario {
    const char *name;
    const char *text; /* see program.h */
};

extern const struct scenario scenarios[];
extern const size_t scenario_count;

/* Whether the scenario is excused from completing LEAST_BOUND. */
bool scenario_is_large(const char *name);

#endif
