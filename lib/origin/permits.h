/*
 * A count of permits that threads take and give back without a lock while there are enough.
 *
 * When a queued load finds none, the queue sets OF_WANTED in the word that holds the count. From
 * then on newcomers cannot take a permit out of turn, and each thread that gives one back sees the
 * flag and goes on to serve the queue. Both sides change that one word, so one always sees the
 * other and no permit lies idle while a load waits for it.
 */
#ifndef OF_ORIGIN_PERMITS_H
#define OF_ORIGIN_PERMITS_H

#include "sys/atomic.h"

#include <stdbool.h>
#include <stddef.h>

#define OF_WANTED (SIZE_MAX / 2 + 1)

/* A limit that is never reached, and to which a count can still be added. */
#define OF_UNLIMITED (OF_WANTED / 2)

struct of_permits {
    _Atomic size_t taken; /* with OF_WANTED */
    _Atomic size_t limit;
    /* How many of those that are taken belong to loaders that have made a get of their own. Such a
     * loader may be waiting for another load, so nested loads may use its permit a second time. */
    _Atomic size_t lent;
    /* Whether the queue's latest search came up short of these. Guarded by the gate's lock. */
    bool lacking;
};

static inline void of_permits_set_limit(struct of_permits *permits, size_t limit)
{
    atomic_store_explicit(&permits->limit, limit < OF_UNLIMITED ? limit : OF_UNLIMITED,
                          memory_order_relaxed);
}

static inline void of_permits_init(struct of_permits *permits, size_t limit)
{
    *permits = (struct of_permits){0};
    of_permits_set_limit(permits, limit);
}

static inline size_t of_permits_limit(struct of_permits *permits)
{
    return atomic_load_explicit(&permits->limit, memory_order_relaxed);
}

static inline size_t of_permits_taken(struct of_permits *permits)
{
    return of_atomic_load(&permits->taken, seq_cst) & ~OF_WANTED;
}

static inline bool of_permits_wanted(struct of_permits *permits)
{
    return of_atomic_load(&permits->taken, seq_cst) & OF_WANTED;
}

static inline size_t of_permits_room_given(struct of_permits *permits, size_t word, bool nested)
{
    size_t limit = of_permits_limit(permits) + (nested ? atomic_load(&permits->lent) : 0);
    size_t taken = word & ~OF_WANTED;
    return limit > taken ? limit - taken : 0;
}

/* How many a load could take now, if it were its turn. */
static inline size_t of_permits_room(struct of_permits *permits, bool nested)
{
    return of_permits_room_given(permits, of_atomic_load(&permits->taken, seq_cst), nested);
}

/* Takes `count` permits or none. Returns how many are taken in all, or 0 if it failed. Only a load
 * whose turn it is, or a nested one, passes those that are queued. */
static inline size_t of_permits_take(struct of_permits *permits, size_t count, bool nested,
                                     bool has_turn)
{
    size_t word = of_atomic_load(&permits->taken, relaxed);
    do {
        if ((word & OF_WANTED && !has_turn && !nested) ||
            of_permits_room_given(permits, word, nested) < count)
            return 0;
    } while (!of_atomic_compare_exchange(&permits->taken, &word, word + count));
    return (word & ~OF_WANTED) + count;
}

/* Returns whether the caller has to serve the queue. */
static inline bool of_permits_give_back(struct of_permits *permits, size_t count)
{
    return of_atomic_fetch_sub(&permits->taken, count, seq_cst) & OF_WANTED;
}

/* For the queue: returns the room if that is at least `needed`. Otherwise it returns 0, and has
 * made sure that the queue is served when a permit comes back. */
static inline size_t of_permits_ask(struct of_permits *permits, size_t needed, bool nested)
{
    size_t word = of_atomic_load(&permits->taken, seq_cst);
    if (!(word & OF_WANTED) && of_permits_room_given(permits, word, nested) < needed)
        word = of_atomic_fetch_or(&permits->taken, OF_WANTED, seq_cst);
    size_t room = of_permits_room_given(permits, word, nested);
    permits->lacking |= room < needed;
    return room < needed ? 0 : room;
}

/* For the queue, after a search that started nothing: lets newcomers have the permits again,
 * unless a queued load lacks them. */
static inline void of_permits_settle(struct of_permits *permits)
{
    if (!permits->lacking && of_permits_wanted(permits))
        of_atomic_fetch_and(&permits->taken, ~OF_WANTED, seq_cst);
}

#endif
