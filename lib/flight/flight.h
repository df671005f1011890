/*
 * A flight is one load of one key, with the gets that wait for it. The program knows it as the
 * oneflight_load that its loader receives.
 *
 * Two things happen to a flight, each once and in either order. It ENDS when its outcome is
 * decided: by its loader, its deadline, the queue or close. It FINISHES when its loader is done
 * with it, or when it is certain that none will run. So it has a state for the first and a stage
 * for the second.
 *
 * Its state (store/flight_table.h) says what it means to its key. The shard's lock guards that.
 *
 *   From      To        When
 *   --------  --------  -------------------------------------------------------------------------
 *   (lead)    joinable  a get misses, or a refresh is due
 *   (lead)    SOLO      the key's loads are private, and it has a joinable flight already
 *   joinable  BEATEN    a write overtakes it, so it answers its waiters and stores nothing
 *   BEATEN    joinable  a get comes while it is still WAITING, and so has read nothing
 *   any       ENDED     its outcome is decided, and stored in the same step
 *
 * Its stage says who has it. Whoever has a flight either passes it on or finishes it.
 *
 *   From         To           When
 *   -----------  -----------  -------------------------------------------------------------------
 *   (lead)       QUEUED       its leader has it, and then the line, the pool or an event queue
 *   QUEUED       HELD_BACK    its key has too many loads running (crowd.h); and back again
 *   QUEUED       INTERCEPTED  the interceptor is called
 *   INTERCEPTED  PASSED_ON    oneflight_load_proceed; it may have to wait in the line again
 *   QUEUED or    LOADING      the loader or batch loader is called
 *    PASSED_ON
 *   any          FINISHED     it is finished or dropped
 *   FINISHED     HOOKED       a finish hook is called, which finishes it again
 *
 * Most flights meet no second thread: their leader runs the loader and takes the outcome. So a
 * flight is alone until of_flight_share, and only then sets up its mutex, condition variable and
 * waiters. One reference lasts until it finishes. Each waiter has one, and so has a running loader.
 */
#ifndef OF_FLIGHT_FLIGHT_H
#define OF_FLIGHT_FLIGHT_H

#include "flight/loads.h"
#include "flight/result.h"
#include "store/offer.h"

/* A step out of the first two is an exchange, so that a loader which is unwound can tell whether
 * the load is still its to fail. */
enum of_stage {
    OF_INTERCEPTED,
    OF_LOADING,
    OF_QUEUED,
    OF_HELD_BACK,
    OF_PASSED_ON,
    OF_HOOKED,
    OF_FINISHED
};

/* The first so many stages are calls of the program's. */
enum { OF_CALL_STAGES = 2 };

enum of_cause {
    OF_MISS,
    OF_REFRESH_BY_HIT,
    OF_REFRESH_BY_PROGRAM,
};

/* The key's value at the lead, if that was of any use, and its tags; with a reference to each. */
struct of_previous {
    struct of_entry *value;
    struct of_tagset *tags;
    bool outdated;      /* a write by one of those tags was under way */
    int64_t expires_at; /* INT64_MIN for none */
};

/* What the leader has asked for. */
struct of_terms {
    /* These are fixed. */
    void *input;
    size_t input_size;
    oneflight_loader *loader; /* NULL for the batch loader */
    void *loader_context;
    void (*guard)(void (*run)(void *), void *argument);
    oneflight_queue *queue; /* where it starts, if not at once */
    int64_t led_at;
    struct of_shard *led_in;
    uint8_t cause;
    bool leader_loads; /* the leader runs the loader on its own thread */
    bool within_call;  /* the leader stays until the program is done with the load */

    /* These are fixed once it has started. Until then a get that revives it replaces them, under
     * the shard's lock. */
    bool had_entry; /* the key, of any kind */
    oneflight_duration ttl;
    struct of_write_mark mark;
    struct of_tagset *tags;
    struct of_previous previous;
};

