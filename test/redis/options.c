/* The tier refuses a bad option or argument by name, and accepts older and newer structs. */
#include "fleet.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

FLEET_SUITE(options);

Test(options, a_bad_url_is_refused_with_its_cause)
{
    const char *cases[][2] = {
        {NULL, "url"},
        {"", "redis://"},
        {"127.0.0.1:1", "malformed"},
        {"http://127.0.0.1:1", "redis://"},
        {"redis://", "host"},
        {"redis://127.0.0.1:0", "port"},
        {"redis://127.0.0.1:65536", "port"},
        {"redis://:s3cret@127.0.0.1:1/first", "database"},
        {"redis://127.0.0.1:1/99999999999999999999", "database"},
        {"redis://127.0.0.1:1/1?db=2", "twice"},
        {"redis://127.0.0.1:1?password=s3cret", "query"},
        {"redis://:s3cret@x@127.0.0.1:1", "percent-encode"},
        {"redis://:s3cret#x@127.0.0.1:1", "percent-encode"},
        {"redis://127.0.0.1:1?addr=127.0.0.1", "host:port"},
        {"redis://127.0.0.1:1?addr=:1", "host:port"},
        {"redis://127.0.0.1:1?addr=127.0.0.1:65536", "host:port"},
        {"redis://127.0.0.1:1?master_name=", "empty"},
        {"redis://127.0.0.1:1?master_name=a&master_name=b", "twice"},
        {"redis://127.0.0.1:1?sentinel_password=s3cret", "master_name"},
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
    EXPECT_REFUSED(shared, prefix, ((oneflight_redis_options)ONEFLIGHT_REDIS_OPTIONS_INIT).prefix);
    EXPECT_REFUSED(shared, prefix, "a}b");
    EXPECT_REFUSED(shared, timeout, 1000);
    EXPECT_REFUSED(shared, timeout, ONEFLIGHT_FOREVER);
    EXPECT_REFUSED(shared, lease, 0);
    EXPECT_REFUSED(shared, offline_ttl, -1);
    EXPECT_REFUSED(shared, max_value_size, SIZE_MAX);
    EXPECT_REFUSED(shared, partitions, 65);
    EXPECT_REFUSED(shared, grace_period, -1);
    EXPECT_REFUSED(shared, local_ttl, -1);
    EXPECT_REFUSED(shared, tls_ca_file, "for a url without TLS");
    EXPECT_REFUSED(shared, tls_key_file, "without a certificate");
    EXPECT_REFUSED(shared, tls_server_name, "");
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

/* Each is on the heap at its very size, so that a sanitizer sees any use of what lies behind. */
static void *as_released(const void *whole, size_t size)
{
    size_t *copy = malloc(size);
    cr_assert_not_null(copy);
    memcpy(copy, whole, size);
    *copy = size;
    return copy;
}

Test(options, structs_of_the_first_release_work)
{
    oneflight_redis_stats zeros = ONEFLIGHT_REDIS_STATS_INIT;
    oneflight_request whole = ONEFLIGHT_REQUEST_INIT;
    oneflight_redis_options *tier_options =
        as_released(&shared, offsetof(oneflight_redis_options, partitions));
    oneflight_options *cache_options = as_released(&options, offsetof(oneflight_options, idle_ttl));
    oneflight_redis_stats *stats =
        as_released(&zeros, offsetof(oneflight_redis_stats, invalidations_pending));
    oneflight_request *request = as_released(&whole, offsetof(oneflight_request, flags));

    oneflight_redis *tier;
    cr_assert_eq(oneflight_redis_new(tier_options, cache_options, &tier), ONEFLIGHT_OK);
    expect_get(tier, "key", NULL, "v1");
    cr_assert_eq(oneflight_redis_set(tier, request, "v", 1), ONEFLIGHT_OK);
    cr_assert_eq(oneflight_redis_get_stats(tier, stats), ONEFLIGHT_OK);
    cr_assert(stats->connected && stats->leases == 1 && stats->invalidations_sent == 1);
    cr_assert_eq(stats->struct_size, offsetof(oneflight_redis_stats, invalidations_pending));

    stats->struct_size -= sizeof(uint64_t);
    cr_assert_eq(oneflight_redis_get_stats(tier, stats), ONEFLIGHT_EINVAL);
    oneflight_redis_free(tier);
    tier_options->struct_size -= sizeof(size_t);
    cr_assert_eq(oneflight_redis_new(tier_options, NULL, &tier), ONEFLIGHT_EINVAL);
    free(tier_options);
    free(cache_options);
    free(stats);
    free(request);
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
    cr_assert_eq(oneflight_redis_invalidate_many(a, NULL, 1), ONEFLIGHT_EINVAL);
    cr_assert_eq(oneflight_redis_invalidate_many(a, NULL, 0), ONEFLIGHT_OK);
    cr_assert_eq(oneflight_redis_set(a, NULL, "v", 1), ONEFLIGHT_EINVAL);
    cr_assert_eq(oneflight_redis_login_set(NULL, "u", "p", 1), ONEFLIGHT_EINVAL);
    cr_assert_eq(oneflight_redis_flush(NULL, 0), ONEFLIGHT_EINVAL);
    cr_assert_eq(oneflight_redis_forget_copies(NULL), ONEFLIGHT_EINVAL);
    cr_assert_eq(oneflight_redis_clear(NULL), ONEFLIGHT_EINVAL);
    cr_assert_eq(oneflight_redis_get_stats(a, NULL), ONEFLIGHT_EINVAL);
    cr_assert_null(oneflight_redis_cache(NULL));
    oneflight_redis_free(NULL);
}

Test(options, a_url_carries_user_password_and_database)
{
    listen_on_loopback();
    /* The rights that the first release asked for have to go on being enough. */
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

/* ---- Servers that are not Redis ---- */

static int listener;

/* Gives each connection's first commands this answer, and hangs up at the next. */
static void *answer_once(void *text)
{
    char bytes[512];
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0; close(fd))
        if (read(fd, bytes, sizeof bytes) > 0 && send(fd, text, strlen(text), MSG_NOSIGNAL) > 0)
            recv(fd, bytes, sizeof bytes, 0);
    return NULL;
}

static pthread_t start_impostor(const char *login, const char *text)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/impostor", redis.folder);
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    cr_assert(!bind(listener, (struct sockaddr *)&address, sizeof address) && !listen(listener, 2));
    USE_URL("unix://%s%s", login, address.sun_path);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, answer_once, (void *)text), 0);
    return thread;
}

Test(options, an_unknown_error_at_the_login_is_waited_out)
{
    pthread_t thread = start_impostor(":s3cret@", "-ERR too busy for 's3cret'\r\n");
    cr_assert(complains_of(join(), "too busy"));
    shutdown(listener, SHUT_RDWR);
    pthread_join(thread, NULL);
}

Test(options, a_proxy_that_hangs_up_is_refused_with_the_command_that_it_lacks)
{
    pthread_t thread = start_impostor("", ":0\r\n");
    expect_refusal("SCRIPT");
    shutdown(listener, SHUT_RDWR);
    pthread_join(thread, NULL);
}

Test(options, a_host_name_is_looked_up_and_further_addresses_are_tried)
{
    listen_on_loopback();
    USE_URL("valkey://localhost:%d", redis.port);
    cr_assert(stats_of(join()).connected);
    USE_URL("redis://127.0.0.1:%d?addr=%%5B::1%%5D:%d&addr=localhost:%d", free_port(), free_port(),
            redis.port);
    cr_assert(stats_of(join()).connected);
}
