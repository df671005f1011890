/* Every get is answered while Redis is away, and no write is undone when it returns. */
#include "fleet.h"

#include <pthread.h>
#include <signal.h>

FLEET_SUITE(outage);

Test(outage, a_tier_starts_without_redis_and_connects_later)
{
    server_kill(&redis);
    shared.offline_ttl = ONEFLIGHT_MINUTE;
    oneflight_redis *a = join();
    cr_assert_not(stats_of(a).connected);
    cr_assert(complains_of(a, redis.socket));

    oneflight_latch *latch = hold();
    struct get *leader = begin_holding(a, NULL, latch), *joiner = begin(a, "key");
    oneflight_latch_open(latch);
    EXPECT_ANSWER(leader, "v1");
    EXPECT_ANSWER(joiner, "v1");
    cr_assert_leq(outcome(leader)->expires_at, real_now() + ONEFLIGHT_MINUTE);
    cr_assert(holds(a, "key"));
    cr_assert_eq(queries(), 1);
    cr_assert_eq(stats_of(a).fallbacks, 1);

    server_start(&redis);
    EVENTUALLY(stats_of(a).connected);
    cr_assert_not(holds(a, "key"), "it may have missed an invalidation");
    EXPECT_ANSWER(begin(a, "key"), "v1");
    cr_assert_eq(server_run(&redis, "EXISTS {t}:v:key"), 1);
}

Test(outage, an_offline_ttl_of_0_caches_nothing)
{
    server_kill(&redis);
    shared.offline_ttl = 0;
    options.stale_while_revalidate = options.not_found_ttl = ONEFLIGHT_HOUR;
    oneflight_redis *a = join();
    for (int i = 0; i < 2; i++) {
        cr_assert_eq(outcome(begin(a, "key"))->source, ONEFLIGHT_SOURCE_LED);
        cr_assert_eq(outcome(begin(a, "missing"))->source, ONEFLIGHT_SOURCE_LED);
    }
}

Test(outage, redis_killed_in_mid_load_answers_everyone_and_keeps_no_old_value)
{
    oneflight_redis *a = join(), *b = join();
    oneflight_latch *latch = hold();
    struct get *holder = begin_holding(a, NULL, latch), *waiter = begin_waiting(b, NULL);
    put("key", "v2");
    server_kill(&redis);
    EXPECT_ANSWER(waiter, "v2");

    server_start(&redis);
    EVENTUALLY(stats_of(a).disconnects == 1 && stats_of(a).connected && stats_of(b).connected);
    EXPECT_ANSWER(begin(b, "key"), "v2");
    oneflight_latch_open(latch);
    EXPECT_ANSWER(holder, "v1");
    EXPECT_ANSWER(begin(a, "key"), "v2");
    cr_assert_eq(queries(), 3);
}

Test(outage, a_lease_does_not_outlive_its_connection)
{
    oneflight_redis *a = join();
    begin_holding(a, NULL, hold());
    server_run(&redis, "CLIENT KILL TYPE pubsub");
    EVENTUALLY(stats_of(a).disconnects == 1 && stats_of(a).connected);
    put("key", "v2");
    EXPECT_ANSWER(begin(join(), "key"), "v2");
    cr_assert_eq(stats_of(a).lost_leases, 1);
}

Test(outage, a_lease_stands_where_subscribers_cannot_be_counted)
{
    server_run(&redis, "ACL SETUSER default -pubsub");
    oneflight_latch *latch = hold();
    begin_holding(join(), NULL, latch);
    struct get *waiter = begin_waiting(join(), NULL);
    oneflight_latch_open(latch);
    EXPECT_ANSWER(waiter, "v1");
    cr_assert_eq(queries(), 1);
}

static void *get_as_batch(void *tier)
{
    static atomic_int batches;
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = batches++ ? "one" : "two";
    request.key_size = 3;
    oneflight_result result;
    oneflight_get_many(oneflight_redis_cache(tier), &request, 1, &result);
    oneflight_release(&result);
    return NULL;
}

/* A batch loader may count on the size of its batches, or on what their keys have in common. */
Test(outage, batches_that_were_waiting_are_not_merged)
{
    oneflight_redis *a = join(), *b = join();
    oneflight_latch *latch = oneflight_fake_db_hold(db, NULL, 0, 2);
    begin(a, "one");
    begin(a, "two");
    cr_assert(oneflight_latch_wait(latch, 2, PATIENCE));
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, get_as_batch, b), 0);
    EVENTUALLY(stats_of(b).waits == 2);
    server_kill(&redis);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    cr_assert_eq(oneflight_fake_db_batches(db), 2);
}

