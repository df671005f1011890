/* How long a copy lives, and what of a loader's word binds the other processes. */
#include "fleet.h"

FLEET_SUITE(lifetimes);

#define SECOND ONEFLIGHT_SECOND

static const char *added_tag;
static oneflight_duration stale_limit = ONEFLIGHT_FOREVER;
static bool keep_previous;

static oneflight_status load_and_tell(oneflight_load *load, void *context)
{
    oneflight_status status = oneflight_fake_db_loader(load, context);
    if (keep_previous)
        return oneflight_load_keep(load);
    if (added_tag)
        oneflight_load_add_tag(load, added_tag);
    oneflight_load_limit_stale(load, stale_limit);
    return status;
}

static void await_loads(oneflight_redis *tier)
{
    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    EVENTUALLY((oneflight_get_stats(oneflight_redis_cache(tier), &stats), stats.unfinished == 0));
}

static void invalidate_copies(oneflight_redis *tier, const char *tag)
{
    oneflight_apply_write(oneflight_redis_cache(tier), &(oneflight_write){.tag = tag});
}

static void expect_failure_to_give(oneflight_redis *tier, const char *text)
{
    server_run(&redis, "DEL {t}:v:key");
    oneflight_fake_db_fail_next(db, 1, "down");
    expect_get(tier, "key", NULL, text);
}

Test(lifetimes, local_ttl_caps_the_copy_and_not_the_shared_value)
{
    use_fake_clock();
    shared.local_ttl = 5 * SECOND;
    options.refresh_ahead = 0.2;
    oneflight_redis *a = join();
    cr_assert_eq(outcome(begin(a, "key"))->expires_at, 5 * SECOND);
    cr_assert_gt(server_run(&redis, "PTTL {t}:v:key"), 250000);
    for (int tenth = 0; tenth < 200; tenth++) {
        advance(SECOND / 10);
        expect_get(a, "key", NULL, "v1");
        await_loads(a);
    }
    cr_assert_eq(queries(), 1);
    uint64_t fetches = stats_of(a).shared_hits;
    cr_assert(fetches >= 4 && fetches <= 5, "%d fetches in 20 s", (int)fetches);
}

/* Redis's clock is moved along with the caches', by hand, and lags a little. Each process comes a
 * minute after the last, so their copies have very different lives. */
Test(lifetimes, a_busy_fleet_renews_with_one_query_and_few_fetches)
{
    enum { TIERS = 5, TTL = 300 };
    use_fake_clock();
    options.refresh_ahead = 0.2;
    oneflight_redis *tiers[TIERS];
    for (int i = 0; i < TIERS; i++)
        tiers[i] = join();
    uint64_t loads = 0;
    for (int now = 0, loaded_at = 0; now < 450; now += 2, advance(2 * SECOND)) {
        server_run(&redis, "PEXPIRE {t}:v:key %d", (TTL - (now - loaded_at)) * 1000 + 1500);
        for (int i = 0; i < TIERS && now >= 62 * i; i++) {
            bool held = holds(tiers[i], "key");
            cr_assert(held || now == 62 * i, "process %d has a miss at %d s", i, now);
            expect_get(tiers[i], "key", NULL, "v1");
            await_loads(tiers[i]);
        }
        loaded_at = queries() > loads ? now : loaded_at;
        loads = queries();
    }
    cr_assert_eq(queries(), 2);
    for (int i = 0; i < TIERS; i++)
        cr_assert_leq(stats_of(tiers[i]).shared_hits, 3);
}

Test(lifetimes, a_refresh_by_hand_takes_the_shared_value_or_loads_for_all)
{
    options.refresh_ahead = 0.2;
    oneflight_redis *a = join(), *b = join();
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = "key";
    request.key_size = 3;
    oneflight_redis *order[] = {a, b, a};
    for (int i = 0; i < 3; i++) {
        cr_assert_eq(oneflight_refresh(oneflight_redis_cache(order[i]), &request), ONEFLIGHT_OK);
        await_loads(order[i]);
        cr_assert(holds(order[i], "key"));
    }
    cr_assert_eq(queries(), 1);
}

