/*
 * oneflight: a thread-safe loading cache. Of all the callers that miss a key, one loads it and the
 * others wait for that load. This header is the reference, in this order:
 *
 *   Outcomes              statuses and results
 *   Loaders               what a loader reads and sets
 *   Origins               protecting the database that loaders ask
 *   The cache             options, new, close, free
 *   Getting               blocking, async and batch gets; looking without loading
 *   Writing               set, touch; invalidate; expire and refresh
 *   Watching              maintenance, stats, metrics, visiting entries and loads
 *   Snapshots             saving a cache, and starting warm
 *   Event loops           queues
 *
 * This header includes two more: <oneflight/observe.h> has the calls for observing and recording a
 * running cache, and <oneflight/interceptor.h> those for writing a layer in front of one.
 *
 * A get HITS a stored value, JOINS the load that is under way for its key, or LEADS a new one. A
 * load ENDS when its OUTCOME is decided: a value, a missing row or a failure. It FINISHES when its
 * loader is done with it, which is later if it has timed out. A write BEATS a load that may have
 * read the row before the write. A REFRESH is a load in the background, for a key that may still
 * have a value.
 *
 * These rules hold for every function unless its comment makes an exception:
 *
 * - It may be called from any thread, and from inside a loader, callback, destructor or listener.
 *   The library holds none of its locks while those run. A custom clock or allocator is different:
 *   it can run under a lock, so it must not call the library, throw or act on thread cancellation.
 * - A bad argument is answered with ONEFLIGHT_EINVAL. Nothing is printed and nothing aborts.
 * - A key is any sequence of 0 to ONEFLIGHT_MAX_KEY_SIZE bytes. All of them are compared.
 * - Sums of times saturate. The clock alone decides whether a deadline has passed, however late
 *   a thread notices.
 * - A struct that begins with struct_size is set up with its _INIT macro (C11 or C++11). Later
 *   releases only append fields, so binaries keep working. A struct from a newer header is accepted
 *   if the bytes that this library does not know are zero.
 * - What an argument points to is needed only during the call, unless a comment says otherwise.
 * - The library starts its threads when it first needs them, with asynchronous signals blocked.
 *   They are named oneflight-load and oneflight-timer, and take their priority and CPU affinity
 *   from the thread that called oneflight_new, as far as the system lets a thread raise its own.
 *   The timer threads serve all caches, and follow the first cache that needed them.
 * - After fork, parent and child can both go on using a cache if no other thread was in a call on
 *   it. What a loader calls on its own load does not count. In the child, the parent's loads that
 *   were queued or on another thread end with ELOAD, and their records are never freed. The child
 *   may finish a load that was PENDING, but its outcome is not stored. fork waits for this
 *   library's threads to leave a custom clock or allocator, so do not call it while holding a lock
 *   that those take.
 */
#ifndef ONEFLIGHT_ONEFLIGHT_H
#define ONEFLIGHT_ONEFLIGHT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ONEFLIGHT_VERSION_MAJOR 0
#define ONEFLIGHT_VERSION_MINOR 3
#define ONEFLIGHT_VERSION_PATCH 0

#if defined(__GNUC__)
#define ONEFLIGHT_API __attribute__((visibility("default")))
#else
#define ONEFLIGHT_API
#endif

/* The exception_guard of options and requests in C++ programs. */
#if defined(__cplusplus) && defined(__cpp_exceptions)
extern "C++" {
#include <exception>
inline void oneflight_catch_all(void (*run)(void *), void *argument)
{
    try {
        run(argument);
    } catch (...) {
        if (!std::current_exception())
            throw; /* pthread_exit unwinds with a foreign exception, which has to go on */
    }
}
}
#define ONEFLIGHT_EXCEPTION_GUARD oneflight_catch_all
#else
#define ONEFLIGHT_EXCEPTION_GUARD NULL
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The version of the library that is loaded, such as "0.3.0". */
ONEFLIGHT_API const char *oneflight_version(void);

/* ---- Time and limits ---- */

/* Nanoseconds on the cache's clock. */
typedef int64_t oneflight_duration;
#define ONEFLIGHT_MILLISECOND INT64_C(1000000)
#define ONEFLIGHT_SECOND (1000 * ONEFLIGHT_MILLISECOND)
#define ONEFLIGHT_MINUTE (60 * ONEFLIGHT_SECOND)
#define ONEFLIGHT_HOUR (60 * ONEFLIGHT_MINUTE)
#define ONEFLIGHT_FOREVER INT64_MAX

/* As a value's TTL, a positive duration is its lifetime, 0 selects the default, and this or any
 * other negative duration keeps the value out of the cache. */
#define ONEFLIGHT_NO_CACHE INT64_MIN

#define ONEFLIGHT_MAX_KEY_SIZE 65535

/* What an entry counts toward max_bytes on top of its key and its value or weight, and what each
 * of its tags counts on top of the tag's length. */
#define ONEFLIGHT_ENTRY_OVERHEAD 80
#define ONEFLIGHT_TAG_OVERHEAD 96

/* ---- Outcomes ---- */

typedef enum oneflight_status {
    ONEFLIGHT_OK = 0,
    ONEFLIGHT_NOT_FOUND = 1,     /* there is no such row (an empty value is OK, with size 0) */
    ONEFLIGHT_PENDING = 2,       /* the outcome will be reported later */
    ONEFLIGHT_ELOAD = -1,        /* the load failed; error_code and error_message say why */
    ONEFLIGHT_ETIMEDOUT = -2,    /* this caller ran out of time; the load continues */
    ONEFLIGHT_ECANCELED = -3,    /* this caller's token fired; the load continues */
    ONEFLIGHT_ELOADTIMEOUT = -4, /* the load took load_timeout or longer */
    ONEFLIGHT_EDEADLK = -5,      /* the load that this get needs is waiting for its caller */
    ONEFLIGHT_EBUSY = -6,   /* the load was shed, or max_queued_loads or max_waiters is reached */
    ONEFLIGHT_ECLOSED = -7, /* the cache is closed */
    ONEFLIGHT_EINVAL = -8,  /* a bad argument, or a miss with no loader */
    ONEFLIGHT_ENOMEM = -9,  /* memory or a thread could not be had */
    ONEFLIGHT_EUNAVAILABLE = -10, /* the origin is down, or Redis did not answer */
    ONEFLIGHT_ECONFLICT = -11,    /* a write's condition was not met, and nothing has changed */
    ONEFLIGHT_EIO = -12,          /* reading or writing a file failed; see errno */
    ONEFLIGHT_EFORMAT = -13 /* the file is no snapshot, is damaged, or needs a later release */
} oneflight_status;

/* A constant string, for any value. */
ONEFLIGHT_API const char *oneflight_strerror(oneflight_status status);

typedef enum oneflight_source {
    ONEFLIGHT_SOURCE_NONE,   /* the get reached no entry and no load */
    ONEFLIGHT_SOURCE_HIT,    /* answered from the cache */
    ONEFLIGHT_SOURCE_JOINED, /* shared a load that was under way */
    ONEFLIGHT_SOURCE_LED,    /* started the load */
    ONEFLIGHT_SOURCE_STALE   /* an expired value, by one of the stale_ options */
} oneflight_source;

