/* Records of each version open, and a damaged or foreign one counts as a miss. */
#include "fleet.h"
#include "samples.h"

#include <stdlib.h>

FLEET_SUITE(records);

enum { VERSION_1_SIZE = sizeof version_1 - 1, EPOCH_OFFSET = 8, EPOCH_SIZE = 16 };

/* Without INFO a tier cannot tell that the epoch is from another server. */
static void restore_version_1(const char *record, size_t size)
{
    server_run(&redis, "ACL SETUSER default -info");
    server_run(&redis, "HSET {t}:state epoch %b clock 0 floor 0", version_1 + EPOCH_OFFSET,
               (size_t)EPOCH_SIZE);
    server_run(&redis, "SET {t}:v:key %b PX 100000", record, size);
}

Test(records, version_1_opens)
{
    restore_version_1(version_1, VERSION_1_SIZE);
    oneflight_redis *a = join();
    const oneflight_result *result = outcome(begin(a, "key"));
    cr_assert_eq(result->size, 12);
    cr_assert_arr_eq(result->data, "frozen\0value", 12);
    cr_assert_eq(oneflight_redis_invalidate_tag(a, "tag"), ONEFLIGHT_OK);
    EXPECT_ANSWER(begin(a, "key"), "v1");
}

Test(records, version_2_opens)
{
    restore_version_1(version_2, sizeof version_2 - 1);
    oneflight_redis *a = join();
    cr_assert_arr_eq(outcome(begin(a, "key"))->data, "frozen\0value", 12);
    cr_assert_eq(oneflight_redis_invalidate_tag(a, "added"), ONEFLIGHT_OK);
    EXPECT_ANSWER(begin(a, "key"), "v1");
}

static void expect_miss_and_repair(oneflight_redis *tier)
{
    oneflight_redis_stats before = stats_of(tier);
    for (int i = 0; i < 2; i++) {
        oneflight_result result;
        oneflight_redis_forget_copies(tier);
        cr_assert_eq(oneflight_get(oneflight_redis_cache(tier), "key", 3, &result), ONEFLIGHT_OK);
        cr_assert_str_eq(result.data, "v1");
        oneflight_release(&result);
    }
    cr_assert_eq(stats_of(tier).leases, before.leases + 1);
    cr_assert_eq(stats_of(tier).shared_hits, before.shared_hits + 1);
}

Test(records, any_changed_byte_and_any_truncation_is_a_miss)
{
    restore_version_1("", 0);
    oneflight_redis *a = join();
    for (size_t i = 0; i < VERSION_1_SIZE; i++) {
        char damaged[VERSION_1_SIZE];
        memcpy(damaged, version_1, sizeof damaged);
        damaged[i] ^= 0x41;
        restore_version_1(damaged, sizeof damaged);
        expect_miss_and_repair(a);
        restore_version_1(version_1, i);
        expect_miss_and_repair(a);
    }
    cr_assert_geq(stats_of(a).bad_records, VERSION_1_SIZE);
}

Test(records, a_record_under_another_key_is_a_miss)
{
    oneflight_redis *a = join();
    put("other", "secret");
    EXPECT_ANSWER(begin(a, "other"), "secret");
    server_run(&redis, "RENAME {t}:v:other {t}:v:key");
    expect_miss_and_repair(a);
    cr_assert_eq(stats_of(a).bad_records, 1);
}

Test(records, foreign_data_under_any_of_the_names_is_a_miss)
{
    const char *names[] = {"{t}:v:key", "{t}:l:key", "{t}:state", "{t}:log"};
    const char *commands[] = {"SET %s foreign", "LPUSH %s foreign", "HSET %s token foreign"};
    oneflight_redis *a = join();
    for (int name = 0; name < 4; name++) {
        for (int command = 0; command < 3; command++) {
            server_run(&redis, "DEL {t}:v:key %s", names[name]);
            server_run(&redis, commands[command], names[name]);
            expect_miss_and_repair(a);
        }
    }
    cr_assert_not(complains_of(a, "Redis"));
}

Test(records, keys_and_values_are_any_bytes)
{
    static char bytes[1 << 20];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)(i * 31 + i / 256);
    const struct {
        const char *key;
        size_t key_size, value_size;
    } rows[] = {{"", 0, 1},          {"a\0b", 3, 2},           {"a\0c", 3, 3},
                {"}{ %s\r\n", 7, 0}, {"{x}", 3, sizeof bytes}, {bytes, ONEFLIGHT_MAX_KEY_SIZE, 9}};
    oneflight_redis *tiers[] = {join(), join()};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        oneflight_request request = ONEFLIGHT_REQUEST_INIT;
        request.key = rows[i].key;
        request.key_size = rows[i].key_size;
        oneflight_fake_db_put(db, request.key, request.key_size, bytes, rows[i].value_size);
        for (int j = 0; j < 2; j++) {
            const oneflight_result *result = outcome(begin_request(tiers[j], &request));
            cr_assert_eq(result->status, ONEFLIGHT_OK);
            cr_assert_eq(result->size, rows[i].value_size);
            cr_assert_eq(memcmp(result->data, bytes, result->size), 0);
        }
        cr_assert_eq(queries(), i + 1);
        cr_assert_eq(oneflight_redis_invalidate(tiers[0], request.key, request.key_size), 0);
        EVENTUALLY(stats_of(tiers[1]).invalidations_received == i + 1);
        oneflight_result result;
        cr_assert_eq(
            oneflight_peek(oneflight_redis_cache(tiers[1]), request.key, request.key_size, &result),
            ONEFLIGHT_NOT_FOUND);
    }
    cr_assert_eq(server_run(&redis, "DBSIZE"), FIXED_KEYS);
}
