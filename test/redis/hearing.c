/* The probe and the log: a tier that cannot hear says so, and one that comes back catches up. */
#include "fleet.h"

#include <sys/stat.h>

FLEET_SUITE(hearing);

enum { ROWS = 6 };

static oneflight_redis *a, *b;

static void warm_up(void)
{
    put_rows(ROWS, "v1");
    expect_rows(a = join(), ROWS, "v1");
    expect_rows(b = join(), ROWS, "v1");
}

/* Three invalidations, which leave only row 4. */
static void write_all_but_row_4(oneflight_redis *tier)
{
    put("0", "v2");
    cr_assert_eq(oneflight_redis_invalidate(tier, "0", 1), ONEFLIGHT_OK);
    cr_assert_eq(oneflight_redis_invalidate_tag(tier, "odd"), ONEFLIGHT_OK);
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = "2";
    request.key_size = 1;
    cr_assert_eq(oneflight_redis_set(tier, &request, "v2", 2), ONEFLIGHT_OK);
}

static void expect_only_row_4(oneflight_redis *tier)
{
    EVENTUALLY(rows_held(tier, ROWS) == 1);
    cr_assert(holds(tier, "4"));
    expect_get(tier, "0", NULL, "v2");
}

/* Keys that are not rows. Five are more than a journal holds, and ten more than the log. */
static void invalidate_large_keys(oneflight_redis *tier, int count)
{
    static char key[60000];
    for (int i = 0; i < count; i++)
        cr_assert_eq(oneflight_redis_invalidate(tier, key, sizeof key), ONEFLIGHT_OK);
}

/* ---- A server that works in part ---- */

static void expect_to_be_on_their_own(const char *complaint)
{
    put_rows(ROWS, "v2");
    EVENTUALLY(rows_held(a, ROWS) == 0 && complains_of(a, complaint));
    expect_rows(a, ROWS, "v2");
    cr_assert_not(stats_of(a).connected);
}

Test(hearing, a_primary_that_refuses_writes_is_not_trusted)
{
    warm_up();
    server_run(&redis, "CONFIG SET min-replicas-to-write 1");
    expect_to_be_on_their_own("NOREPLICAS");
    cr_assert_not(stats_of(join()).connected);
}

Test(hearing, nor_is_one_that_cannot_save)
{
    warm_up();
    char path[96];
    snprintf(path, sizeof path, "%s/dump.rdb", redis.folder);
    cr_assert_eq(mkdir(path, 0700), 0);
    server_run(&redis, "CONFIG SET save %s", "100000 1");
    server_run(&redis, "BGSAVE");
    expect_to_be_on_their_own("MISCONF");
}

Test(hearing, nor_one_that_will_not_publish)
{
    warm_up();
    server_run(&redis, "ACL SETUSER default -publish");
    expect_to_be_on_their_own("cannot hear");
}

/* As behind a balancer: the greeting is held up until the name leads to another server. */
Test(hearing, a_subscription_on_another_server_is_found_out)
{
    server_start(&spares[0]);
    point_at(&redis);
    shared.timeout = ONEFLIGHT_SECOND;
    a = join();
    await_return(a, 0);
    server_run(&redis, "CLIENT PAUSE 3600000 WRITE");
    server_run(&redis, "CLIENT KILL TYPE normal");
    EVENTUALLY(server_figure(&redis, "INFO clients", "blocked_clients:") == 1);
    point_at(&spares[0]);
    server_run(&redis, "CLIENT UNPAUSE");
    EVENTUALLY(complains_of(a, "did not come back"));
    await_return(a, 2);
    expect_get(a, "key", NULL, "v1");
    cr_assert_eq(server_run(&spares[0], "EXISTS {t}:v:key"), 1);
}

/* ---- A process that was away ---- */

/* `b` has a user of its own, so that it alone can be shut out. */
static void warm_up_and_shut_out_b(void)
{
    put_rows(ROWS, "v1");
    expect_rows(a = join(), ROWS, "v1");
    server_run(&redis, "ACL SETUSER b on nopass ~* &* +@all");
    USE_URL("unix://b:any@%s", redis.socket);
    shared.offline_ttl = PATIENCE;
    expect_rows(b = join(), ROWS, "v1");
    server_run(&redis, "ACL SETUSER b off");
    server_run(&redis, "CLIENT KILL USER b");
    EVENTUALLY(complains_of(b, "cannot log in"));
}