/*
 * The outcome of a get. Pass an uninitialised one: it is filled whatever the call returns.
 *
 * Until oneflight_release, `data` and `error_message` neither change nor go away, even if the entry
 * is replaced or evicted. Copied bytes have malloc's alignment and a NUL behind them. For an
 * object, `data` is the object and `size` is 0.
 *
 * Hold as many results as you like, for as long as you like. Move one by assignment and release it
 * on any thread; the thread that got it may be gone by then. The struct will never change size.
 */
typedef struct oneflight_result {
    oneflight_status status;
    oneflight_source source;
    const void *data;
    size_t size;
    int64_t expires_at; /* cache clock; may be FOREVER; at most now if the value was not cached */
    int error_code;     /* from oneflight_load_fail, also where stale_if_error covers for it */
    const char *error_message; /* likewise; "" if there is none, never NULL */
    uint64_t private_[4];
} oneflight_result;

/* Correct after every status, and harmless on a zeroed or released result. */
ONEFLIGHT_API void oneflight_release(oneflight_result *result);

/* Makes `clone`, which must be another struct, a second result with the same outcome. No value is
 * copied, so this cannot fail. Each of the two needs its own release. */
ONEFLIGHT_API void oneflight_result_clone(const oneflight_result *result, oneflight_result *clone);

/* The object of oneflight_load_fail_object, or NULL. It lasts as long as error_message. */
ONEFLIGHT_API const void *oneflight_result_error_object(const oneflight_result *result);

/* ---- Loaders ---- */

typedef struct oneflight_cache oneflight_cache;
typedef struct oneflight_load oneflight_load;
typedef struct oneflight_origin oneflight_origin;

/*
 * Fetches the value of oneflight_load_key(load). It returns
 *   OK         after setting a value,
 *   NOT_FOUND  for a missing row,
 *   an error,  usually as `return oneflight_load_fail(...)`, or
 *   PENDING,   and then calls oneflight_load_finish once, from any thread, even before returning.
 *
 * All callers of the load share its outcome. Only a value is cached, unless not_found_ttl or
 * error_ttl is set, and its TTL starts when the load finishes. Callers see ELOAD for every error
 * other than ENOMEM, and for OK without a value.
 *
 * They also see ELOAD if the loader throws or exits its thread, which it may do as long as it has
 * not passed the handle on. A loader must never be left by longjmp; docs/bindings.md shows what to
 * do in a host that raises errors that way.
 *
 * The handle, with its key and input, is valid until the loader has returned and the load has
 * finished. Use it from one thread at a time. Any thread may read its key, its input, its time
 * left, its waiters and whether it is beaten, and also its tags while none is being added. A loader
 * can run on any thread, and can outlast the get that started it.
 *
 * A loader that runs on a fiber may yield to other fibers, which may use the cache, as long as it
 * resumes on the same thread. A get that waits still blocks the whole thread, so fibers wait with
 * oneflight_get_async. While a loader is suspended, the gets on its thread count as that loader's
 * own: they use its permits, and a blocking get of its key gives EDEADLK. Callbacks, listeners and
 * destructors must not yield, and a loader that yields is not a nonblocking_loader.
 */
typedef oneflight_status oneflight_loader(oneflight_load *load, void *context);

/* Loads several keys in one call: those that one oneflight_get_many has missed or, with
 * max_batch_size, any that are waiting. It calls oneflight_load_finish on each load, before or
 * after it returns, unless the cache has ONEFLIGHT_BATCH_DONE_ON_RETURN. The array itself is gone
 * when it returns. */
typedef void oneflight_batch_loader(oneflight_load *const *loads, size_t count, void *context);

/* Frees an object value, on any thread. docs/guarantees.md says how soon. */
typedef void oneflight_destructor(void *object);

/* The key, with a NUL behind it, and the leader's input (NULL if none). `size` may be NULL. */
ONEFLIGHT_API const char *oneflight_load_key(const oneflight_load *load, size_t *size);
ONEFLIGHT_API const void *oneflight_load_input(const oneflight_load *load, size_t *size);

/* Makes a copy of the bytes the load's value, in place of any earlier one. */
ONEFLIGHT_API oneflight_status oneflight_load_set(oneflight_load *load, const void *data,
                                                  size_t size);

/* Makes the object itself the value; `weight` counts toward max_bytes. `destroy` may be NULL.
 * Otherwise it runs exactly once, when no result holds the object, even if this call fails. */
ONEFLIGHT_API oneflight_status oneflight_load_set_object(oneflight_load *load, void *object,
                                                         size_t weight,
                                                         oneflight_destructor *destroy);

/*
 * Makes the load's value `size` bytes that the loader then fills in, so that a large value is not
 * copied. They have malloc's alignment and a NUL behind them. Without memory it gives NULL.
 *
 * Called again, it keeps as much of the contents as fits, as realloc does. The bytes count toward
 * max_bytes from this call on, so room is made before they are filled. They never make a load fail
 * or wait.
 */
ONEFLIGHT_API void *oneflight_load_reserve(oneflight_load *load, size_t size);

/*
 * Offers a copy of another row that the query has returned. If the load ends with a value, the row
 * is stored with the load's TTL and tags. That does not happen if its key then has an unexpired
 * value, a remembered missing row or a load, or has been written since this load was led, by key,
 * tag, filter or clear. The cache may decline a row needlessly, but it never brings back one that
 * was invalidated.
 */
ONEFLIGHT_API oneflight_status oneflight_load_also_set(oneflight_load *load, const void *key,
                                                       size_t key_size, const void *data,
                                                       size_t size);
/* The same for an object, on the terms of oneflight_load_set_object. */
ONEFLIGHT_API oneflight_status oneflight_load_also_set_object(oneflight_load *load, const void *key,
                                                              size_t key_size, void *object,
                                                              size_t weight,
                                                              oneflight_destructor *destroy);

/*
 * For an origin that says "this answer is for that caller alone". Only the leader receives the
 * outcome, and it is neither cached nor shared through Redis. The gets that had joined each load
 * with their own request, side by side, and show as LED.
 *
 * Later gets do the same from the start, for `remember` or until a load of the key is not private.
 * The cache remembers that in an entry, which a write to the key removes. Under cache_nothing it
 * remembers nothing, so gets join first and then load for themselves.
 */
ONEFLIGHT_API void oneflight_load_set_private(oneflight_load *load, oneflight_duration remember);

/* Gives the value this TTL, in place of the request's and of default_ttl. A TTL of exactly 0
 * selects the default, so pass ONEFLIGHT_NO_CACHE when a remainder that you have computed is 0. */
ONEFLIGHT_API void oneflight_load_set_ttl(oneflight_load *load, oneflight_duration ttl);

/* Shortens stale_while_revalidate and stale_if_error to `limit` for this value. With 0 the value is
 * never served once it has expired. */
ONEFLIGHT_API void oneflight_load_limit_stale(oneflight_load *load, oneflight_duration limit);

/* Tells ONEFLIGHT_EVICTION_COST what it would cost to load this value again. By default that is the
 * time from the loader's start to its finish, divided among the loads of a batch. A value from a
 * set inherits the cost of the one that it replaces, and otherwise counts as typical. */
ONEFLIGHT_API void oneflight_load_set_cost(oneflight_load *load, oneflight_duration cost);

