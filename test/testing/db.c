/* The test kit's database answers, holds and fails its stepped queries as the test tells it to. */
#include "support/rig.h"

TEST(fake_db, a_query_takes_latency_steps)
{
    open_cache_on_db(oneflight_use_stepped_db, 3);
    struct call call;
    start(&call, ASYNC, REQUEST("a"));
    for (int step = 0; step < 3; step++) {
        CHECK(!call.done);
        CHECK_EQ(oneflight_fake_db_running(fake_db), 1);
        CHECK_EQ(oneflight_fake_db_step(fake_db), 1);
    }
    CHECK_VALUE(outcome(&call), LED, "1");
    CHECK_EQ(oneflight_fake_db_running(fake_db), 0);
    CHECK_EQ(oneflight_fake_db_step(fake_db), 0);
}

TEST(fake_db, tells_missing_rows_from_empty_ones)
{
    open_cache_on_db(oneflight_use_stepped_db, 0);
    CHECK_OK(oneflight_fake_db_put(fake_db, NULL, 0, NULL, 0));
    CHECK_OK(oneflight_fake_db_remove(fake_db, "a", 1));
    CHECK_EQ(oneflight_fake_db_remove(fake_db, "a", 1), ONEFLIGHT_NOT_FOUND);
    CHECK_EQ(oneflight_fake_db_remove(fake_db, "z", 1), ONEFLIGHT_NOT_FOUND);
    struct call call;
    start(&call, ASYNC, REQUEST(""));
    CHECK_VALUE(outcome(&call), LED, "");
    start(&call, ASYNC, REQUEST("a"));
    CHECK_STATUS(outcome(&call), ONEFLIGHT_NOT_FOUND, LED);
    start(&call, ASYNC, REQUEST("z"));
    CHECK_STATUS(outcome(&call), ONEFLIGHT_NOT_FOUND, LED);
}

TEST(fake_db, counts_queries_overall_and_by_the_whole_key)
{
    open_cache_on_db(oneflight_use_stepped_db, 0);
    for (int i = 0; i < 3; i++) {
        CHECK_STATUS(get_with(REQUEST(i ? "x\0b" : "x\0c", .key_size = 3)), ONEFLIGHT_NOT_FOUND,
                     LED);
    }
    CHECK_EQ(oneflight_fake_db_queries(fake_db), 3);
    CHECK_EQ(oneflight_fake_db_queries_for(fake_db, "x\0b", 3), 2);
    CHECK_EQ(oneflight_fake_db_queries_for(fake_db, "x\0c", 3), 1);
    CHECK_EQ(oneflight_fake_db_queries_for(fake_db, "x", 1), 0);
    CHECK_EQ(oneflight_fake_db_peak(fake_db), 1);
}

TEST(fake_db, a_query_reads_its_row_when_it_starts)
{
    open_cache_on_db(oneflight_use_stepped_db, 1);
    struct call call;
    start(&call, ASYNC, REQUEST("a"));
    put_row("a", "newer");
    oneflight_fake_db_step(fake_db);
    CHECK_VALUE(outcome(&call), LED, "1");
}

TEST(fake_db, fail_next_takes_queries_in_order_of_completion)
{
    open_cache_on_db(oneflight_use_stepped_db, 1);
    oneflight_fake_db_hold(fake_db, "a", 1, 1);
    struct call calls[3];
    start(&calls[0], ASYNC, REQUEST("a"));
    start(&calls[1], ASYNC, REQUEST("b"));
    start(&calls[2], ASYNC, REQUEST("c"));
    char message[] = "down";
    CHECK_OK(oneflight_fake_db_fail_next(fake_db, 7, message));
    message[0] = 'g';
    CHECK_OK(oneflight_fake_db_fail_next(fake_db, 8, NULL));
    CHECK_EQ(oneflight_fake_db_step(fake_db), 2);
    oneflight_fake_db_drain(fake_db);
    CHECK_VALUE(outcome(&calls[0]), LED, "1");
    CHECK_FAILURE(outcome(&calls[1]), 7, "down");
    CHECK_FAILURE(outcome(&calls[2]), 8, "");
    CHECK_EQ(oneflight_fake_db_peak(fake_db), 3);
}

