/*
 * The order in which queued loads start.
 *
 * Each lane is served oldest first. That changes only when the queue falls behind, so that some
 * loads will not be served at all: then those with the most waiters go first, which fails the
 * fewest gets. Every operation takes constant or amortised logarithmic time. Waiters leave without
 * telling the queue, so a load that has lost them is moved back only when it comes up.
 */
#ifndef OF_ORIGIN_LANES_H
#define OF_ORIGIN_LANES_H

#include "origin/ticket.h"

struct of_lanes {
    struct of_link lanes[OF_LANES];
    size_t counts[OF_LANES];
    struct of_heap popular; /* the awaited loads with several waiters, those with most first */
};

/* What the order depends on besides the tickets. */
struct of_outlook {
    int64_t now;
    oneflight_duration mean, needed; /* see pace.h */
    size_t width;                    /* about how many loads can run at once */
};

void of_lanes_init(struct of_lanes *lanes);

static inline size_t of_lanes_count(const struct of_lanes *lanes)
{
    return lanes->counts[OF_NESTED] + lanes->counts[OF_AWAITED] + lanes->counts[OF_BACKGROUND];
}

void of_lanes_add(struct of_lanes *lanes, struct of_ticket *ticket,
                  const struct of_outlook *outlook) OF_REQUIRES(of_gate_lock);
void of_lanes_remove(struct of_lanes *lanes, struct of_ticket *ticket) OF_REQUIRES(of_gate_lock);

/* Moves a ticket to where it belongs now. It keeps its place if its lane stays the same. */
void of_lanes_update(struct of_lanes *lanes, struct of_ticket *ticket,
                     const struct of_outlook *outlook) OF_REQUIRES(of_gate_lock);

/* The ticket that is to start next, or NULL. It stays in its lane. */
struct of_ticket *of_lanes_next(struct of_lanes *lanes, const struct of_outlook *outlook)
    OF_REQUIRES(of_gate_lock);

/* A ticket that has waited so long that its load could not finish in time, or NULL. It looks only
 * at the oldest of each lane, and at the next to start. */
struct of_ticket *of_lanes_hopeless(struct of_lanes *lanes, const struct of_outlook *outlook)
    OF_REQUIRES(of_gate_lock);

#endif
