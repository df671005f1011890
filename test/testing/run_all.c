#include "rig.h"

#define TICK ONEFLIGHT_SECOND

TestSuite(run_all, .timeout = 60, .fini = rig_close);

static void run(const oneflight_request *requests, size_t count, oneflight_result *results)
{
    cr_assert_eq(oneflight_run_all(cache, db, fake_clock, TICK, requests, count, results),
                 ONEFLIGHT_OK);
}

Test(run_all, gives_each_get_its_outcome_and_ticks_after_each_round)
{
    rig_open(oneflight_use_stepped_db, 3);
    oneflight_request requests[] = {request_for("a"), request_for("b"), request_for("a"),
                                    request_for("z")};
    oneflight_result results[4];
    run(requests, 4, results);
    cr_expect_eq(results[0].expires_at, 3 * TICK + 300 * ONEFLIGHT_SECOND);
    expect_value(&results[0], "1", ONEFLIGHT_SOURCE_LED);
    expect_value(&results[1], "2", ONEFLIGHT_SOURCE_LED);
    expect_value(&results[2], "1", ONEFLIGHT_SOURCE_JOINED);
    expect_status(&results[3], ONEFLIGHT_NOT_FOUND);
    cr_expect_eq(oneflight_fake_db_queries(db), 3);
    cr_expect_eq(oneflight_fake_clock_now(fake_clock), 4 * TICK);

    run(requests, 1, results);
    expect_value(&results[0], "1", ONEFLIGHT_SOURCE_HIT);
    run(NULL, 0, NULL);
    cr_expect_eq(oneflight_fake_clock_now(fake_clock), 5 * TICK);
}

Test(run_all, fails_the_first_query_to_complete)
{
    rig_open(oneflight_use_stepped_db, 2);
    oneflight_fake_db_fail_next(db, 5, "down");
    oneflight_request requests[] = {request_for("b"), request_for("a"), request_for("b")};
    oneflight_result results[3];
    run(requests, 3, results);
    expect_failure(&results[0], 5, "down");
    expect_value(&results[1], "1", ONEFLIGHT_SOURCE_LED);
    expect_failure(&results[2], 5, "down");
}

Test(run_all, leaves_a_query_that_outlasts_its_gets)
{
    rig_open(oneflight_use_stepped_db, 5);
    oneflight_request request = request_for("a");
    request.timeout = 2 * TICK;
    oneflight_result result;
    run(&request, 1, &result);
    expect_status(&result, ONEFLIGHT_ETIMEDOUT);
    cr_expect_eq(oneflight_fake_clock_now(fake_clock), 2 * TICK);
    cr_expect_eq(oneflight_fake_db_running(db), 1);

    request.timeout = ONEFLIGHT_FOREVER;
    run(&request, 1, &result);
    expect_value(&result, "1", ONEFLIGHT_SOURCE_JOINED);
}

Test(run_all, ticks_on_to_the_timeout_of_a_held_load)
{
    rig_open(oneflight_use_stepped_db, 1);
    oneflight_fake_db_hold(db, NULL, 0, 1);
    oneflight_request request = request_for("a");
    oneflight_result result;
    run(&request, 1, &result);
    expect_status(&result, ONEFLIGHT_ELOADTIMEOUT);
    cr_expect_eq(oneflight_fake_clock_now(fake_clock), ONEFLIGHT_MINUTE);
}

Test(run_all, gives_up_on_a_get_that_cannot_end)
{
    rig_open(oneflight_use_stepped_db, 1);
    oneflight_fake_db_hold(db, "a", 1, 1);
    oneflight_request requests[] = {request_for("a"), request_for("b")};
    oneflight_result results[2];
    cr_expect_eq(oneflight_run_all(cache, db, fake_clock, 1, requests, 2, results),
                 ONEFLIGHT_PENDING);
    cr_expect_eq(oneflight_fake_clock_now(fake_clock), 2 + ONEFLIGHT_MAX_IDLE_ROUNDS);
    oneflight_fake_db_drain(db);
    expect_status(&results[0], ONEFLIGHT_PENDING);
    expect_value(&results[1], "2", ONEFLIGHT_SOURCE_LED);
}

enum { MIXED = 200 };

/* The outcomes of a fixed mix of gets, folded into one number. */
static uint64_t run_mix(void)
{
    static const char *const keys[] = {"a", "b", "c", "y", "z"};
    oneflight_request requests[MIXED];
    oneflight_result results[MIXED];
    uint64_t digest = 0;
    for (int wave = 0; wave < 5; wave++) {
        oneflight_fake_db_fail_next(db, wave, "down");
        for (int i = 0; i < MIXED; i++) {
            requests[i] = request_for(keys[(i * 7 + wave) % 5]);
            requests[i].ttl = (1 + i % 9) * TICK;
            requests[i].timeout = (i + wave) % 7 * TICK;
        }
        run(requests, MIXED, results);
        for (int i = 0; i < MIXED; i++) {
            digest = digest * 1000003 + (uint64_t)(results[i].status * 8 + (int)results[i].source);
            digest += results[i].status == ONEFLIGHT_OK ? (uint64_t)results[i].expires_at : 0;
            oneflight_release(&results[i]);
        }
    }
    return digest + oneflight_fake_db_queries(db);
}

Test(run_all, the_same_input_gives_the_same_run)
{
    rig_open(oneflight_use_stepped_db, 4);
    uint64_t first = run_mix();
    for (int again = 0; again < 3; again++) {
        rig_close();
        rig_open(oneflight_use_stepped_db, again < 2 ? 4 : 5);
        cr_expect_eq(run_mix() == first, again < 2);
    }
}

Test(run_all, takes_requests_from_a_newer_header)
{
    rig_open(oneflight_use_stepped_db, 1);
    struct {
        oneflight_request request;
        uint64_t appended;
    } newer[] = {{request_for("a"), 0}, {request_for("b"), 0}};
    newer[0].request.struct_size = newer[1].request.struct_size = sizeof newer[0];
    oneflight_result results[2];
    run(&newer[0].request, 2, results);
    expect_value(&results[0], "1", ONEFLIGHT_SOURCE_LED);
    expect_value(&results[1], "2", ONEFLIGHT_SOURCE_LED);
}

Test(run_all, starts_nothing_on_a_bad_argument)
{
    rig_open(oneflight_use_stepped_db, 1);
    oneflight_request requests[] = {request_for("a"), request_for("b")};
    oneflight_result results[2];
    cr_expect_eq(oneflight_run_all(cache, db, fake_clock, -1, requests, 2, results),
                 ONEFLIGHT_EINVAL);
    cr_expect_eq(oneflight_run_all(cache, db, NULL, 1, requests, 2, results), ONEFLIGHT_EINVAL);
    cr_expect_eq(oneflight_run_all(cache, db, fake_clock, 1, requests, 2, NULL), ONEFLIGHT_EINVAL);
    requests[1].queue = oneflight_queue_new();
    cr_expect_eq(oneflight_run_all(cache, db, fake_clock, 1, requests, 2, results),
                 ONEFLIGHT_EINVAL);
    oneflight_queue_free(requests[1].queue);
    requests[0].struct_size = 0;
    cr_expect_eq(oneflight_run_all(cache, db, fake_clock, 1, requests, 1, results),
                 ONEFLIGHT_EINVAL);
    expect_status(&results[0], ONEFLIGHT_EINVAL);
    expect_status(&results[1], ONEFLIGHT_EINVAL);
    cr_expect_eq(oneflight_fake_db_queries(db), 0);
}