TEST(fake_db, a_latch_catches_only_its_count_and_its_key)
{
    open_cache_on_db(oneflight_use_stepped_db, 0);
    oneflight_latch *latch = oneflight_fake_db_hold(fake_db, "a", 1, 1);
    struct call held;
    struct call call;
    start(&call, ASYNC, REQUEST("b"));
    CHECK_VALUE(outcome(&call), LED, "2");
    CHECK(!oneflight_latch_wait(latch, 1, 0));
    start(&held, ASYNC, REQUEST("a"));
    CHECK(oneflight_latch_wait(latch, 1, 0));

    put_row("a", "newer");
    oneflight_invalidate(cache, "a", 1);
    start(&call, ASYNC, REQUEST("a"));
    CHECK_VALUE(outcome(&call), LED, "newer");
    CHECK_EQ(oneflight_fake_db_step(fake_db), 0);
    oneflight_latch_open(latch);
    oneflight_latch_open(latch);
    CHECK_EQ(oneflight_fake_db_step(fake_db), 1);
    CHECK_VALUE(outcome(&held), LED, "1");
}

TEST(fake_db, the_oldest_closed_latch_catches)
{
    open_cache_on_db(oneflight_use_stepped_db, 0);
    oneflight_latch *opened = oneflight_fake_db_hold(fake_db, NULL, 0, SIZE_MAX);
    oneflight_latch *older = oneflight_fake_db_hold(fake_db, NULL, 0, 2);
    oneflight_latch *newer = oneflight_fake_db_hold(fake_db, NULL, 0, SIZE_MAX);
    oneflight_latch_open(opened);
    struct call calls[3];
    start(&calls[0], ASYNC, REQUEST("a"));
    start(&calls[1], ASYNC, REQUEST("b"));
    start(&calls[2], ASYNC, REQUEST("c"));
    CHECK(!oneflight_latch_wait(opened, 1, FOREVER));
    CHECK(oneflight_latch_wait(older, 2, FOREVER));
    CHECK(oneflight_latch_wait(newer, 1, FOREVER));
    CHECK(!oneflight_latch_wait(newer, 2, INT64_MIN));
    oneflight_fake_db_drain(fake_db);
    for (int i = 0; i < 3; i++)
        CHECK_STATUS(outcome(&calls[i]), ONEFLIGHT_OK, LED);
}

TEST(fake_db, drain_takes_any_latency_at_once)
{
    open_cache_on_db(oneflight_use_stepped_db, SIZE_MAX);
    struct call call;
    start(&call, ASYNC, REQUEST("a"));
    oneflight_fake_db_drain(fake_db);
    CHECK_VALUE(outcome(&call), LED, "1");
}

TEST(fake_db, refuses_bad_arguments)
{
    open_cache_on_db(oneflight_use_stepped_db, 0);
    static const char overlong[ONEFLIGHT_MAX_KEY_SIZE + 1];
    CHECK_EINVAL(oneflight_fake_db_put(NULL, "a", 1, "x", 1));
    CHECK_EINVAL(oneflight_fake_db_put(fake_db, NULL, 1, "x", 1));
    CHECK_EINVAL(oneflight_fake_db_put(fake_db, "a", 1, NULL, 1));
    CHECK_EINVAL(oneflight_fake_db_put(fake_db, overlong, sizeof overlong, "x", 1));
    CHECK_EINVAL(oneflight_fake_db_remove(fake_db, NULL, 1));
    CHECK_EINVAL(oneflight_fake_db_fail_next(NULL, 1, ""));
    CHECK_EINVAL(oneflight_fake_db_loader(NULL, fake_db));
    CHECK_EINVAL(oneflight_fake_db_stepped_loader(NULL, fake_db));
    CHECK(!oneflight_fake_db_hold(fake_db, overlong, sizeof overlong, 1));
    CHECK(!oneflight_wait_for_gets(NULL, 0, 0));
    struct call call;
    start(&call, ASYNC, REQUEST("a"));
    CHECK_VALUE(outcome(&call), LED, "1");
}