/* What the loader has set so far. It belongs to whoever has the flight. */
struct of_draft {
    struct of_entry *value, *failure;
    oneflight_duration ttl, stale_limit;
    int64_t expire_by;
    int64_t started_at;
    oneflight_duration loader_time; /* negative until it is known */
    int error_code;
    uint16_t cost; /* as the loader has set it, encoded; or 0 */
    uint16_t notes;
};

/* For `notes`. A load without any takes the short way through of_flight_finish. */
enum {
    OF_NO_MEMORY = 1,    /* for the value */
    OF_FAILED = 2,       /* oneflight_load_fail has been called */
    OF_TAG_LOST = 4,     /* an added tag could not be recorded */
    OF_LIMITS_STALE = 8, /* the loader has set `stale_limit` */
    OF_STALE_VALUE = 16, /* the value is an expired one from elsewhere */
    OF_PRIVATE = 32,     /* the outcome is for the leader alone, and `private_for` is set */
    OF_RESERVED = 64,    /* the loader fills the value in place, and `reserved` is set */
    OF_METERED = 128,    /* its line keeps time for it (meter.h) */
    OF_CALLING = 256,    /* and it is in a call that has not been reported */
    OF_SAMPLED = 512,    /* that call is to be reported in any case */
    OF_NOT_STARTED = 1024,
    OF_TO_HOLD_BACK = 2048, /* its key was crowded at the lead */
    OF_TO_REPORT = 4096     /* it has ended in a cache that is observed */
};

/* One call of a loader, batch loader or interceptor, for the thread that makes it (nesting.h). */
struct of_call {
    struct of_hlink link;
    oneflight_load **loads, *only;
    size_t count;
    size_t done; /* the first so many loads have moved on from `stage` */
    uint8_t stage;
    bool lends; /* its loads have lent their permits */
    unsigned callout_depth;
};

enum { OF_HOOKS = 4 };

struct of_hook {
    oneflight_finish_hook *run;
    void *context;
};

/* What few loads need. It belongs to whoever has the flight, who makes it on first use. */
struct of_extras {
    struct of_hook hooks[OF_HOOKS];
    size_t hook_count;
    /* The added tags, as sets of one. They change under the shard's lock, for writes read them. */
    struct of_tagset **added;
    size_t added_count, added_capacity;
    struct of_entries rows;      /* from oneflight_load_also_set */
    struct of_call interception; /* if it is the first load of that call */
    int64_t intercepted_at;
};

OF_LOCK_KIND(of_flight_lock);

/* Guarded by the flight's lock. Their number is the ticket's `waiters`. */
struct of_waiters {
    struct of_link list;     /* in the order in which they came */
    struct of_heap timeouts; /* of those that may leave before the flight's deadline */
    size_t joiners;
    size_t blocking;  /* those whose own thread is to take the answer */
    bool any_asleep;  /* on the flight's condition variable */
    bool leader_away; /* it is running the loader, and is not in the list */
    bool published;   /* they have been given the outcome */
    bool finished;
    unsigned users; /* with within_call: the calls of the program's that have the load */
    /* With its references, if it was published while the leader was away. */
    struct of_outcome for_leader;
};

struct oneflight_load {
    struct of_loads *loads;
    struct of_store *store; /* that of `loads`, one step nearer */
    struct of_terms terms;
    struct of_listing listing; /* its key is fixed, and the rest is guarded by the shard's lock */
    struct of_draft draft;
    void (*input_release)(void *input);
    /* Each is set once, by whoever has the flight, with a release to the threads that end it. */
    _Atomic(struct of_extras *) extras;
    _Atomic(struct of_batch *) batch; /* its call, if that is metered and has other loads */
    _Atomic int stage;
    _Atomic unsigned references;
    _Atomic uintptr_t callers[OF_CALL_STAGES]; /* the thread that is in that call, or 0 */
    struct of_call call;                       /* of the loader, if it is the first load of that */
    struct of_ticket ticket;

    /* These are set together with the note that says so. */
    oneflight_duration private_for;
    size_t reserved; /* the bytes that count toward max_bytes */

