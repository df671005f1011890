/*
 * A flight: one load of one key, with the gets that wait for it. The program knows it as the
 * oneflight_load that its loader receives.
 *
 * Two things happen to a flight, each once and in either order:
 *
 *   it ends      when its callers' outcome is decided, by the loader, the deadline or close;
 *   it finishes  when the loader is done with it, or it is certain that none will run.
 *
 * One reference lasts until it finishes. Each waiter has one, and so has a running loader.
 */
#ifndef OF_FLIGHT_FLIGHT_H
#define OF_FLIGHT_FLIGHT_H

#include "flight/tower.h"

/* Who has the load. A step from one to the next is an exchange, so that a loader which is unwound
 * can tell whether the load is still its to fail. */
enum of_stage { OF_QUEUED, OF_INTERCEPTED, OF_PASSED_ON, OF_LOADING, OF_HOOKED, OF_FINISHED };

/* Its place at the gate. */
enum of_slot { OF_NO_SLOT, OF_SLOT_RESERVED, OF_SLOT_HELD };

enum { OF_HOOKS = 4 };

struct of_hook {
    oneflight_finish_hook *run;
    void *context;
};

struct oneflight_load {
    /* Fixed from the lead on. */
    struct of_tower *tower;
    struct of_key key;
    void *input;
    size_t input_size;
    oneflight_loader *loader; /* NULL for the batch loader */
    void *loader_context;
    oneflight_duration request_ttl;
    int64_t led_at, deadline;
    int64_t refreshing; /* for a refresh: when the old value expires */
    struct of_tagset *tags;
    oneflight_queue *queue; /* where it starts, if not at once */
    void (*guard)(void (*run)(void *), void *argument);
    unsigned generation;
    bool is_refresh;

    /* Written under the shard's lock. The atomics are relaxed: to other readers they are hints. */
    _Atomic bool ended, beaten;
    int64_t boarded_at; /* the latest time that one of its gets had read */
    struct of_link link;
    struct of_chain_node node;

    _Atomic unsigned references;
    _Atomic int stage;
    _Atomic bool started; /* orders nothing */

    /* For whoever has the load: its leader, a backlog, the loader or a hook. */
    struct of_task task;
    enum of_slot slot;
    void (*input_release)(void *input);
    struct of_entry *value, *failure;
    int error_code;
    bool out_of_memory;
    oneflight_duration ttl;
    int64_t expire_by;
    unsigned hook_count;
    struct of_hook hooks[OF_HOOKS];

    struct of_waiter *blocked_on; /* guarded by the tower's cycle_lock */

    struct of_mutex lock; /* guards the rest, and its waiters */
    struct of_cond changed;
    struct of_link waiters; /* in the order in which they came */
    size_t waiter_count, joiner_count;
    bool has_sleepers, published, finished;
};

/* How a flight is to run. */
struct of_plan {
    const oneflight_request *request;
    bool batched;
    oneflight_queue *queue;
    enum of_priority priority;
    struct of_entry *refreshed; /* the value in the table that it is to replace, or NULL */
};

/* Makes a flight, lets it past the gate or reserves its place there, and lists it. The caller is to
 * start it, and holds the reference that lasts until it finishes. Gives EBUSY or ENOMEM. */
oneflight_status of_flight_lead_locked(struct of_tower *tower, struct of_shard *shard,
                                       const struct of_key *key, const struct of_plan *plan,
                                       int64_t now, oneflight_load **led) OF_REQUIRES(shard->lock);

/* The key's flight, unless a write has beaten it. It may be overdue. */
oneflight_load *of_flight_find_locked(struct of_tower *tower, struct of_shard *shard,
                                      const struct of_key *key) OF_REQUIRES(shard->lock);

/* Keeps further gets from joining a joinable flight, and its outcome from being stored. */
void of_flight_beat_locked(oneflight_load *flight, struct of_shard *shard) OF_REQUIRES(shard->lock);

/* The decision that it has ended. Its outcome must be recorded under the same hold of the lock. */
void of_flight_unlist_locked(oneflight_load *flight, struct of_shard *shard)
    OF_REQUIRES(shard->lock);

static inline void of_flight_retain(oneflight_load *flight)
{
    atomic_fetch_add_explicit(&flight->references, 1, memory_order_relaxed);
}

/* No lock may be held. The last release of the last flight lets oneflight_free go ahead. */
void of_flight_release(oneflight_load *flight);

static inline oneflight_load *of_task_flight(struct of_task *task)
{
    return OF_CONTAINER(task, oneflight_load, task);
}

#endif