Test(lifetimes, a_missing_row_is_shared_for_not_found_ttl)
{
    options.not_found_ttl = ONEFLIGHT_MINUTE;
    oneflight_redis *a = join(), *b = join();
    cr_assert_eq(outcome(begin_tagged(a, "new", "tag"))->status, ONEFLIGHT_NOT_FOUND);
    cr_assert_eq(outcome(begin(b, "new"))->status, ONEFLIGHT_NOT_FOUND);
    cr_assert_eq(outcome(begin(b, "new"))->source, ONEFLIGHT_SOURCE_HIT);
    cr_assert(queries() == 1 && server_run(&redis, "PTTL {t}:v:new") <= 60000);
    put("new", "v1");
    cr_assert_eq(oneflight_redis_invalidate_tag(a, "tag"), ONEFLIGHT_OK);
    EVENTUALLY(stats_of(b).invalidations_received == 1);
    expect_get(b, "new", NULL, "v1");
}

/* The shared value has just expired, and has most of its hour of staleness left. */
static void share_an_expired_value(void)
{
    expect_get(join(), "key", "tag", "v1");
    cr_assert_gt(server_run(&redis, "PTTL {t}:v:key"), 3600000);
    server_run(&redis, "PEXPIRE {t}:v:key 3590000");
    put("key", "v2");
}

Test(lifetimes, a_new_process_has_the_fleets_stale_value_when_the_database_fails)
{
    options.stale_if_error = ONEFLIGHT_HOUR;
    share_an_expired_value();
    oneflight_redis *a = join(), *b = join();
    oneflight_fake_db_fail_next(db, 1, "down");
    oneflight_latch *latch = hold();
    struct get *holder = begin_holding(a, NULL, latch), *waiter = begin_waiting(b, NULL);
    oneflight_latch_open(latch);
    EXPECT_ANSWER(holder, "v1");
    EXPECT_ANSWER(waiter, "v1");
    cr_assert(outcome(holder)->source == ONEFLIGHT_SOURCE_STALE &&
              outcome(waiter)->source == ONEFLIGHT_SOURCE_STALE);
    cr_assert_str_eq(outcome(waiter)->error_message, "down");
    cr_assert(!holds(a, "key") && !holds(b, "key"));
    expect_get(b, "key", NULL, "v2");
}

Test(lifetimes, but_not_one_that_was_invalidated_during_the_load)
{
    options.stale_if_error = ONEFLIGHT_HOUR;
    share_an_expired_value();
    oneflight_redis *a = join();
    oneflight_fake_db_fail_next(db, 1, "down");
    oneflight_latch *latch = hold();
    struct get *holder = begin_holding(a, NULL, latch);
    cr_assert_eq(oneflight_redis_invalidate_tag(a, "tag"), ONEFLIGHT_OK);
    oneflight_latch_open(latch);
    cr_assert_eq(outcome(holder)->status, ONEFLIGHT_ELOAD);
}

Test(lifetimes, a_new_process_takes_a_stale_value_that_another_is_revalidating)
{
    options.stale_while_revalidate = ONEFLIGHT_HOUR;
    share_an_expired_value();
    begin_holding(join(), NULL, hold());
    oneflight_redis *b = join();
    expect_get(b, "key", NULL, "v1");
    cr_assert(!holds(b, "key") && queries() == 2);
}

Test(lifetimes, a_waiter_caches_a_value_that_lives_only_briefly)
{
    use_fake_clock();
    options.default_ttl = 30 * SECOND; /* less than outcomes are held for waiters */
    oneflight_redis *a = join(), *b = join();
    oneflight_latch *latch = hold();
    begin_holding(a, NULL, latch);
    struct get *waiter = begin_waiting(b, NULL);
    oneflight_latch_open(latch);
    EXPECT_ANSWER(waiter, "v1");
    cr_assert(holds(b, "key"));
}

Test(lifetimes, a_value_that_expires_on_its_way_still_serves_as_a_stale_one)
{
    use_fake_clock();
    options.stale_if_error = ONEFLIGHT_HOUR;
    options.load_timeout = ONEFLIGHT_HOUR;
    options.nonblocking_loader = true;
    oneflight_redis *a = join();
    expect_get(a, "key", NULL, "v1");
    advance(301 * SECOND);
    server_run(&redis, "CLIENT PAUSE 3600000 WRITE");
    struct get *slow = begin(a, "key");
    advance(301 * SECOND);
    server_run(&redis, "CLIENT UNPAUSE");
    EXPECT_ANSWER(slow, "v1");
    cr_assert_not(holds(a, "key"));
    expect_failure_to_give(a, "v1");
}

