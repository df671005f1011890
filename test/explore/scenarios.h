#ifndef EXPLORE_SCENARIOS_H
#define EXPLORE_SCENARIOS_H

#include <stddef.h>

struct scenario {
    const char *name;
    const char *text; /* see program.h */
};

extern const struct scenario scenarios[];
extern const size_t scenario_count;

#endif
