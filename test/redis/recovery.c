/* What the database sees while the connection is away, and when it is back. */
#include "fleet.h"

#include <signal.h>

FLEET_SUITE(recovery);

enum { ROWS = 20 };

/* Every row is in Redis and in both caches. The tier is then asked on the thread of a get. */
static void warm_up(oneflight_redis **a, oneflight_redis **b)
{
    options.nonblocking_loader = true;
    put_rows(ROWS, "v1");
    expect_rows(*a = join(), ROWS, "v1");
    expect_rows(*b = join(), ROWS, "v1");
    cr_assert_eq(queries(), ROWS);
}

/* Cuts the connections, and holds up the next ones in their greeting until CLIENT UNPAUSE. */
static void cut_and_hold(long long tiers)
{
    server_run(&redis, "CLIENT PAUSE 3600000 WRITE");
    server_run(&redis, "CLIENT KILL TYPE pubsub");
    server_run(&redis, "CLIENT KILL TYPE normal");
    EVENTUALLY(server_figure(&redis, "INFO clients", "blocked_clients:") == tiers);
}

Test(recovery, misses_wait_for_the_connection_that_replaces_a_cut_one)
{
    oneflight_redis *a, *b;
    warm_up(&a, &b);
    cut_and_hold(2);
    oneflight_redis_forget_copies(a);
    oneflight_redis_forget_copies(b);
    struct get *gets[] = {begin(a, "0"), begin(a, "1"), begin(b, "0"), begin(a, "key"),
                          begin(b, "key")};
    server_run(&redis, "CLIENT UNPAUSE");
    for (int i = 0; i < 5; i++)
        EXPECT_ANSWER(gets[i], "v1");
    expect_rows(a, ROWS, "v1");
    expect_rows(b, ROWS, "v1");
    cr_assert_eq(stats_of(a).fallbacks + stats_of(b).fallbacks, 0);
    cr_assert_eq(queries() - oneflight_fake_db_queries_for(db, "key", 3), ROWS);
}

Test(recovery, a_pause_longer_than_the_timeout_costs_no_query)
{
    shared.timeout = 2 * ONEFLIGHT_SECOND;
    oneflight_redis *a, *b;
    warm_up(&a, &b);
    oneflight_apply_write(oneflight_redis_cache(a), &(oneflight_write){.key = "0", .key_size = 1});
    kill(redis.pid, SIGSTOP);
    struct get *early = begin(a, "0");
    EVENTUALLY(rows_held(a, ROWS) == 0);
    struct get *late = begin(a, "1");
    kill(redis.pid, SIGCONT);
    EXPECT_ANSWER(early, "v1");
    EXPECT_ANSWER(late, "v1");
    expect_rows(a, ROWS, "v1");
    cr_assert_eq(queries(), ROWS);
}

/* The tier's own timeout is too long to matter here. */
Test(recovery, a_miss_that_waits_leaves_its_loader_half_of_the_time)
{
    use_fake_clock();
    options.load_timeout = 100 * MS;
    oneflight_redis *a = join();
    cut_and_hold(1);
    EXPECT_ANSWER(begin(a, "key"), "v1");
    cr_assert(stats_of(a).fallbacks == 1 && !stats_of(a).connected);
}

Test(recovery, nobody_waits_once_a_new_connection_has_been_refused)
{
    oneflight_redis *a, *b;
    warm_up(&a, &b);
    server_kill(&redis);
    EVENTUALLY(complains_of(a, "cannot connect"));
    cr_assert(begin(a, "key")->done);
}

Test(recovery, within_the_grace_period_only_writes_cost_queries)
{
    use_fake_clock();
    shared.grace_period = ONEFLIGHT_HOUR;
    oneflight_redis *a, *b;
    warm_up(&a, &b);
    server_kill(&redis);
    EVENTUALLY(complains_of(a, "cannot connect") && complains_of(b, "cannot connect"));
    cr_assert_eq(oneflight_redis_invalidate(a, "0", 1), ONEFLIGHT_EUNAVAILABLE);
    for (int second = 0; second < 10; second++) {
        expect_rows(a, ROWS, "v1");
        expect_rows(b, ROWS, "v1");
        advance(ONEFLIGHT_SECOND);
    }
    cr_assert_eq(queries(), ROWS + 1);

    server_start(&redis);
    await_return(a, 1);
    await_return(b, 1);
    cr_assert_eq(oneflight_redis_flush(a, PATIENCE), ONEFLIGHT_OK);
    EVENTUALLY(!holds(b, "0"));
    cr_assert_eq(rows_held(b, ROWS), ROWS - 1, "the rest have the rest of the hour");
}

