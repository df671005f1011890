/* A fleet in mid-upgrade: the test's own tiers, and processes of the last release. */
#include "clients.h"

#include <stdlib.h>

static struct client old;

static void start_old(void)
{
    const char *program = getenv("RELEASED_CLIENT");
    cr_assert_not_null(program, "run this through test/redis/with-release");
    old = start(program, "1", "60000");
}

static void set_up(void)
{
    fleet_set_up();
    start_old();
}

static void tear_down(void)
{
    stop(&old, 0);
    fleet_tear_down();
}

TestSuite(mixed, .init = set_up, .fini = tear_down, .timeout = 60);

static void old_takes(const char *line)
{
    tell(&old, "get");
    expect(&old, line); /* and not "query" */
}

static void old_loads(const char *value)
{
    char line[32];
    snprintf(line, sizeof line, "got %s", value);
    old_takes("query");
    tell(&old, value);
    expect(&old, line);
}

Test(mixed, values_are_shared_both_ways)
{
    oneflight_redis *a = join();
    expect_get(a, "key", "tag", "v1");
    old_takes("got v1");
    cr_assert_eq(oneflight_redis_clear(a), ONEFLIGHT_OK);
    await_absent(&old);
    old_loads("theirs");
    expect_get(a, "key", "tag", "theirs");
    cr_assert_eq(queries(), 1);
}

Test(mixed, each_half_waits_for_the_others_lease)
{
    oneflight_redis *a = join();
    old_takes("query");
    struct get *waiter = begin_waiting(a, "tag");
    tell(&old, "theirs");
    expect(&old, "got theirs");
    EXPECT_ANSWER(waiter, "theirs");

    cr_assert_eq(oneflight_redis_clear(a), ONEFLIGHT_OK);
    await_absent(&old);
    oneflight_latch *latch = hold();
    begin_holding(a, "tag", latch);
    long long fields = server_run(&redis, "HLEN {t}:l:key");
    tell(&old, "get");
    EVENTUALLY(server_run(&redis, "HLEN {t}:l:key") > fields);
    oneflight_latch_open(latch);
    expect(&old, "got v1");
    cr_assert_eq(queries(), 1);
}

static void expect_every_invalidation_to_reach_both(void)
{
    oneflight_redis *a = join();
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = "key";
    request.key_size = 3;
    for (int way = 0; way < 4; way++) {
        old_loads("theirs");
        oneflight_key_part keys[] = {{"other", 5}, {"key", 3}};
        oneflight_status status = way == 0   ? oneflight_redis_invalidate_many(a, keys, 2)
                                  : way == 1 ? oneflight_redis_invalidate_tag(a, "tag")
                                  : way == 2 ? oneflight_redis_clear(a)
                                             : oneflight_redis_set(a, &request, "v1", 2);
        cr_assert_eq(status, ONEFLIGHT_OK);
        await_absent(&old);
    }
    old_takes("got v1");

    const char *commands[] = {"invalidate", "invalidate tag", "clear"};
    const char *values[] = {"v1", "v2", "v3", "v4"};
    for (int i = 0; i < 3; i++) {
        EVENTUALLY((expect_get(a, "key", "tag", values[i]), holds(a, "key")));
        put("key", values[i + 1]);
        tell(&old, commands[i]);
        expect(&old, "done");
        EVENTUALLY(!holds(a, "key"));
        expect_get(a, "key", "tag", values[i + 1]);
    }
}

Test(mixed, every_invalidation_reaches_both_halves)
{
    expect_every_invalidation_to_reach_both();
}

Test(mixed, partitions_have_to_agree)
{
    shared.partitions = 7;
    expect_refusal("partitions = 7");
    stop(&old, 0);
    setenv("PARTITIONS", "7", 1);
    start_old();
    shared.partitions = 1;
    expect_refusal("partitions = 1");
    shared.partitions = 7;
    expect_every_invalidation_to_reach_both();
}

Test(mixed, a_new_process_joins_an_old_fleet_that_has_partitions)
{
    stop(&old, 0);
    server_run(&redis, "FLUSHALL");
    setenv("PARTITIONS", "7", 1);
    start_old();
    struct client first = old;
    start_old(); /* a process that finds itself alone would clear the other partitions */
    shared.partitions = 7;
    join();
    stop(&first, 0);
    expect_every_invalidation_to_reach_both();
}

/* An old process that believes it has met other partitions voids the fleet's records. */
Test(mixed, an_old_process_that_joins_a_partitioned_fleet_costs_it_nothing)
{
    enum { ROWS = 16 };
    stop(&old, 0);
    shared.partitions = 7;
    put_rows(ROWS, "v1");
    expect_rows(join(), ROWS, "v1");
    setenv("PARTITIONS", "7", 1);
    start_old();
    tell(&old, "invalidate tag"); /* which follows whatever it has sent to each partition */
    expect(&old, "done");
    expect_rows(join(), ROWS, "v1");
    cr_assert_eq(queries(), ROWS);
}

/* The old process numbers nothing, so the log cannot tell what was missed. */
Test(mixed, a_new_process_that_was_away_misses_no_old_invalidation)
{
    server_run(&redis, "ACL SETUSER new on nopass ~* &* +@all");
    USE_URL("unix://new:any@%s", redis.socket);
    shared.grace_period = 2 * ONEFLIGHT_SECOND;
    oneflight_redis *a = join();
    expect_get(a, "key", "tag", "v1");
    server_run(&redis, "ACL SETUSER new -subscribe");
    server_run(&redis, "CLIENT KILL USER new");
    tell(&old, "invalidate");
    expect(&old, "done");
    server_run(&redis, "ACL SETUSER new +subscribe");
    await_return(a, 1);
    EVENTUALLY(!holds(a, "key"));
}

Test(mixed, an_old_process_takes_a_value_with_stale_windows_and_hears_of_its_expiry)
{
    options.stale_if_error = ONEFLIGHT_HOUR;
    oneflight_redis *a = join();
    expect_get(a, "key", "tag", "v1");
    old_takes("got v1");
    cr_assert_eq(oneflight_expire(oneflight_redis_cache(a), "key", 3), ONEFLIGHT_OK);
    await_absent(&old);
}

static oneflight_status load_with_tag(oneflight_load *load, void *context)
{
    oneflight_load_add_tag(load, "added");
    return oneflight_fake_db_loader(load, context);
}

Test(mixed, an_old_process_shares_a_value_with_an_added_tag_and_drops_it_by_that)
{
    options.loader = load_with_tag;
    oneflight_redis *a = join();
    expect_get(a, "key", "tag", "v1");
    old_takes("got v1");
    put("key", "v2");
    cr_assert_eq(oneflight_redis_invalidate_tag(a, "added"), ONEFLIGHT_OK);
    await_absent(&old);

    expect_get(a, "key", "tag", "v2");
    old_takes("got v2");
    tell(&old, "invalidate added");
    expect(&old, "done");
    EVENTUALLY(!holds(a, "key"));
    old_loads("theirs");
}
