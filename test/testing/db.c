/* The fake database, stepped on one thread. */
#include "rig.h"

TestSuite(fake_db, .timeout = 60, .fini = rig_close);

Test(fake_db, a_query_takes_latency_steps)
{
    rig_open(oneflight_use_stepped_db, 3);
    oneflight_result result;
    begin_get("a", &result);
    for (int step = 0; step < 3; step++) {
        cr_assert_eq(result.status, ONEFLIGHT_PENDING);
        cr_expect_eq(oneflight_fake_db_running(db), 1);
        cr_expect_eq(oneflight_fake_db_step(db), 1);
    }
    expect_value(&result, "1", ONEFLIGHT_SOURCE_LED);
    cr_expect_eq(oneflight_fake_db_running(db), 0);
    cr_expect_eq(oneflight_fake_db_step(db), 0);
}

Test(fake_db, tells_missing_rows_from_empty_ones)
{
    rig_open(oneflight_use_stepped_db, 0);
    cr_assert_eq(oneflight_fake_db_put(db, NULL, 0, NULL, 0), ONEFLIGHT_OK);
    cr_expect_eq(oneflight_fake_db_remove(db, "a", 1), ONEFLIGHT_OK);
    cr_expect_eq(oneflight_fake_db_remove(db, "a", 1), ONEFLIGHT_NOT_FOUND);
    cr_expect_eq(oneflight_fake_db_remove(db, "z", 1), ONEFLIGHT_NOT_FOUND);
    oneflight_result result;
    begin_get("", &result);
    expect_value(&result, "", ONEFLIGHT_SOURCE_LED);
    begin_get("a", &result);
    expect_status(&result, ONEFLIGHT_NOT_FOUND);
    begin_get("z", &result);
    expect_status(&result, ONEFLIGHT_NOT_FOUND);
}

Test(fake_db, counts_queries_overall_and_by_the_whole_key)
{
    rig_open(oneflight_use_stepped_db, 0);
    oneflight_result result;
    for (int i = 0; i < 3; i++) {
        oneflight_get(cache, i ? "x\0b" : "x\0c", 3, &result);
        expect_status(&result, ONEFLIGHT_NOT_FOUND);
    }
    cr_expect_eq(oneflight_fake_db_queries(db), 3);
    cr_expect_eq(oneflight_fake_db_queries_for(db, "x\0b", 3), 2);
    cr_expect_eq(oneflight_fake_db_queries_for(db, "x\0c", 3), 1);
    cr_expect_eq(oneflight_fake_db_queries_for(db, "x", 1), 0);
    cr_expect_eq(oneflight_fake_db_peak(db), 1);
}

Test(fake_db, a_query_reads_its_row_when_it_starts)
{
    rig_open(oneflight_use_stepped_db, 1);
    oneflight_result result;
    begin_get("a", &result);
    put("a", "newer");
    oneflight_fake_db_step(db);
    expect_value(&result, "1", ONEFLIGHT_SOURCE_LED);
}

Test(fake_db, fail_next_takes_queries_in_order_of_completion)
{
    rig_open(oneflight_use_stepped_db, 1);
    oneflight_fake_db_hold(db, "a", 1, 1);
    oneflight_result results[3];
    begin_get("a", &results[0]);
    begin_get("b", &results[1]);
    begin_get("c", &results[2]);
    char message[] = "down";
    cr_assert_eq(oneflight_fake_db_fail_next(db, 7, message), ONEFLIGHT_OK);
    message[0] = 'g';
    cr_assert_eq(oneflight_fake_db_fail_next(db, 8, NULL), ONEFLIGHT_OK);
    cr_expect_eq(oneflight_fake_db_step(db), 2);
    oneflight_fake_db_drain(db);
    expect_value(&results[0], "1", ONEFLIGHT_SOURCE_LED);
    expect_failure(&results[1], 7, "down");
    expect_failure(&results[2], 8, "");
    cr_expect_eq(oneflight_fake_db_peak(db), 3);
}

