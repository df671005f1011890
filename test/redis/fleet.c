/* Sets up the server, the database and the tiers of a test, and checks the tiers' gets. */
#include "fleet.h"

#include <stdlib.h>
#include <unistd.h>

enum { MAX_TIERS = 128, MAX_GETS = 256 };

struct server redis, spares[3];
char url[512];
oneflight_fake_db *db;
oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
oneflight_redis_options shared = ONEFLIGHT_REDIS_OPTIONS_INIT;

static oneflight_redis *tiers[MAX_TIERS];
static size_t tier_count;
static struct get gets[MAX_GETS];
static size_t get_count;
static oneflight_fake_clock *fake_clock;

void fleet_set_up(void)
{
    server_start(&redis);
    db = oneflight_fake_db_new(0);
    put("key", "v1");
    oneflight_use_fake_db(&options, db);
    shared.url = redis.url;
    shared.prefix = "t";
    shared.timeout = PATIENCE;
    shared.lease = ONEFLIGHT_HOUR;
}

void fleet_tear_down(void)
{
    server_remove(&redis);
    for (size_t i = 0; i < sizeof spares / sizeof *spares; i++)
        server_remove(&spares[i]);
    oneflight_fake_db_drain(db);
    for (size_t i = 0; i < get_count; i++) {
        while (!gets[i].done)
            nap();
        oneflight_release(&gets[i].result);
    }
    for (size_t i = 0; i < tier_count; i++)
        oneflight_redis_free(tiers[i]);
    oneflight_fake_db_free(db);
    if (fake_clock)
        oneflight_fake_clock_free(fake_clock);
}

void listen_on_loopback(void)
{
    server_kill(&redis);
    redis.port = free_port();
    server_start(&redis);
    USE_URL("redis://127.0.0.1:%d", redis.port);
}

void expect_refusal(const char *cause)
{
    oneflight_redis *tier = (oneflight_redis *)&tier;
    cr_assert_eq(oneflight_redis_new(&shared, &options, &tier), ONEFLIGHT_EINVAL, "%s", cause);
    cr_assert_null(tier);
    const char *why = oneflight_redis_error();
    cr_assert_not_null(strstr(why, cause), "\"%s\" does not mention \"%s\"", why, cause);
    cr_assert_null(strstr(why, "s3cret"), "%s", why);
}

oneflight_redis *join(void)
{
    cr_assert_lt(tier_count, MAX_TIERS);
    oneflight_status status = oneflight_redis_new(&shared, &options, &tiers[tier_count]);
    cr_assert_eq(status, ONEFLIGHT_OK, "%s", oneflight_redis_error());
    return tiers[tier_count++];
}

void leave(oneflight_redis *tier)
{
    for (size_t i = 0; i < tier_count; i++)
        if (tiers[i] == tier)
            tiers[i] = NULL;
    oneflight_redis_free(tier);
}

oneflight_redis_stats stats_of(oneflight_redis *tier)
{
    oneflight_redis_stats stats = ONEFLIGHT_REDIS_STATS_INIT;
    cr_assert_eq(oneflight_redis_get_stats(tier, &stats), ONEFLIGHT_OK);
    return stats;
}

void await_return(oneflight_redis *tier, uint64_t disconnects)
{
    EVENTUALLY(stats_of(tier).disconnects >= disconnects && stats_of(tier).connected);
}

bool complains_of(oneflight_redis *tier, const char *text)
{
    oneflight_redis_stats stats = stats_of(tier);
    cr_assert_null(strstr(stats.last_error, "s3cret"), "%s", stats.last_error);
    return strstr(stats.last_error, text) != NULL;
}

void put(const char *key, const char *value)
{
    cr_assert_eq(oneflight_fake_db_put(db, key, strlen(key), value, strlen(value)), ONEFLIGHT_OK);
}

uint64_t queries(void)
{
    return oneflight_fake_db_queries(db);
}

oneflight_latch *hold(void)
{
    return oneflight_fake_db_hold(db, NULL, 0, 1);
}

static void on_result(oneflight_result *result, void *context)
{
    struct get *get = context;
    get->result = *result;
    get->done = true;
}

