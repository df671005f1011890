/* oneflight_run_all drives many gets side by side on one thread, in the same way on every run. */
#include "support/rig.h"

#define TICK SECOND

static void run(const oneflight_request *requests, size_t count, oneflight_result *results)
{
    CHECK_OK(oneflight_run_all(cache, fake_db, fake_clock, TICK, requests, count, results));
}

TEST(run_all, gives_each_get_its_outcome_and_ticks_after_each_round)
{
    open_cache_on_db(oneflight_use_stepped_db, 3);
    oneflight_request requests[] = {REQUEST("a"), REQUEST("b"), REQUEST("a"), REQUEST("z")};
    oneflight_result results[4];
    run(requests, 4, results);
    CHECK_EQ(results[0].expires_at - START_TIME, 3 * TICK + 300 * SECOND);
    CHECK_VALUE(results[0], LED, "1");
    CHECK_VALUE(results[1], LED, "2");
    CHECK_VALUE(results[2], JOINED, "1");
    CHECK_STATUS(results[3], ONEFLIGHT_NOT_FOUND, LED);
    CHECK_EQ(oneflight_fake_db_queries(fake_db), 3);
    CHECK_EQ(now() - START_TIME, 4 * TICK);

    run(requests, 1, results);
    CHECK_VALUE(results[0], HIT, "1");
    run(NULL, 0, NULL);
    CHECK_EQ(now() - START_TIME, 5 * TICK);
}

TEST(run_all, fails_the_first_query_to_complete)
{
    open_cache_on_db(oneflight_use_stepped_db, 2);
    oneflight_fake_db_fail_next(fake_db, 5, "down");
    oneflight_request requests[] = {REQUEST("b"), REQUEST("a"), REQUEST("b")};
    oneflight_result results[3];
    run(requests, 3, results);
    CHECK_FAILURE(results[0], 5, "down");
    CHECK_VALUE(results[1], LED, "1");
    CHECK_FAILURE(results[2], 5, "down");
}

TEST(run_all, leaves_a_query_that_outlasts_its_gets)
{
    open_cache_on_db(oneflight_use_stepped_db, 5);
    oneflight_request request = REQUEST("a");
    request.timeout = 2 * TICK;
    oneflight_result result;
    run(&request, 1, &result);
    CHECK_STATUS(result, ONEFLIGHT_ETIMEDOUT, LED);
    CHECK_EQ(now() - START_TIME, 2 * TICK);
    CHECK_EQ(oneflight_fake_db_running(fake_db), 1);

    request.timeout = FOREVER;
    run(&request, 1, &result);
    CHECK_VALUE(result, JOINED, "1");
}

TEST(run_all, ticks_on_to_the_timeout_of_a_held_load)
{
    open_cache_on_db(oneflight_use_stepped_db, 1);
    oneflight_fake_db_hold(fake_db, NULL, 0, 1);
    oneflight_request request = REQUEST("a");
    oneflight_result result;
    run(&request, 1, &result);
    CHECK_STATUS(result, ONEFLIGHT_ELOADTIMEOUT, LED);
    CHECK_EQ(now() - START_TIME, MINUTE);
}

TEST(run_all, gives_up_on_a_get_that_cannot_end)
{
    open_cache_on_db(oneflight_use_stepped_db, 1);
    oneflight_fake_db_hold(fake_db, "a", 1, 1);
    oneflight_request requests[] = {REQUEST("a"), REQUEST("b")};
    oneflight_result results[2];
    CHECK_EQ(oneflight_run_all(cache, fake_db, fake_clock, 1, requests, 2, results),
             ONEFLIGHT_PENDING);
    CHECK_EQ(now() - START_TIME, 2 + ONEFLIGHT_MAX_IDLE_ROUNDS);
    oneflight_fake_db_drain(fake_db);
    CHECK_STATUS(results[0], ONEFLIGHT_PENDING, NONE);
    CHECK_VALUE(results[1], LED, "2");
}

enum { MIXED = 200 };

/* The outcomes of a fixed mix of gets, folded into one number. */
static uint64_t run_mix(void)
{
    static const char *const keys[] = {"a", "b", "c", "y", "z"};
    oneflight_request requests[MIXED];
    oneflight_result results[MIXED];
    uint64_t digest = 0;
    int64_t began = now();
    for (int wave = 0; wave < 5; wave++) {
        oneflight_fake_db_fail_next(fake_db, wave, "down");
        for (int i = 0; i < MIXED; i++) {
            requests[i] = REQUEST(keys[(i * 7 + wave) % 5]);
            requests[i].ttl = (1 + i % 9) * TICK;
            requests[i].timeout = (i + wave) % 7 * TICK;
        }
        run(requests, MIXED, results);
        for (int i = 0; i < MIXED; i++) {
            digest = digest * 1000003 + (uint64_t)(results[i].status * 8 + (int)results[i].source);
            digest +=
                results[i].status == ONEFLIGHT_OK ? (uint64_t)(results[i].expires_at - began) : 0;
            oneflight_release(&results[i]);
        }
    }
    return digest + oneflight_fake_db_queries(fake_db);
}

TEST(run_all, the_same_input_gives_the_same_run)
{
    open_cache_on_db(oneflight_use_stepped_db, 4);
    uint64_t first = run_mix();
    for (int again = 0; again < 3; again++) {
        open_cache_on_db(oneflight_use_stepped_db, again < 2 ? 4 : 5);
        CHECK_EQ(run_mix() == first, again < 2);
    }
}

TEST(run_all, takes_requests_from_a_newer_header)
{
    open_cache_on_db(oneflight_use_stepped_db, 1);
    struct {
        oneflight_request request;
        uint64_t appended;
    } newer[] = {{REQUEST("a"), 0}, {REQUEST("b"), 0}};
    newer[0].request.struct_size = newer[1].request.struct_size = sizeof newer[0];
    oneflight_result results[2];
    run(&newer[0].request, 2, results);
    CHECK_VALUE(results[0], LED, "1");
    CHECK_VALUE(results[1], LED, "2");
}

TEST(run_all, starts_nothing_on_a_bad_argument)
{
    open_cache_on_db(oneflight_use_stepped_db, 1);
    oneflight_request requests[] = {REQUEST("a"), REQUEST("b")};
    oneflight_result results[2];
    CHECK_EINVAL(oneflight_run_all(cache, fake_db, fake_clock, -1, requests, 2, results));
    CHECK_EINVAL(oneflight_run_all(cache, fake_db, NULL, 1, requests, 2, results));
    CHECK_EINVAL(oneflight_run_all(cache, fake_db, fake_clock, 1, requests, 2, NULL));
    requests[1].queue = oneflight_queue_new();
    CHECK_EINVAL(oneflight_run_all(cache, fake_db, fake_clock, 1, requests, 2, results));
    oneflight_queue_free(requests[1].queue);
    requests[0].struct_size = 0;
    CHECK_EINVAL(oneflight_run_all(cache, fake_db, fake_clock, 1, requests, 1, results));
    CHECK_STATUS(results[0], ONEFLIGHT_EINVAL, NONE);
    CHECK_STATUS(results[1], ONEFLIGHT_EINVAL, NONE);
    CHECK_EQ(oneflight_fake_db_queries(fake_db), 0);
}