/*
 * Gives the outcome a tag that only the query has revealed, before or after the value is set.
 *
 * If that tag has been invalidated or expired since the load was led, the load is beaten, and the
 * gets that joined it after the write start over with their own requests. The cache remembers about
 * a thousand such writes. Beyond that it may beat a load needlessly, but never spares one wrongly.
 * After ENOMEM the outcome is not cached. A refresh does not inherit added tags.
 */
ONEFLIGHT_API oneflight_status oneflight_load_add_tag(oneflight_load *load, const char *tag);

/* Returns the value that the key had when the load was led, if that was unexpired or within a stale
 * window, and otherwise NULL. It lasts as long as the handle. `size` may be NULL, and receives 0
 * for an object. */
ONEFLIGHT_API const void *oneflight_load_previous(const oneflight_load *load, size_t *size);

/*
 * For an origin that says "not modified": `return oneflight_load_keep(load)` makes the previous
 * value the load's, with a new TTL, and adds its tags as oneflight_load_add_tag does. Nothing is
 * copied, an object is still destroyed only once, and the listener is not told. The value keeps its
 * stale limit unless the loader gives another. Without a previous value this gives EINVAL.
 *
 * If the cache has a listener and the value has left meanwhile, the listener may have closed it. It
 * is then not stored again, and the gets that joined after it left start over.
 */
ONEFLIGHT_API oneflight_status oneflight_load_keep(oneflight_load *load);

/* Records the code and, memory allowing, a copy of the message for the callers. Returns ELOAD. */
ONEFLIGHT_API oneflight_status oneflight_load_fail(oneflight_load *load, int code,
                                                   const char *message);

/* Does the same, and adds an object, such as an exception, that goes wherever the message goes.
 * `destroy` may be NULL. Otherwise it runs exactly once, when nothing holds the failure any more,
 * even if memory has run out. */
ONEFLIGHT_API oneflight_status oneflight_load_fail_object(oneflight_load *load, int code,
                                                          const char *message, void *object,
                                                          oneflight_destructor *destroy);

/* Returns what is left of load_timeout. The library never interrupts a loader, so put this on the
 * loader's own I/O. It is 0 once the load has ended, as it has after the timeout or close. */
ONEFLIGHT_API oneflight_duration oneflight_load_time_left(const oneflight_load *load);

/* How many gets are waiting for the load now, its leader among them. Any thread may ask. */
ONEFLIGHT_API size_t oneflight_load_waiters(const oneflight_load *load);

/* For a loader that has been told "429, retry after". The cache's origin counts as down for that
 * long, but at most for an hour, and is sent no probe. Without an origin this does nothing. */
ONEFLIGHT_API void oneflight_load_pause_origin(oneflight_load *load, oneflight_duration pause);

/* Completes a PENDING or batched load with what a loader would have returned. */
ONEFLIGHT_API void oneflight_load_finish(oneflight_load *load, oneflight_status status);

/* ---- Origins ----
 *
 * An origin stands for what loaders ask: a database or a service. Every cache that loads from it
 * names the same origin in its options. docs/overload.md explains how it behaves.
 *
 * A call is one run of a loader or batch loader, and lasts until its loads have finished. The
 * origin learns from the durations and failures of calls how many it can have at once, and further
 * loads queue. A load that an interceptor answers, or that waits for another process, is no call.
 *
 * Shedding. A load that could not finish within its load_timeout is not started. Its gets receive
 * the old value as STALE where stale_if_error allows, and otherwise EBUSY.
 *
 * The breaker. When nearly all recent calls have failed, for many different keys, the origin counts
 * as down. Loads then start only as probes, at most 20 a second, until one succeeds. Other gets
 * receive the old value as above, or else EUNAVAILABLE with a constant message. Keys that always
 * fail do not bring the origin down for the others, and NOT_FOUND counts as a success.
 *
 * Neither EBUSY nor EUNAVAILABLE is remembered for error_ttl.
 */

/* For the flags of an origin: it never counts as down, except during a pause. */
#define ONEFLIGHT_ORIGIN_NO_BREAKER 1

typedef struct oneflight_origin_options {
    size_t struct_size;
    /* The bounds of the limit that it learns; by default 1 and 4096. Equal ones fix the limit. Set
     * max_calls to the size of your connection pool. */
    size_t min_calls, max_calls;
    /* As in oneflight_options. An origin and its caches must have the same clock. */
    int64_t (*clock)(void *context);
    void *clock_context;
    size_t flags;
} oneflight_origin_options;

#define ONEFLIGHT_ORIGIN_OPTIONS_INIT                                                              \
    {                                                                                              \
        sizeof(oneflight_origin_options), 1, 4096, NULL, NULL, 0                                   \
    }

/* These two are as oneflight_options_init and oneflight_options_check. */
ONEFLIGHT_API oneflight_status oneflight_origin_options_init(oneflight_origin_options *options,
                                                             size_t size);
ONEFLIGHT_API const char *oneflight_origin_options_check(const oneflight_origin_options *options);

/* The options are copied; NULL selects the defaults. On failure *origin is NULL. */
ONEFLIGHT_API oneflight_status oneflight_origin_new(const oneflight_origin_options *options,
                                                    oneflight_origin **origin);
/* Free an origin after all its caches. NULL is ignored. */
ONEFLIGHT_API void oneflight_origin_free(oneflight_origin *origin);

typedef struct oneflight_origin_stats {
    size_t struct_size;
    uint64_t limit;        /* how many calls it allows at once now */
    uint64_t running;      /* calls now */
    uint64_t queued;       /* loads that are waiting for a call now */
    uint64_t down;         /* 1 while it counts as down, and otherwise 0 */
    uint64_t calls, keys;  /* the calls so far, and the loads in them */
    uint64_t failed_calls; /* those in which no load succeeded in time */
    uint64_t shed;         /* loads that were not started for lack of time or room */
} oneflight_origin_stats;

#define ONEFLIGHT_ORIGIN_STATS_INIT                                                                \
    {                                                                                              \
        sizeof(oneflight_origin_stats), 0, 0, 0, 0, 0, 0, 0, 0                                     \
    }

/* The Prometheus text of a cache has these figures for its origin. */
ONEFLIGHT_API oneflight_status oneflight_origin_get_stats(oneflight_origin *origin,
                                                          oneflight_origin_stats *stats);

/* ---- The cache ---- */

/* Provides all memory that belongs to a cache. Tokens, queues and a small record for each thread
 * belong to none and come from malloc. `context` must last until oneflight_free returns. */
typedef struct oneflight_allocator {
    void *(*allocate)(size_t size, void *context); /* with malloc's alignment, or NULL */
    void (*deallocate)(void *block, size_t size, void *context);
    void *context;
} oneflight_allocator;

typedef enum oneflight_removal {
    ONEFLIGHT_REMOVAL_EXPIRED, /* also an expired value that is replaced or evicted */
    ONEFLIGHT_REMOVAL_EVICTED,
    ONEFLIGHT_REMOVAL_REPLACED, /* also by a set whose value is too large to store */
    /* By key, tag or clear, by a set with a negative TTL, or by a reload that stored no value. */
    ONEFLIGHT_REMOVAL_INVALIDATED
} oneflight_removal;

