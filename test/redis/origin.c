/* A tier's loads and the origin, and what a loader says of private outcomes and further rows. */
#include "fleet.h"

FLEET_SUITE(origin);

static oneflight_origin *origin;

/* The test's process ends with it, since an origin has to outlive its caches. */
static void use_origin_of_one_call(void)
{
    oneflight_origin_options limits = ONEFLIGHT_ORIGIN_OPTIONS_INIT;
    limits.max_calls = 1;
    cr_assert_eq(oneflight_origin_new(&limits, &origin), ONEFLIGHT_OK);
    options.origin = origin;
}

static oneflight_origin_stats origin_stats(void)
{
    oneflight_origin_stats stats = ONEFLIGHT_ORIGIN_STATS_INIT;
    cr_assert_eq(oneflight_origin_get_stats(origin, &stats), ONEFLIGHT_OK);
    return stats;
}

Test(origin, a_load_that_waits_for_another_process_or_takes_its_value_is_no_call)
{
    oneflight_redis *a = join();
    put_rows(2, "v1");
    expect_get(a, "0", NULL, "v1");
    oneflight_latch *latch = hold();
    begin_holding(a, NULL, latch);
    use_origin_of_one_call();
    oneflight_redis *b = join();
    struct get *waiter = begin_waiting(b, NULL);
    expect_rows(b, 2, "v1");
    oneflight_latch_open(latch);
    EXPECT_ANSWER(waiter, "v1");
    cr_assert_eq(origin_stats().calls, 1);
}

Test(origin, loads_that_got_their_leases_merge_and_shared_values_do_not_queue)
{
    put_rows(4, "v1");
    expect_get(join(), "3", NULL, "v1");
    use_origin_of_one_call();
    options.max_batch_size = 10;
    oneflight_redis *a = join();
    oneflight_latch *latch = hold();
    begin_holding(a, NULL, latch);
    struct get *gets[] = {begin(a, "0"), begin(a, "1"), begin(a, "2")};
    EVENTUALLY(origin_stats().queued == 3);
    expect_get(a, "3", NULL, "v1");
    oneflight_latch_open(latch);
    for (int i = 0; i < 3; i++)
        EXPECT_ANSWER(gets[i], "v1");
    cr_assert(origin_stats().calls == 2 && origin_stats().keys == 4);
    cr_assert_eq(server_run(&redis, "EXISTS {t}:v:0 {t}:v:1 {t}:v:2"), 3);
}

static oneflight_status load_and_pause(oneflight_load *load, void *context)
{
    oneflight_load_pause_origin(load, ONEFLIGHT_HOUR);
    return oneflight_fake_db_loader(load, context);
}

Test(origin, a_load_that_is_refused_gives_up_its_lease_and_shares_no_error)
{
    oneflight_redis *b = join();
    use_origin_of_one_call();
    options.loader = load_and_pause;
    oneflight_redis *a = join();
    oneflight_latch *latch = hold();
    begin_tagged(a, "other", NULL);
    cr_assert(oneflight_latch_wait(latch, 1, PATIENCE));
    struct get *refused = begin(a, "key");
    cr_assert_eq(outcome(refused)->status, ONEFLIGHT_EUNAVAILABLE);
    expect_get(b, "key", NULL, "v1");
    cr_assert(stats_of(a).leases == 2 && stats_of(a).lost_leases == 1);
}

static oneflight_status load_privately(oneflight_load *load, void *context)
{
    oneflight_load_set_private(load, ONEFLIGHT_HOUR);
    return oneflight_fake_db_loader(load, context);
}

Test(origin, a_private_outcome_is_never_shared)
{
    options.loader = load_privately;
    oneflight_redis *a = join(), *b = join();
    put("key", "s3cret");
    oneflight_latch *latch = hold();
    struct get *holder = begin_holding(a, NULL, latch), *waiter = begin_waiting(b, NULL);
    put("key", "own");
    oneflight_latch_open(latch);
    EXPECT_ANSWER(holder, "s3cret");
    EXPECT_ANSWER(waiter, "own");
    expect_get(a, "key", NULL, "own");
    cr_assert_eq(server_run(&redis, "DBSIZE"), FIXED_KEYS);
    cr_assert_eq(stats_of(a).oversized + stats_of(a).fallbacks, 0);
}

static oneflight_status load_with_another_row(oneflight_load *load, void *context)
{
    oneflight_load_also_set(load, "row", 3, "offered", 7);
    return oneflight_fake_db_loader(load, context);
}

Test(origin, an_offered_row_stays_here_and_obeys_the_fleets_invalidations)
{
    oneflight_redis *b = join();
    options.loader = load_with_another_row;
    shared.local_ttl = ONEFLIGHT_MINUTE;
    oneflight_redis *a = join();
    expect_get(a, "key", NULL, "v1");
    cr_assert(holds(a, "row") && server_run(&redis, "EXISTS {t}:v:row") == 0);
    const oneflight_result *row = outcome(begin(a, "row"));
    cr_assert_leq(row->expires_at, real_now() + ONEFLIGHT_MINUTE);

    cr_assert_eq(oneflight_redis_clear(b), ONEFLIGHT_OK);
    EVENTUALLY(stats_of(a).invalidations_received == 1);
    oneflight_latch *latch = hold();
    struct get *holder = begin_holding(a, NULL, latch);
    cr_assert_eq(oneflight_redis_invalidate(b, "row", 3), ONEFLIGHT_OK);
    EVENTUALLY(stats_of(a).invalidations_received == 2);
    oneflight_latch_open(latch);
    EXPECT_ANSWER(holder, "v1");
    cr_assert_not(holds(a, "row"));
}
