/*
 * The oneflight test kit: a clock and a database that the test controls, so that it can show a
 * stampede, an expiry or a race without sleeping. Link with oneflight-testing. This header is the
 * reference.
 *
 * Every function may be called from any thread. Pointers must not be NULL unless a comment allows
 * it, or they come with a size of 0. The functions that return a status answer a bad argument with
 * ONEFLIGHT_EINVAL. Free a cache before the clock and the database that it uses.
 */
#ifndef ONEFLIGHT_TESTING_H
#define ONEFLIGHT_TESTING_H

#include <oneflight/oneflight.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The clock ---- */

/* It moves only when told to. */
typedef struct oneflight_fake_clock oneflight_fake_clock;

/* NULL without memory. */
ONEFLIGHT_API oneflight_fake_clock *oneflight_fake_clock_new(int64_t start);
/* NULL is ignored. */
ONEFLIGHT_API void oneflight_fake_clock_free(oneflight_fake_clock *clock);
ONEFLIGHT_API int64_t oneflight_fake_clock_now(const oneflight_fake_clock *clock);

/* Returns the new time. The sum saturates, and a negative duration counts as 0. Entries expire at
 * once; follow it with oneflight_maintain to end the waits and loads that have become overdue. */
ONEFLIGHT_API int64_t oneflight_fake_clock_advance(oneflight_fake_clock *clock,
                                                   oneflight_duration duration);

/* Sets clock, clock_context and manual_maintenance, so that nothing depends on real time. */
ONEFLIGHT_API void oneflight_use_fake_clock(oneflight_options *options,
                                            oneflight_fake_clock *clock);

/* ---- The database ----
 *
 * A query is for one key, and goes through three stages:
 *
 * 1. It starts: it is counted, and reads its row. Later changes to the row do not reach it.
 * 2. It waits for its latch, if one caught it, and then takes latency_steps steps.
 * 3. It completes with the oldest failure left by fail_next, or else with the row as it read it,
 *    or with NOT_FOUND if there was none.
 */
typedef struct oneflight_fake_db oneflight_fake_db;

/* An empty database, or NULL without memory. */
ONEFLIGHT_API oneflight_fake_db *oneflight_fake_db_new(size_t latency_steps);
/* Frees its latches too. No query may be running. NULL is ignored. */
ONEFLIGHT_API void oneflight_fake_db_free(oneflight_fake_db *db);

/* Adds or replaces a row, with copies of the key and the data. */
ONEFLIGHT_API oneflight_status oneflight_fake_db_put(oneflight_fake_db *db, const void *key,
                                                     size_t key_size, const void *data,
                                                     size_t size);
/* NOT_FOUND if there is no such row. */
ONEFLIGHT_API oneflight_status oneflight_fake_db_remove(oneflight_fake_db *db, const void *key,
                                                        size_t key_size);

/* Fails the next query to complete, even one that has already started, with this code and a copy
 * of the message, which may be NULL. Each call fails one more query. */
ONEFLIGHT_API oneflight_status oneflight_fake_db_fail_next(oneflight_fake_db *db, int code,
                                                           const char *message);

/* The queries started so far: all of them, and those for one key. */
ONEFLIGHT_API uint64_t oneflight_fake_db_queries(oneflight_fake_db *db);
ONEFLIGHT_API uint64_t oneflight_fake_db_queries_for(oneflight_fake_db *db, const void *key,
                                                     size_t key_size);
/* The calls of either batch loader so far. Each key of a batch also counts as a query. */
ONEFLIGHT_API uint64_t oneflight_fake_db_batches(oneflight_fake_db *db);
/* The queries that have started and not completed: now, and the most there have been at once. */
ONEFLIGHT_API size_t oneflight_fake_db_running(oneflight_fake_db *db);
ONEFLIGHT_API size_t oneflight_fake_db_peak(oneflight_fake_db *db);

/* ---- Its loaders ----
 *
 * Their context is the database. A loader of your own can call them too.
 */

/* Blocking, for tests with real threads. A query takes its steps by itself, and yields the
 * processor at each. A batch starts all its queries, and completes them when none is held. */