/* Hears that a value has left the cache. `key` and `data` are valid during the call. A listener
 * must not throw or exit its thread, and neither must a destructor or a callback. */
typedef void oneflight_listener(const void *key, size_t key_size, const void *data, size_t size,
                                oneflight_removal why, void *context);

enum {
    ONEFLIGHT_EVICTION_DEFAULT, /* aims at the fewest loads */
    ONEFLIGHT_EVICTION_COST,    /* aims at the lowest total cost of loads */
    ONEFLIGHT_EVICTION_RECENCY  /* close to LRU, for values that are set ahead of their one read */
};

/* For options.flags. The batch loader is done when it returns, so it need not finish its loads.
 * Each one that is left ends with the value or failure that was set on it, and otherwise with
 * NOT_FOUND. This suits a query that returns only the rows that exist. */
#define ONEFLIGHT_BATCH_DONE_ON_RETURN 1
/* For options.flags. oneflight_restore gives EINVAL. Set it if an interceptor has to see every
 * value that comes in. */
#define ONEFLIGHT_NO_RESTORE 2
/* For options.flags. A forked child sees none of the parent's entries, because its first call on
 * the cache clears it. Set it if the child cannot hear of the parent's invalidations. */
#define ONEFLIGHT_CLEAR_AFTER_FORK 4

/*
 * The options of a cache. Each is off at 0 or NULL, which is its default unless its comment gives
 * another, and no duration may be negative unless its comment allows that. The contexts must last
 * until oneflight_free returns.
 *
 * Fields are only ever appended, so their order says nothing. By subject they are:
 *
 *   Loading       loader, batch_loader, max_batch_size, batch_delay, load_timeout, interceptor
 *   Lifetimes     default_ttl, idle_ttl, ttl_jitter, refresh_ahead, cache_nothing
 *   Size          max_entries, max_bytes, eviction, on_remove
 *   Outages       stale_while_revalidate, stale_if_error, stale_if_slow, not_found_ttl, error_ttl
 *   Overload      origin, max_loads, max_queued_loads, max_waiters
 *   Threads       nonblocking_loader, max_loader_threads, thread_stack_size, on_thread_start,
 *                 on_thread_stop, manual_maintenance, cleanup_interval
 *   Embedding     clock, allocator, exception_guard, flags
 */
typedef struct oneflight_options {
    size_t struct_size;

    /* Loads the keys whose requests bring no loader of their own. A cache without one can still be
     * filled by sets and by such requests; any other miss gives EINVAL. */
    oneflight_loader *loader;
    void *loader_context;

    /* How long a value lives unless its loader, request or set says otherwise. The default is 300
     * s. Zero or a negative duration means that values do not expire. NO_CACHE is refused; use
     * cache_nothing for that. */
    oneflight_duration default_ttl;

    /* How long a load may take, from the get that leads it and with any time in the queue. Its
     * callers then get ELOADTIMEOUT. Set it near the time after which your own clients give up,
     * because it also decides which queued loads are still worth starting. The default is 1 min,
     * and it must be positive. For a refresh that has to queue, it begins anew when that starts or
     * a get joins it. */
    oneflight_duration load_timeout;

    /* The longest time between two rounds of maintenance. Few programs need to change it, because
     * an entry leaves within a second after it has ceased to be of use, whatever this is. The
     * default is 1 min, and it must be positive unless cache_nothing is set. */
    oneflight_duration cleanup_interval;

    /* Lets gets share loads, but keeps none of their outcomes. Use it to deduplicate concurrent
     * requests for data that must not be cached. */
    bool cache_nothing;

    /* Promises that no loader blocks, as on an event loop where loaders send a query and return
     * PENDING. Loaders then run on the thread of the get, and the cache needs no loader threads. */
    bool nonblocking_loader;

    /* Uses no timer thread, because the program calls oneflight_maintain. Use it on an event loop,
     * and in tests with a custom clock. */
    bool manual_maintenance;

    /* The most threads on which the cache runs blocking loaders for leaders that must stay free to
     * leave, and for refreshes. Further loads queue as for max_loads. A loader thread that makes a
     * get of its own allows one more. The default is 256, and it must be at least 1. */
    size_t max_loader_threads;

    /* Gives the time in nanoseconds, and must never run backwards. Set it in tests. NULL, the
     * default, selects CLOCK_MONOTONIC. */
    int64_t (*clock)(void *context);
    void *clock_context;

    /* Provides all the cache's memory, for a program that accounts for it or has a heap of its own.
     * The struct is copied. NULL, the default, selects the library's own heap; see docs/memory.md.
     */
    const oneflight_allocator *allocator;

    /*
     * Limit the cache as a whole, and are exact whenever no call is running. Set at least one, or
     * only expiry removes entries. An entry counts toward max_bytes with its key, its value or
     * weight, its tags and ONEFLIGHT_ENTRY_OVERHEAD.
     *
     * Only a value that would break a limit causes eviction, and that value is always admitted. The
     * exception is a value that alone exceeds max_bytes: its callers get it, and no other key is
     * evicted. Remembered failures and missing rows displace values only until they have a tenth of
     * a limit, and then they displace each other. docs/eviction.md says what changes when many
     * threads store at once.
     */
    size_t max_entries;
    size_t max_bytes;

    /* Is told once of each stored value that leaves before close, for logging or to release what
     * belongs to the value. It is usually called by the call that removed the value, and by the
     * next maintenance at the latest, which may be on a timer thread. */
    oneflight_listener *on_remove;
    void *listener_context;

    /*
     * Reloads a value that is in use before it expires, so that the callers of a hot key never
     * wait. It is a share from 0 to 1, such as 0.1. A hit within that last share of the value's TTL
     * starts a refresh with that get's loader, input and TTL.
     *
     * If the refresh fails, the value stays until it expires, later refreshes back off, and no get
     * sees the failure. If it finds no row, the value is dropped. For a value that itself came from
     * a refresh, a share above 0.9 counts as 0.9, and a value whose life its refresh did not
     * prolong is left to expire.
     */
    double refresh_ahead;

    /* Shortens each TTL by a random share of at most this, from 0 to 1, so that keys which were
     * loaded together do not expire together. FOREVER is never shortened. */
    double ttl_jitter;

    /* For this long after a value has expired, a get returns it at once as STALE and starts a
     * refresh. Use it where slightly old data is better than a wait. */
    oneflight_duration stale_while_revalidate;

    /* For this long after a value has expired, it is returned as STALE in place of an error, so
     * that an outage does not reach your users. That covers a load that fails, times out or is
     * shed, an origin that is down, a get that a limit refuses, and a get whose own timeout passes.
     * It does not cover a cancelled get. */
    oneflight_duration stale_if_error;

    /* How long a missing row is remembered, and answered as NOT_FOUND with source HIT. Set it if
     * clients can ask for rows that do not exist. */
    oneflight_duration not_found_ttl;

    /* How long an ELOAD, or the timeout of a load that had started, is remembered with its code,
     * message and tags. It spares the database the retries of a key that keeps failing. Meanwhile
     * gets start no load. They receive a stale value where one may be served, and otherwise the
     * failure with source HIT. */
    oneflight_duration error_ttl;

    /*
     * A fixed limit on the loads that have started and not finished, which counts each key of a
     * batch. Prefer an origin, which finds the right limit by itself.
     *
     * Further loads queue, and start in order, with refreshes and the loads that nobody waits for
     * last. If the queue falls behind, those with the most waiters go first, and one that could no
     * longer finish in time gives EBUSY. A queued load starts on a loader thread. With
     * nonblocking_loader it starts through its leader's request.queue, or without one on the thread
     * that made room. A loader's own gets use that loader's permit, so they never wait for it.
     * Those are the gets that it makes before it returns, on its own thread, and the async gets
     * that their callbacks make in turn.
     */
    size_t max_loads;

    /* The most loads that may queue for max_loads or for the origin. A get that would add one more
     * gives EBUSY at once. Set it to bound memory, or where an early refusal is better than a late
     * answer. Queued refreshes do not count against gets, no refresh joins a full queue, and a
     * loader's own gets are never refused. */
    size_t max_queued_loads;

    /* The most gets that may wait for one load besides its leader. One more gives EBUSY. It keeps
     * one stuck key from tying up all your threads. */
    size_t max_waiters;

    /* Loads the keys that a oneflight_get_many has missed with one query; see also max_batch_size.
     * Its context is loader_context. */
    oneflight_batch_loader *batch_loader;

    /* Puts a layer, such as a shared cache, in front of all loaders; see <oneflight/interceptor.h>.
     */
    oneflight_batch_loader *interceptor;
    void *interceptor_context;

    /* Loader threads run loaders through this. In C++ the _INIT macro sets it to a function that
     * stops exceptions, which would otherwise end the process for lack of a handler. */
    void (*exception_guard)(void (*run)(void *), void *argument);

    /* Removes a value that no get, set or touch has used for this long, as suits logins. It may
     * stay up to a sixteenth longer. It is then gone even for the stale windows, and counts as
     * EXPIRED. The TTL holds as well, and is what result.expires_at shows. A peek or a visit does
     * not count as a use, and a refresh passes the time of the last use on to the new value. Hits
     * write to the entry about once in each sixteenth of this time. */
    oneflight_duration idle_ttl;

    /* After waiting this long for a load, a get takes the old value as STALE, if that is still
     * stored and within stale_if_error, which must be set. Otherwise the get goes on waiting. Use
     * it to ride out a database that hangs. The load continues, so a leader that has such a value
     * leaves the load to a loader thread. */
    oneflight_duration stale_if_slow;

    /* These set up the cache's loader threads: their stack size (PTHREAD_STACK_MIN or more), and
     * functions that each thread calls before its first load and after its last, for example to
     * open and close a connection. The functions must not use this cache, and have all returned
     * when oneflight_free does. A loader that runs on its leader's own thread gets none of this;
     * see oneflight_get. */
    size_t thread_stack_size;
    void (*on_thread_start)(void *context);
    void (*on_thread_stop)(void *context);
    void *thread_context;

    /* Chooses which value leaves a full cache. It is one of the ONEFLIGHT_EVICTION_ constants; see
     * docs/eviction.md. */
    uint64_t eviction;

    /* Any of ONEFLIGHT_BATCH_DONE_ON_RETURN, ONEFLIGHT_NO_RESTORE and ONEFLIGHT_CLEAR_AFTER_FORK.
     */
    uint64_t flags;

    /* The database or service that this cache's loaders ask, which the origin keeps from being
     * overloaded; see "Origins" above. Set it in production. Loads queue for it as they do for
     * max_loads, which still applies to this cache, as does max_queued_loads. */
    oneflight_origin *origin;

    /* Merges loads, so that a storm of single gets becomes a few queries. It needs batch_loader.
     * Every load whose request has no loader of its own then goes there, from single gets and
     * refreshes too, and `loader` is not needed. Loads that are waiting to start share a call of at
     * most this many keys, whichever gets led them. The origin may choose fewer, so that a call
     * ends well within its loads' time. */
    size_t max_batch_size;

    /* With max_batch_size: how long a load that could start waits for others to share its call,
     * unless they fill a batch sooner. At 0 it waits for none, and loads merge only while they
     * queue, which is what most programs want. A load never waits for more than half of its time. A
     * refresh that nobody waits for may linger in any case, for a sixteenth of the time that its
     * value has left and at most a second. */
    oneflight_duration batch_delay;
} oneflight_options;

