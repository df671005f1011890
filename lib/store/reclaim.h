/*
 * The reclaimer frees removed entries once no reader can have them. An entry waits, in this order:
 *
 *   1. among a stripe's callbacks, until the listener has heard of it, if it is a value;
 *   2. among a stripe's retired entries, and then in the batch of the whole cache, until there are
 *      enough to be worth a membarrier and a scan of the readers' pins;
 *   3. among the pinned entries, for as long as a pin names it;
 *   4. among a stripe's callbacks again, if its release may run a destructor.
 *
 * The threads that remove entries do this work, and none waits for a reader. They are spread over
 * stripes so that they seldom meet. Callbacks are taken one by one, so that the rest are still in
 * the stripe if the process forks meanwhile.
 */
#ifndef OF_STORE_RECLAIM_H
#define OF_STORE_RECLAIM_H

#include "store/entry.h"
#include "sys/activity.h"

#ifndef OF_STRIPES
#define OF_STRIPES 8
#endif

/* A scan of the pins costs about as much as two misses. The schedule explorer builds with less. */
#ifndef OF_SCAN_ENTRIES
#define OF_SCAN_ENTRIES 128
#endif

/* These are entries that readers can no longer find. All zeros is an empty set. */
struct of_retired {
    struct of_entries entries;
    uint64_t bytes;
    size_t objects; /* those with a destructor */
};

/* This is what one call has removed. All zeros is an empty set. */
struct of_removed {
    struct of_retired retired;
    struct of_entries to_report; /* with 1 plus a oneflight_removal in entry->policy */
};

OF_LOCK_KIND(of_reclaim_lock);

struct of_stripe {
    _Alignas(OF_CACHE_LINE) struct of_mutex lock;
    struct of_retired retired OF_GUARDED_BY(of_reclaim_lock);
    struct of_entries callbacks OF_GUARDED_BY(of_reclaim_lock);
    /* These are in a listener now. A forked child lacks that thread, and finds them here. */
    struct of_link reporting OF_GUARDED_BY(of_reclaim_lock);
};

struct of_reclaimer {
    const oneflight_allocator *allocator;
    oneflight_listener *listener;
    void *listener_context;
    struct of_activities activities;

    /* This lock is for the next three fields. No thread holds it together with a stripe's. */
    _Alignas(OF_CACHE_LINE) struct of_mutex lock;
    struct of_retired batch OF_GUARDED_BY(of_reclaim_lock);
    struct of_entries pinned OF_GUARDED_BY(of_reclaim_lock);
    _Atomic bool any_waiting; /* in either list; without the lock it is a hint */
    /* Threads have taken these from the batch and have yet to free them. It orders nothing. */
    _Atomic size_t bytes_in_scan;
    _Atomic size_t max_bytes; /* the cache's, or 0; it orders nothing */

    struct of_stripe stripes[OF_STRIPES];
};

/* This is what a thread has to do for what it has removed. */
struct of_reclaim_work {
    struct of_stripe *stripe; /* NULL while nothing is due */
    size_t callbacks;
    size_t stored_entries;
};

static inline void of_retired_add(struct of_retired *retired, struct of_entry *entry, size_t charge,
                                  const void *pinned_as)
{
    entry->policy = 0;
    entry->removed.pinned_as = pinned_as;
    of_entries_push(&retired->entries, entry);
    retired->bytes += charge < UINT32_MAX ? charge : UINT32_MAX; /* weights can be any number */
    if (of_unlikely(of_entry_has_destructor(entry)))
        retired->objects++;
}

/* Leaves `from` empty. */
static inline void of_retired_move(struct of_retired *to, struct of_retired *from)
{
    of_entries_splice(&to->entries, from->entries);
    to->bytes += from->bytes;
    to->objects += from->objects;
    *from = (struct of_retired){0};
}

void of_reclaimer_init(struct of_reclaimer *reclaimer, const oneflight_allocator *allocator,
                       oneflight_listener *listener, void *listener_context);

/* A cache with a larger limit frees in larger batches. 0 stands for no limit. */
static inline void of_reclaimer_set_max_bytes(struct of_reclaimer *reclaimer, size_t max_bytes)
{
    atomic_store_explicit(&reclaimer->max_bytes, max_bytes, memory_order_relaxed);
}

/* Reports and frees everything. No reader of the cache may be left. */
void of_reclaimer_flush(struct of_reclaimer *reclaimer);
void of_reclaimer_destroy(struct of_reclaimer *reclaimer);

/* Takes over the entries, and calls nothing of the program's. A larger cache lets more objects
 * wait. */
struct of_reclaim_work of_retire(struct of_reclaimer *reclaimer, struct of_removed *removed,
                                 size_t stored_entries);

/* Does a bounded share of the work. The caller holds no lock. Returns true if so much memory has
 * become free that of_reclaim_all should soon give it back to the system. */
bool of_reclaim(struct of_reclaimer *reclaimer, const struct of_reclaim_work *work);

/* Frees all that no pin names, and gives any surplus back to the system. The caller holds no lock.
 * Returns true if something is left for which the program may be waiting. */
bool of_reclaim_all(struct of_reclaimer *reclaimer);

#endif
