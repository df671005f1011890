/* Runs a trace through a cache of the library, from a cold start. */
#ifndef REPLAY_REPLAY_H
#define REPLAY_REPLAY_H

#include "trace.h"

#include <oneflight/oneflight.h>

struct setup {
    size_t max_entries, max_bytes; /* max_bytes needs a trace with sizes */
    oneflight_duration ttl;        /* 0 for none; any other needs a trace with times */
    uint64_t eviction;
    size_t resized_from; /* if not 0, the cache starts with this max_entries and is then resized */
};

struct outcome {
    size_t misses;
    double cost; /* of the misses; each counts 1 where the trace has no costs */
};

struct outcome replay(const struct trace *trace, const struct setup *setup);

#endif