struct get *begin_request(oneflight_redis *tier, const oneflight_request *request)
{
    cr_assert_lt(get_count, MAX_GETS);
    struct get *get = &gets[get_count++];
    oneflight_result result;
    if (oneflight_get_async(oneflight_redis_cache(tier), request, &result, on_result, get) !=
        ONEFLIGHT_PENDING)
        on_result(&result, get);
    return get;
}

struct get *begin_tagged(oneflight_redis *tier, const char *key, const char *tag)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = key;
    request.key_size = strlen(key);
    request.tags = &tag;
    request.tag_count = tag != NULL;
    return begin_request(tier, &request);
}

struct get *begin(oneflight_redis *tier, const char *key)
{
    return begin_tagged(tier, key, NULL);
}

struct get *begin_holding(oneflight_redis *tier, const char *tag, oneflight_latch *latch)
{
    struct get *get = begin_tagged(tier, "key", tag);
    cr_assert(oneflight_latch_wait(latch, 1, PATIENCE));
    return get;
}

struct get *begin_waiting(oneflight_redis *tier, const char *tag)
{
    uint64_t waits = stats_of(tier).waits;
    struct get *get = begin_tagged(tier, "key", tag);
    EVENTUALLY(stats_of(tier).waits > waits);
    return get;
}

const oneflight_result *outcome(struct get *get)
{
    EVENTUALLY(get->done);
    return &get->result;
}

const char *answer(struct get *get)
{
    const oneflight_result *result = outcome(get);
    return result->status == ONEFLIGHT_OK ? result->data : oneflight_strerror(result->status);
}

long long calls_but_probes(const char *command)
{
    char name[48];
    snprintf(name, sizeof name, "cmdstat_%s:calls=", command);
    redisReply *reply = server_reply(&redis, "INFO commandstats");
    long long calls = figure_in(reply->str, name) - figure_in(reply->str, "cmdstat_set:calls=");
    freeReplyObject(reply);
    return calls;
}

void point_at(const struct server *server)
{
    char name[96], next[96];
    snprintf(name, sizeof name, "%s/primary", redis.folder);
    snprintf(next, sizeof next, "%s/next", redis.folder);
    cr_assert(symlink(server->socket, next) == 0 && rename(next, name) == 0);
    USE_URL("unix://%s", name);
}

bool holds(oneflight_redis *tier, const char *key)
{
    oneflight_result result;
    oneflight_status status =
        oneflight_peek(oneflight_redis_cache(tier), key, strlen(key), &result);
    oneflight_release(&result);
    return status == ONEFLIGHT_OK;
}

void expect_get(oneflight_redis *tier, const char *key, const char *tag, const char *text)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = key;
    request.key_size = strlen(key);
    request.tags = &tag;
    request.tag_count = tag != NULL;
    oneflight_result result;
    oneflight_status status = oneflight_get_with(oneflight_redis_cache(tier), &request, &result);
    const char *actual = status == ONEFLIGHT_OK ? result.data : oneflight_strerror(status);
    if (strcmp(actual, text) != 0)
        cr_assert_fail("%s is %s, not %s", key, actual, text);
    oneflight_release(&result);
}

struct row {
    char key[12];
};

static struct row row(int number)
{
    struct row named;
    snprintf(named.key, sizeof named.key, "%d", number);
    return named;
}

void put_rows(int count, const char *value)
{
    for (int i = 0; i < count; i++)
        put(row(i).key, value);
}

void expect_rows(oneflight_redis *tier, int count, const char *value)
{
    for (int i = 0; i < count; i++)
        expect_get(tier, row(i).key, i % 2 ? "odd" : "even", value);
}

int rows_held(oneflight_redis *tier, int count)
{
    int held = 0;
    for (int i = 0; i < count; i++)
        held += holds(tier, row(i).key);
    return held;
}

void use_fake_clock(void)
{
    fake_clock = oneflight_fake_clock_new(0);
    oneflight_use_fake_clock(&options, fake_clock);
}

void advance(oneflight_duration duration)
{
    oneflight_fake_clock_advance(fake_clock, duration);
}
