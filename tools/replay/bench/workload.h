/* Synthetic costs and sizes for a trace that has only keys. A seeded hash deals them. */
#ifndef REPLAY_BENCH_WORKLOAD_H
#define REPLAY_BENCH_WORKLOAD_H

#include "trace.h"

struct workload {
    enum { EQUAL, TIERED, LOG_NORMAL } costs;
    bool noisy; /* each load's cost strays from its key's, and a few stall */
    bool sized;
};

void deal(struct trace *trace, const struct workload *workload, uint64_t seed);

#endif
