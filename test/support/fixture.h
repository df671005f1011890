/*
 * What the suites share. Criterion gives each test a process of its own, so the cache under test is
 * a global. A test adjusts `options`, calls open_cache, and uses nothing but the public header.
 * By default the cache has a fake clock, no timer thread, the scripted loader `origin`, and an
 * allocator that must be back at zero when the test ends.
 */
#ifndef TEST_CACHE_FIXTURE_H
#define TEST_CACHE_FIXTURE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <criterion/criterion.h>
#include <oneflight/oneflight.h>

#define SECOND ONEFLIGHT_SECOND
#define FOREVER ONEFLIGHT_FOREVER
#define NONE ONEFLIGHT_SOURCE_NONE
#define HIT ONEFLIGHT_SOURCE_HIT
#define JOINED ONEFLIGHT_SOURCE_JOINED
#define LED ONEFLIGHT_SOURCE_LED
#define STALE ONEFLIGHT_SOURCE_STALE
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define TEST(suite, name)                                                                          \
    static void run_##name(void);                                                                  \
    Test(suite, name, .timeout = 120)                                                              \
    {                                                                                              \
        run_test(run_##name);                                                                      \
    }                                                                                              \
    static void run_##name(void)

void run_test(void (*body)(void));

/* ---- Checks. Unlike cr_assert they may fail on any thread and in a forked child. ---- */

#define HERE __FILE__, __LINE__
#define CHECK(condition) ((condition) ? (void)0 : fail_at(HERE, "false: %s", #condition))
#define CHECK_EQ(actual, expected)                                                                 \
    check_equal(HERE, #actual, (int64_t)(actual), (int64_t)(expected))
#define CHECK_RANGE(actual, low, high)                                                             \
    check_range(HERE, #actual, (int64_t)(actual), (int64_t)(low), (int64_t)(high))
#define CHECK_OK(status) CHECK_EQ(status, ONEFLIGHT_OK)
#define CHECK_TEXT(actual, expected) check_text(HERE, #actual, actual, expected)

/* These take a result by value and release it. */
#define CHECK_VALUE(result, source, text) check_result(HERE, result, ONEFLIGHT_OK, source, text)
#define CHECK_STATUS(result, status, source) check_result(HERE, result, status, source, NULL)
#define CHECK_CACHED(key, text) CHECK_VALUE(peek(key), HIT, text)
#define CHECK_ABSENT(key) CHECK_STATUS(peek(key), ONEFLIGHT_NOT_FOUND, NONE)

/* Waits until other threads have made the condition true. */
#define AWAIT(condition)                                                                           \
    for (int64_t awaited_since = 0; !(condition);)                                                 \
    keep_awaiting(HERE, #condition, &awaited_since)

_Noreturn void fail_at(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected);
void check_range(const char *file, int line, const char *what, int64_t actual, int64_t low,
                 int64_t high);
void check_text(const char *file, int line, const char *what, const char *actual,
                const char *expected);
void check_result(const char *file, int line, oneflight_result result, oneflight_status status,
                  oneflight_source source, const char *text);
void keep_awaiting(const char *file, int line, const char *what, int64_t *since);

/* ---- Threads ---- */

/* Closed when zeroed. */
struct latch {
    bool open;
};

void latch_open(struct latch *latch);
void latch_wait(struct latch *latch);

pthread_t spawn(void *(*run)(void *), void *argument);
void *join(pthread_t thread);
/* Runs `run` on that many threads, giving each its index, and waits for them. */
void run_threads(size_t count, void (*run)(size_t index));
/* The threads of this process. */
int thread_count(void);

/* ---- The cache ---- */

extern oneflight_options options;
extern oneflight_cache *cache;

/* Replaces the cache with a new one made from `options`, and rewinds `origin`. */
void open_cache(void);
/* Frees the cache and checks that it has returned all its memory. */
void free_cache(void);
/* Drops the fake clock and starts the timer thread, in the next open_cache. */
void use_real_time(void);

int64_t now(void);
/* Moves the clock without telling the cache, or and then runs its maintenance. */
void jump(oneflight_duration by);
void advance(oneflight_duration by);

oneflight_stats stats(void);
/* Waits until no load is unfinished. */
void settle(void);

struct heap {
    atomic_size_t live, peak, allocations;
    atomic_bool refuse;
    size_t may_lose; /* what free_cache lets pass */
};

extern struct heap heap;

/* ---- Loaders ---- */

/* A value whose destructions are counted. */
struct object {
    atomic_int destroyed;
};

void destroy_object(void *object);
/* Runs maintenance until the object has been destroyed, and checks that this happened once. */
void await_destruction(struct object *object);

enum { SCRIPT_LOADS = 64 };

/* What run_script does. Zeroed, it answers at once with "v1", then "v2", and so on. */
struct script {
    bool held;                /* waits for `latch` first */
    bool pending;             /* returns PENDING, and answers in finish_load */
    oneflight_status status;  /* ELOAD comes with code 42 and the message "origin down" */
    const char *value;        /* instead of the numbered one */
    struct object *object;    /* likewise, with weight `size` */
    size_t size;              /* likewise, that many bytes */
    oneflight_duration ttl;   /* for oneflight_load_set_ttl */
    oneflight_duration takes; /* moves the clock */

    struct latch latch;
    atomic_int calls;
    /* Of the first calls, and valid once `calls` has counted them. */
    oneflight_load *loads[SCRIPT_LOADS];
    pthread_t threads[SCRIPT_LOADS];
    char keys[SCRIPT_LOADS][16];
};

extern struct script origin;

oneflight_status run_script(oneflight_load *load, void *context);
/* Answers a pending script's call, counted from 0, as soon as that has been made. */
void finish_load(struct script *script, int call);
/* The same for origin's first call, to spawn. */
void *finish_first_load(void *unused);

/* ---- Calls, with strings for keys ---- */

/* REQUEST("key", .ttl = SECOND, BY(&script)). A timeout left at 0 becomes FOREVER. */
#define REQUEST(...) complete_request((oneflight_request){.key = __VA_ARGS__})
#define BY(script) .loader = run_script, .loader_context = (script)
#define TAGS(...)                                                                                  \
    .tags = (const char *const[]){__VA_ARGS__},                                                    \
    .tag_count = COUNT(((const char *const[]){__VA_ARGS__}))

oneflight_request complete_request(oneflight_request request);
/* "k" and the number in seven digits, valid until this thread's next call. */
const char *numbered(size_t number);

oneflight_result get(const char *key);
oneflight_result get_with(oneflight_request request);
oneflight_result peek(const char *key);
void set(const char *key, const char *text, oneflight_duration ttl);
void set_with(oneflight_request request, const char *text);
void set_object(const char *key, struct object *object, size_t weight);
void invalidate(const char *key);
bool is_cached(const char *key);
/* Checks for a value, releases the result and returns its expiry. */
int64_t expiry_of(oneflight_result result);

/* The ways to wait for a load. A leader that is PLAIN runs its loader, and a TIMED one does not. */
enum way { PLAIN, TIMED, ASYNC, BATCHED, WAYS };

/* Runs the statement once for each way, each time on a new cache. */
#define FOR_EACH_WAY(way) for (enum way way = PLAIN; open_for_way(way); (way)++)
bool open_for_way(enum way way);

/* Waits on this thread, so ASYNC is the same as PLAIN. */
oneflight_result get_by(enum way way, oneflight_request request);

/* A get that goes on while the test does. */
struct call {
    enum way way;
    oneflight_request request;
    oneflight_result result;
    pthread_t thread; /* makes the get or, for ASYNC, ran the callback */
    bool went_pending;
    int rank; /* among all the calls that have ended */
    atomic_int done;
};

/* Returns once the get has hit, joined, led or ended. */
void start(struct call *call, enum way way, oneflight_request request);
/* Waits for the result and hands it over. */
oneflight_result outcome(struct call *call);

#endif