/* An empty server cannot say what was invalidated just before the old one died. */
Test(recovery, copies_that_nobody_vouches_for_are_gone_by_the_end_of_the_grace_period)
{
    shared.grace_period = 1500 * MS;
    oneflight_redis *a, *b;
    warm_up(&a, &b);
    server_kill(&redis);
    EVENTUALLY(complains_of(a, "cannot connect") && complains_of(b, "cannot connect"));
    server_start(&redis);
    await_return(a, 1);
    EVENTUALLY(rows_held(a, ROWS) == 0);
}

Test(recovery, what_is_loaded_within_the_grace_period_expires_over_its_last_quarter)
{
    shared.grace_period = 400 * ONEFLIGHT_SECOND;
    options.default_ttl = ONEFLIGHT_HOUR;
    oneflight_redis *a = join();
    int64_t before = real_now(), earliest = INT64_MAX, latest = 0;
    server_kill(&redis);
    EVENTUALLY(complains_of(a, "cannot connect"));
    for (char key[] = "a"; key[0] <= 'z'; key[0]++) {
        put(key, "v1");
        int64_t expiry = outcome(begin(a, key))->expires_at;
        earliest = expiry < earliest ? expiry : earliest;
        latest = expiry > latest ? expiry : latest;
    }
    cr_assert(earliest > before + 300 * ONEFLIGHT_SECOND &&
              latest <= real_now() + shared.grace_period);
    cr_assert_gt(latest - earliest, 50 * ONEFLIGHT_SECOND);
}

Test(recovery, after_the_grace_period_values_remain_for_stale_if_error_alone)
{
    shared.grace_period = 1;
    options.stale_if_error = ONEFLIGHT_HOUR;
    oneflight_redis *a, *b;
    warm_up(&a, &b);
    server_kill(&redis);
    EVENTUALLY(rows_held(a, ROWS) == 0 && complains_of(a, "cannot connect"));
    put_rows(ROWS, "v2");
    oneflight_fake_db_fail_next(db, 1, "down too");
    struct get *covered = begin(a, "0");
    EXPECT_ANSWER(covered, "v1");
    cr_assert_eq(outcome(covered)->source, ONEFLIGHT_SOURCE_STALE);
    expect_get(a, "1", NULL, "v2");

    server_start(&redis);
    await_return(a, 1);
    oneflight_fake_db_fail_next(db, 1, "down again");
    cr_assert_eq(outcome(begin(a, "2"))->status, ONEFLIGHT_ELOAD, "it may have been invalidated");
}

Test(recovery, without_a_grace_period_nothing_remains)
{
    options.stale_if_error = ONEFLIGHT_HOUR;
    oneflight_redis *a, *b;
    warm_up(&a, &b);
    server_kill(&redis);
    EVENTUALLY(rows_held(a, ROWS) == 0);
    oneflight_fake_db_fail_next(db, 1, "down too");
    cr_assert_eq(outcome(begin(a, "0"))->status, ONEFLIGHT_ELOAD);
}

static void expect_work_without_a_subscription(oneflight_redis *deaf, const char *complaint)
{
    EVENTUALLY(complains_of(deaf, "cannot subscribe") && complains_of(deaf, complaint));
    oneflight_redis_forget_copies(deaf);
    cr_assert_not(stats_of(deaf).connected);
    const oneflight_result *result = outcome(begin(deaf, "0"));
    cr_assert_str_eq(result->data, "v1");
    cr_assert_leq(result->expires_at, real_now() + shared.offline_ttl);
    cr_assert_eq(oneflight_redis_invalidate(deaf, "1", 1), ONEFLIGHT_OK);
}

Test(recovery, a_tier_that_may_not_subscribe_still_invalidates)
{
    oneflight_redis *a, *b;
    warm_up(&a, &b);
    server_run(&redis, "ACL SETUSER default -subscribe");
    server_run(&redis, "CLIENT KILL TYPE pubsub");
    expect_work_without_a_subscription(a, "NOPERM");
    expect_refusal("NOPERM");
    server_run(&redis, "ACL SETUSER default +subscribe");
    await_return(a, 1);
    EVENTUALLY(!holds(b, "1"));
}

/* From Redis 8.8 on, a full server refuses SUBSCRIBE. */
Test(recovery, a_tier_starts_on_a_full_server)
{
    oneflight_redis *a, *b;
    warm_up(&a, &b);
    server_run(&redis, "CONFIG SET maxmemory 1");
    oneflight_redis *c = join();
    if (!stats_of(c).connected)
        expect_work_without_a_subscription(c, "OOM");
    cr_assert_eq(oneflight_redis_invalidate(c, "2", 1), ONEFLIGHT_OK);
    EVENTUALLY(!holds(a, "2"));
    server_run(&redis, "CONFIG SET maxmemory 0");
    await_return(c, 0);
}

Test(recovery, a_replica_is_left_without_a_miss)
{
    oneflight_redis *a, *b;
    warm_up(&a, &b);
    server_run(&redis, "REPLICAOF 127.0.0.1 %d", free_port());
    EVENTUALLY(rows_held(a, ROWS) == 0);
    cr_assert(complains_of(a, "READONLY"));
}
