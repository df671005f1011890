#include "fleet.h"

#include <stdio.h>

FLEET_SUITE(options);

static char url[256];

#define USE_URL(...) (snprintf(url, sizeof url, __VA_ARGS__), shared.url = url)

static void expect_refusal(const char *cause)
{
    oneflight_redis *tier = (oneflight_redis *)&tier;
    cr_assert_eq(oneflight_redis_new(&shared, &options, &tier), ONEFLIGHT_EINVAL, "%s", cause);
    cr_assert_null(tier);
    const char *why = oneflight_redis_error();
    cr_assert_not_null(strstr(why, cause), "\"%s\" does not mention \"%s\"", why, cause);
    cr_assert_null(strstr(why, "s3cret"), "%s", why);
}

Test(options, a_bad_url_is_refused_with_its_cause)
{
    const char *cases[][2] = {
        {NULL, "url"},
        {"", "redis://"},
        {"127.0.0.1:1", "malformed"},
        {"http://127.0.0.1:1", "redis://"},
        {"rediss://:s3cret@127.0.0.1:1", "TLS"},
        {"redis://", "host"},
        {"redis://127.0.0.1:0", "port"},
        {"redis://127.0.0.1:65536", "port"},
        {"redis://:s3cret@127.0.0.1:1/first", "database"},
        {"redis://127.0.0.1:1/99999999999999999999", "database"},
        {"redis://127.0.0.1:1/1?db=2", "twice"},
        {"redis://127.0.0.1:1?password=s3cret", "query"},
        {"redis://:s3cret@x@127.0.0.1:1", "percent-encode"},
        {"redis://:s3cret#x@127.0.0.1:1", "percent-encode"},
        {"unix://relative/path", "absolute path"},
        {"unix://", "absolute path"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        shared.url = cases[i][0];
        expect_refusal(cases[i][1]);
    }
    USE_URL("%s%0120d", redis.url, 0);
    expect_refusal("too long");
}

#define EXPECT_REFUSED(set, field, value)                                                          \
    do {                                                                                           \
        __typeof__(set) before = (set);                                                            \
        (set).field = (value);                                                                     \
        expect_refusal(#field);                                                                    \
        (set) = before;                                                                            \
    } while (0)

Test(options, a_bad_option_is_refused_by_name)
{
    EXPECT_REFUSED(shared, prefix, "");
    EXPECT_REFUSED(shared, prefix, NULL);
    EXPECT_REFUSED(shared, prefix, "a}b");
    EXPECT_REFUSED(shared, timeout, 1000);
    EXPECT_REFUSED(shared, timeout, ONEFLIGHT_FOREVER);
    EXPECT_REFUSED(shared, lease, 0);
    EXPECT_REFUSED(shared, offline_ttl, -1);
    EXPECT_REFUSED(shared, max_value_size, SIZE_MAX);
    EXPECT_REFUSED(options, load_timeout, 0);
    EXPECT_REFUSED(options, interceptor, oneflight_fake_db_batch_loader);
    shared.struct_size = 0;
    expect_refusal("ONEFLIGHT_REDIS_OPTIONS_INIT");
}

Test(options, structs_from_a_newer_header_work_while_their_new_fields_are_zero)
{
    struct {
        oneflight_redis_options known;
        uint64_t added;
    } newer = {shared, 0};
    struct {
        oneflight_redis_stats known;
        uint64_t added;
    } stats = {ONEFLIGHT_REDIS_STATS_INIT, 1};
    newer.known.struct_size = sizeof newer;
    stats.known.struct_size = sizeof stats;
    oneflight_redis *tier;
    cr_assert_eq(oneflight_redis_new(&newer.known, NULL, &tier), ONEFLIGHT_OK);
    cr_assert_eq(oneflight_redis_get_stats(tier, &stats.known), ONEFLIGHT_OK);
    cr_assert(stats.known.connected && stats.added == 0);
    oneflight_redis_free(tier);
    newer.added = 1;
    cr_assert_eq(oneflight_redis_new(&newer.known, NULL, &tier), ONEFLIGHT_EINVAL);
}

Test(options, bad_arguments_give_einval)
{
    oneflight_redis *a = join(), *none;
    cr_assert_eq(oneflight_redis_new(NULL, NULL, &none), ONEFLIGHT_EINVAL);
    cr_assert_eq(oneflight_redis_new(&shared, NULL, NULL), ONEFLIGHT_EINVAL);
    cr_assert_eq(oneflight_redis_invalidate(NULL, "k", 1), ONEFLIGHT_EINVAL);
    cr_assert_eq(oneflight_redis_invalidate(a, NULL, 1), ONEFLIGHT_EINVAL);
    cr_assert_eq(oneflight_redis_invalidate(a, "k", ONEFLIGHT_MAX_KEY_SIZE + 1), ONEFLIGHT_EINVAL);
    cr_assert_eq(oneflight_redis_invalidate(a, NULL, 0), ONEFLIGHT_OK);
    cr_assert_eq(oneflight_redis_invalidate_tag(a, NULL), ONEFLIGHT_EINVAL);
    cr_assert_eq(oneflight_redis_clear(NULL), ONEFLIGHT_EINVAL);
    cr_assert_eq(oneflight_redis_get_stats(a, NULL), ONEFLIGHT_EINVAL);
    cr_assert_null(oneflight_redis_cache(NULL));
    oneflight_redis_free(NULL);
}

static void listen_on_loopback(bool as_cluster)
{
    server_kill(&redis);
    redis.port = free_port();
    if (as_cluster)
        redis.bus_port = free_port();
    server_start(&redis);
}

Test(options, a_url_carries_user_password_and_database)
{
    listen_on_loopback(false);
    /* The rights that docs/cluster.md lists. */
    server_run(&redis,
               "ACL SETUSER app on >%s ~{t}:* &{t}:* +ping +select +info +subscribe "
               "+script|load +evalsha +publish +get +set +del +unlink +pttl +pexpire "
               "+hget +hmget +hset +hdel +hkeys +hincrby +pubsub|numsub",
               "s3cret@/ :%");
    USE_URL("redis://app:s3cret%%40%%2F%%20:%%25@127.0.0.1:%d/3", redis.port);
    oneflight_redis *a = join();
    EXPECT_ANSWER(begin_tagged(a, "key", "tag"), "v1");
    USE_URL("unix://app:s3cret%%40%%2f%%20:%%25@%s?db=3", redis.socket);
    oneflight_redis *b = join();
    EXPECT_ANSWER(begin(b, "key"), "v1");
    cr_assert_eq(queries(), 1);
    cr_assert_eq(server_run(&redis, "DBSIZE"), 0);
    server_run(&redis, "SELECT 3");
    cr_assert_eq(server_run(&redis, "EXISTS {t}:v:key"), 1);
    cr_assert_eq(oneflight_redis_invalidate_tag(a, "tag"), ONEFLIGHT_OK);
    cr_assert_eq(oneflight_redis_invalidate(a, "key", 3), ONEFLIGHT_OK);
    EVENTUALLY(!holds(b, "key"));

    shared.prefix = "forbidden";
    expect_refusal("NOPERM");
}

Test(options, a_server_that_rejects_the_url_fails_the_start)
{
    USE_URL("%s?db=99", redis.url);
    expect_refusal("database");
    USE_URL("unix://:s3cret@%s", redis.socket);
    expect_refusal("password");

    server_run(&redis, "CONFIG SET requirepass right");
    expect_refusal("password");
    shared.url = redis.url;
    expect_refusal("NOAUTH");
    USE_URL("unix://:right@%s", redis.socket);
    cr_assert(stats_of(join()).connected);
    USE_URL("unix://right@%s", redis.socket);
    cr_assert(stats_of(join()).connected);
}

/* A cluster refuses a script whose keys are in different slots, or that touches another slot. */
Test(options, a_cluster_leads_the_tier_to_the_node_with_its_slot)
{
    listen_on_loopback(true);
    struct server empty = {.port = free_port(), .bus_port = free_port()};
    server_start(&empty);
    server_run(&redis, "CLUSTER ADDSLOTSRANGE 0 16383");
    server_run(&empty, "CLUSTER MEET 127.0.0.1 %d %d", redis.port, redis.bus_port);
    EVENTUALLY(server_says(&redis, "CLUSTER INFO", "cluster_state:ok") &&
               server_says(&empty, "CLUSTER INFO", "cluster_state:ok"));
    USE_URL("redis://127.0.0.1:%d", empty.port);
    oneflight_redis *a = join(), *b = join();
    server_remove(&empty);

    put("}{x}", "braces");
    EXPECT_ANSWER(begin_tagged(a, "}{x}", "{y}"), "braces");
    EXPECT_ANSWER(begin_tagged(b, "}{x}", "{y}"), "braces");
    cr_assert_eq(queries(), 1);
    cr_assert_eq(oneflight_redis_invalidate_tag(a, "{y}"), ONEFLIGHT_OK);
    EVENTUALLY(!holds(b, "}{x}"));
    cr_assert_str_empty(stats_of(a).last_error);
}
