/* All the flights of one cache: where they are registered, wait to start, and are timed. */
#ifndef OF_FLIGHT_TOWER_H
#define OF_FLIGHT_TOWER_H

#include "store/store.h"
#include "sys/heap.h"
#include "sys/pool.h"
#include "sys/ticker.h"

/* A shard's flights. The shard's lock guards the list and the chains. */
struct of_registry {
    _Alignas(OF_CACHE_LINE) struct of_link listed; /* not yet ended, by deadline */
    struct of_chains joinable;                     /* those that no write has beaten */
    _Atomic uint32_t allocated;                    /* flights whose memory is not yet freed */
    _Atomic uint32_t unfinished;
};

/* Holds loads back at max_loads. */
struct of_gate {
    struct of_mutex lock;
    struct of_backlog backlog;
    size_t running;
    size_t reserved[OF_PRIORITIES]; /* places in the backlog that their leaders have yet to take */
};

struct of_tower {
    struct of_store *store;
    const oneflight_options *options;
    unsigned generation; /* forks so far; `allocated` counts no flight from before the last */
    struct of_ticker ticker;
    struct of_registry registries[OF_SHARDS];
    struct of_gate gate;
    struct of_pool pool;
    struct of_mutex timers_lock;
    struct of_heap timers; /* the waiters that cannot see to their own timeout */
    struct of_mutex cycle_lock;
};

/* `tick` is the timer thread's work, or NULL for no such thread. */
void of_tower_init(struct of_tower *tower, struct of_store *store,
                   int64_t (*tick)(struct of_ticker *));

/* Ends every flight. The store must be closed. */
void of_tower_close(struct of_tower *tower);

/* Waits until no flight is left, and ends the timer thread. */
void of_tower_await_empty(struct of_tower *tower);
void of_tower_destroy(struct of_tower *tower);

/* In a new child, forgets the threads and whatever they still had in hand. */
void of_tower_after_fork(struct of_tower *tower);

/* Times out the waiters and flights that are overdue. */
void of_tower_serve_deadlines(struct of_tower *tower, int64_t now);
int64_t of_tower_next_deadline(struct of_tower *tower);

uint64_t of_tower_unfinished(struct of_tower *tower);

static inline struct of_registry *of_tower_registry(struct of_tower *tower, uint64_t hash)
{
    return &tower->registries[of_shard_index(hash)];
}

/* Lets a scan skip a shard without taking its lock. The seq_cst pairs with the increment in a lead,
 * which then looks at the ticker's plan: the ticker sees that flight, or the lead sees its plan. */
static inline bool of_registry_in_use(struct of_registry *registry)
{
    return of_load(&registry->allocated, seq_cst) != 0;
}

/* The last thing that the freeing of a flight does: the cache may be gone when it returns. */
void of_registry_forget(struct of_registry *registry);

#endif
