/*
 * A storm on a database, in simulated time and under real caches. Every get is for a new key, so
 * all of them are misses, and time jumps from event to event. That keeps a storm cheap.
 *
 * The database shares its cores among its queries, and drops one whose loads' time is up. A run is
 * a calm spell, the storm, and another calm spell. Their lengths follow from the queries'
 * durations, so a storm can have any scale.
 */
#ifndef TEST_ORIGIN_STORM_H
#define TEST_ORIGIN_STORM_H

#include <stdbool.h>
#include <stddef.h>

enum outage { NO_OUTAGE, FAILING, HANGING };

/* Times are in milliseconds. A field that is 0 has the default in brackets, or no effect. */
struct storm {
    int cores;
    double work;       /* a query's mean time on a core; each further key adds a fifth */
    double wire;       /* its time on the network */
    double timeout;    /* load_timeout [30 times a query's duration] */
    double contention; /* the loss of efficiency for each query beyond the cores */
    double spread;     /* the standard deviation of the logarithm of the work [0.3] */
    double dear;       /* the share of queries with 50 times the work */
    int pool;          /* queries beyond this many wait for a connection */
    bool refuses;      /* they fail at once instead */

    int processes;   /* [1] */
    bool two_caches; /* dear queries come through a cache of their own, and only in the storm */
    bool merges;
    bool flat;  /* further keys add nothing to a query */
    double bad; /* the share of keys that always fail, which count in no figure */

    double calm_load, load; /* the gets before and in the storm, over the capacity [0.4 and 2] */
    double length;          /* of the storm, in a query's durations [300] */
    bool cold;              /* the processes start in the storm */
    double slower, farther; /* what the storm multiplies the work and the wire by */
    enum outage outage;
};

struct damage {
    long gets, failed;   /* from the start of the storm to its end */
    long failed_in_calm; /* before it, or after a time to recover */
    long queries;        /* in the storm */
    double seconds;      /* of the storm */
};

/* A `limit` of 0 leaves it to the origin. Any other fixes the calls of each process. */
struct damage run_storm(struct storm given, size_t limit);

/* The calls of each process that just keep the cores busy in the storm. */
double calls_to_fill(struct storm storm);

#endif
