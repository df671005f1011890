#ifndef OF_CACHE_CACHE_H
#define OF_CACHE_CACHE_H

#include "flight/loads.h"

OF_LOCK_KIND(of_imports_lock);

/* What a restore has to know of the writes that overtake it; see transfer.h. */
struct of_imports {
    struct of_mutex lock;
    size_t count OF_GUARDED_BY(of_imports_lock);
    _Atomic uint64_t sweeping_writes; /* those to all keys, or to any that a filter picks */
};

struct oneflight_cache {
    struct of_store store;
    struct of_loads loads;
    struct of_imports imports;
    struct of_scheduling scheduling; /* of the thread that made it */
    struct of_fork_watch fork_watch;
    oneflight_write_hook *write_hook; /* or NULL */
    void *write_hook_context;
    void *block; /* what the allocator returned */
};

#endif
