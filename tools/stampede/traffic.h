/* One run: a pool of threads serves requests that arrive on a fixed schedule. */
#ifndef STAMPEDE_TRAFFIC_H
#define STAMPEDE_TRAFFIC_H

#include "database.h"
#include "schedule.h"

struct traffic {
    const struct settings *settings;
    struct database *database;
    enum trouble trouble;
    size_t keys;
    bool plain; /* look up, query and store, and do not let the cache load */
    bool warm;  /* restore the cache of an earlier process that had the same kind of traffic */
    oneflight_options options;
    const char *label; /* for the progress line */
};

struct record *traffic_run(const struct traffic *traffic);

#endif