#define ONEFLIGHT_OPTIONS_INIT                                                                     \
    {                                                                                              \
        sizeof(oneflight_options), NULL, NULL, 300 * ONEFLIGHT_SECOND, ONEFLIGHT_MINUTE,           \
            ONEFLIGHT_MINUTE, false, false, false, 256, NULL, NULL, NULL, 0, 0, NULL, NULL, 0.0,   \
            0.0, 0, 0, 0, 0, 0, 0, 0, NULL, NULL, NULL, ONEFLIGHT_EXCEPTION_GUARD, 0, 0, 0, NULL,  \
            NULL, NULL, 0, 0, NULL, 0, 0                                                           \
    }

/* Does what ONEFLIGHT_OPTIONS_INIT does, for languages without macros. `size` is that of the
 * caller's struct. Any part of it that this library does not know is zeroed, and a size that is too
 * small gives EINVAL. */
ONEFLIGHT_API oneflight_status oneflight_options_init(oneflight_options *options, size_t size);

/* Returns why oneflight_new would refuse the options, as a constant sentence that names the field,
 * or NULL if it would accept them. */
ONEFLIGHT_API const char *oneflight_options_check(const oneflight_options *options);

/* The options are copied; NULL selects the defaults. On failure *cache is NULL. */
ONEFLIGHT_API oneflight_status oneflight_new(const oneflight_options *options,
                                             oneflight_cache **cache);

/* Ends every wait with ECLOSED; a leader that is running its loader sees it once that returns. From
 * then on gets, peeks and writes give ECLOSED and no queued load starts. Results stay valid. */
ONEFLIGHT_API void oneflight_close(oneflight_cache *cache);

/*
 * Closes the cache, waits until its loads and their oneflight_load_finish calls are over, and frees
 * it. None of the program's functions is called after it returns. NULL is ignored.
 *
 * Before calling it, let other calls on the cache return, run the queues and release the results.
 * It must not be called from a function that the cache calls, or by a thread that still has to
 * finish a load. An event loop therefore closes, keeps running until stats.unfinished is 0, runs
 * its queue once more, and then frees.
 */
ONEFLIGHT_API void oneflight_free(oneflight_cache *cache);

/* ---- Getting ---- */

/* A token ends the waits of all the gets that carry it, in any cache. Once triggered it stays so.
 * Triggering is not async-signal-safe. */
typedef struct oneflight_cancel oneflight_cancel;
ONEFLIGHT_API oneflight_cancel *oneflight_cancel_new(void); /* NULL without memory */
ONEFLIGHT_API void oneflight_cancel_trigger(oneflight_cancel *cancel);
/* Allowed as soon as all its gets have their outcome: inside their callback, too, and even though
 * the trigger that ended them has not yet returned. */
ONEFLIGHT_API void oneflight_cancel_free(oneflight_cancel *cancel);

typedef struct oneflight_queue oneflight_queue;

/* For request.flags in a set: write only if the key has no unexpired value. A remembered failure or
 * missing row does not count as a value. */
