/* One process of the fleet loads a key, and the others share its outcome. */
#include "fleet.h"

#include <errno.h>
#include <stdio.h>

FLEET_SUITE(loading);

Test(loading, a_second_process_takes_the_shared_value)
{
    oneflight_redis *a = join(), *b = join();
    EXPECT_ANSWER(begin(a, "key"), "v1");
    EXPECT_ANSWER(begin(b, "key"), "v1");
    cr_assert_eq(queries(), 1);
    cr_assert_eq(stats_of(a).leases, 1);
    cr_assert_eq(stats_of(b).shared_hits, 1);
    cr_assert_eq(server_run(&redis, "EXISTS {t}:l:key"), 0);
}

Test(loading, a_hit_needs_no_redis_and_a_shared_value_one_call)
{
    oneflight_redis *a = join(), *b = join();
    EXPECT_ANSWER(begin(a, "key"), "v1");
    server_run(&redis, "CONFIG RESETSTAT");
    EXPECT_ANSWER(begin(b, "key"), "v1");
    cr_assert_eq(outcome(begin(b, "key"))->source, ONEFLIGHT_SOURCE_HIT);
    cr_assert_eq(calls_but_probes("evalsha"), 1);
}

/* On the poll alone, this many rounds would outlast the suite's timeout. */
Test(loading, a_waiter_is_woken_by_a_message_to_it_alone)
{
    oneflight_redis *a = join(), *b = join();
    server_run(&redis, "CONFIG RESETSTAT");
    for (int round = 0; round < 100; round++) {
        oneflight_latch *latch = hold();
        struct get *holder = begin_holding(a, NULL, latch), *waiter = begin_waiting(b, NULL);
        oneflight_latch_open(latch);
        EXPECT_ANSWER(holder, "v1");
        EXPECT_ANSWER(waiter, "v1");
        server_run(&redis, "DEL {t}:v:key");
        oneflight_redis_forget_copies(a);
        oneflight_redis_forget_copies(b);
    }
    cr_assert_eq(queries(), 100);
    cr_assert_eq(calls_but_probes("publish"), 0, "a load has one message, as it has one SET");
    cr_assert_eq(stats_of(b).invalidations_received, 0);
}

Test(loading, the_poll_finds_a_lease_that_vanished_in_silence)
{
    oneflight_redis *a = join(), *b = join();
    oneflight_latch *latch = hold();
    struct get *holder = begin_holding(a, NULL, latch), *waiter = begin_waiting(b, NULL);
    put("key", "v2");
    server_run(&redis, "FLUSHALL");
    EXPECT_ANSWER(waiter, "v2");
    oneflight_latch_open(latch);
    EXPECT_ANSWER(holder, "v1");
    EXPECT_ANSWER(begin(a, "key"), "v2");
}

/* One process loads while three wait. Returns what the last of them got. */
static const oneflight_result *load_with_waiters(void)
{
    oneflight_latch *latch = hold();
    struct get *holder = begin_holding(join(), NULL, latch), *waiters[3];
    for (int i = 0; i < 3; i++)
        waiters[i] = begin_waiting(join(), NULL);
    oneflight_latch_open(latch);
    for (int i = 0; i < 3; i++)
        EXPECT_ANSWER(waiters[i], answer(holder));
    return outcome(waiters[2]);
}

static void expect_one_query_and_nothing_kept(void)
{
    cr_assert_eq(queries(), 1);
    cr_assert_eq(server_run(&redis, "DBSIZE"), FIXED_KEYS);
    outcome(begin(join(), "key"));
    cr_assert_eq(queries(), 2);
}

Test(loading, a_missing_row_answers_the_waiters_and_is_not_kept)
{
    oneflight_fake_db_remove(db, "key", 3);
    cr_assert_eq(load_with_waiters()->status, ONEFLIGHT_NOT_FOUND);
    expect_one_query_and_nothing_kept();
}

Test(loading, a_failed_load_answers_the_waiters_and_leaves_no_lease)
{
    oneflight_fake_db_fail_next(db, -42, "the database is on fire");
    const oneflight_result *result = load_with_waiters();
    cr_assert_eq(result->status, ONEFLIGHT_ELOAD);
    cr_assert_eq(result->error_code, -42);
    cr_assert_str_eq(result->error_message, "the database is on fire");
    expect_one_query_and_nothing_kept();
}

static oneflight_duration loader_ttl;

static oneflight_status load_with_ttl(oneflight_load *load, void *context)
{
    oneflight_load_set_ttl(load, loader_ttl);
    return oneflight_fake_db_loader(load, context);
}

