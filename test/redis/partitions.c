/* Keys are spread over partitions, and every process must agree on their number. */
#include "fleet.h"

FLEET_SUITE(partitions);

enum { ROWS = 16 };

static oneflight_redis *join_with(size_t partitions)
{
    shared.partitions = partitions;
    return join();
}

static void invalidate_rows(oneflight_redis *tier, int way)
{
    char texts[ROWS][4];
    oneflight_key_part keys[ROWS];
    for (int i = 0; i < ROWS; i++)
        keys[i] = (oneflight_key_part){texts[i], snprintf(texts[i], sizeof texts[i], "%d", i)};
    if (way == 0) {
        cr_assert_eq(oneflight_redis_invalidate_many(tier, keys, ROWS), ONEFLIGHT_OK);
    } else if (way == 1) {
        cr_assert_eq(oneflight_redis_invalidate_tag(tier, "odd"), ONEFLIGHT_OK);
        cr_assert_eq(oneflight_redis_invalidate_tag(tier, "even"), ONEFLIGHT_OK);
    } else if (way == 2) {
        cr_assert_eq(oneflight_redis_clear(tier), ONEFLIGHT_OK);
    }
    for (int i = 0; way == 3 && i < ROWS; i++) {
        oneflight_request request = ONEFLIGHT_REQUEST_INIT;
        request.key = keys[i].data;
        request.key_size = keys[i].size;
        cr_assert_eq(oneflight_redis_set(tier, &request, "3", 1), ONEFLIGHT_OK);
    }
}

/* Each way of invalidating gives the rows its number as their value. */
static void expect_to_be_reached(oneflight_redis *writer, oneflight_redis *reader)
{
    for (int way = 0; way < 4; way++) {
        const char value[] = {(char)('0' + way), '\0'};
        put_rows(ROWS, "old");
        cr_assert_eq(oneflight_redis_clear(reader), ONEFLIGHT_OK);
        EVENTUALLY((expect_rows(reader, ROWS, "old"), rows_held(reader, ROWS) == ROWS));
        put_rows(ROWS, value);
        invalidate_rows(writer, way);
        EVENTUALLY(rows_held(reader, ROWS) == 0 && stats_of(reader).invalidations_pending == 0);
        expect_rows(reader, ROWS, value);
        expect_rows(writer, ROWS, value);
        EVENTUALLY(stats_of(writer).invalidations_pending == 0);
    }
}

Test(partitions, every_kind_of_write_reaches_all_of_them)
{
    oneflight_redis *a = join_with(4), *b = join_with(4);
    expect_to_be_reached(a, b);
    cr_assert_eq(stats_of(a).partition_conflicts + stats_of(b).partition_conflicts, 0);
}

Test(partitions, each_has_keys_of_its_own)
{
    put_rows(ROWS, "v1");
    expect_rows(join_with(4), ROWS, "v1");
    cr_assert_eq(server_run(&redis, "EXISTS {t}:state {t#4-2}:state {t#4-3}:state {t#4-0}:state"),
                 4);
}

Test(partitions, a_key_has_one_message)
{
    oneflight_redis *a = join_with(4);
    server_run(&redis, "CONFIG RESETSTAT");
    invalidate_rows(a, 0);
    cr_assert_eq(calls_but_probes("publish"), ROWS);
}

Test(partitions, a_process_with_another_number_is_refused)
{
    leave(join_with(4));
    for (shared.partitions = 0; shared.partitions < 4; shared.partitions++)
        expect_refusal("does not have partitions = ");
}

Test(partitions, one_that_finds_out_later_uses_none_of_its_partitions)
{
    join_with(1);
    server_run(&redis, "CONFIG SET min-replicas-to-write 1");
    oneflight_redis *late = join_with(4);
    server_run(&redis, "CONFIG SET min-replicas-to-write 0");
    EVENTUALLY(stats_of(late).partition_conflicts > 0);
    put_rows(ROWS, "v1");
    expect_rows(late, ROWS, "v1");
    cr_assert(stats_of(late).fallbacks == ROWS && !stats_of(late).connected);
}

/* The invalidations begin a new log, which does not say how many partitions the fleet has. */
Test(partitions, nobody_is_refused_after_a_flush)
{
    oneflight_redis *a = join_with(4), *b = join_with(4);
    server_run(&redis, "FLUSHALL");
    cr_assert_eq(oneflight_redis_clear(a), ONEFLIGHT_OK);
    join_with(4);
    await_return(a, 0);
    await_return(b, 0);
    cr_assert_eq(stats_of(a).partition_conflicts + stats_of(b).partition_conflicts, 0);
}

static oneflight_status load_with_all_rows(oneflight_load *load, void *context)
{
    for (int i = 0; i < ROWS; i++) {
        char key[4];
        oneflight_load_also_set(load, key, snprintf(key, sizeof key, "%d", i), "v1", 2);
    }
    return oneflight_fake_db_loader(load, context);
}

/* The user may use the keys of partition 0 alone, so the other partitions never hear. */
Test(partitions, an_offered_row_is_not_kept_for_a_partition_that_cannot_hear)
{
    oneflight_redis *writer = join_with(4);
    server_run(&redis, "ACL SETUSER a on nopass ~* &* +@all");
    USE_URL("unix://a:any@%s", redis.socket);
    options.loader = load_with_all_rows;
    shared.offline_ttl = 0;
    oneflight_redis *a = join_with(4);
    server_run(&redis, "ACL SETUSER a resetchannels &{t}:*");
    EVENTUALLY(stats_of(a).disconnects >= 3 && complains_of(a, "NOPERM"));
    for (char key[] = "a"; key[0] <= 'z'; key[0]++) {
        put(key, "v1");
        expect_get(a, key, NULL, "v1");
    }
    cr_assert_gt(rows_held(a, ROWS), 0);
    invalidate_rows(writer, 0);
    EVENTUALLY(rows_held(a, ROWS) == 0);
}
