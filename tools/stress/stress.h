/*
 * What the parts of oneflight-stress share.
 *
 * A lock or an acquiring atomic here would order the threads for ThreadSanitizer, and hide the
 * library's races. So the bookkeeping is in counters: relaxed atomics between fences, which order
 * them for the processor but which TSan does not model.
 */
#ifndef ONEFLIGHT_STRESS_H
#define ONEFLIGHT_STRESS_H

#include <oneflight/testing.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

/* gcc warns that TSan does not model fences, which is the very reason for them. */
#if !defined(__clang__) && __GNUC__ >= 11
#pragma GCC diagnostic ignored "-Wtsan"
#endif

enum {
    TAGS = 4,
    ALL_TAGS = (1 << TAGS) - 1,
    GROUPS = 3,   /* of keys, for oneflight_invalidate_matching */
    REPLICAS = 4, /* several databases, so that loads do not all meet at one mutex */
    TASK_LISTS = 8,
    MAX_KEY = 200,
    MAX_VALUE = 300,
    MANY_KEYS = 5000,   /* enough for the cache to split its policy into partitions */
    SET_MANY_SHARE = 8, /* set_many writes one key in this many */
    STATUSES = ONEFLIGHT_PENDING - ONEFLIGHT_EUNAVAILABLE + 1,
    SOURCES = ONEFLIGHT_SOURCE_STALE + 1
};

/* ---- Counters ---- */

typedef _Atomic uint64_t counter;

static inline uint64_t counter_read(const counter *count)
{
    uint64_t value = atomic_load_explicit(count, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);
    return value;
}

/* Returns the new value. */
static inline uint64_t counter_add(counter *count, int64_t amount)
{
    atomic_thread_fence(memory_order_seq_cst);
    uint64_t before = atomic_fetch_add_explicit(count, (uint64_t)amount, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);
    return before + (uint64_t)amount;
}

static inline void counter_raise(counter *count, uint64_t value)
{
    atomic_thread_fence(memory_order_seq_cst);
    uint64_t seen = atomic_load_explicit(count, memory_order_relaxed);
    while (seen < value && !atomic_compare_exchange_weak_explicit(
                               count, &seen, value, memory_order_relaxed, memory_order_relaxed))
        continue;
    atomic_thread_fence(memory_order_seq_cst);
}

/* ---- The round ---- */

/* Everything about a round that its seed decides. */
typedef struct plan {
    uint64_t seed;
    unsigned threads, keys;
    unsigned keys_wanted; /* from --keys, or 0 */
    uint64_t operations;
    oneflight_options options;
    /* The bounds of the origin's limit. There is no origin if they are 0. */
    unsigned min_calls, max_calls;
    bool neighbour; /* a second cache shares the origin */
    bool jobs;    /* values are also touched, expired, kept, offered and written under conditions */
    bool privacy; /* some loads are private */
    bool refreshing;  /* oneflight_refresh is called */
    bool calm;        /* nothing fails, expires or is written, so a key may load only once */
    bool nesting;     /* loaders, callbacks, listeners and destructors call the cache */
    bool impatient;   /* some gets have a timeout of 0 */
    bool resizing;    /* the limits change */
    bool closing;     /* the cache is closed and freed with loads in flight, and not audited */
    unsigned stepped; /* percent of loads that go PENDING */
    unsigned writes;  /* percent of the usual rate of writes */
    unsigned faults;  /* one allocation in this many fails; 0 for none */
    unsigned yields;  /* one allocation or clock reading in this many yields; 0 for none */
} plan;

/* The calls of some kind on a key, a tag, a group or everything. Times are stamps: see stamp(). */
typedef struct calls {
    counter begun, ended;
    counter floor;      /* the latest start of a write that has returned */
    counter soft_floor; /* likewise, with those that merely expire a value */
} calls;

/* What the last load of a key left in the cache, and so when the next is due. See budget.c. */
typedef struct last_load {
    bool cached;
    unsigned tags;
    int64_t miss_due, refresh_due;
    uint64_t changes, refusals;
} last_load;

typedef struct key {
    char bytes[MAX_KEY];
    size_t size;
    calls writes;
    calls renewals; /* touches, refreshes and offered rows change when it loads, but beat no load */
    calls uses;     /* whatever idle_ttl counts as one */
    counter used_until, longest_touch; /* on the clock */
    counter missing_at;                /* the latest start of a load that found no row */
    counter evictions, early_loads;
    counter private_loads; /* after one, several loads of the key may be live side by side */
    pthread_mutex_t mutex; /* for the rest */
    struct query *queries; /* its loads that are running */
    last_load last;
} key;

