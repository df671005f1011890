/* One run of the overload scenario, in which a warm cache is cleared while requests keep coming. */
#ifndef STAMPEDE_OVERLOAD_H
#define STAMPEDE_OVERLOAD_H

#include "one_core.h"
#include "settings.h"

#define OVERLOAD_TIMEOUT (250 * ONEFLIGHT_MILLISECOND)
enum {
    OVERLOAD_BATCH_SIZE = 100,
    OVERLOAD_CALM_PART = 6 /* the cache is cleared after a sixth of the requests */
};

/* In the order of the scenario's runs. */
enum protection { PROTECTION_NONE, PROTECTION_ORIGIN, PROTECTION_MERGING };

struct record *overload_run(struct one_core *database, enum protection protection, size_t keys,
                            const struct settings *settings, const char *label);

#endif