#define ONEFLIGHT_IF_ABSENT 1
/* For request.flags in a set, with or without a condition: if the key has an unexpired value, the
 * new one expires when that would have, with no new jitter. Otherwise the request's TTL applies.
 * Use it for a counter whose window must not restart with each write. */
#define ONEFLIGHT_KEEP_TTL 2

/*
 * For request.flags, on a blocking get with no timeout and no token; otherwise it is EINVAL. The
 * request's loader, context and input are not used once the call has returned, so they may live on
 * the caller's stack. A get that leads a load therefore stays until its loader is done, even past
 * load_timeout. A refresh that its hit sets off runs within the call, while other gets go on
 * hitting; if that would have to queue, it is left to a later hit.
 */
#define ONEFLIGHT_LOAD_WITHIN_CALL 4

/* The request and what it points to are needed only during the call, except for `loader_context`,
 * `cancel` and `queue`, and what the input's bytes point to. */
typedef struct oneflight_request {
    size_t struct_size;
    const void *key;
    size_t key_size;
    /*
     * What the loader needs beyond the key. A get that leads a load copies it, with malloc's
     * alignment. A get that joins one does not pass it on, so the key alone must determine the
     * value.
     *
     * If the input holds pointers, input_retain can keep their targets alive. It runs on the copy,
     * within the get and before the loader, and returning false makes the outcome ENOMEM.
     * input_release later undoes each retain that has succeeded. An async get that joins a load
     * also makes and retains a copy, because it may have to load for itself after all (see
     * oneflight_load_set_private). If it then leads, that copy is retained once more, on whichever
     * thread.
     */
    const void *input;
    size_t input_size;
    bool (*input_retain)(void *input);
    void (*input_release)(void *input);
    /* If set, these replace the cache's loader and context for a load that this get leads. That
     * load uses the context until it finishes, which can be long after the get has returned: if the
     * get is async, times out or is cancelled, and even after a hit, which may start a refresh. So
     * either pass a context that outlives the cache, and put what belongs to one call in `input`,
     * or set ONEFLIGHT_LOAD_WITHIN_CALL. */
    oneflight_loader *loader;
    void *loader_context;
    /* The TTL of the value that this get loads or this set stores. Exactly 0 selects default_ttl,
     * so pass ONEFLIGHT_NO_CACHE when a remainder that you have computed is 0. */
    oneflight_duration ttl;
    /* How long this caller waits; the default is FOREVER. With zero or less the get neither waits
     * nor gives PENDING: a miss starts the load, and gives ETIMEDOUT unless that is over at once.
     */
    oneflight_duration timeout;
    /* A token that ends this caller's wait. A miss whose token has already fired starts no load.
     * Hits ignore both the token and the timeout. */
    oneflight_cancel *cancel;
    /* Names for oneflight_invalidate_tag, each of up to ONEFLIGHT_MAX_KEY_SIZE bytes. An entry
     * carries those of the get that led its load. A refresh keeps them, and adds those of the get
     * that set it off. */
    const char *const *tags;
    size_t tag_count;
    /* Where oneflight_get_async delivers its callback. With nonblocking_loader, a load that cannot
     * start at once later starts there too, so a blocking get on the thread that runs the queue
     * could wait for that very thread. */
    oneflight_queue *queue;
    /* Stands in for options.exception_guard where that is NULL. The _INIT macro sets it. */
    void (*exception_guard)(void (*run)(void *), void *argument);
    /* A get honours ONEFLIGHT_LOAD_WITHIN_CALL in `flags`. A set honours ONEFLIGHT_IF_ABSENT,
     * ONEFLIGHT_KEEP_TTL and `if_same`. That is the other condition, which cannot be combined with
     * IF_ABSENT: it is a result whose value must still be the key's unexpired one, the very same
     * and not just an equal one. Touching, expiring and keeping a value leave it the same. */
    uint64_t flags;
    const oneflight_result *if_same;
    const void *reserved; /* NULL; it keeps the struct free of padding */
} oneflight_request;

#define ONEFLIGHT_REQUEST_INIT                                                                     \
    {                                                                                              \
        sizeof(oneflight_request), NULL, 0, NULL, 0, NULL, NULL, NULL, NULL, 0, ONEFLIGHT_FOREVER, \
            NULL, NULL, 0, NULL, ONEFLIGHT_EXCEPTION_GUARD, 0, NULL, NULL                          \
    }

/* ONEFLIGHT_REQUEST_INIT with this key. */
static inline oneflight_request oneflight_request_for(const void *key, size_t key_size)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = key;
    request.key_size = key_size;
    return request;
}

/* ONEFLIGHT_REQUEST_INIT in the manner of oneflight_options_init. */
ONEFLIGHT_API oneflight_status oneflight_request_init(oneflight_request *request, size_t size);

/*
 * Returns the cached value while now < expires_at. Otherwise it joins the load that is under way
 * for the key, or leads a new one.
 *
 * A leader runs the loader on its own thread, unless it has a timeout, a token or a value for
 * stale_if_slow, has to queue, or is part of a get_many. In those cases a loader thread runs it,
 * and the leader waits like everyone else and is as free to leave. A C++ exception from a loader on
 * the leader's thread reaches that leader.
 *
 * When load_timeout is up, the waiting callers get ELOADTIMEOUT, the next get leads again, and a
 * late value is thrown away. A leader that is running the loader finds out when that returns. If
 * two or more loads of the key are still stuck, the next one first waits for a pause that doubles
 * each time, beginning with load_timeout.
 *
 * The wait is a pthread cancellation point. Loaders run with cancellation disabled.
 *
 * A blocking get that a loader makes on its own thread gives EDEADLK if its wait would complete a
 * cycle of loads in this cache, however many threads that spans. Any other cycle lasts until
 * load_timeout.
 */
ONEFLIGHT_API oneflight_status oneflight_get(oneflight_cache *cache, const void *key,
                                             size_t key_size, oneflight_result *result);
ONEFLIGHT_API oneflight_status oneflight_get_with(oneflight_cache *cache,
                                                  const oneflight_request *request,
                                                  oneflight_result *result);

/* Owns `*result`, and must release it or move it elsewhere. */
typedef void oneflight_callback(oneflight_result *result, void *context);

/*
 * A get that waits for no load and does not run a blocking loader on this thread.
 *
 * Any status but PENDING is the outcome, as it always is for a hit: it is in `result`, and there
 * will be no callback. PENDING promises exactly one callback, which may come before this call has
 * returned; `result` is left alone from that moment. The callback runs in oneflight_queue_run if
 * the request names a queue. If not, it runs on whichever thread ends the wait and must not block.
 * `context` must last until then. A load's callbacks come after its value is stored, in the order
 * in which the gets joined.
 */
ONEFLIGHT_API oneflight_status oneflight_get_async(oneflight_cache *cache,
                                                   const oneflight_request *request,
                                                   oneflight_result *result,
                                                   oneflight_callback *callback, void *context);

/*
 * Makes `count` gets together and waits for them all, each within its own timeout and token. Keys
 * coalesce one by one: with each other, with single gets and with other batches.
 *
 * The loads that it leads for requests without a loader go to batch_loader in one call. A cache
 * without a batch_loader runs its loader for them in parallel. Each load counts toward max_loads,
 * so a batch that is larger than that reaches batch_loader in several calls. The refreshes that it
 * sets off are another batch.
 *
 * Returns OK, with the outcome of requests[i] in results[i], or else EINVAL or ECLOSED, which is
 * then in every result too. requests[0].struct_size is the distance between the requests.
 */