/* A value, a failure or a get. Records outlast what they describe, until the round ends. */
typedef struct record {
    const key *key;
    unsigned tags, added_tags; /* one bit each; `tags` has both kinds */
    size_t size, weight;
    bool is_object, was_set;
    bool inherits;     /* it was set without tags, and so has those of the value before it */
    counter inherited; /* those of them that are known */
    uint64_t owner;    /* if it is private, the stamp of the one get that may receive it */
    int64_t deadline;
    oneflight_duration stale_limit;
    struct async_get *get;
    counter ttl;  /* the longest that a set or load has given it; 0 if it is not to be cached */
    counter born; /* when its latest loader started or its set returned; 0 before that */
    counter stored, removed_at, removals;
    counter keeps;  /* each may give it another life, with other tags and limits */
    counter claims; /* conditional writes that found it to be the same */
    counter ends;   /* calls of its destructor or callback */
} record;

typedef struct task {
    struct task *next;
    void (*run)(struct task *task); /* frees it too */
} task;

/* Why a key was loaded. */
typedef enum cause { UNCACHED, EXPIRY, WRITE, EVICTION, CAUSES } cause;

typedef struct tally {
    counter operations, loads, statuses[STATUSES], sources[SOURCES];
    counter causes[CAUSES], not_present, conflicts;
    counter abandoned; /* gets whose thread was cancelled or exited */
    counter removals[ONEFLIGHT_REMOVAL_INVALIDATED + 1];
} tally;

typedef struct round_state {
    plan plan;
    oneflight_cache *cache;
    oneflight_fake_clock *clock;
    oneflight_fake_db *replicas[REPLICAS];
    oneflight_cache *neighbour;
    oneflight_queue *queue;
    key *keys;
    record *records;
    size_t record_capacity;
    counter record_count, stamps;
    calls clears, tag_writes[TAGS], group_writes[GROUPS];
    counter refusals; /* of memory */
    _Atomic(task *) tasks[TASK_LISTS];

    counter resizers;
    counter resized_entries, resized_bytes; /* the limits in force */
    counter close_begun, close_ended, winding_down, freed;
    counter open_work; /* see work_begin() */
    counter running_loads, inputs, objects, blocks, loader_threads;
    /* The running loads and calls that have not lent their permits to nested loads. */
    counter load_permits, call_permits;
    counter calls_made, exits;
    tally tally;
} round_state;

extern round_state stress;

typedef struct thread_state {
    uint64_t random;
    bool must_survive;      /* a loader may not exit this thread */
    bool hurried;           /* the clock and the allocator do not yield */
    bool hooked;            /* it is between on_thread_start and on_thread_stop */
    unsigned depth;         /* calls into the cache from functions that it called */
    oneflight_queue *queue; /* the one that this thread is running */
} thread_state;

extern _Thread_local thread_state self;

static inline size_t status_index(oneflight_status status)
{
    return (size_t)(status - ONEFLIGHT_EUNAVAILABLE);
}

/* random.c gives each thread a sequence of its own. */
uint64_t random_next(uint64_t *state);
unsigned below(unsigned limit);
bool one_in(unsigned odds); /* never, for 0 */
oneflight_duration milliseconds_up_to(unsigned limit);

/* verdict.c */
void watchdog_start(unsigned patience_seconds);
void watchdog_stop(void);
/* Tells the watchdog that the run is alive, and what it waits for if nothing more is heard. */
void progress(const char *awaited);
void awaiting(const char *awaited);
void announce_round(const plan *next);
_Noreturn void violation(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define CHECK(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))
/* Exits if `block` is NULL. It is for memory that the tool itself cannot do without. */
void *need(void *block);
pthread_t thread_start(void *(*run)(void *), void *argument);

/* plan.c */
/* With `keys` at 0 the seed decides that too. */
plan plan_make(uint64_t seed, unsigned threads, unsigned keys);
/* Returns a max_bytes with room for any one value, except for one that weighs plan_oversize. */
size_t plan_any_max_bytes(const plan *chosen);
size_t plan_oversize(const plan *chosen);
bool plan_may_evict(const plan *chosen);
bool plan_may_refresh(const plan *chosen);
void plan_print(const plan *chosen, FILE *out);

/* round.c */
/* Stops early once `deadline` has passed on seconds_now(). Leaves its counts in stress.tally. */
void round_run(const plan *chosen, double deadline);
double seconds_now(void);
/* Brackets whatever has to be over before the cache is audited or freed. */
void work_begin(void);
void work_end(void);
/* Whether a function that the cache called should call it back. If so, reentry_end follows. */
bool reentry_begin(unsigned odds);
void reentry_end(void);
/* Leaves a job to whichever thread comes by. */
void task_post(task *job);
void tasks_run(unsigned list);
void queue_run(oneflight_queue *queue);
oneflight_fake_db *any_replica(void);

/* records.c */
extern const char *const tag_names[TAGS];
/* A number that is greater than all those taken before: the time, for ordering events. */
uint64_t stamp(void);
void records_open(void);
void records_close(void);
bool records_run_low(void);
key *any_key(void);
key *key_named(const void *bytes, size_t size);
unsigned key_index(const key *of);
record *record_new(const key *of, unsigned tags);
record *record_numbered(int number);
int record_number(const record *of);
/* Notes a TTL that the value is being given. */
void record_ttl(record *value, oneflight_duration ttl);
/* The tags that the value is known to have. */
unsigned record_tags(const record *value);
/* The bit of a tag that the cache has named. */
unsigned tag_bit(const char *name);
/* The calls that may have changed the key, if it carries these tags: all so far, or those that have
 * ended. If more have begun now than had ended at some time, one has been at work since. */
