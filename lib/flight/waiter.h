/*
 * A waiter is a get that is attached to a flight. Blocking, async and batch gets are all this.
 *
 * A waiter is answered once, under its flight's lock, by whatever comes first: the flight's end,
 * its timeout, stale_if_slow or its token. One thread then detaches it: the get's own, or after
 * of_waiter_arm the one that answered it or that runs its queue. Detaching begins by leaving the
 * token under its lock, so a holder of that lock can rely on the waiters that it finds there.
 */
#ifndef OF_FLIGHT_WAITER_H
#define OF_FLIGHT_WAITER_H

#include "flight/cancel.h"
#include "flight/flight.h"

/* The status of a get that cannot use its flight's outcome, and starts over with its own request.
 */
#define OF_START_OVER ONEFLIGHT_PENDING

/* The reasons for that. A joiner notes those that could apply to it, and the flight's ending says
 * which of them do. */
enum {
    OF_AFTER_TAG_WRITE = 1, /* it came after a write by a tag that the loader then added */
    OF_AFTER_REMOVAL = 2,   /* the listener may have been told of the value that the load keeps */
    OF_NOT_LEADER = 4,      /* the outcome is private */
    OF_AFTER_START = 8      /* a refresh that started ahead of any need has failed */
};

struct of_waiter {
    /* These last for the whole get, even if it starts over. */
    int64_t arrived_at;
    uint64_t tag_writes; /* of_tags_writes at that time */
    unsigned restarts;   /* the reasons for which it has started over so far */
    bool nested;         /* a loader has made it */
    /* For an async get: what detaches it, and where that is to run. Otherwise NULL. */
    void (*notify)(struct of_waiter *waiter);
    oneflight_queue *queue;

    oneflight_load *flight; /* NULL when not attached */
    oneflight_source source;
    unsigned doubts;
    int64_t first_due; /* of_waiter_due when it was attached */
    bool impatient;    /* it leaves as soon as the load has been started */
    bool on_token;
    oneflight_cancel *cancel;
    struct of_task task;
    struct of_link cancel_link OF_GUARDED_BY(of_cancel_lock);

    struct of_link link; /* guarded by the flight's lock, until it is answered */
    /* Each is FOREVER unless it comes before the flight's deadline. */
    int64_t timeout_at OF_GUARDED_BY(of_flight_lock);
    int64_t stale_at OF_GUARDED_BY(of_flight_lock);
    struct of_heap_node timeout OF_GUARDED_BY(of_flight_lock);
    bool armed OF_GUARDED_BY(of_flight_lock);
    /* Set while it sleeps on a condition variable other than the flight's. */
    struct of_cond *own_cond OF_GUARDED_BY(of_flight_lock);
    /* Set under the flight's lock. Cycle detection reads `answered` without it, as a hint. */
    _Atomic bool answered;
    struct of_outcome outcome;
};

/* What a get has to set in its waiter before anything else. */
static inline void of_waiter_init(struct of_waiter *waiter, void (*notify)(struct of_waiter *),
                                  oneflight_queue *queue)
{
    waiter->restarts = 0;
    waiter->notify = notify;
    waiter->queue = queue;
    waiter->flight = NULL;
}

/* Makes `waiter` the flight's leader or a joiner. `entry` is the key's. `sleeps` says that its
 * thread is going to sleep for it alone. A joiner may get ECANCELED, or EBUSY if the flight has all
 * the joiners that it may have. */
oneflight_status of_waiter_attach(struct of_waiter *waiter, oneflight_load *flight,
                                  struct of_shard *shard, struct of_entry *entry,
                                  const oneflight_request *request, oneflight_source source,
                                  bool sleeps) OF_REQUIRES(of_shard_lock);

/* For a leader that is back from the loader without its outcome. The waiter takes over its
 * reference. */
void of_waiter_attach_leader(struct of_waiter *waiter, oneflight_load *flight);

/* Turns an answered waiter into a result. Returns its flight, with the reference still to release.
 */
oneflight_load *of_waiter_detach(struct of_waiter *waiter, oneflight_result *result);

static inline bool of_waiter_answered(const struct of_waiter *waiter)
{
    return atomic_load_explicit(&waiter->answered, memory_order_relaxed);
}

/* When the waiter, or its flight, is next overdue. */
static inline int64_t of_waiter_due(const struct of_waiter *waiter) OF_REQUIRES(of_flight_lock)
{
    return of_earlier(of_earlier(waiter->timeout_at, waiter->stale_at),
                      of_flight_deadline(waiter->flight));
}

/* These two are for a waiter's own thread, before it is armed, and do nothing if it has been
 * answered. The second is for one that has no time to wait. */
void of_waiter_give_up(struct of_waiter *waiter, oneflight_status status);
void of_waiter_time_out(struct of_waiter *waiter);

/* Counts a get that has this outcome in the stats. */
void of_count_outcome(struct of_loads *loads, const struct of_outcome *outcome);

/* The next three answer waiters, and add the armed ones that this thread is to notify to
 * `to_notify`. */

/* False, with nothing done, if a deadline came first: the caller has to enforce that, and try
 * again. */
bool of_waiter_cancel(struct of_waiter *waiter, int64_t now, struct of_link *to_notify);

/* For those whose own time is up at `now`. Returns when the next one's is. */
int64_t of_waiters_time_out(oneflight_load *flight, struct of_shard *shard, int64_t now,
                            struct of_link *to_notify) OF_REQUIRES(of_shard_lock);

/* How a flight ends. */
struct of_ending {
    struct of_outcome outcome;
    int64_t time;
    unsigned excluded;           /* joiners with any of these doubts start over */
    bool by_loader;              /* and not by the deadline, the queue or close */
    oneflight_status own_status; /* before stale_if_error covers it; set only with OF_TO_REPORT */
    /* For storing the outcome: */
    oneflight_duration ttl; /* effective */
    int64_t expire_by;
    of_pin *pin; /* may hold a stored value in place of the outcome's reference; or NULL */
};

/* If anybody takes the outcome, its references are passed on and it is cleared. The caller has to
 * wake those that sleep on the flight's condition variable. */
void of_waiters_answer_all(oneflight_load *flight, struct of_ending *ending,
                           struct of_link *to_notify) OF_REQUIRES(of_flight_lock);

/* No lock may be held. */
void of_waiters_notify(struct of_link *to_notify);

#endif