Test(loading, an_uncacheable_value_answers_the_waiters_and_is_not_kept)
{
    options.loader = load_with_ttl;
    loader_ttl = ONEFLIGHT_NO_CACHE;
    const oneflight_result *result = load_with_waiters();
    cr_assert_str_eq(result->data, "v1");
    cr_assert_leq(result->expires_at, real_now());
    expect_one_query_and_nothing_kept();
}

Test(loading, cache_nothing_keeps_nothing_in_redis_either)
{
    options.cache_nothing = true;
    cr_assert_str_eq(load_with_waiters()->data, "v1");
    expect_one_query_and_nothing_kept();
}

Test(loading, a_value_that_expires_at_once_still_answers_the_waiters)
{
    options.default_ttl = 1;
    cr_assert_str_eq(load_with_waiters()->data, "v1");
    cr_assert_eq(queries(), 1);
}

Test(loading, a_value_over_the_limit_is_loaded_by_each_process_side_by_side)
{
    shared.max_value_size = 1;
    oneflight_redis *a = join(), *b = join(), *c = join();
    oneflight_latch *first = hold(), *others = oneflight_fake_db_hold(db, NULL, 0, 2);
    struct get *gets[] = {begin_holding(a, NULL, first), NULL, NULL};
    gets[1] = begin_waiting(b, NULL);
    gets[2] = begin_waiting(c, NULL);
    oneflight_latch_open(first);
    cr_assert(oneflight_latch_wait(others, 2, PATIENCE));
    oneflight_latch_open(others);
    for (int i = 0; i < 3; i++)
        EXPECT_ANSWER(gets[i], "v1");
    cr_assert(holds(a, "key") && holds(b, "key"));
    cr_assert_eq(stats_of(a).oversized, 1);
    cr_assert_eq(server_run(&redis, "EXISTS {t}:v:key"), 0);
}

static void count_destruction(void *counter)
{
    ++*(atomic_int *)counter;
}

static oneflight_status load_object(oneflight_load *load, void *counter)
{
    return oneflight_load_set_object(load, counter, 1, count_destruction);
}

Test(loading, an_object_is_refused_with_or_without_redis)
{
    static atomic_int destroyed;
    options.loader = load_object;
    options.loader_context = &destroyed;
    oneflight_redis *a = join();
    for (int round = 1; round <= 2; round++) {
        const oneflight_result *result = outcome(begin(a, "key"));
        cr_assert_eq(result->status, ONEFLIGHT_ELOAD);
        cr_assert_eq(result->error_code, ENOTSUP);
        cr_assert_not_null(strstr(result->error_message, "object"));
        server_kill(&redis);
        EVENTUALLY(!stats_of(a).connected);
    }
    EVENTUALLY((oneflight_maintain(oneflight_redis_cache(a)), destroyed == 2));
}

Test(loading, a_lease_is_renewed_for_as_long_as_the_load_runs)
{
    shared.lease = 3 * ONEFLIGHT_SECOND;
    oneflight_redis *a = join(), *b = join();
    oneflight_latch *latch = hold();
    begin_holding(a, NULL, latch);
    long long first_expiry = server_run(&redis, "PEXPIRETIME {t}:l:key");
    struct get *waiter = begin_waiting(b, NULL);
    EVENTUALLY(server_run(&redis, "PEXPIRETIME {t}:l:key") > first_expiry + 1500); /* twice */
    oneflight_latch_open(latch);
    EXPECT_ANSWER(waiter, "v1");
    cr_assert_eq(queries(), 1);
}

Test(loading, a_holder_whose_lease_expired_leaves_the_next_lease_alone)
{
    oneflight_redis *a = join(), *b = join();
    oneflight_latch *first = hold(), *second = hold();
    struct get *late = begin_holding(a, NULL, first);
    server_run(&redis, "PEXPIRE {t}:l:key 0");
    put("key", "v2");
    struct get *next = begin_holding(b, NULL, second);
    oneflight_latch_open(first);
    EXPECT_ANSWER(late, "v1");
    cr_assert_not(holds(a, "key"));
    cr_assert_eq(stats_of(a).lost_leases, 1);
    cr_assert_eq(server_run(&redis, "EXISTS {t}:l:key"), 1);
    oneflight_latch_open(second);
    EXPECT_ANSWER(next, "v2");
    EXPECT_ANSWER(begin(a, "key"), "v2");
    cr_assert_eq(queries(), 2);
}

Test(loading, a_lease_that_redis_has_evicted_is_no_invalidation)
{
    oneflight_redis *a = join();
    oneflight_latch *latch = hold();
    struct get *holder = begin_holding(a, NULL, latch);
    server_run(&redis, "DEL {t}:l:key");
    oneflight_latch_open(latch);
    EXPECT_ANSWER(holder, "v1");
    cr_assert(holds(a, "key") && server_run(&redis, "EXISTS {t}:v:key") == 0);
}