static void let_b_in(void)
{
    server_run(&redis, "ACL SETUSER b on");
    await_return(b, 1);
}

Test(hearing, a_process_applies_what_it_missed_and_keeps_the_rest)
{
    warm_up_and_shut_out_b();
    write_all_but_row_4(a);
    cr_assert_eq(rows_held(b, ROWS), ROWS);
    let_b_in();
    cr_assert_eq(stats_of(b).invalidations_received, 3);
    expect_only_row_4(b);
}

Test(hearing, one_that_missed_more_than_the_log_holds_drops_its_own_copies_only)
{
    warm_up_and_shut_out_b();
    invalidate_large_keys(a, 10);
    let_b_in();
    cr_assert(rows_held(b, ROWS) == 0 && rows_held(a, ROWS) == ROWS);
    expect_rows(b, ROWS, "v1");
    cr_assert_eq(queries(), ROWS);
}

/* The position of `b` lies in a later page of marks than the first. */
Test(hearing, so_does_one_that_has_heard_many_invalidations)
{
    static oneflight_key_part keys[700];
    warm_up_and_shut_out_b();
    let_b_in();
    cr_assert_eq(oneflight_redis_invalidate_many(a, keys, 700), ONEFLIGHT_OK);
    EVENTUALLY(stats_of(b).invalidations_received == 700);
    server_run(&redis, "ACL SETUSER b off");
    server_run(&redis, "CLIENT KILL USER b");
    invalidate_large_keys(a, 10);
    server_run(&redis, "ACL SETUSER b on");
    await_return(b, 2);
    cr_assert_eq(rows_held(b, ROWS), 0);
    expect_rows(b, ROWS, "v1");
    cr_assert_eq(queries(), ROWS);
}

Test(hearing, a_cut_costs_nothing_however_many_partitions_there_are)
{
    shared.partitions = 4;
    shared.offline_ttl = PATIENCE;
    warm_up();
    server_run(&redis, "CLIENT KILL TYPE pubsub");
    await_return(a, 4);
    cr_assert_eq(rows_held(a, ROWS), ROWS);
    expect_rows(join(), ROWS, "v1");
    cr_assert_eq(queries(), ROWS);
}

/* ---- A server that has gone back in time ---- */

/* The log and the records are put back as they were, under connections that notice nothing. */
static void copy_keys(int from, int to)
{
    server_run(
        &redis, "EVAL %s 0 %d %d",
        "redis.call('SELECT', ARGV[2]); redis.call('FLUSHDB'); redis.call('SELECT', ARGV[1]);"
        "for _, k in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', k, k, 'DB', ARGV[2]) "
        "end",
        from, to);
}

Test(hearing, an_invalidation_is_not_undone_by_a_server_that_looks_the_same)
{
    server_run(&redis, "ACL SETUSER default -info");
    shared.offline_ttl = PATIENCE;
    warm_up();
    copy_keys(0, 1);
    write_all_but_row_4(a);
    EVENTUALLY(stats_of(b).invalidations_received == 3);
    leave(a);
    copy_keys(1, 0);
    expect_get(b, "0", NULL, "v2");
    cr_assert(holds(b, "4") && stats_of(b).invalidations_repeated == 3);
    expect_get(join(), "0", NULL, "v2");
}

/* A fresh writer has used the lost numbers again, so that only the marks differ. */
Test(hearing, nor_by_one_whose_log_is_just_as_long)
{
    warm_up_and_shut_out_b();
    copy_keys(0, 1);
    put("0", "v2");
    cr_assert_eq(oneflight_redis_invalidate(a, "0", 1), ONEFLIGHT_OK);
    leave(a);
    let_b_in();
    server_run(&redis, "ACL SETUSER b off");
    server_run(&redis, "CLIENT KILL USER b");
    copy_keys(1, 0);
    shared.url = redis.url;
    a = join();
    expect_get(a, "0", NULL, "v1");
    cr_assert_eq(oneflight_redis_invalidate(a, "1", 1), ONEFLIGHT_OK);
    server_run(&redis, "ACL SETUSER b on");
    EVENTUALLY(!holds(a, "0") && !holds(b, "1"));
    expect_get(a, "0", NULL, "v2");
}