Test(fake_db, a_latch_catches_only_its_count_and_its_key)
{
    rig_open(oneflight_use_stepped_db, 0);
    oneflight_latch *latch = oneflight_fake_db_hold(db, "a", 1, 1);
    oneflight_result held;
    oneflight_result result;
    begin_get("b", &result);
    expect_value(&result, "2", ONEFLIGHT_SOURCE_LED);
    cr_expect_not(oneflight_latch_wait(latch, 1, 0));
    begin_get("a", &held);
    cr_expect(oneflight_latch_wait(latch, 1, 0));

    put("a", "newer");
    oneflight_invalidate(cache, "a", 1);
    begin_get("a", &result);
    expect_value(&result, "newer", ONEFLIGHT_SOURCE_LED);
    cr_expect_eq(oneflight_fake_db_step(db), 0);
    oneflight_latch_open(latch);
    oneflight_latch_open(latch);
    cr_expect_eq(oneflight_fake_db_step(db), 1);
    expect_value(&held, "1", ONEFLIGHT_SOURCE_LED);
}

Test(fake_db, the_oldest_closed_latch_catches)
{
    rig_open(oneflight_use_stepped_db, 0);
    oneflight_latch *opened = oneflight_fake_db_hold(db, NULL, 0, SIZE_MAX);
    oneflight_latch *older = oneflight_fake_db_hold(db, NULL, 0, 2);
    oneflight_latch *newer = oneflight_fake_db_hold(db, NULL, 0, SIZE_MAX);
    oneflight_latch_open(opened);
    oneflight_result results[3];
    begin_get("a", &results[0]);
    begin_get("b", &results[1]);
    begin_get("c", &results[2]);
    cr_expect_not(oneflight_latch_wait(opened, 1, ONEFLIGHT_FOREVER));
    cr_expect(oneflight_latch_wait(older, 2, ONEFLIGHT_FOREVER));
    cr_expect(oneflight_latch_wait(newer, 1, ONEFLIGHT_FOREVER));
    cr_expect_not(oneflight_latch_wait(newer, 2, INT64_MIN));
    oneflight_fake_db_drain(db);
    for (int i = 0; i < 3; i++)
        expect_status(&results[i], ONEFLIGHT_OK);
}

Test(fake_db, drain_takes_any_latency_at_once)
{
    rig_open(oneflight_use_stepped_db, SIZE_MAX);
    oneflight_result result;
    begin_get("a", &result);
    oneflight_fake_db_drain(db);
    expect_value(&result, "1", ONEFLIGHT_SOURCE_LED);
}

Test(fake_db, refuses_bad_arguments)
{
    rig_open(oneflight_use_stepped_db, 0);
    static const char overlong[ONEFLIGHT_MAX_KEY_SIZE + 1];
    cr_expect_eq(oneflight_fake_db_put(NULL, "a", 1, "x", 1), ONEFLIGHT_EINVAL);
    cr_expect_eq(oneflight_fake_db_put(db, NULL, 1, "x", 1), ONEFLIGHT_EINVAL);
    cr_expect_eq(oneflight_fake_db_put(db, "a", 1, NULL, 1), ONEFLIGHT_EINVAL);
    cr_expect_eq(oneflight_fake_db_put(db, overlong, sizeof overlong, "x", 1), ONEFLIGHT_EINVAL);
    cr_expect_eq(oneflight_fake_db_remove(db, NULL, 1), ONEFLIGHT_EINVAL);
    cr_expect_eq(oneflight_fake_db_fail_next(NULL, 1, ""), ONEFLIGHT_EINVAL);
    cr_expect_eq(oneflight_fake_db_loader(NULL, db), ONEFLIGHT_EINVAL);
    cr_expect_eq(oneflight_fake_db_stepped_loader(NULL, db), ONEFLIGHT_EINVAL);
    cr_expect_null(oneflight_fake_db_hold(db, overlong, sizeof overlong, 1));
    cr_expect_not(oneflight_wait_for_gets(NULL, 0, 0));
    oneflight_result result;
    begin_get("a", &result);
    expect_value(&result, "1", ONEFLIGHT_SOURCE_LED);
}