Test(outage, an_idle_tier_notices_a_silent_server)
{
    shared.timeout = 500 * MS;
    oneflight_redis *a = join();
    EVENTUALLY(stats_of(a).connected);
    expect_get(a, "key", NULL, "v1");
    kill(redis.pid, SIGSTOP);
    EVENTUALLY(!holds(a, "key"));
    EVENTUALLY(complains_of(a, "timeout"));
}

static _Thread_local bool on_test_thread;

static oneflight_status tell_thread(oneflight_load *load, void *context)
{
    (void)context;
    return oneflight_load_set(load, &on_test_thread, sizeof on_test_thread);
}

Test(outage, only_the_first_get_waits_for_a_slow_server)
{
    shared.timeout = 500 * MS;
    options.loader = tell_thread;
    options.nonblocking_loader = on_test_thread = true;
    oneflight_redis *a = join();
    EVENTUALLY(stats_of(a).connected);
    kill(redis.pid, SIGSTOP);
    cr_assert_eq(outcome(begin(a, "first"))->status, ONEFLIGHT_OK);
    struct get *second = begin(a, "second");
    cr_assert(second->done && *(const bool *)second->result.data);
    kill(redis.pid, SIGCONT);
    EVENTUALLY(stats_of(a).connected);
}

Test(outage, an_unsent_invalidation_says_so_and_is_sent_later)
{
    oneflight_redis *b = join();
    shared.timeout = 500 * MS;
    oneflight_redis *a = join();
    put("other", "o");
    EXPECT_ANSWER(begin(b, "key"), "v1");
    EXPECT_ANSWER(begin(a, "other"), "o");
    kill(redis.pid, SIGSTOP);
    cr_assert_eq(oneflight_redis_invalidate(a, "other", 5), ONEFLIGHT_EUNAVAILABLE);
    cr_assert_not_null(strstr(oneflight_redis_error(), "timeout"));
    cr_assert_not(holds(a, "other"));
    put("key", "v2");
    cr_assert_eq(oneflight_redis_invalidate(a, "key", 3), ONEFLIGHT_EUNAVAILABLE);
    cr_assert_eq(stats_of(a).invalidations_failed, 2);

    kill(redis.pid, SIGCONT);
    EVENTUALLY(!holds(b, "key"));
    EXPECT_ANSWER(begin(b, "key"), "v2");
}

Test(outage, a_snapshot_does_not_bring_back_an_invalidated_value)
{
    oneflight_redis *a = join();
    expect_get(a, "key", NULL, "v1");
    server_run(&redis, "SAVE");
    put("key", "v2");
    cr_assert_eq(oneflight_redis_invalidate(a, "key", 3), ONEFLIGHT_OK);
    leave(a);
    server_kill(&redis);
    server_start(&redis);
    cr_assert_eq(server_run(&redis, "EXISTS {t}:v:key"), 1);
    EXPECT_ANSWER(begin(join(), "key"), "v2");
}

Test(outage, a_flushed_script_is_loaded_again)
{
    oneflight_redis *a = join();
    oneflight_latch *latch = hold();
    server_run(&redis, "SCRIPT FLUSH");
    struct get *holder = begin_holding(a, NULL, latch);
    server_run(&redis, "SCRIPT FLUSH");
    oneflight_latch_open(latch);
    EXPECT_ANSWER(holder, "v1");
    cr_assert_eq(server_run(&redis, "EXISTS {t}:v:key"), 1);
    server_run(&redis, "SCRIPT FLUSH");
    cr_assert_eq(oneflight_redis_clear(a), ONEFLIGHT_OK);
    cr_assert_eq(stats_of(a).disconnects + stats_of(a).fallbacks, 0);
}

Test(outage, a_full_server_fails_no_get_and_no_invalidation)
{
    oneflight_redis *a = join(), *b = join();
    server_run(&redis, "CONFIG SET maxmemory 1");
    EXPECT_ANSWER(begin(a, "key"), "v1");
    cr_assert(holds(a, "key"));
    cr_assert_eq(stats_of(a).fallbacks, 1);
    cr_assert(complains_of(a, "OOM"));
    cr_assert_eq(oneflight_redis_invalidate_tag(b, "tag"), ONEFLIGHT_OK);
    cr_assert_eq(oneflight_redis_invalidate(b, "key", 3), ONEFLIGHT_OK);
    EVENTUALLY(!holds(a, "key"));
    cr_assert_eq(oneflight_redis_clear(b), ONEFLIGHT_OK);
    cr_assert_eq(stats_of(a).disconnects, 0);
}

