/* The tier follows the primary that Sentinel names. */
#include "fleet.h"

FLEET_SUITE(sentinel);

#define replica spares[0]
#define watcher spares[1]

static void start_sentinel(void)
{
    watcher.sentinel = true;
    watcher.port = free_port();
    snprintf(watcher.settings, sizeof watcher.settings,
             "sentinel monitor m 127.0.0.1 %d 1\nsentinel down-after-milliseconds m 500",
             redis.port);
    server_start(&watcher);
    USE_URL("redis://127.0.0.1:%d?master_name=m", watcher.port);
}

/* What a failover looks like to a client, without its delays. */
static void name_as_primary(const struct server *server)
{
    server_run(&watcher, "SENTINEL REMOVE m");
    server_run(&watcher, "SENTINEL MONITOR m 127.0.0.1 %d 1", server->port);
}

static bool knows_the_replica(void)
{
    redisReply *replicas = server_reply(&watcher, "SENTINEL REPLICAS m");
    bool known = false;
    for (size_t i = 0; replicas->elements && i + 1 < replicas->element[0]->elements; i += 2) {
        redisReply **pair = replicas->element[0]->element + i;
        known |= strcmp(pair[0]->str, "master-link-status") == 0 && strcmp(pair[1]->str, "ok") == 0;
    }
    freeReplyObject(replicas);
    return known;
}

Test(sentinel, the_fleet_recovers_when_the_primary_dies)
{
    listen_on_loopback();
    server_start_replica(&replica, &redis);
    start_sentinel();
    EVENTUALLY(knows_the_replica());
    oneflight_redis *a = join(), *b = join();
    expect_get(a, "key", NULL, "v1");
    expect_get(b, "key", NULL, "v1");
    cr_assert_eq(queries(), 1);

    server_kill(&redis);
    put("key", "v2"); /* and its invalidation is lost */
    await_return(a, 1);
    await_return(b, 1);
    expect_get(a, "key", NULL, "v2");
    expect_get(b, "key", NULL, "v2");
    cr_assert_eq(queries(), 2);
    cr_assert_eq(oneflight_redis_invalidate(a, "key", 3), ONEFLIGHT_OK);
    EVENTUALLY(!holds(b, "key"));
}

Test(sentinel, a_primary_that_still_works_is_left_when_another_is_named)
{
    listen_on_loopback();
    replica.port = free_port();
    server_start(&replica);
    start_sentinel();
    oneflight_redis *a = join();
    name_as_primary(&replica);
    await_return(a, 1);
    expect_get(a, "key", NULL, "v1");
    cr_assert_eq(server_run(&replica, "EXISTS {t}:v:key"), 1);
}

Test(sentinel, a_replica_is_not_used_even_if_it_takes_writes)
{
    listen_on_loopback();
    server_run(&redis, "CONFIG SET replica-read-only no");
    server_run(&redis, "REPLICAOF 127.0.0.1 %d", free_port());
    start_sentinel();
    oneflight_redis *a = join();
    cr_assert(!stats_of(a).connected && complains_of(a, "not a primary"));
}

Test(sentinel, further_sentinels_are_tried_with_a_login_of_their_own)
{
    listen_on_loopback();
    start_sentinel();
    server_run(&redis, "ACL SETUSER app on >for-redis ~* &* +@all");
    server_run(&watcher, "ACL SETUSER asker on >%s +sentinel|get-master-addr-by-name", "s3cret&+");
    server_run(&watcher, "ACL SETUSER default resetpass >admin");
    const char *form = "redis://app:for-redis@127.0.0.1:%d/2?addr=127.0.0.1:%d&master_name=%s%s";
    const char *login = "&sentinel_username=asker&sentinel_password=s3cret%26+";
    int dead = free_port();

    USE_URL(form, dead, watcher.port, "m", "");
    expect_refusal("NOAUTH");
    USE_URL(form, dead, watcher.port, "m", "&sentinel_password=s3cret");
    expect_refusal("Sentinel: cannot log in");
    USE_URL(form, dead, watcher.port, "other", login);
    expect_refusal("master_name");
    USE_URL(form, dead, watcher.port, "m", login);
    oneflight_redis *a = join();
    cr_assert(stats_of(a).connected && server_says(&redis, "CLIENT LIST", "user=app"));

    server_kill(&watcher);
    EVENTUALLY(complains_of(a, "Sentinel: lost") || complains_of(a, "Sentinel: cannot"));
    expect_get(a, "key", NULL, "v1");
    cr_assert(stats_of(a).connected && stats_of(a).leases == 1, "the primary is still there");
}
