/* A cache: its entries, its flights, and what it needs for its threads. */
#ifndef OF_CACHE_CACHE_H
#define OF_CACHE_CACHE_H

#include "flight/loads.h"

struct oneflight_cache {
    struct of_store store;
    struct of_loads loads;
    struct of_scheduling scheduling; /* of the thread that made it */
    struct of_fork_watch fork_watch;
    oneflight_write_hook *write_hook; /* or NULL */
    void *write_hook_context;
    void *block; /* what the allocator returned */
};

#endif
