/*
 * Where removed entries wait to be freed. Each passes through, in order:
 *
 *   chores   to be reported to the listener, if it is a value and there is one;
 *   waiting  for its grace period, after which no reader can find it or newly pin it;
 *   pinned   for as long as a result's pin names it;
 *   chores   to be released, if that may run a destructor; other entries are released at once.
 *
 * The threads that remove entries do this work, a batch at a time. They are spread over stripes so
 * that they seldom meet. Chores call the program, and are taken one by one so that the rest are
 * still in the stripe if the process forks meanwhile.
 */
#ifndef OF_STORE_LIMBO_H
#define OF_STORE_LIMBO_H

#include "store/entry.h"
#include "sys/errands.h"
#include "sys/os.h"

#ifndef OF_STRIPES
#define OF_STRIPES 8
#endif

/* The first chore, in entry->policy of a removed entry. With 0 it only waits. */
enum {
    OF_RELEASE = 1, /* no reader has ever seen it */
    OF_REPORT = 2,  /* plus a oneflight_removal */
};

struct of_stripe {
    _Alignas(OF_CACHE_LINE) struct of_mutex lock;
    struct of_entries chores, waiting, pinned;
    struct of_link reporting; /* in a listener now, whose thread a forked child would lack */
    uint64_t bytes;      /* of chores and waiting; what results hold is the program's to bound */
    uint64_t collect_at; /* in those bytes */
};

struct of_limbo {
    const oneflight_allocator *allocator;
    oneflight_listener *listener;
    void *listener_context;
    struct of_errands errands;
    struct of_stripe stripes[OF_STRIPES];
};

/* The work that a thread owes for what it has retired. All zeros is none. */
struct of_debt {
    struct of_stripe *stripe; /* NULL while nothing is due */
    uint64_t bytes;
    size_t count;
};

void of_limbo_init(struct of_limbo *limbo, const oneflight_allocator *allocator,
                   oneflight_listener *listener, void *listener_context);

/* Reports and frees everything. No reader of the cache may be left. */
void of_limbo_flush(struct of_limbo *limbo);
void of_limbo_destroy(struct of_limbo *limbo);

/* Takes over entries that readers can no longer find. Calls nothing of the program's. */
struct of_debt of_limbo_retire(struct of_limbo *limbo, struct of_entries *entries);

/* Does a bounded share of the work, with no lock held. If too much is waiting for a cache that
 * stores `stored_bytes`, it lets stalled readers run until it has freed as much as it retired. */
void of_limbo_pay(struct of_limbo *limbo, struct of_debt debt, uint64_t stored_bytes);

/* Does all the work that can be done without waiting for readers. */
void of_limbo_drain(struct of_limbo *limbo);

#endif