    /* The rest is set up by of_flight_share. */
    int64_t joined_at OF_GUARDED_BY(of_shard_lock); /* the latest time that a joiner had read */
    int64_t resume_at OF_GUARDED_BY(of_shard_lock); /* when to ask again if it is HELD_BACK */
    oneflight_duration linger; /* how long it may wait for others to share its call */
    struct of_task task;
    unsigned generation;
    struct of_mutex lock;
    struct of_cond changed;
    struct of_waiters waiters OF_GUARDED_BY(of_flight_lock);
};

static inline struct of_store *of_flight_store(const oneflight_load *flight)
{
    return flight->store;
}

static inline const oneflight_options *of_flight_options(const oneflight_load *flight)
{
    return &of_flight_store(flight)->options;
}

OF_INLINE struct of_shard *of_flight_lock_shard(const oneflight_load *flight)
    OF_ACQUIRES(of_shard_lock)
{
    return of_lock_slot(of_flight_store(flight), flight->listing.key.slot);
}

/* Whether its state has any of these flags. */
static inline bool of_flight_is(const oneflight_load *flight, unsigned flags)
{
    return of_atomic_load(&flight->listing.state, relaxed) & flags;
}

static inline enum of_stage of_flight_stage(const oneflight_load *flight)
{
    return (enum of_stage)of_atomic_load(&flight->stage, relaxed);
}

/* Relaxed: whatever hands a flight from one thread to another orders the rest. */
static inline void of_flight_set_stage(oneflight_load *flight, enum of_stage stage)
{
    of_atomic_store(&flight->stage, (int)stage, relaxed);
}

/* Whether neither the interceptor nor a loader has been called yet. */
static inline bool of_flight_is_queued(const oneflight_load *flight)
{
    enum of_stage stage = of_flight_stage(flight);
    return stage == OF_QUEUED || stage == OF_HELD_BACK;
}

static inline bool of_is_refresh(const oneflight_load *flight)
{
    return flight->terms.cause != OF_MISS;
}

/* Whether it shares a call with the loads that came with it. A batch loader is entitled to distinct
 * keys, so a solo load goes to it alone. */
static inline bool of_flight_is_batched(const oneflight_load *flight)
{
    return !flight->terms.loader && !of_flight_is(flight, OF_SOLO);
}

/* Whether it shares a call with any loads that are waiting. Past an interceptor a beaten load of
 * the same key may be among those, so a crowded flight goes alone there too. */
static inline bool of_flight_merges(const oneflight_load *flight)
{
    const oneflight_options *options = of_flight_options(flight);
    return options->max_batch_size && of_flight_is_batched(flight) &&
           !(options->interceptor && of_flight_is(flight, OF_CROWDED));
}

/* It changes under the shard's lock, and is final once a get waits. */
static inline int64_t of_flight_deadline(const oneflight_load *flight)
{
    return of_ticket_deadline(&flight->ticket);
}

static inline oneflight_load *of_listed_flight(struct of_listing *listing)
{
    return listing ? OF_CONTAINER(listing, oneflight_load, listing) : NULL;
}

static inline oneflight_load *of_flight_at(struct of_link *link)
{
    return OF_CONTAINER(link, oneflight_load, listing.link);
}

static inline oneflight_load *of_ticket_flight(struct of_ticket *ticket)
{
    return OF_CONTAINER(ticket, oneflight_load, ticket);
}

/* The key's joinable flight, or NULL. It may be overdue. */
static inline oneflight_load *of_flight_find(struct of_shard *shard, const struct of_key *key)
    OF_REQUIRES(of_shard_lock)
{
    return of_listed_flight(of_flight_table_find(&shard->flights, key));
}

/* ---- Changing its state ---- */

/* Keeps further gets from joining it, and its outcome from being stored. NULL is ignored, and so is
 * a flight that is already beaten or has ended. */
void of_flight_beat(oneflight_load *flight, struct of_shard *shard) OF_REQUIRES(of_shard_lock);

/* Takes its tags out of the index, but for those that have gone on to an entry. */
void of_flight_unindex_tags(oneflight_load *flight) OF_REQUIRES(of_shard_lock);

/* A refresh has no caller whose time runs out while it queues. So its load_timeout begins anew when
 * it starts, or when a get joins it before that. */