Test(outage, a_server_that_became_a_replica_is_left)
{
    oneflight_redis *a = join();
    EXPECT_ANSWER(begin(a, "key"), "v1");
    server_run(&redis, "REPLICAOF 127.0.0.1 %d", free_port());
    cr_assert_eq(oneflight_redis_invalidate(a, "key", 3), ONEFLIGHT_EUNAVAILABLE);
    cr_assert_not(stats_of(a).connected);
    cr_assert(complains_of(a, "READONLY"));
    cr_assert_not(stats_of(join()).connected);
    server_run(&redis, "REPLICAOF NO ONE");
    EVENTUALLY(server_run(&redis, "EXISTS {t}:v:key") == 0);
}

/* The value is far larger than a socket's buffer, so the server dies in the middle of a write. */
Test(outage, a_broken_pipe_raises_no_signal)
{
    static char value[8 << 20];
    signal(SIGPIPE, SIG_DFL);
    shared.max_value_size = sizeof value;
    oneflight_fake_db_put(db, "key", 3, value, sizeof value);
    oneflight_redis *a = join();
    oneflight_latch *latch = hold();
    struct get *holder = begin_holding(a, NULL, latch);
    kill(redis.pid, SIGSTOP);
    oneflight_latch_open(latch);
    EVENTUALLY(oneflight_fake_db_running(db) == 0);
    server_kill(&redis);
    cr_assert_eq(outcome(holder)->size, sizeof value);
    cr_assert_eq(oneflight_redis_clear(a), ONEFLIGHT_EUNAVAILABLE);
    server_start(&redis);
    cr_assert_eq(oneflight_redis_flush(a, PATIENCE), ONEFLIGHT_OK);
}

enum { TIERS = 3, READERS = 6, KEYS = 4, UPSETS = 120 };
static atomic_long rows[KEYS];
static atomic_bool upsetting = true;
static atomic_int failed_gets;

static oneflight_status load_row(oneflight_load *load, void *context)
{
    (void)context;
    long version = rows[(unsigned char)*oneflight_load_key(load, NULL)];
    sched_yield();
    return oneflight_load_set(load, &version, sizeof version);
}

static long read_row(oneflight_redis *tier, char key)
{
    oneflight_result result;
    oneflight_get(oneflight_redis_cache(tier), &key, 1, &result);
    failed_gets += result.status != ONEFLIGHT_OK;
    long version = result.status == ONEFLIGHT_OK ? *(const long *)result.data : -1;
    oneflight_release(&result);
    return version;
}

static void *keep_missing(void *tier)
{
    for (char key = 0; upsetting; key = (char)((key + 1) % KEYS)) {
        oneflight_redis_forget_copies(tier);
        read_row(tier, key);
        nap();
    }
    return NULL;
}

Test(outage, every_get_is_answered_and_no_write_undone_whatever_befalls_redis)
{
    const char *upsets[] = {"SCRIPT FLUSH", "FLUSHALL", "DEL {t}:state", "PING"};
    options.loader = load_row;
    shared.lease = 200 * MS;
    oneflight_redis *tiers[TIERS] = {join(), join(), join()};
    pthread_t readers[READERS];
    for (int i = 0; i < READERS; i++)
        cr_assert_eq(pthread_create(&readers[i], NULL, keep_missing, tiers[i % TIERS]), 0);
    int undone = 0;
    for (int i = 1; i <= UPSETS; i++) {
        char key = (char)(i % KEYS);
        oneflight_redis *writer = tiers[i % TIERS];
        rows[i % KEYS] = i;
        while (oneflight_redis_invalidate(writer, &key, 1) != ONEFLIGHT_OK)
            nap();
        server_run(&redis, i % 40 ? upsets[i / KEYS % 4] : "CLIENT KILL TYPE normal");
        undone += read_row(writer, key) != i;
    }
    upsetting = false;
    for (int i = 0; i < READERS; i++)
        pthread_join(readers[i], NULL);
    cr_assert_eq(undone, 0);
    cr_assert_eq(failed_gets, 0);
}