Test(loading, a_loader_that_hangs_loses_the_lease_at_its_load_timeout)
{
    oneflight_redis *b = join();
    oneflight_fake_clock *clock = oneflight_fake_clock_new(0);
    oneflight_use_fake_clock(&options, clock);
    oneflight_redis *a = join();
    oneflight_latch *latch = hold();
    struct get *holder = begin_holding(a, NULL, latch), *waiter = begin_waiting(b, NULL);
    put("key", "v2");
    oneflight_fake_clock_advance(clock, options.load_timeout);
    oneflight_maintain(oneflight_redis_cache(a));
    cr_assert_eq(outcome(holder)->status, ONEFLIGHT_ELOADTIMEOUT);
    EXPECT_ANSWER(waiter, "v2");
    oneflight_release(&holder->result);
    oneflight_latch_open(latch);
    leave(a);
    oneflight_fake_clock_free(clock);
    oneflight_redis_forget_copies(b);
    EXPECT_ANSWER(begin(b, "key"), "v2");
    cr_assert_eq(queries(), 2);
}

Test(loading, freeing_ends_a_wait_for_another_process)
{
    oneflight_redis *a = join(), *b = join();
    begin_holding(a, NULL, hold());
    struct get *waiter = begin_waiting(b, NULL);
    oneflight_close(oneflight_redis_cache(b));
    cr_assert_eq(outcome(waiter)->status, ONEFLIGHT_ECLOSED);
    oneflight_release(&waiter->result);
    leave(b);
}

Test(loading, closing_passes_the_lease_on)
{
    oneflight_redis *a = join(), *b = join();
    begin_holding(a, NULL, hold());
    struct get *waiter = begin_waiting(b, NULL);
    oneflight_close(oneflight_redis_cache(a));
    EXPECT_ANSWER(waiter, "v1");
}

Test(loading, a_local_copy_never_outlives_the_shared_value)
{
    oneflight_redis *a = join(), *b = join();
    EXPECT_ANSWER(begin(a, "key"), "v1");
    cr_assert_gt(server_run(&redis, "PTTL {t}:v:key"), 200000);
    server_run(&redis, "PEXPIRE {t}:v:key 30000");
    int64_t latest = real_now() + 30001 * MS;
    const oneflight_result *result = outcome(begin(b, "key"));
    cr_assert_leq(result->expires_at, latest);
    cr_assert(holds(b, "key"));
}

Test(loading, the_loaders_ttl_goes_for_the_fleet)
{
    oneflight_redis *b = join();
    options.loader = load_with_ttl;
    loader_ttl = ONEFLIGHT_FOREVER;
    EXPECT_ANSWER(begin(join(), "key"), "v1");
    cr_assert_eq(server_run(&redis, "PTTL {t}:v:key"), -1);
    cr_assert_eq(outcome(begin(b, "key"))->expires_at, ONEFLIGHT_FOREVER);
}

Test(loading, jitter_spreads_the_shared_expiries)
{
    options.ttl_jitter = 0.5;
    oneflight_redis *a = join();
    long long shortest = INT64_MAX, longest = 0;
    for (int i = 0; i < 40; i++) {
        char key[16];
        snprintf(key, sizeof key, "%d", i);
        put(key, "v");
        EXPECT_ANSWER(begin(a, key), "v");
        long long left = server_run(&redis, "PTTL {t}:v:%s", key);
        shortest = left < shortest ? left : shortest;
        longest = left > longest ? left : longest;
    }
    cr_assert(shortest > 130000 && longest <= 300000 && longest - shortest > 50000);
}

static bool has_refreshed(oneflight_redis *tier)
{
    oneflight_result result;
    oneflight_peek(oneflight_redis_cache(tier), "key", 3, &result);
    bool refreshed = result.status == ONEFLIGHT_OK && strcmp(result.data, "v2") == 0;
    oneflight_release(&result);
    return refreshed;
}

Test(loading, refresh_ahead_reloads_once_for_the_fleet)
{
    options.refresh_ahead = 0.2;
    EXPECT_ANSWER(begin(join(), "key"), "v1");
    server_run(&redis, "PEXPIRE {t}:v:key 50000"); /* the last sixth of its 300 s */
    oneflight_redis *a = join(), *b = join(), *c = join();
    EXPECT_ANSWER(begin(a, "key"), "v1");
    EXPECT_ANSWER(begin(b, "key"), "v1");

    put("key", "v2");
    oneflight_latch *latch = hold();
    EXPECT_ANSWER(begin_holding(a, NULL, latch), "v1");
    EXPECT_ANSWER(begin_waiting(b, NULL), "v1");
    EXPECT_ANSWER(begin(c, "key"), "v1"); /* a miss does not wait for the refresh */
    oneflight_latch_open(latch);
    EVENTUALLY(has_refreshed(a) && has_refreshed(b));
    EXPECT_ANSWER(begin(c, "key"), "v1");
    EVENTUALLY(has_refreshed(c));
    cr_assert_eq(queries(), 2);
}

