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
#include <sys/queue.h>

/* gcc warns that TSan does not model fences, which is the very reason for them. */
#if !defined(__clang__) && __GNUC__ >= 11
#pragma GCC diagnostic ignored "-Wtsan"
#endif

enum {
    TAGS = 4,
    REPLICAS = 4, /* several databases, so that loads do not all meet at one mutex */
    CHORE_LISTS = 8,
    MAX_KEY = 200,
    MAX_VALUE = 300,
    SMALLEST_BUDGET = 2000, /* any max_bytes has room for any one value that is not oversize */
    OVERSIZE = 1 << 30,
    STATUSES = ONEFLIGHT_PENDING - ONEFLIGHT_ENOMEM + 1,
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
    uint64_t operations;
    oneflight_options options;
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

/* The writes to one key, to one tag, or to everything. Times are stamps: see stamp(). */
typedef struct writes {
    counter begun, ended;
    counter floor; /* the latest start of one that has returned */
} writes;

typedef struct key {
    char bytes[MAX_KEY];
    size_t size;
    writes writes;
    counter missing_at; /* the latest start of a load that found no row */
    pthread_mutex_t mutex;
    LIST_HEAD(, query) queries; /* its loads that are running */
} key;

/* A value, a failure or a get. Records outlast what they describe, until the round ends. */
typedef struct record {
    const key *key;
    unsigned tags; /* one bit each */
    size_t size, weight;
    bool is_object;
    oneflight_duration ttl;
    struct async_get *get;
    counter born; /* when its loader started or its set returned; 0 before that */
    counter stored, removed_at, removals;
    counter attested;
    counter ends; /* calls of its destructor or callback */
} record;

typedef struct chore {
    struct chore *next;
    void (*run)(struct chore *chore); /* frees it too */
} chore;

typedef struct tally {
    counter operations, loads, statuses[STATUSES], sources[SOURCES];
    counter abandoned; /* gets whose thread was cancelled or exited */
    counter removals[ONEFLIGHT_REMOVAL_INVALIDATED + 1];
} tally;

typedef struct round_state {
    plan plan;
    oneflight_cache *cache;
    oneflight_fake_clock *clock;
    oneflight_fake_db *replicas[REPLICAS];
    oneflight_queue *queue;
    key *keys;
    record *records;
    size_t record_capacity;
    counter record_count, stamps;
    writes clears, tag_writes[TAGS];
    _Atomic(chore *) chores[CHORE_LISTS];

    counter resizers;
    counter resized_entries, resized_bytes; /* the limits in force */
    counter close_begun, close_ended, winding_down, freed;
    counter debts; /* see owe() */
    counter running_loads, inputs, objects, blocks;
    tally tally;
} round_state;

extern round_state stress;

typedef struct thread_state {
    uint64_t random;
    bool must_survive;      /* a loader may not exit this thread */
    bool hurried;           /* the clock and the allocator do not yield */
    unsigned depth;         /* calls into the cache from functions that it called */
    oneflight_queue *queue; /* the one that this thread is running */
} thread_state;

extern _Thread_local thread_state self;

static inline size_t status_index(oneflight_status status)
{
    return (size_t)(status - ONEFLIGHT_ENOMEM);
}

/* random.c: each thread has a sequence of its own. */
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
/* For what the tool itself cannot do without. Exits if `block` is NULL. */
void *need(void *block);
pthread_t thread_start(void *(*run)(void *), void *argument);

/* plan.c */
plan plan_make(uint64_t seed, unsigned threads);
void plan_print(const plan *chosen, FILE *out);

/* round.c */
/* Stops early once `deadline` has passed on seconds_now(). Leaves its counts in stress.tally. */
void round_run(const plan *chosen, double deadline);
double seconds_now(void);
/* Brackets whatever has to be over before the cache is audited or freed. */
void owe(void);
void repay(void);
/* Whether a function that the cache called should call it back. If so, reentry_end follows. */
bool reentry_begin(unsigned odds);
void reentry_end(void);
/* Leaves a job to whichever thread comes by. */
void chore_post(chore *job);
void chores_run(unsigned list);
void queue_run(oneflight_queue *queue);
oneflight_fake_db *any_replica(void);

/* ledger.c */
extern const char *const tag_names[TAGS];
/* A number that is greater than all those taken before: the time, for ordering events. */
uint64_t stamp(void);
void ledger_open(void);
void ledger_close(void);
bool ledger_is_filling(void);
key *any_key(void);
key *key_named(const void *bytes, size_t size);
unsigned key_index(const key *of);
record *record_new(const key *of, unsigned tags);
record *record_numbered(int number);
int record_number(const record *of);
/* A get attests the tags of the value that it was given, and the refresh that it set off attests
 * its own. They come in either order, and have to agree. */
void tags_attest(record *witness, unsigned tags);
/* Makes up the record's value. The bytes go to `buffer`, which has room for MAX_VALUE. */
void value_write(record *value, unsigned char *buffer);
void *object_new(record *value);
void object_destroy(void *object);
/* The record of a value from the cache, which has to be whole and to belong to the key. */
record *value_check(const key *of, const void *data, size_t size);

/* outcome.c */
/* What was true when a get or peek began, and so what it may give. */
typedef struct expectation {
    key *key;
    uint64_t began, floor, tag_floors[TAGS];
    int64_t clock;
    bool closed, nested, is_peek;
    oneflight_duration timeout;
    record *witness;      /* its input's, or NULL */
    const counter *fired; /* its token's, or NULL */
} expectation;
expectation expect(key *of);
void outcome_check(const expectation *expected, const oneflight_result *result);

/* environment.c: the allocator, clock and listener. */
void environment_install(oneflight_options *options);

/* loaders.c */
typedef struct input {
    const key *key;
    uint64_t writes_ended;
    unsigned tags;
    record *witness; /* see tags_attest; NULL in a round without refreshes */
    unsigned *retained;
} input;
void loaders_install(oneflight_options *options);
/* Points the request at `storage`, and perhaps gives it a loader of its own. */
void loaders_equip(oneflight_request *request, input *storage, const key *of, unsigned tags);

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
void peek(void);
void peek_in_a_burst(void);
/* A worker keeps some results for long. At its end it leaves them to other threads. */
void results_keep(void);
void results_bequeath(void);

/* operations.c */
void operate(void);
void operate_without_blocking(void);
void close_cache(void);

/* audit.c: each returns what is wrong with a cache that has come to rest, or NULL. */
const char *audit_at_rest(void);
const char *audit_cleared(void);
void audit_freed(void);

#endif