ONEFLIGHT_API oneflight_status oneflight_get_many(oneflight_cache *cache,
                                                  const oneflight_request *requests, size_t count,
                                                  oneflight_result *results);

/* Returns the key's unexpired value, or NOT_FOUND, as it does for a remembered failure. It starts
 * no load, does not wait, and affects neither the stats nor eviction. */
ONEFLIGHT_API oneflight_status oneflight_peek(oneflight_cache *cache, const void *key,
                                              size_t key_size, oneflight_result *result);

/* Like oneflight_peek, except that a value counts as a hit and as a use, and its absence in
 * stats.not_present. It starts no refresh. */
ONEFLIGHT_API oneflight_status oneflight_get_if_present(oneflight_cache *cache, const void *key,
                                                        size_t key_size, oneflight_result *result);

typedef struct oneflight_key_part {
    const void *data;
    size_t size;
} oneflight_key_part;

/*
 * Builds a key from parts, such as tenant, role and path, so that no two lists of parts collide.
 * Each part is written as its size in two bytes, high byte first, and then its bytes; this encoding
 * will not change.
 *
 * *size passes the capacity of `buffer` in and the size of the key out. It is set even when the
 * call gives EINVAL because the key exceeds the buffer or ONEFLIGHT_MAX_KEY_SIZE.
 */
ONEFLIGHT_API oneflight_status oneflight_key_join(const oneflight_key_part *parts, size_t count,
                                                  void *buffer, size_t *size);

/* ---- Writing ----
 *
 * A write beats the load that is under way for its key. That load still answers the callers that it
 * already has, but its outcome is not stored, and a get that begins after the write has returned
 * does not join it. A write also removes a stale value and a remembered failure.
 *
 * Many writes do not cost as many queries. A load that is still queued has read nothing, so a later
 * get does join it, and it is then stored with that get's TTL and tags, although it keeps its first
 * leader's loader and input. A key has at most four loads running, and further gets share one that
 * waits. docs/guarantees.md has the exceptions.
 *
 * A set that names tags gives its value exactly those. One that names none keeps the tags of the
 * value or remembered outcome that it replaces; invalidate the key first to be rid of them.
 *
 * A set that cannot store its value removes the old one all the same. It gives OK if that is by
 * rule (a negative TTL, a value over max_bytes, cache_nothing), and ENOMEM otherwise. Invalidating
 * and clearing need no memory, and are OK when there is nothing to remove.
 *
 * A `ttl` of exactly 0 selects default_ttl, so pass ONEFLIGHT_NO_CACHE when a remainder that you
 * have computed is 0.
 */

ONEFLIGHT_API oneflight_status oneflight_set(oneflight_cache *cache, const void *key,
                                             size_t key_size, const void *data, size_t size,
                                             oneflight_duration ttl);
/* The object belongs to the cache from here on, even if the call fails. */
ONEFLIGHT_API oneflight_status oneflight_set_object(oneflight_cache *cache, const void *key,
                                                    size_t key_size, void *object, size_t weight,
                                                    oneflight_destructor *destroy,
                                                    oneflight_duration ttl);
/* These use the key, ttl, tags and condition of the request. The condition is checked and the value
 * stored in one step. ECONFLICT removes nothing and beats no load, so after a change at the origin,
 * write without a condition. */
ONEFLIGHT_API oneflight_status oneflight_set_with(oneflight_cache *cache,
                                                  const oneflight_request *request,
                                                  const void *data, size_t size);
ONEFLIGHT_API oneflight_status oneflight_set_object_with(oneflight_cache *cache,
                                                         const oneflight_request *request,
                                                         void *object, size_t weight,
                                                         oneflight_destructor *destroy);

/* Starts the life of the key's unexpired value anew, with `ttl` (not negative), jitter and
 * refresh-ahead, but never past its oneflight_load_expire_by. It keeps the tags, beats no load,
 * never makes a refresh due at once, and leaves the back-off after a failed refresh in force.
 * Without such a value it gives NOT_FOUND, and brings none back. */
ONEFLIGHT_API oneflight_status oneflight_touch(oneflight_cache *cache, const void *key,
                                               size_t key_size, oneflight_duration ttl);

/* Removes the key's value, so that the next get loads it anew. Call it after you change the row. */
ONEFLIGHT_API oneflight_status oneflight_invalidate(oneflight_cache *cache, const void *key,
                                                    size_t key_size);
/* Invalidates the key only if its value, fresh or stale, is still the one in `seen`, and otherwise
 * gives ECONFLICT. However many callers find that the origin rejects a cached token, it is then
 * reloaded once. */
ONEFLIGHT_API oneflight_status oneflight_invalidate_if_same(oneflight_cache *cache, const void *key,
                                                            size_t key_size,
                                                            const oneflight_result *seen);
/* Invalidates the entries and loads that carry the tag, in time proportional to their number. */
ONEFLIGHT_API oneflight_status oneflight_invalidate_tag(oneflight_cache *cache, const char *tag);
/* Invalidates every key. */
ONEFLIGHT_API oneflight_status oneflight_clear(oneflight_cache *cache);

/* `key` has a NUL behind it. The filter must not throw or exit its thread. */
typedef bool oneflight_key_filter(const char *key, size_t key_size, void *context);

/* Invalidates every key with a value, a remembered outcome or a load for which `matches` is true.
 * During a restore the filter also gets the keys in the file, and so may get a key twice. The call
 * takes 160 KiB and keeps no value alive. Without that memory it clears the cache. */
ONEFLIGHT_API oneflight_status oneflight_invalidate_matching(oneflight_cache *cache,
                                                             oneflight_key_filter *matches,
                                                             void *context);

/* These invalidate softly: a key, a tag, and everything. They beat loads and drop remembered
 * outcomes, but a value merely expires, so that the stale windows apply to it. Its reload is due at
 * once, even during a back-off. They need no memory. */
ONEFLIGHT_API oneflight_status oneflight_expire(oneflight_cache *cache, const void *key,
                                                size_t key_size);
ONEFLIGHT_API oneflight_status oneflight_expire_tag(oneflight_cache *cache, const char *tag);
ONEFLIGHT_API oneflight_status oneflight_expire_all(oneflight_cache *cache);

/*
 * Starts a refresh with the request's loader, input, TTL and tags, whether or not the key has a
 * value, and returns without waiting. It gives OK, EBUSY, EINVAL, ENOMEM or ECLOSED.
 *
 * It also gives OK, but starts nothing, during error_ttl, during the back-off after a failed
 * refresh, or while a load is under way. Such a load may have read the row before you changed it,
 * so after a change call oneflight_expire first.
 */
ONEFLIGHT_API oneflight_status oneflight_refresh(oneflight_cache *cache,
                                                 const oneflight_request *request);

/* Changes both limits (0 is none), and evicts down to them before it returns. */
ONEFLIGHT_API oneflight_status oneflight_resize(oneflight_cache *cache, size_t max_entries,
                                                size_t max_bytes);

/* ---- Watching ---- */

