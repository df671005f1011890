/* The ways of choosing schedules for a program. Each run is put before the oracle. */
#ifndef EXPLORE_SEARCH_H
#define EXPLORE_SEARCH_H

#include "program.h"

#include <stddef.h>

enum { MAX_TURNS = 2048, MAX_NAME = 64, LEAST_BOUND = 2 };

/* A schedule is the points at which it departs from the usual choice. */
struct schedule {
    int turn_count;
    struct turn {
        unsigned point;
        int thread;
    } turns[MAX_TURNS];
};

/* This is kept up to date in memory that the parent process shares, for a run may end in a crash.
 */
struct progress {
    uint64_t undecided; /* histories that were too large for the model */
    char scenario[MAX_NAME];
    struct schedule schedule; /* of the run under way */
    uint64_t schedules;       /* distinct ones */
    uint64_t histories;       /* likewise */
    int bound;                /* up to which the exhaustive search is complete, or NOBODY */
};

/* Begins on a program. The searches that follow count no schedule twice. */
void search_begin(struct progress *shared, const char *name, const char *text);

/* Searches stop at this time, in seconds on CLOCK_MONOTONIC. */
void search_until(double time);
double search_clock(void);
bool search_has_time(void);

/* Tries every schedule with no preemption, then with one, and so on as far as `runs` allows. Bounds
 * up to LEAST_BOUND are always attempted, and higher ones if they look within reach. A switch away
 * from a thread that cannot go on is not a preemption. */
void search_exhaustively(uint64_t runs);

/* Tries schedules with random priorities that change at a few random points (probabilistic
 * concurrency testing), with spurious wake-ups. Some are replayed, to check that they repeat. */
void search_randomly(uint64_t seed, uint64_t runs);

/* Prints the events as they happen. */
void search_replay(const struct schedule *schedule);

#endif
