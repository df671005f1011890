/*
 * A cache's line: the one place where its loads wait to start.
 *
 * A load needs up to three permits: one of max_loads, a call of the origin's, and a loader thread.
 * It takes all that it needs at once or none, so no queued load holds what another is waiting for.
 * The exception is a load that has passed the interceptor, which keeps its max_loads permit and
 * waits in lanes of its own.
 *
 *   of_line_admit ── the permits are free ─────────────────────────────► start
 *         └─ of_line_enter ─► lanes.h ─► of_gate_next (turn.h) ────────► start, or be refused
 *                                └─ of_line_withdraw, if its flight ends first
 *
 * Nothing here starts a load. Whoever has entered one, or is told to by a function that returns
 * true, has to serve the queue: call of_gate_next until it has nothing, with no lock held.
 */
#ifndef OF_ORIGIN_LINE_H
#define OF_ORIGIN_LINE_H

#include "origin/lanes.h"
#include "origin/origin.h"
#include "origin/pace.h"

struct of_line {
    const oneflight_options *options;
    struct of_gate *gate;
    bool limited; /* by max_loads or an origin, so that every load needs a permit */
    /* Whether even a load that its leader would run has to ask: for a permit, or whether to wait.
     */
    bool regulates_leaders;
    /* Whether such a load needs one permit at most. A try that fails then leaves no trace. */
    bool allows_plain_misses;

    _Alignas(OF_CACHE_LINE) struct of_permits loads;
    struct of_pace loader_pace;
    struct of_permits threads;
    struct of_pace interceptor_pace; /* from the interceptor's call to the load's finish */
    _Atomic size_t retries;
    /* When the queue has to be served although no permit comes back; FOREVER if never. It is the
     * earlier of the two times below, if still to come, and changes under the gate's lock. */
    _Atomic int64_t wake_at;
    /* The same for the time at which the origin may raise its limit. Only maintenance waits for it,
     * since it keeps moving, and would wake every blocked get. */
    _Atomic int64_t rise_at;

    struct of_link link OF_GUARDED_BY(of_gate_lock); /* in the gate's list while loads are queued */
    struct of_lanes lanes[OF_DESTINATIONS] OF_GUARDED_BY(of_gate_lock);
    size_t queued OF_GUARDED_BY(of_gate_lock);
    size_t places OF_GUARDED_BY(of_gate_lock), spares OF_GUARDED_BY(of_gate_lock);
    /* Loads that are to merge wait for others until then. */
    int64_t merge_at OF_GUARDED_BY(of_gate_lock);
    /* The loads of a batch give their permits back one by one. Until `gather_until`, a queued batch
     * waits for as many as that one had, or it would be cut into as many calls. */
    size_t gather_size OF_GUARDED_BY(of_gate_lock);
    int64_t gather_until OF_GUARDED_BY(of_gate_lock);
    struct of_gate own_gate;
};

/* The options must outlast the line. After fork, a child has to call this again, with a higher
 * generation. */
void of_line_init(struct of_line *line, const oneflight_options *options, unsigned generation);
void of_line_destroy(struct of_line *line);

/* What is known of a load when it is led. */
struct of_applicant {
    bool can_start;    /* false if it has to wait for others to join its call */
    bool needs_thread; /* if it starts at once */
    bool nested;
    bool refresh;
};

/* The permits for one call. */
struct of_demand {
    size_t loads;
    bool thread, call;
    bool nested;
    bool has_turn; /* the queue has chosen it; otherwise it passes neither that nor the breaker */
};

/* Takes all the permits or none. If it fails, the caller has to serve the queue. */
bool of_line_take(struct of_line *line, struct of_grant *grant, struct of_demand demand);

/* Gives OK if the load may start at once, PENDING if it has to enter the line, and EBUSY if that is
 * full. After the last two the caller has to serve the queue. The shard's lock may be held. */
oneflight_status of_line_admit(struct of_line *line, struct of_ticket *ticket,
                               struct of_applicant load);

/* For a plain miss in a limited cache. False if the load cannot have its permit at once. */
bool of_line_admit_plain(struct of_line *line, struct of_ticket *ticket);

/* For a load that cannot wait. If it gives false, the caller has to serve the queue. Such loads may
 * be all that an origin gets, so one of them can be a probe. */
bool of_line_admit_or_refuse(struct of_line *line, struct of_ticket *ticket,
                             struct of_applicant load, uint64_t key_hash, int64_t now);

/* Whether a key with that many loads running, of which some are stuck, may have another. Such
 * retries get at most half of the permits, and never a key's last. */
bool of_line_admit_retry(struct of_line *line, struct of_grant *grant, size_t running);

/* Queues a ticket and its siblings, which are loads for one call, and returns their group. Loads
 * that are to merge wait for others for up to `linger` beyond batch_delay. Those that cannot queue
 * are added to `refused`. */
uint64_t of_line_enter(struct of_line *line, struct of_ticket *first, enum of_destination to,
                       int64_t now, oneflight_duration linger, struct of_group *refused);

/* For a load that has gained a waiter or become nested, wherever it is. */
bool of_line_reconsider(struct of_line *line, struct of_ticket *ticket, int64_t now);

/* For a load that has ended: keeps it out of the line. True if it was in, and is now the caller's.
 */
bool of_line_withdraw(struct of_line *line, struct of_ticket *ticket);

/* Gives back all that a load holds but a call's permit. `took` is how long it ran. */
bool of_line_release(struct of_line *line, struct of_ticket *ticket, int64_t now,
                     oneflight_duration took);

/* Lets nested loads use what the grant holds, until that is given back. */
void of_line_lend(struct of_line *line, struct of_grant *grant);

/* Whether a load that has lent a permit of this line's is still unfinished. */
bool of_line_has_lent(struct of_line *line);

/* When maintenance has to serve the queue; FOREVER if never. */
static inline int64_t of_line_due(struct of_line *line)
{
    return of_earlier(of_atomic_load(&line->wake_at, seq_cst),
                      of_atomic_load(&line->rise_at, seq_cst));
}

/* The loads that are waiting to start. */
size_t of_line_count_queued(struct of_line *line);

/* ---- For turn.c ---- */

struct of_outlook of_line_outlook(struct of_line *line, enum of_destination to, int64_t now)
    OF_REQUIRES(of_gate_lock);

/* The most keys that a merged call may have now. */
size_t of_line_batch_size(struct of_line *line) OF_REQUIRES(of_gate_lock);

void of_line_remove(struct of_line *line, struct of_ticket *ticket) OF_REQUIRES(of_gate_lock);

/* Ends the waits for a merge or for a batch's permits whose time is up. */
void of_line_update_waits(struct of_line *line, int64_t now) OF_REQUIRES(of_gate_lock);

/* Whether a load needs a permit of max_loads, or of the origin, to go there. */
static inline bool of_line_needs_load(const struct of_line *line, enum of_destination to)
{
    return line->options->max_loads && (to == OF_TO_INTERCEPTOR || !line->options->interceptor);
}

static inline bool of_line_needs_call(const struct of_line *line, enum of_destination to)
{
    return line->options->origin && to != OF_TO_INTERCEPTOR;
}

#endif
