/* The latches of the test kit's database hold real threads. */
#include "support/rig.h"

static void *get_a(void *result)
{
    oneflight_get(cache, "a", 1, result);
    return NULL;
}

static void *get_a_b_z(void *results)
{
    oneflight_request requests[] = {REQUEST("a"), REQUEST("b"), REQUEST("z")};
    oneflight_get_many(cache, requests, 3, results);
    return NULL;
}

TEST(kit_threads, a_latch_holds_a_blocking_query_until_all_have_joined)
{
    enum { THREADS = 8 };
    open_cache_on_db(oneflight_use_fake_db, 2);
    oneflight_latch *latch = oneflight_fake_db_hold(fake_db, "a", 1, SIZE_MAX);
    pthread_t threads[THREADS];
    oneflight_result results[THREADS];
    for (int i = 0; i < THREADS; i++) {
        threads[i] = spawn(get_a, &results[i]);
        CHECK(oneflight_latch_wait(latch, 1, MINUTE));
    }
    CHECK(oneflight_wait_for_gets(cache, THREADS, MINUTE));
    CHECK(!oneflight_wait_for_gets(cache, THREADS + 1, 0));
    CHECK_EQ(oneflight_fake_db_running(fake_db), 1);
    oneflight_latch_open(latch);
    for (int i = 0; i < THREADS; i++) {
        join(threads[i]);
        CHECK_VALUE(results[i], i ? JOINED : LED, "1");
    }
    CHECK_EQ(oneflight_fake_db_queries(fake_db), 1);
}

TEST(kit_threads, fail_next_reaches_a_query_that_is_already_held)
{
    open_cache_on_db(oneflight_use_fake_db, 0);
    oneflight_latch *latch = oneflight_fake_db_hold(fake_db, NULL, 0, 1);
    oneflight_result result;
    pthread_t thread = spawn(get_a, &result);
    CHECK(oneflight_latch_wait(latch, 1, MINUTE));
    oneflight_fake_db_fail_next(fake_db, 3, "down");
    oneflight_fake_db_drain(fake_db);
    join(thread);
    CHECK_FAILURE(result, 3, "down");
    get_a(&result);
    CHECK_VALUE(result, LED, "1");
}

static void finish_batch(pthread_t thread, oneflight_result *results)
{
    oneflight_fake_db_drain(fake_db);
    join(thread);
    CHECK_VALUE(results[0], LED, "1");
    CHECK_VALUE(results[1], LED, "2");
    CHECK_STATUS(results[2], ONEFLIGHT_NOT_FOUND, LED);
    CHECK_EQ(oneflight_fake_db_batches(fake_db), 1);
    CHECK_EQ(oneflight_fake_db_queries(fake_db), 3);
}

TEST(kit_threads, one_held_key_holds_a_whole_blocking_batch)
{
    open_cache_on_db(oneflight_use_fake_db, 1);
    oneflight_latch *latch = oneflight_fake_db_hold(fake_db, "z", 1, 1);
    oneflight_result results[3];
    pthread_t thread = spawn(get_a_b_z, results);
    CHECK(oneflight_latch_wait(latch, 1, MINUTE));
    CHECK_EQ(oneflight_fake_db_running(fake_db), 3);
    finish_batch(thread, results);
}

TEST(kit_threads, the_keys_of_a_stepped_batch_go_their_own_ways)
{
    open_cache_on_db(oneflight_use_stepped_db, 0);
    oneflight_latch *latch = oneflight_fake_db_hold(fake_db, "z", 1, 1);
    oneflight_result results[3];
    pthread_t thread = spawn(get_a_b_z, results);
    CHECK(oneflight_latch_wait(latch, 1, MINUTE));
    CHECK_EQ(oneflight_fake_db_running(fake_db), 1);
    finish_batch(thread, results);
}
