/* The tier finds its node in a Redis Cluster, and follows failures and migrations. */
#include "fleet.h"

FLEET_SUITE(cluster);

#define first spares[0]
#define second spares[1]

enum { ROWS = 20 };

static char ids[2][48];

static bool is_formed(void)
{
    return server_says(&first, "CLUSTER INFO", "cluster_state:ok") &&
           server_says(&second, "CLUSTER INFO", "cluster_state:ok");
}

/* Two nodes, of which the first has this many slots. The url names the first. */
static void form_cluster(int slots)
{
    for (int i = 0; i < 2; i++) {
        spares[i].port = free_port();
        spares[i].bus_port = free_port();
        server_start(&spares[i]);
        server_run(&spares[i], "CLUSTER SET-CONFIG-EPOCH %d", i + 1);
        redisReply *id = server_reply(&spares[i], "CLUSTER MYID");
        snprintf(ids[i], sizeof ids[i], "%s", id->str);
        freeReplyObject(id);
    }
    server_run(&first, "CLUSTER ADDSLOTSRANGE 0 %d", slots - 1);
    if (slots < 16384)
        server_run(&second, "CLUSTER ADDSLOTSRANGE %d 16383", slots);
    server_run(&second, "CLUSTER MEET 127.0.0.1 %d %d", first.port, first.bus_port);
    EVENTUALLY(is_formed() && server_says(&first, "CLUSTER NODES", ids[1]));
    USE_URL("redis://127.0.0.1:%d", first.port);
}

/* A cluster refuses a script whose keys are in different slots, or that touches another slot. */
Test(cluster, any_seed_leads_to_the_node_with_the_slot)
{
    form_cluster(16384);
    USE_URL("redis://127.0.0.1:%d", second.port);
    oneflight_redis *a = join();
    USE_URL("redis://127.0.0.1:%d?addr=127.0.0.1:%d", free_port(), second.port);
    oneflight_redis *b = join();
    server_kill(&second);

    put("}{x}", "braces");
    expect_get(a, "}{x}", "{y}", "braces");
    expect_get(b, "}{x}", "{y}", "braces");
    cr_assert_eq(queries(), 1);
    cr_assert_eq(oneflight_redis_invalidate_tag(a, "{y}"), ONEFLIGHT_OK);
    EVENTUALLY(!holds(b, "}{x}"));
    cr_assert_not(complains_of(a, "Redis"));

    server_run(&first, "CLUSTER DELSLOTS 0");
    EVENTUALLY(!stats_of(a).connected && complains_of(a, "CLUSTERDOWN"));
    expect_get(a, "key", NULL, "v1");
    server_run(&first, "CLUSTER ADDSLOTS 0");
    await_return(a, 1);
}

static bool lists_the_replica(void)
{
    redisReply *ranges = server_reply(&first, "CLUSTER SLOTS");
    bool listed = ranges->element[0]->elements == 4;
    freeReplyObject(ranges);
    return listed;
}

Test(cluster, the_fleet_recovers_through_a_learnt_node_when_the_urls_dies)
{
    form_cluster(16384);
    server_run(&second, "CLUSTER REPLICATE %s", ids[0]);
    EVENTUALLY(server_says(&second, "INFO replication", "master_link_status:up"));
    server_run(&first, "SET written 1"); /* an empty replica is not listed */
    EVENTUALLY(lists_the_replica());
    oneflight_redis *a = join(), *b = join();
    expect_get(a, "key", NULL, "v1");

    server_kill(&first);
    put("key", "v2");
    EVENTUALLY(!holds(a, "key"));
    server_run(&second, "CLUSTER FAILOVER TAKEOVER");
    await_return(a, 1);
    await_return(b, 1);
    expect_get(a, "key", NULL, "v2");
    expect_get(b, "key", NULL, "v2");
    cr_assert_eq(queries(), 2);
}

static int slot;

static void begin_migration(void)
{
    slot = (int)server_run(&first, "CLUSTER KEYSLOT t");
    server_run(&second, "CLUSTER SETSLOT %d IMPORTING %s", slot, ids[0]);
    server_run(&first, "CLUSTER SETSLOT %d MIGRATING %s", slot, ids[1]);
}

