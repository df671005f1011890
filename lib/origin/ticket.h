/* A load as the queue knows it. The queue deals in tickets and knows nothing else of flights. */
#ifndef OF_ORIGIN_TICKET_H
#define OF_ORIGIN_TICKET_H

#include "sys/atomic.h"
#include "sys/heap.h"
#include "sys/list.h"
#include "sys/os.h"

OF_LOCK_KIND(of_gate_lock);

/* What a load or a call can hold. */
enum {
    OF_HOLDS_LOAD = 1,    /* one of the cache's max_loads */
    OF_HOLDS_CALL = 2,    /* one of the origin's calls */
    OF_HOLDS_THREAD = 4,  /* one of max_loader_threads */
    OF_HOLDS_RETRY = 8,   /* leave to try a key again whose earlier load is stuck */
    OF_HOLDS_PLACE = 16,  /* one of max_queued_loads, as a load that a get waits for */
    OF_HOLDS_SPARE = 32,  /* the same as a refresh, which is in no get's way */
    OF_LENDS_LOAD = 64,   /* it has lent that permit to nested loads */
    OF_LENDS_CALL = 128,  /* likewise */
    OF_CALL_OVERDUE = 256 /* the origin has been told that the call timed out */
};

struct of_grant {
    /* A thread that clears a flag is the one that gives the thing back. */
    _Atomic unsigned flags;
    /* The gate's generation. A forked child starts its counts anew, and ignores older grants. */
    unsigned generation;
    size_t running; /* the origin's calls when this one got its permit, itself included */
    bool full;      /* the call took as many loads as it was allowed */
};

static inline void of_grant_init(struct of_grant *grant, unsigned generation)
{
    atomic_store_explicit(&grant->flags, 0, memory_order_relaxed);
    grant->generation = generation;
}

static inline unsigned of_grant_flags(const struct of_grant *grant)
{
    return atomic_load_explicit(&grant->flags, memory_order_relaxed);
}

/* Clears these flags, and returns those of them that were set. */
static inline unsigned of_grant_take(struct of_grant *grant, unsigned flags)
{
    if (!(of_grant_flags(grant) & flags))
        return 0;
    return of_atomic_fetch_and(&grant->flags, ~flags, seq_cst) & flags;
}

static inline void of_grant_add(struct of_grant *grant, unsigned flags)
{
    atomic_fetch_or(&grant->flags, flags);
}

/* Hands what belongs to a whole call, and not to one load, to another grant. */
static inline void of_grant_move(struct of_grant *to, struct of_grant *from, unsigned flags)
{
    unsigned moved = of_grant_take(from, flags);
    if (!moved)
        return;
    to->running = from->running;
    to->full = from->full;
    of_grant_add(to, moved);
}

/* Where a load goes when its turn comes. Each needs other permits, so each has its own lanes. */
enum of_destination {
    OF_TO_INTERCEPTOR,
    OF_TO_LOADER, /* alone, or with the loads that came with it */
    OF_TO_MERGE,  /* to the batch loader, with any other loads that are waiting */
    OF_DESTINATIONS
};

/* In the order in which they are served. */
enum of_lane {
    OF_NESTED,     /* a loader may be waiting for it */
    OF_AWAITED,    /* a get is waiting for it, and will still be when it is done */
    OF_BACKGROUND, /* a refresh, or a load whose gets have left */
    OF_LANES
};

struct of_ticket {
    struct of_grant grant;
    /* The flight's deadline, and the gets that wait for it. The flight changes these under its own
     * locks, and calls of_line_reconsider when the load has become more pressing. */
    _Atomic int64_t deadline;
    _Atomic size_t waiters;

    /* The rest is set up by of_ticket_init, which a load that never queues can do without. */
    _Atomic int64_t wanted_until; /* when the last of its gets will give up */
    _Atomic bool nested;
    _Atomic bool renews; /* it is a refresh whose load_timeout will begin anew when it starts */
    _Atomic bool queued; /* changed under the gate's lock */

    /* These belong to whoever has the load. While it is queued, that is the gate's lock. */
    uint8_t destination;
    oneflight_status refusal;  /* why it leaves the queue without starting, or OK */
    struct of_ticket *sibling; /* the next load of the same call */
    size_t cohort;             /* how many loads got their max_loads permits along with it */
    uint64_t key_hash;

    bool withdrawn OF_GUARDED_BY(of_gate_lock); /* it has ended, and may not enter the queue */
    uint8_t lane OF_GUARDED_BY(of_gate_lock);
    struct of_link link OF_GUARDED_BY(of_gate_lock);
    struct of_heap_node rank OF_GUARDED_BY(of_gate_lock);
    int64_t queued_at OF_GUARDED_BY(of_gate_lock);
    /* The loads that came together form a ring, whichever lanes they are in, and a call that takes
     * one takes the others too. Later groups have higher numbers. */
    struct of_link ring OF_GUARDED_BY(of_gate_lock);
    uint64_t group OF_GUARDED_BY(of_gate_lock);
    size_t group_size OF_GUARDED_BY(of_gate_lock); /* at first */
};

OF_UNCHECKED_LOCKING static inline void of_ticket_init(struct of_ticket *ticket, uint64_t key_hash,
                                                       bool renews)
{
    atomic_init(&ticket->wanted_until, INT64_MIN);
    atomic_init(&ticket->nested, false);
    atomic_init(&ticket->renews, renews);
    atomic_init(&ticket->queued, false);
    ticket->refusal = ONEFLIGHT_OK;
    ticket->sibling = NULL;
    ticket->key_hash = key_hash;
    ticket->withdrawn = false;
}

static inline int64_t of_ticket_deadline(const struct of_ticket *ticket)
{
    return atomic_load_explicit(&ticket->deadline, memory_order_relaxed);
}

/* Tickets that are being gathered as siblings. All zeros is empty. */
struct of_group {
    struct of_ticket *first, *last;
};

static inline void of_group_add(struct of_group *group, struct of_ticket *ticket)
{
    if (group->first)
        group->last->sibling = ticket;
    else
        group->first = ticket;
    group->last = ticket;
    ticket->sibling = NULL;
}

/* Empties the group, and returns its first ticket. */
static inline struct of_ticket *of_group_take(struct of_group *group)
{
    struct of_ticket *first = group->first;
    group->first = NULL;
    return first;
}

#endif
