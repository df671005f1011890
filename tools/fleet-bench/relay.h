/* A stand-in for a network between the tiers and a local Redis. */
#ifndef FLEET_BENCH_RELAY_H
#define FLEET_BENCH_RELAY_H

#include <sys/types.h>

/* Forks a process that forwards connections from a port of its choice to another, both on loopback,
 * and holds back the bytes in each direction for `delay_us`. It dies with its parent. */
pid_t relay_start(int *from, int to, unsigned delay_us);

#endif