static void migrate_keys(int most)
{
    redisReply *keys = server_reply(&first, "CLUSTER GETKEYSINSLOT %d %d", slot, most);
    for (size_t i = 0; i < keys->elements; i++)
        server_run(&first, "MIGRATE 127.0.0.1 %d %s 0 20000", second.port, keys->element[i]->str);
    freeReplyObject(keys);
}

static void await_all(oneflight_redis *const *tiers, uint64_t disconnects)
{
    for (int i = 0; i < 2; i++)
        await_return(tiers[i], disconnects);
}

/* The fleet goes on sharing and invalidating, with a process that joins meanwhile. */
static void work_through_a_migration(oneflight_redis **tiers, int migrated)
{
    form_cluster(16384);
    put_rows(ROWS, "v1");
    for (int i = 0; i < 2; i++)
        expect_rows(tiers[i] = join(), ROWS, "v1");
    begin_migration();
    migrate_keys(migrated);
    await_all(tiers, 1);
    put("0", "v2");
    cr_assert_eq(oneflight_redis_invalidate(tiers[0], "0", 1), ONEFLIGHT_OK);
    EVENTUALLY(!holds(tiers[1], "0"));
    expect_get(tiers[0], "0", NULL, "v2");
    oneflight_redis *newcomer = join();
    expect_get(newcomer, "0", NULL, "v2");
    leave(newcomer);
    cr_assert_eq(queries(), ROWS + 1);
}

static void expect_nothing_lost(oneflight_redis *const *tiers)
{
    await_all(tiers, 2);
    expect_get(join(), "0", NULL, "v2");
    for (int i = 0; i < 2; i++)
        cr_assert(holds(tiers[i], "1") && stats_of(tiers[i]).fallbacks == 0);
}

Test(cluster, a_migration_stops_nothing_and_costs_no_copy)
{
    oneflight_redis *tiers[2];
    work_through_a_migration(tiers, ROWS / 2);
    migrate_keys(2 * ROWS);
    server_run(&second, "CLUSTER SETSLOT %d NODE %s", slot, ids[1]);
    server_run(&first, "CLUSTER SETSLOT %d NODE %s", slot, ids[1]);
    expect_nothing_lost(tiers);
    expect_get(join(), "1", NULL, "v1");
    cr_assert_leq(queries(), ROWS + 2, "the records have moved too");
}

Test(cluster, nor_does_one_that_is_called_off)
{
    oneflight_redis *tiers[2];
    work_through_a_migration(tiers, 0);
    server_run(&first, "CLUSTER SETSLOT %d STABLE", slot);
    server_run(&second, "CLUSTER SETSLOT %d STABLE", slot);
    expect_nothing_lost(tiers);
}

Test(cluster, partitions_share_the_shards_and_fail_apart)
{
    form_cluster(8192);
    shared.partitions = 4;
    oneflight_redis *a = join(), *b = join();
    EVENTUALLY(stats_of(b).connected);
    put_rows(ROWS, "v1");
    expect_rows(a, ROWS, "v1");
    expect_rows(b, ROWS, "v1");
    cr_assert_eq(queries(), ROWS);
    for (int i = 0; i < 2; i++) {
        redisReply *states = server_reply(&spares[i], "KEYS *:state");
        cr_assert_eq(states->elements, 2);
        freeReplyObject(states);
    }
    cr_assert_eq(oneflight_redis_invalidate_tag(a, "odd"), ONEFLIGHT_OK);
    EVENTUALLY(stats_of(b).invalidations_received == 4);
    cr_assert_eq(rows_held(b, ROWS), ROWS / 2);
    expect_rows(b, ROWS, "v1");

    cr_assert_geq(server_run(&first, "CLUSTER KEYSLOT t"), 8192, "partition 0 is on the second");
    int lost = (int)server_run(&first, "DBSIZE") - 2 * FIXED_KEYS;
    cr_assert(lost > 0 && lost < ROWS);
    server_kill(&first);
    EVENTUALLY(stats_of(b).disconnects == 2 && rows_held(b, ROWS) == ROWS - lost);
    expect_rows(b, ROWS, "v1");
    cr_assert_eq(stats_of(b).fallbacks, (uint64_t)lost);
}