Test(lifetimes, so_does_one_that_has_expired_in_redis_when_its_waiter_comes)
{
    options.stale_if_error = ONEFLIGHT_HOUR;
    options.default_ttl = 1;
    oneflight_redis *a = join(), *b = join();
    oneflight_latch *latch = hold();
    struct get *holder = begin_holding(a, NULL, latch), *waiter = begin_waiting(b, NULL);
    redisReply *fields = server_reply(&redis, "HKEYS {t}:l:key");
    for (size_t i = 0; i < fields->elements; i++) {
        char *field = fields->element[i]->str;
        if (field[0] == 'w') { /* the wake-up goes astray, so it is the poll that finds out */
            server_run(&redis, "HDEL {t}:l:key %s", field);
            field[1] = 'x';
            server_run(&redis, "HSET {t}:l:key %s x", field);
        }
    }
    freeReplyObject(fields);
    oneflight_latch_open(latch);
    EXPECT_ANSWER(holder, "v1");
    EXPECT_ANSWER(waiter, "v1");
    cr_assert_eq(queries(), 1);
    expect_failure_to_give(b, "v1");
}

Test(lifetimes, an_added_tag_binds_every_process)
{
    options.loader = load_and_tell;
    added_tag = "added";
    oneflight_redis *a = join(), *b = join();
    expect_get(a, "key", "asked", "v1");
    expect_get(b, "key", NULL, "v1");
    invalidate_copies(b, "added");
    cr_assert_not(holds(b, "key"), "the copy has the tag by its name");
    expect_get(b, "key", NULL, "v1");
    cr_assert_eq(queries(), 1);

    const char *tags[] = {"added", "asked"};
    for (int i = 0; i < 2; i++) {
        oneflight_set(oneflight_redis_cache(b), "other", 5, "o", 1, 0);
        put("key", i ? "v3" : "v2");
        cr_assert_eq(oneflight_redis_invalidate_tag(a, tags[i]), ONEFLIGHT_OK);
        EVENTUALLY(stats_of(b).invalidations_received == i + 1U);
        cr_assert(!holds(b, "key") && holds(b, "other"));
        expect_get(a, "key", "asked", i ? "v3" : "v2");
        expect_get(b, "key", NULL, i ? "v3" : "v2");
    }
}

/* Not even the holder hears of it, since the state is changed behind its back. */
Test(lifetimes, a_tag_that_was_invalidated_before_it_was_added_voids_the_lease)
{
    options.loader = load_and_tell;
    added_tag = "added";
    oneflight_redis *a = join();
    oneflight_latch *latch = hold();
    struct get *holder = begin_holding(a, NULL, latch);
    server_run(&redis, "HSET {t}:state clock 9 floor 9");
    oneflight_latch_open(latch);
    EXPECT_ANSWER(holder, "v1");
    cr_assert(!holds(a, "key") && server_run(&redis, "EXISTS {t}:v:key") == 0);
}

Test(lifetimes, a_stale_limit_binds_every_process)
{
    use_fake_clock();
    options.loader = load_and_tell;
    options.stale_if_error = ONEFLIGHT_HOUR;
    stale_limit = 100 * SECOND;
    oneflight_redis *a = join(), *b = join();
    expect_get(a, "key", NULL, "v1");
    expect_get(b, "key", NULL, "v1");
    cr_assert_eq(queries(), 1);
    advance(301 * SECOND);
    expect_failure_to_give(b, "v1");
    advance(100 * SECOND);
    expect_failure_to_give(b, oneflight_strerror(ONEFLIGHT_ELOAD));
}

Test(lifetimes, a_value_that_is_kept_is_shared_anew_with_all_its_tags)
{
    use_fake_clock();
    options.loader = load_and_tell;
    options.stale_if_error = ONEFLIGHT_HOUR;
    added_tag = "added";
    oneflight_redis *a = join(), *b = join();
    expect_get(a, "key", "asked", "v1");
    expect_get(b, "key", NULL, "v1");
    advance(301 * SECOND);
    server_run(&redis, "DEL {t}:v:key");
    put("key", "v2");
    keep_previous = true;
    expect_get(b, "key", NULL, "v1");
    keep_previous = false;

    oneflight_redis *c = join();
    expect_get(c, "key", NULL, "v1");
    invalidate_copies(c, "added");
    cr_assert_not(holds(c, "key"));
    expect_get(c, "key", NULL, "v1");
    cr_assert_eq(oneflight_redis_invalidate_tag(c, "asked"), ONEFLIGHT_OK);
    expect_get(c, "key", NULL, "v2");
}