void of_flight_renew_deadline(oneflight_load *flight, int64_t now) OF_REQUIRES(of_shard_lock);

/* ---- Its life ---- */

/* Returns a flight with copies of the key and the input, and with nothing else set; or NULL. */
oneflight_load *of_flight_allocate(struct of_loads *loads, const struct of_key *key,
                                   const oneflight_request *request);
void of_flight_deallocate(oneflight_load *flight);

/* Comes before any use of a flight by a thread other than its leader, its loader's calls aside. */
void of_flight_share(oneflight_load *flight) OF_REQUIRES(of_shard_lock);

/* The flight must be shared, or the caller its leader. */
static inline void of_flight_retain(oneflight_load *flight)
{
    atomic_fetch_add_explicit(&flight->references, 1, memory_order_relaxed);
}

/* For a flight that is found listed. */
static inline oneflight_load *of_flight_hold(oneflight_load *flight) OF_REQUIRES(of_shard_lock)
{
    of_flight_share(flight);
    of_flight_retain(flight);
    return flight;
}

/* No lock may be held for these two. A shared flight is freed by its last release, and one that has
 * stayed alone by its leader. */
void of_flight_release(oneflight_load *flight);
void of_flight_free(oneflight_load *flight);

/* Waits until no shared flight is left. The store must be closed. */
void of_flights_await_freed(struct of_loads *loads);

/* These take and drop a reference around a call of the program's that has the load, so that a
 * leader with within_call can wait for that call as well. */
void of_flight_begin_use(oneflight_load *flight);
void of_flight_end_use(oneflight_load *flight);

/* For such a leader: waits until the load has finished and no call has it, and releases its input.
 */
void of_flight_await_unused(oneflight_load *flight);

/* ---- Its draft ---- */

/* NULL if it has none. */
static inline struct of_extras *of_flight_extras(const oneflight_load *flight)
{
    return atomic_load_explicit(&flight->extras, memory_order_acquire);
}

/* NULL without memory. */
struct of_extras *of_flight_make_extras(oneflight_load *flight);

static inline size_t of_flight_count_added_tags(const oneflight_load *flight)
{
    const struct of_extras *extras = of_flight_extras(flight);
    return extras ? extras->added_count : 0;
}

/* The optional fields that its value needs, by what is known so far. */
static inline unsigned of_draft_fields(const oneflight_load *flight)
{
    const struct of_draft *draft = &flight->draft;
    if (of_likely(!flight->terms.tags && !of_flight_extras(flight) &&
                  draft->expire_by == ONEFLIGHT_FOREVER && draft->stale_limit == ONEFLIGHT_FOREVER))
        return of_flight_store(flight)->value_fields;
    return of_flight_store(flight)->value_fields |
           (flight->terms.tags || of_flight_count_added_tags(flight) ? OF_TAGS : 0U) |
           (draft->expire_by != ONEFLIGHT_FOREVER ? OF_EXPIRE_BY : 0U) |
           (draft->stale_limit != ONEFLIGHT_FOREVER ? OF_STALE_LIMIT : 0U);
}

/* The TTL that its value would get. */
static inline oneflight_duration of_draft_ttl(const oneflight_load *flight)
{
    const struct of_draft *draft = &flight->draft;
    if (of_unlikely(draft->notes & (OF_TAG_LOST | OF_PRIVATE)))
        return ONEFLIGHT_NO_CACHE;
    if (of_likely(!(draft->ttl | flight->terms.ttl)))
        return of_flight_store(flight)->default_ttl;
    return of_effective_ttl(of_flight_options(flight), draft->ttl ? draft->ttl : flight->terms.ttl);
}

/* What the load has cost, encoded: as its loader has said, or else its loader's time. */
static inline uint16_t of_draft_cost(const struct of_draft *draft)
{
    return draft->cost ? draft->cost : of_cost_encode(draft->loader_time);
}

/* Records a failure's code and, memory allowing, its message. */
void of_draft_fail(oneflight_load *flight, int code, const char *message);

#endif