ONEFLIGHT_API oneflight_status oneflight_fake_db_loader(oneflight_load *load, void *db);
ONEFLIGHT_API void oneflight_fake_db_batch_loader(oneflight_load *const *loads, size_t count,
                                                  void *db);

/* Stepped: these never block. A query stays PENDING until oneflight_fake_db_step completes it,
 * unless latency_steps is 0 and no latch catches it. The keys of a batch go their own ways. */
ONEFLIGHT_API oneflight_status oneflight_fake_db_stepped_loader(oneflight_load *load, void *db);
ONEFLIGHT_API void oneflight_fake_db_stepped_batch_loader(oneflight_load *const *loads,
                                                          size_t count, void *db);

/* These set loader, batch_loader, loader_context and nonblocking_loader for one kind or the other.
 */
ONEFLIGHT_API void oneflight_use_fake_db(oneflight_options *options, oneflight_fake_db *db);
ONEFLIGHT_API void oneflight_use_stepped_db(oneflight_options *options, oneflight_fake_db *db);

/* Each stepped query that is not held takes one step, oldest first. Those with no step left finish
 * their loads on this thread. Returns how many took the step. */
ONEFLIGHT_API size_t oneflight_fake_db_step(oneflight_fake_db *db);

/* Opens every latch, and completes stepped queries until none is left. A test that may leave
 * queries behind calls it ahead of oneflight_free, which would wait for them. */
ONEFLIGHT_API void oneflight_fake_db_drain(oneflight_fake_db *db);

/* ---- Latches ---- */

/* It belongs to its database, and stays valid as long as that does. */
typedef struct oneflight_latch oneflight_latch;

/* Makes a latch that catches the next `count` queries to start for the key, and holds them until
 * it is opened. A NULL key stands for any key, and SIZE_MAX for any number. Where several latches
 * could catch a query, the oldest does. NULL without memory, or for an overlong key. */
ONEFLIGHT_API oneflight_latch *oneflight_fake_db_hold(oneflight_fake_db *db, const void *key,
                                                      size_t key_size, size_t count);

/* Blocks until the latch has caught `count` queries. False if it is opened before that, or after
 * `patience` in real time, which is only there to keep a broken test from hanging. */
ONEFLIGHT_API bool oneflight_latch_wait(oneflight_latch *latch, size_t count,
                                        oneflight_duration patience);

/* Lets its queries go on, and catches no more. A stepped one moves at the next step. */
ONEFLIGHT_API void oneflight_latch_open(oneflight_latch *latch);

/* ---- Driving gets ---- */

/* Blocks until the cache has decided `count` gets since it was made, as hits, joins or leads. That
 * is how a test knows that its threads have all joined a held load. False after `patience` in real
 * time. */
ONEFLIGHT_API bool oneflight_wait_for_gets(oneflight_cache *cache, uint64_t count,
                                           oneflight_duration patience);

#define ONEFLIGHT_MAX_IDLE_ROUNDS 100000

/*
 * Runs `count` gets side by side on this thread, in rounds, until all have ended. The same input
 * gives the same run, as long as ttl_jitter is off and nothing is evicted. The cache must have been
 * set up with oneflight_use_fake_clock and oneflight_use_stepped_db.
 *
 * The first round starts the gets in order, and each later round is one oneflight_fake_db_step.
 * After every round the clock advances by `tick` and oneflight_maintain runs. A query therefore
 * takes latency_steps * tick on the clock. One that outlasts its gets stays in the database.
 *
 * Returns OK, with the outcome of requests[i] in results[i], to be released as usual. After
 * ONEFLIGHT_MAX_IDLE_ROUNDS rounds in a row in which no query moved and no get ended, it gives up
 * and returns PENDING, which is then also the status of the gets still waiting. Their outcomes are
 * dropped when they come. With EINVAL (also for a negative tick, or a request that names a queue)
 * or ENOMEM no get has started, and every result has that status. requests[0].struct_size is the
 * distance between the requests.
 */
ONEFLIGHT_API oneflight_status oneflight_run_all(oneflight_cache *cache, oneflight_fake_db *db,
                                                 oneflight_fake_clock *clock,
                                                 oneflight_duration tick,
                                                 const oneflight_request *requests, size_t count,
                                                 oneflight_result *results);

#ifdef __cplusplus
}
#endif

#endif