/* The time on the cache's clock. */
ONEFLIGHT_API int64_t oneflight_now(oneflight_cache *cache);

/* Returns the number of keys that have a load under way which no write has beaten. */
ONEFLIGHT_API size_t oneflight_in_flight_count(oneflight_cache *cache);

/*
 * Does the timer thread's work: ends the waits and loads that are overdue, removes the entries
 * that are past all their windows, and frees removed values that no result holds (every one, if no
 * other thread is inside the library). It returns how long the program can wait before the
 * next call; an event loop calls it last thing before sleeping.
 *
 * If a library thread is in the middle of such work, it waits for that thread, as long as it would
 * have taken to run those listeners and destructors itself.
 *
 * Blocking gets time out without it. But only this call makes them notice that a custom clock has
 * jumped, so a test moves its clock and then calls it.
 */
ONEFLIGHT_API oneflight_duration oneflight_maintain(oneflight_cache *cache);

/* The figures are exact when every call in progress is merely waiting. */
typedef struct oneflight_stats {
    size_t struct_size;
    uint64_t hits, joins, leads; /* each get that is not refused counts as one of these */
    uint64_t not_found, load_errors, load_timeouts; /* these count loads, and not their callers */
    uint64_t caller_timeouts, caller_cancels; /* a timeout counts even if a stale value covers it */
    uint64_t expirations;
    uint64_t entries, bytes; /* stored now, remembered failures and missing rows included */
    uint64_t unfinished;     /* loads queued or running now, even if beaten or timed out */
    uint64_t evictions;
    uint64_t stale_hits;  /* STALE results; each is also a hit, a join or a lead */
    uint64_t refreshes;   /* background loads; these are not leads */
    uint64_t rejected;    /* gets that gave EBUSY */
    uint64_t not_present; /* calls of oneflight_get_if_present that found no value */
    uint64_t failed_gets; /* gets with a negative status, from a remembered failure too */
} oneflight_stats;

#define ONEFLIGHT_STATS_INIT                                                                       \
    {                                                                                              \
        sizeof(oneflight_stats), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0              \
    }

ONEFLIGHT_API oneflight_status oneflight_get_stats(oneflight_cache *cache, oneflight_stats *stats);

typedef struct oneflight_named_cache {
    oneflight_cache *cache;
    const char *name; /* the value of its `cache` label: UTF-8, and different for each cache */
} oneflight_named_cache;

/*
 * Writes the stats, the limits, the length of the queue, the stats of each cache's origin and a
 * histogram of load times in Prometheus text format, followed by a NUL.
 *
 * *size passes the capacity of `buffer` in and the length of the text out. If the text and its NUL
 * do not fit, the call gives EINVAL and *size is the capacity that it needed; leave some room when
 * you try again, for the numbers grow. After any other error *size is 0. With names of up to
 * 100 bytes, 16 KiB for each cache is always enough, or 20 KiB for one that has an origin.
 */
ONEFLIGHT_API oneflight_status oneflight_format_metrics(const oneflight_named_cache *caches,
                                                        size_t count, char *buffer, size_t *size);

/* Valid during the visit. Later releases may append fields. */
typedef struct oneflight_entry_info {
    const char *key; /* with a NUL behind it */
    size_t key_size;
    const void *data; /* as in a result */
    size_t size;
    bool is_object;
    int64_t expires_at;
    const char *const *tags;
    size_t tag_count;
} oneflight_entry_info;

/* Returns whether to go on. A visitor must not throw or exit its thread. */
typedef bool oneflight_entry_visitor(const oneflight_entry_info *entry, void *context);

/* Visits the unexpired values, in no particular order, as neither hits nor uses. A key that has a
 * value for the whole call is visited once, and any other at most once, so the call ends even if
 * new keys keep coming. The call takes 120 KiB, and keeps values that are removed meanwhile alive
 * only up to 1 MiB plus the largest, counted as for max_bytes. On ENOMEM some were left out. */
ONEFLIGHT_API oneflight_status oneflight_for_each(oneflight_cache *cache,
                                                  oneflight_entry_visitor *visit, void *context);

/* Valid during the visit. Later releases may append fields. */
typedef struct oneflight_load_info {
    const char *key; /* with a NUL behind it */
    size_t key_size;
    oneflight_duration age; /* since it was led */
    size_t waiters;         /* gets waiting for it, the leader among them */
    bool queued;            /* its loader has not started */
    bool refresh;
    bool beaten;
} oneflight_load_info;

typedef void oneflight_load_visitor(const oneflight_load_info *load, void *context);

/* Visits each load that has neither finished nor timed out, in no particular order. On ENOMEM some
 * were left out. */
ONEFLIGHT_API oneflight_status oneflight_list_loads(oneflight_cache *cache,
                                                    oneflight_load_visitor *visit, void *context);

/* ---- Snapshots ----
 *
 * docs/snapshot.md has an example and the format. `count` receives the number of values, without
 * the missing rows, and may be NULL. Neither call is a cancellation point.
 */

/* Writes the byte values that can still be served, fresh or stale, and the remembered missing rows,
 * while the cache stays in use. Objects and remembered failures are left out. The file gets mode
 * 0600 and replaces an earlier one in one durable step, so a crash or a full disk leaves one of
 * them whole. Saves to one path take turns. A closed cache gives ECLOSED. */
ONEFLIGHT_API oneflight_status oneflight_save(oneflight_cache *cache, const char *path,
                                              size_t *count);

/*
 * Stores the entries of a snapshot as if the wall clock's time since the save had passed in a
 * running cache. Each expires, goes idle, leaves its stale windows and is due for a refresh when it
 * would have. The file knows nothing of invalidations since its save began, so a life that has more
 * than `max_ttl` (positive, or FOREVER) left is cut to that, less ttl_jitter.
 *
 * A key that has an entry or a load keeps it. A write during the call wins, and keeps out only the
 * keys that it concerns. Nothing is evicted: if not all fit, those that the saving cache valued
 * most come first.
 *
 * NOT_FOUND if there is no such file. After EFORMAT nothing has been stored, and after another
 * error `count` values have. EINVAL under ONEFLIGHT_NO_RESTORE, as on the cache of a Redis tier.
 */
ONEFLIGHT_API oneflight_status oneflight_restore(oneflight_cache *cache, const char *path,
                                                 oneflight_duration max_ttl, size_t *count);

/* ---- Event loops ----
 *
 * A queue brings callbacks to the thread of a loop: watch its descriptor, and run the queue when
 * that is readable. One queue can serve several caches. A forked child needs queues of its own.
 */

/* NULL without memory or a descriptor. */
ONEFLIGHT_API oneflight_queue *oneflight_queue_new(void);
/* Readable exactly while there is work. It is close-on-exec; only poll it. */
ONEFLIGHT_API int oneflight_queue_fd(const oneflight_queue *queue);
/* Runs the callbacks and load starts that were waiting when it was called; returns their number. */
ONEFLIGHT_API size_t oneflight_queue_run(oneflight_queue *queue);
/* Allowed once every get that named the queue has had its callback. */
ONEFLIGHT_API void oneflight_queue_free(oneflight_queue *queue);

#ifdef __cplusplus
}
#endif

#include <oneflight/interceptor.h>
#include <oneflight/observe.h>

#endif
