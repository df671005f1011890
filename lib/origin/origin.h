/*
 * An origin: the permits for calls to one database or service, and the controller and the breaker
 * that decide how many there are. Its caches all queue at its gate.
 *
 * A call that finds a permit takes no lock. While no loads queue and the origin is healthy,
 * only a sample of its calls is reported, so the lock stays off the path of a miss.
 */
#ifndef OF_ORIGIN_ORIGIN_H
#define OF_ORIGIN_ORIGIN_H

#include "origin/breaker.h"
#include "origin/controller.h"
#include "origin/permits.h"
#include "origin/ticket.h"
#include "sys/alloc.h"
#include "sys/clock.h"
#include "sys/fork.h"

/* Where lines meet. The caches of an origin share its gate, and any other cache has its own. */
struct of_gate {
    struct of_mutex lock;
    struct of_link lines OF_GUARDED_BY(of_gate_lock); /* those with queued loads, next one first */
    uint64_t groups OF_GUARDED_BY(of_gate_lock);
    unsigned generation; /* forks so far */
};

/* After fork, a child has to call this again, with a higher generation. */
void of_gate_init(struct of_gate *gate, unsigned generation);

struct oneflight_origin {
    /* Every call writes to this cache line, and to no other of the origin's. */
    _Alignas(OF_CACHE_LINE) struct of_permits permits;
    _Atomic uint64_t calls, further_keys; /* the latter counts all but the first key of each call */
    /* Copies of what the breaker says, for threads without the lock. They order nothing. */
    _Atomic bool down, troubled;
    _Atomic int64_t next_sample_at; /* changes under the gate's lock, and orders nothing */

    _Alignas(OF_CACHE_LINE) struct of_gate gate;
    struct of_controller controller OF_GUARDED_BY(of_gate_lock);
    struct of_breaker breaker OF_GUARDED_BY(of_gate_lock);
    /* Calls that have timed out and not yet finished. They count toward max_calls, but not toward
     * the learnt limit, or a few that hang would hold all its permits for good. */
    size_t overdue OF_GUARDED_BY(of_gate_lock);
    size_t queued OF_GUARDED_BY(of_gate_lock);
    uint64_t failed_calls OF_GUARDED_BY(of_gate_lock);
    _Atomic uint64_t shed;
    _Atomic size_t retries;
    size_t max_calls;
    bool has_breaker; /* without one it is down only during a pause */
    struct of_clock clock;
    struct of_fork_watch fork_watch;
};

/* The options must be valid. NULL without memory. */
oneflight_origin *of_origin_new(const oneflight_origin_options *options);
void of_origin_free(oneflight_origin *origin);

void of_origin_read_stats(oneflight_origin *origin, oneflight_origin_stats *stats);

/* Counts a call that is about to be made. */
static inline void of_origin_count_call(oneflight_origin *origin, size_t keys)
{
    if (keys > 1)
        atomic_fetch_add_explicit(&origin->further_keys, keys - 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&origin->calls, 1, memory_order_relaxed);
}

/* Whether a successful call that ends now has to be reported. The sample goes by time, so a quiet
 * process reports every call. It must not depend on how many are running, which it is to measure.
 */
static inline bool of_origin_is_watching(oneflight_origin *origin, int64_t now)
{
    return now >= atomic_load_explicit(&origin->next_sample_at, memory_order_relaxed) ||
           atomic_load_explicit(&origin->permits.taken, memory_order_relaxed) & OF_WANTED ||
           atomic_load_explicit(&origin->troubled, memory_order_relaxed);
}

/* The functions below that return a bool tell whether the caller has to serve the queue. */

/* Gives back the permit of a call, if the grant has one. `call` is what to report of it, or NULL.
 */
bool of_origin_end_call(oneflight_origin *origin, struct of_grant *grant,
                        struct of_call_report *call);

/* Reports a call that has timed out and is still running, unless it has ended or been reported. */
bool of_origin_time_out(oneflight_origin *origin, struct of_grant *grant,
                        struct of_call_report *call);

/* The caller has to serve the queue. */
void of_origin_pause(oneflight_origin *origin, oneflight_duration pause);

/* For the queue, when its loads lack a call's permit. Returns when it has to be served if no call
 * ends before then. That is `now` if the limit has just risen. */
int64_t of_origin_wait(oneflight_origin *origin, int64_t now) OF_REQUIRES(of_gate_lock);

/* Asks the breaker, whose answer changes with time. */
bool of_origin_is_down(oneflight_origin *origin, int64_t now) OF_REQUIRES(of_gate_lock);

#endif
