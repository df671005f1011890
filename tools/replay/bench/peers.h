/* Simulations of the policies that ours are measured against. They know no TTL. */
#ifndef REPLAY_BENCH_PEERS_H
#define REPLAY_BENCH_PEERS_H

#include "replay.h"

enum peer {
    LRU,
    GDSF /* GreedyDual-Size-Frequency, with ties going to the least recently used */
};

struct outcome simulate(const struct trace *trace, const struct setup *setup, enum peer peer);

#endif