/* That the log has moved past a position does not show that it ever had it. */
Test(hearing, nor_by_one_whose_log_has_moved_on_since)
{
    warm_up_and_shut_out_b();
    copy_keys(0, 1);
    put("0", "v2");
    cr_assert_eq(oneflight_redis_invalidate(a, "0", 1), ONEFLIGHT_OK);
    leave(a);
    let_b_in();
    server_run(&redis, "ACL SETUSER b off");
    server_run(&redis, "CLIENT KILL USER b");
    copy_keys(1, 0);
    shared.url = redis.url;
    a = join();
    invalidate_large_keys(a, 12);
    server_run(&redis, "ACL SETUSER b on");
    await_return(b, 2);
    expect_get(b, "0", NULL, "v2");
}

Test(hearing, a_flush_costs_no_copy)
{
    shared.offline_ttl = PATIENCE;
    warm_up();
    server_run(&redis, "FLUSHALL");
    expect_get(a, "key", NULL, "v1");
    write_all_but_row_4(a);
    expect_only_row_4(b);
}

/* ---- A failover in which the old primary goes on taking writes ---- */

/* `a` stays on the old primary, and `b` has moved to the promoted replica. */
static void split_the_fleet(void)
{
    listen_on_loopback();
    server_start_replica(&spares[0], &redis);
    server_run(&redis, "ACL SETUSER b on nopass ~* &* +@all");
    server_run(&spares[0], "ACL SETUSER b on nopass ~* &* +@all");
    shared.offline_ttl = PATIENCE;
    point_at(&redis);
    put_rows(ROWS, "v1");
    expect_rows(a = join(), ROWS, "v1");
    USE_URL("unix://b:any@%s/primary", redis.folder);
    expect_rows(b = join(), ROWS, "v1");
    server_run(&redis, "SET replicated 1");
    EVENTUALLY(server_run(&spares[0], "EXISTS replicated"));
    server_run(&spares[0], "REPLICAOF NO ONE");
    point_at(&spares[0]);
    server_run(&redis, "CLIENT KILL USER b");
    await_return(b, 1);
}

static void move_a(void)
{
    server_run(&redis, "CLIENT KILL TYPE pubsub");
    await_return(a, 1);
}

Test(hearing, each_half_learns_what_the_other_wrote_and_keeps_the_rest)
{
    split_the_fleet();
    write_all_but_row_4(a);
    cr_assert_eq(rows_held(b, ROWS), ROWS);
    expect_get(a, "key", NULL, "v1");
    cr_assert_eq(oneflight_redis_invalidate(b, "key", 3), ONEFLIGHT_OK);
    move_a();
    cr_assert(!holds(a, "key") && holds(a, "4") && stats_of(a).invalidations_repeated == 3);
    expect_only_row_4(b);
    expect_get(join(), "4", NULL, "v1");
    cr_assert_eq(oneflight_fake_db_queries_for(db, "4", 1), 1, "the records are kept too");
}

Test(hearing, more_than_a_journal_holds_voids_everything)
{
    split_the_fleet();
    put_rows(ROWS, "v2");
    cr_assert_eq(oneflight_redis_invalidate(a, "0", 1), ONEFLIGHT_OK);
    invalidate_large_keys(a, 5);
    move_a();
    EVENTUALLY(rows_held(b, ROWS) == 0);
    expect_rows(b, ROWS, "v2");
}

/* The writer has ended, and the replica never got its invalidation. */
Test(hearing, a_process_that_was_away_does_not_vouch_for_another_server)
{
    listen_on_loopback();
    warm_up_and_shut_out_b();
    server_run(&redis, "SAVE");
    put("0", "v2");
    cr_assert_eq(oneflight_redis_invalidate(a, "0", 1), ONEFLIGHT_OK);
    leave(a);
    server_kill(&redis);
    server_start(&redis);
    server_run(&redis, "ACL SETUSER b on nopass ~* &* +@all");
    await_return(b, 1);
    expect_get(b, "0", NULL, "v2");
}

/* Or each process that came back would undo what the earlier ones had loaded. */
Test(hearing, after_an_outage_only_the_first_to_come_back_voids_the_records)
{
    warm_up_and_shut_out_b();
    server_kill(&redis);
    EVENTUALLY(complains_of(a, "cannot connect"));
    server_start(&redis);
    await_return(a, 1);
    expect_rows(a, ROWS, "v1");
    server_run(&redis, "ACL SETUSER b on nopass ~* &* +@all");
    await_return(b, 1);
    cr_assert_eq(rows_held(b, ROWS), 0);
    expect_rows(b, ROWS, "v1");
    cr_assert_eq(queries(), 2 * ROWS);
}
