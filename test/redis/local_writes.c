/* The writes of oneflight.h, on a tier's cache. */
#include "fleet.h"

FLEET_SUITE(local_writes);

enum { INVALIDATIONS = 5, WAYS = 8 };

static bool is_key(const char *key, size_t key_size, void *context)
{
    (void)key_size, (void)context;
    return strcmp(key, "key") == 0;
}

static oneflight_status invalidate_what_is_held(oneflight_cache *cache)
{
    oneflight_result seen;
    oneflight_peek(cache, "key", 3, &seen);
    oneflight_status status = oneflight_invalidate_if_same(cache, "key", 3, &seen);
    oneflight_release(&seen);
    return status;
}

/* The ways from INVALIDATIONS on are expiries. */
static oneflight_status write_key(oneflight_redis *tier, int way)
{
    oneflight_cache *cache = oneflight_redis_cache(tier);
    return way == 0   ? oneflight_invalidate(cache, "key", 3)
           : way == 1 ? oneflight_invalidate_tag(cache, "tag")
           : way == 2 ? oneflight_clear(cache)
           : way == 3 ? oneflight_invalidate_matching(cache, is_key, NULL)
           : way == 4 ? invalidate_what_is_held(cache)
           : way == 5 ? oneflight_expire(cache, "key", 3)
           : way == 6 ? oneflight_expire_tag(cache, "tag")
                      : oneflight_expire_all(cache);
}

Test(local_writes, each_reaches_the_fleet_and_an_expiry_leaves_the_stale_value)
{
    options.stale_if_error = ONEFLIGHT_HOUR;
    oneflight_redis *a = join(), *b = join();
    for (int way = 0; way < WAYS; way++) {
        expect_get(b, "key", "tag", "v1");
        expect_get(a, "key", NULL, "v1"); /* so it knows the tag only by its digest */
        cr_assert_eq(write_key(a, way), ONEFLIGHT_OK);
        cr_assert_not(holds(a, "key"));
        EVENTUALLY(stats_of(b).invalidations_received == way + 1U);
        oneflight_fake_db_fail_next(db, 1, "down");
        expect_get(b, "key", "tag",
                   way < INVALIDATIONS ? oneflight_strerror(ONEFLIGHT_ELOAD) : "v1");
    }
}

Test(local_writes, none_blocks_and_the_writer_never_reads_the_older_value)
{
    oneflight_redis *a = join();
    char value[] = "v1";
    for (int way = 0; way < WAYS; way++) {
        expect_get(a, "key", "tag", value);
        value[1]++;
        put("key", value);
        server_run(&redis, "CLIENT PAUSE 3600000 WRITE");
        cr_assert_eq(write_key(a, way), ONEFLIGHT_OK);
        struct get *get = begin(a, "key");
        cr_assert_eq(oneflight_redis_flush(a, 0), ONEFLIGHT_EUNAVAILABLE);
        server_run(&redis, "CLIENT UNPAUSE");
        EXPECT_ANSWER(get, value);
        cr_assert_eq(oneflight_redis_clear(a), ONEFLIGHT_OK);
    }
}

/* Without HGET the invalidation of a tag fails, while a miss is still answered. */
Test(local_writes, not_even_while_redis_refuses_the_invalidation)
{
    oneflight_redis *a = join();
    expect_get(a, "key", "tag", "v1");
    put("key", "v2");
    server_run(&redis, "ACL SETUSER default -hget");
    cr_assert_eq(write_key(a, 1), ONEFLIGHT_OK);
    expect_get(a, "key", NULL, "v2");
    server_run(&redis, "ACL SETUSER default +hget");
    cr_assert_eq(oneflight_redis_flush(a, PATIENCE), ONEFLIGHT_OK);
}

Test(local_writes, a_flood_that_redis_does_not_take_becomes_one_clear)
{
    static char key[60000];
    oneflight_redis *a = join(), *b = join();
    expect_get(b, "key", NULL, "v1");
    server_run(&redis, "CLIENT PAUSE 3600000 WRITE");
    while (stats_of(a).fallback_clears == 0)
        cr_assert(oneflight_invalidate(oneflight_redis_cache(a), key, sizeof key) == ONEFLIGHT_OK &&
                  stats_of(a).invalidations_pending < 300);
    server_run(&redis, "CLIENT UNPAUSE");
    cr_assert_eq(oneflight_redis_flush(a, PATIENCE), ONEFLIGHT_OK);
    EVENTUALLY(!holds(b, "key"));
}

Test(local_writes, a_set_is_kept_here_and_invalidates_the_others)
{
    shared.local_ttl = ONEFLIGHT_MINUTE;
    oneflight_redis *a = join(), *b = join();
    expect_get(b, "key", NULL, "v1");
    put("key", "v2");
    cr_assert_eq(oneflight_set(oneflight_redis_cache(a), "key", 3, "own", 3, 0), ONEFLIGHT_OK);
    EVENTUALLY(!holds(b, "key"));
    expect_get(b, "key", NULL, "v2");
    struct get *get = begin(a, "key");
    EXPECT_ANSWER(get, "own");
    cr_assert_leq(outcome(get)->expires_at, real_now() + ONEFLIGHT_MINUTE);
}

Test(local_writes, what_would_hold_for_one_process_alone_is_refused)
{
    oneflight_redis *a = join();
    oneflight_cache *cache = oneflight_redis_cache(a);
    expect_get(a, "key", NULL, "v1");
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.flags = ONEFLIGHT_IF_ABSENT;
    cr_assert_eq(oneflight_set_with(cache, &request, "v", 1), ONEFLIGHT_EINVAL);
    cr_assert_eq(oneflight_touch(cache, "key", 3, 0), ONEFLIGHT_EINVAL);
    cr_assert_not_null(strstr(oneflight_redis_error(), "touch"));
    cr_assert_eq(oneflight_restore(cache, redis.socket, ONEFLIGHT_SECOND, NULL), ONEFLIGHT_EINVAL);
}

Test(local_writes, forgetting_the_copies_leaves_the_fleet_alone)
{
    oneflight_redis *a = join();
    expect_get(a, "key", NULL, "v1");
    cr_assert_eq(oneflight_redis_forget_copies(a), ONEFLIGHT_OK);
    cr_assert_not(holds(a, "key"));
    expect_get(a, "key", NULL, "v1");
    cr_assert_eq(queries(), 1);
}