Test(loading, a_batch_loads_what_is_not_shared_in_one_call)
{
    const char *keys[] = {"x", "key", "y", "z"};
    oneflight_request requests[4];
    oneflight_result results[4];
    for (int i = 0; i < 4; i++) {
        put(keys[i], keys[i]);
        requests[i] = (oneflight_request)ONEFLIGHT_REQUEST_INIT;
        requests[i].key = keys[i];
        requests[i].key_size = strlen(keys[i]);
    }
    EXPECT_ANSWER(begin(join(), "key"), "key");
    for (int process = 0; process < 2; process++) {
        oneflight_cache *cache = oneflight_redis_cache(join());
        cr_assert_eq(oneflight_get_many(cache, requests, 4, results), ONEFLIGHT_OK);
        for (int i = 0; i < 4; i++) {
            cr_assert_str_eq(results[i].data, keys[i]);
            oneflight_release(&results[i]);
        }
    }
    cr_assert_eq(oneflight_fake_db_batches(db), 1);
    cr_assert_eq(queries(), 4);
}

Test(loading, a_batch_larger_than_a_sockets_buffer_stays_whole)
{
    enum { COUNT = 3000 };
    static int keys[COUNT];
    static oneflight_request requests[COUNT];
    static oneflight_result results[COUNT];
    for (int i = 0; i < COUNT; i++) {
        keys[i] = i;
        requests[i] = (oneflight_request)ONEFLIGHT_REQUEST_INIT;
        requests[i].key = &keys[i];
        requests[i].key_size = sizeof *keys;
    }
    cr_assert_eq(oneflight_get_many(oneflight_redis_cache(join()), requests, COUNT, results), 0);
    for (int i = 0; i < COUNT; i++) {
        cr_assert_eq(results[i].status, ONEFLIGHT_NOT_FOUND);
        oneflight_release(&results[i]);
    }
    cr_assert_eq(oneflight_fake_db_batches(db), 1);
    cr_assert_eq(server_run(&redis, "DBSIZE"), FIXED_KEYS);
}

/* Gets the key without its first byte. "" gets itself. */
static oneflight_status load_nested(oneflight_load *load, void *tier)
{
    const char *key = oneflight_load_key(load, NULL), *inner = key + (*key != '\0');
    oneflight_result result;
    oneflight_status status = oneflight_get(oneflight_redis_cache(*(oneflight_redis **)tier), inner,
                                            strlen(inner), &result);
    const char *text = status == ONEFLIGHT_OK ? result.data : oneflight_strerror(status);
    status = oneflight_load_set(load, text, strlen(text));
    oneflight_release(&result);
    return status;
}

Test(loading, a_loaders_own_gets_pass_the_limits_and_a_cycle_is_refused)
{
    static oneflight_redis *a;
    options.loader = load_nested;
    options.loader_context = &a;
    options.max_loads = options.max_loader_threads = 1;
    a = join();
    EXPECT_ANSWER(begin(a, "key"), oneflight_strerror(ONEFLIGHT_EDEADLK));
    cr_assert_eq(stats_of(a).leases, 4);
}

static _Thread_local bool on_loop;
static oneflight_load *pending_load;

static oneflight_status go_pending(oneflight_load *load, void *context)
{
    (void)context;
    if (!on_loop)
        return oneflight_load_fail(load, 0, "not on the loop's thread");
    pending_load = load;
    return ONEFLIGHT_PENDING;
}

Test(loading, a_pending_loader_runs_on_its_event_loop)
{
    oneflight_redis *b = join();
    options.nonblocking_loader = options.manual_maintenance = on_loop = true;
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = "key";
    request.key_size = 3;
    request.loader = go_pending;
    request.queue = oneflight_queue_new();
    struct get *holder = begin_request(join(), &request);
    EVENTUALLY((oneflight_queue_run(request.queue), pending_load));
    struct get *waiter = begin_waiting(b, NULL);
    oneflight_load_set(pending_load, "late", 4);
    oneflight_load_finish(pending_load, ONEFLIGHT_OK);
    EVENTUALLY((oneflight_queue_run(request.queue), holder->done));
    oneflight_queue_free(request.queue);
    EXPECT_ANSWER(holder, "late");
    EXPECT_ANSWER(waiter, "late");
}
