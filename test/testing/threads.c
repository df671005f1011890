/* The fake database under real threads. */
#include "rig.h"

#include <pthread.h>

TestSuite(kit_threads, .timeout = 60, .fini = rig_close);

static pthread_t start(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, run, argument), 0);
    return thread;
}

static void *get_a(void *result)
{
    oneflight_get(cache, "a", 1, result);
    return NULL;
}

static void *get_a_b_z(void *results)
{
    oneflight_request requests[] = {request_for("a"), request_for("b"), request_for("z")};
    oneflight_get_many(cache, requests, 3, results);
    return NULL;
}

Test(kit_threads, a_latch_holds_a_blocking_query_until_all_have_joined)
{
    enum { THREADS = 8 };
    rig_open(oneflight_use_fake_db, 2);
    oneflight_latch *latch = oneflight_fake_db_hold(db, "a", 1, SIZE_MAX);
    pthread_t threads[THREADS];
    oneflight_result results[THREADS];
    for (int i = 0; i < THREADS; i++) {
        threads[i] = start(get_a, &results[i]);
        cr_assert(oneflight_latch_wait(latch, 1, PATIENCE));
    }
    cr_assert(oneflight_wait_for_gets(cache, THREADS, PATIENCE));
    cr_expect_not(oneflight_wait_for_gets(cache, THREADS + 1, 0));
    cr_expect_eq(oneflight_fake_db_running(db), 1);
    oneflight_latch_open(latch);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        expect_value(&results[i], "1", i ? ONEFLIGHT_SOURCE_JOINED : ONEFLIGHT_SOURCE_LED);
    }
    cr_expect_eq(oneflight_fake_db_queries(db), 1);
}

Test(kit_threads, fail_next_reaches_a_query_that_is_already_held)
{
    rig_open(oneflight_use_fake_db, 0);
    oneflight_latch *latch = oneflight_fake_db_hold(db, NULL, 0, 1);
    oneflight_result result;
    pthread_t thread = start(get_a, &result);
    cr_assert(oneflight_latch_wait(latch, 1, PATIENCE));
    oneflight_fake_db_fail_next(db, 3, "down");
    oneflight_fake_db_drain(db);
    pthread_join(thread, NULL);
    expect_failure(&result, 3, "down");
    get_a(&result);
    expect_value(&result, "1", ONEFLIGHT_SOURCE_LED);
}

static void finish_batch(pthread_t thread, oneflight_result *results)
{
    oneflight_fake_db_drain(db);
    pthread_join(thread, NULL);
    expect_value(&results[0], "1", ONEFLIGHT_SOURCE_LED);
    expect_value(&results[1], "2", ONEFLIGHT_SOURCE_LED);
    expect_status(&results[2], ONEFLIGHT_NOT_FOUND);
    cr_expect_eq(oneflight_fake_db_batches(db), 1);
    cr_expect_eq(oneflight_fake_db_queries(db), 3);
}

Test(kit_threads, one_held_key_holds_a_whole_blocking_batch)
{
    rig_open(oneflight_use_fake_db, 1);
    oneflight_latch *latch = oneflight_fake_db_hold(db, "z", 1, 1);
    oneflight_result results[3];
    pthread_t thread = start(get_a_b_z, results);
    cr_assert(oneflight_latch_wait(latch, 1, PATIENCE));
    cr_expect_eq(oneflight_fake_db_running(db), 3);
    finish_batch(thread, results);
}

Test(kit_threads, the_keys_of_a_stepped_batch_go_their_own_ways)
{
    rig_open(oneflight_use_stepped_db, 0);
    oneflight_latch *latch = oneflight_fake_db_hold(db, "z", 1, 1);
    oneflight_result results[3];
    pthread_t thread = start(get_a_b_z, results);
    cr_assert(oneflight_latch_wait(latch, 1, PATIENCE));
    cr_expect_eq(oneflight_fake_db_running(db), 1);
    finish_batch(thread, results);
}