uint64_t writes_to(const key *of, unsigned tags, bool ended);
uint64_t changes_to(const key *of, unsigned tags, bool ended);
/* Bracket a call that idle_ttl may count as a use. */
void use_begin(key *of);
void use_end(key *of);
/* Makes up the record's value. The bytes go to `buffer`, which has room for MAX_VALUE. */
void value_write(record *value, unsigned char *buffer);
void *object_new(record *value);
void object_destroy(void *object);
/* The record of a value from the cache, which has to be whole and to belong to the key. */
record *value_check(const key *of, const void *data, size_t size);

/* outcome.c */
typedef struct floors {
    uint64_t key, tags[TAGS];
} floors;
typedef enum read_kind { GET, GET_IF_PRESENT, PEEK } read_kind;
/* This records what was true when a read began, which decides what the read may give. */
typedef struct expectation {
    key *key;
    read_kind kind;
    uint64_t began, uses_ended;
    floors hard, soft;
    int64_t clock, used_until;
    bool closed, nested;
    oneflight_duration timeout;
    const counter *fired; /* its token's, or NULL */
} expectation;
expectation expect(key *of, read_kind kind);
void outcome_check(const expectation *expected, const oneflight_result *result);
/* No write among `since` may have begun after the outcome was born. */
void age_check(const floors *since, const record *outcome, const char *what);
/* Peeks at the key and checks the result. Returns the value's record, or NULL. */
record *look(key *of, oneflight_result *result);

/* budget.c: the first two are called with the key's mutex. */
/* How a load is about to end. */
typedef struct load_outcome {
    oneflight_status status;
    unsigned tags;
    int64_t deadline;
    bool oversize, kept;
    uint64_t refusals; /* at its start */
} load_outcome;
void budget_load_begins(key *of, const oneflight_load *load);
void budget_load_ends(key *of, const oneflight_load *load, const load_outcome *outcome);
/* Returns what is wrong, or NULL. The listener must have heard of every removal. */
const char *budget_audit(const oneflight_stats *stats);
/* Whether the load is neither beaten nor out of time. Once it has started, neither is undone. */
bool is_live(const oneflight_load *load);

/* environment.c: the allocator, clock, listener and thread hooks. */
void environment_install(oneflight_options *options);

/* origin.c: the origin, its permits, and a second cache that shares it. */
/* This sets the origin in the plan's options. */
void origin_open(void);
void origin_close(void);
/* These bracket a call of a loader, or the part of it in which it surely has its permit and has not
 * lent that to a nested load. */
void call_begin(void);
void call_end(void);
void get_from_neighbour(void);
void neighbour_free(void);
/* Returns what is wrong with an origin whose caches have come to rest, or NULL. */
const char *origin_audit(void);

/* loaders.c */
typedef struct input {
    const key *key;
    uint64_t get;    /* the stamp of its get */
    counter *in_use; /* for ONEFLIGHT_LOAD_WITHIN_CALL, on that get's stack; otherwise NULL */
    uint64_t writes_ended;
    unsigned tags;
    floors floors;
    unsigned *retained;
} input;
void loaders_install(oneflight_options *options);
/* Points the request at `storage`, and perhaps gives it a loader of its own. */
void loaders_equip(oneflight_request *request, input *storage, const expectation *expected,
                   unsigned tags);

/* gets.c */
/* Returns one bit for each tag. `names` has room for TAGS. */
unsigned choose_tags(oneflight_request *request, const char **names);
oneflight_duration any_ttl(void);
void get_plain(void);
void get_with(void);
void get_nested(void);
void get_async(void);
void get_many(void);
void get_in_event_loop(void);
void get_and_give_up(void);
void get_on_doomed_thread(void);
void get_if_present(void);
void refresh(void);
void peek(void);
void peek_in_a_burst(void);
/* A worker keeps some results for long. At its end it leaves them to other threads. */
void results_keep(void);
void results_pass_on(void);

/* writes.c */
bool lacked_memory(oneflight_status status);
/* Checks that a call which has failed did so because of a close or a lack of memory. */
void refusal_check(const char *call, oneflight_status status, bool allocates);
void set(void);
void set_many(void);
void set_if_absent(void);
void amend(void);
void write_if_same(void);
void touch(void);
void invalidate(void);
void invalidate_tag(void);
void invalidate_group(void);
void clear(void);

/* visits.c */
void visit_entries(void);

/* operations.c */
void operate(void);
void operate_without_blocking(void);
void close_cache(void);

/* audit.c: each returns what is wrong with a cache that has come to rest, or NULL. */
const char *audit_at_rest(void);
const char *audit_cleared(void);
void audit_freed(void);
/* A joiner that has to start over may then hit, lead or be refused, but it counts as a join. */
uint64_t restarts_at_most(const oneflight_stats *stats);

#endif
