/* An invalidation reaches Redis and every process, and beats the loads in flight. */
#include "fleet.h"

#include <pthread.h>

FLEET_SUITE(invalidation);

enum kind { BY_KEY, BY_TAG, ALL, KINDS };

static oneflight_status invalidate(oneflight_redis *tier, enum kind kind)
{
    if (kind == BY_KEY)
        return oneflight_redis_invalidate(tier, "key", 3);
    return kind == BY_TAG ? oneflight_redis_invalidate_tag(tier, "tag")
                          : oneflight_redis_clear(tier);
}

static const char *const versions[] = {"v1", "v2", "v3", "v4"};

Test(invalidation, reaches_redis_and_every_process)
{
    oneflight_redis *a = join(), *b = join();
    put("other", "o");
    EXPECT_ANSWER(begin_tagged(b, "other", "unrelated"), "o");
    EXPECT_ANSWER(begin_tagged(a, "key", "tag"), "v1");
    EXPECT_ANSWER(begin_tagged(b, "key", "tag"), "v1");
    for (enum kind kind = 0; kind < KINDS; kind++) {
        put("key", versions[kind + 1]);
        cr_assert_eq(invalidate(a, kind), ONEFLIGHT_OK);
        EXPECT_ANSWER(begin_tagged(a, "key", "tag"), versions[kind + 1]);
        EVENTUALLY(stats_of(b).invalidations_received == kind + 1);
        EXPECT_ANSWER(begin_tagged(b, "key", "tag"), versions[kind + 1]);
        cr_assert(holds(a, "key"), "a's own message must not come back to it");
        cr_assert_eq(holds(b, "other"), kind != ALL);
        EXPECT_ANSWER(begin_tagged(a, "other", "unrelated"), "o");
        cr_assert_eq(oneflight_fake_db_queries_for(db, "other", 5), kind == ALL ? 2 : 1);
    }
    cr_assert_eq(oneflight_fake_db_queries_for(db, "key", 3), 4);
    cr_assert_eq(stats_of(a).invalidations_sent, 3);
    cr_assert_eq(stats_of(a).invalidations_received, 0);
}

Test(invalidation, revokes_a_lease_in_flight)
{
    oneflight_redis *a = join(), *b = join(), *c = join();
    for (enum kind kind = 0; kind < KINDS; kind++) {
        oneflight_latch *latch = hold();
        struct get *holder = begin_holding(a, "tag", latch), *waiter = begin_waiting(b, "tag");
        put("key", versions[kind + 1]);
        cr_assert_eq(invalidate(c, kind), ONEFLIGHT_OK);
        EXPECT_ANSWER(waiter, versions[kind + 1]);
        EVENTUALLY(stats_of(a).invalidations_received == 2 * kind + 1);
        oneflight_latch_open(latch);
        EXPECT_ANSWER(holder, versions[kind]);
        EXPECT_ANSWER(begin_tagged(a, "key", "tag"), versions[kind + 1]);

        cr_assert_eq(invalidate(c, ALL), ONEFLIGHT_OK);
        EVENTUALLY(stats_of(a).invalidations_received == 2 * kind + 2);
        EVENTUALLY(stats_of(b).invalidations_received == 2 * kind + 2);
    }
}

/* These are the traces that the three kinds of invalidation leave, without their messages. */
Test(invalidation, redis_refuses_an_overtaken_holder_that_has_not_heard)
{
    const char *traces[] = {"HDEL {t}:l:key epoch", "HSET {t}:state clock 9 floor 9",
                            "DEL {t}:state"};
    oneflight_redis *a = join();
    for (enum kind kind = 0; kind < KINDS; kind++) {
        oneflight_latch *latch = hold();
        struct get *holder = begin_holding(a, "tag", latch);
        server_run(&redis, traces[kind]);
        oneflight_latch_open(latch);
        EXPECT_ANSWER(holder, "v1");
        cr_assert_not(holds(a, "key"));
        cr_assert_eq(server_run(&redis, "EXISTS {t}:v:key {t}:l:key"), 0);
    }
}

/* Two loads are overtaken and still running. The gets that come then are answered by the third. */
Test(invalidation, a_key_that_is_written_often_has_two_queries_at_most_and_starves_nobody)
{
    for (enum kind kind = 0; kind < KINDS; kind++) {
        oneflight_redis *writer = join();
        oneflight_latch *latches[] = {hold(), hold(), hold()};
        put("key", "v1");
        for (int i = 0; i < 2; i++) {
            begin_holding(join(), "tag", latches[i]);
            cr_assert_eq(invalidate(writer, kind), ONEFLIGHT_OK);
        }
        put("key", "v2");
        struct get *gets[] = {begin_waiting(join(), "tag"), begin_waiting(join(), "tag")};
        cr_assert_eq(queries(), 3 * kind + 2);
        oneflight_latch_open(latches[0]);
        cr_assert(oneflight_latch_wait(latches[2], 1, PATIENCE));
        EVENTUALLY(server_run(&redis, "HLEN {t}:l:key") == 8); /* two leases and one waiter */
        put("key", "v3");
        cr_assert_eq(invalidate(writer, kind), ONEFLIGHT_OK);
        oneflight_latch_open(latches[2]);
        for (int i = 0; i < 2; i++)
            EXPECT_ANSWER(gets[i], "v2");
        oneflight_latch_open(latches[1]);
        EVENTUALLY(server_run(&redis, "EXISTS {t}:l:key {t}:v:key") == 0);
        cr_assert_eq(queries(), 3 * kind + 3);
    }
}

Test(invalidation, does_not_make_the_waiters_load_in_turn)
{
    oneflight_redis *a = join(), *others[6];
    struct get *waiters[6];
    begin_holding(a, NULL, hold());
    for (int i = 0; i < 6; i++)
        waiters[i] = begin_waiting(others[i] = join(), NULL);
    for (int i = 0; i < 6; i++)
        oneflight_redis_forget_copies(others[i]);
    put("key", "v2");
    cr_assert_eq(invalidate(a, BY_KEY), ONEFLIGHT_OK);
    for (int i = 0; i < 6; i++)
        EXPECT_ANSWER(waiters[i], "v2");
    cr_assert_eq(queries(), 2);
}

/* Holders of release 0.2 lose their leases without an outcome. */
Test(invalidation, a_waiter_does_not_starve_while_lease_after_lease_is_revoked)
{
    oneflight_redis *a = join(), *b = join();
    begin_holding(a, NULL, hold());
    struct get *waiter = begin_waiting(b, NULL);
    redisReply *fields = server_reply(&redis, "HKEYS {t}:l:key");
    const char *field = "";
    for (size_t i = 0; i < fields->elements; i++)
        if (fields->element[i]->str[0] == 'w')
            field = fields->element[i]->str;
    for (int successor = 1; successor <= 4; successor++) {
        cr_assert_eq(stats_of(b).fallbacks, 0);
        char token[33];
        snprintf(token, sizeof token, "%032d", successor);
        server_run(&redis, "HSET {t}:l:key token %s", token);
        server_run(&redis, "HDEL {t}:l:key %s", field);
        server_run(&redis, "PUBLISH {t}:0:%b %s", field + 1, (size_t)32, field + 33);
        EVENTUALLY(waiter->done || server_run(&redis, "HEXISTS {t}:l:key %s", field));
    }
    freeReplyObject(fields);
    EXPECT_ANSWER(waiter, "v1");
    cr_assert_eq(stats_of(b).fallbacks, 1);
}

Test(invalidation, a_load_beaten_by_a_local_write_is_not_published)
{
    oneflight_redis *a = join();
    oneflight_latch *latch = hold();
    struct get *holder = begin_holding(a, NULL, latch);
    put("key", "v2");
    oneflight_set(oneflight_redis_cache(a), "key", 3, "v2", 2, 0);
    oneflight_latch_open(latch);
    EXPECT_ANSWER(holder, "v1");
    EXPECT_ANSWER(begin(a, "key"), "v2");
    EXPECT_ANSWER(begin(join(), "key"), "v2");
}

Test(invalidation, a_get_after_a_local_write_does_not_wait_for_the_beaten_load)
{
    oneflight_redis *a = join();
    begin_holding(a, NULL, hold());
    put("key", "v2");
    oneflight_invalidate(oneflight_redis_cache(a), "key", 3);
    EXPECT_ANSWER(begin(a, "key"), "v2");
}

Test(invalidation, the_publishers_tag_reaches_a_copy_that_was_got_without_it)
{
    oneflight_redis *a = join(), *b = join();
    EXPECT_ANSWER(begin_tagged(a, "key", "tag"), "v1");
    EXPECT_ANSWER(begin(b, "key"), "v1");
    put("key", "v2");
    cr_assert_eq(invalidate(a, BY_TAG), ONEFLIGHT_OK);
    EVENTUALLY(!holds(b, "key"));
    EXPECT_ANSWER(begin(b, "key"), "v2");
}

Test(invalidation, the_getters_tag_voids_a_value_that_was_published_without_it)
{
    oneflight_redis *a = join(), *b = join();
    EXPECT_ANSWER(begin(a, "key"), "v1");
    EXPECT_ANSWER(begin_tagged(b, "key", "tag"), "v1");
    put("key", "v2");
    cr_assert_eq(invalidate(b, BY_TAG), ONEFLIGHT_OK);
    EXPECT_ANSWER(begin_tagged(b, "key", "tag"), "v2");
}

Test(invalidation, is_not_undone_when_redis_evicts_the_state)
{
    oneflight_redis *a = join();
    EXPECT_ANSWER(begin_tagged(a, "key", "tag"), "v1");
    put("key", "v2");
    cr_assert_eq(invalidate(a, BY_TAG), ONEFLIGHT_OK);
    server_run(&redis, "DEL {t}:state");
    EXPECT_ANSWER(begin_tagged(a, "key", "tag"), "v2");
}

Test(invalidation, is_not_undone_when_its_tag_is_forgotten)
{
    oneflight_redis *a = join();
    EXPECT_ANSWER(begin_tagged(a, "key", "tag"), "v1");
    put("key", "v2");
    cr_assert_eq(invalidate(a, BY_TAG), ONEFLIGHT_OK);
    long long fields = server_run(&redis, "HLEN {t}:state");
    server_run(&redis, "HSET {t}:state clock 65536");
    cr_assert_eq(oneflight_redis_invalidate_tag(a, "another"), ONEFLIGHT_OK);
    cr_assert_eq(oneflight_redis_invalidate_tag(a, "another"), ONEFLIGHT_OK);
    cr_assert_eq(server_run(&redis, "HLEN {t}:state"), fields);
    EXPECT_ANSWER(begin_tagged(a, "key", "tag"), "v2");
}

Test(invalidation, stays_within_its_prefix)
{
    oneflight_redis *a = join(), *witness = join();
    shared.prefix = "u";
    oneflight_redis *b = join();
    EXPECT_ANSWER(begin(b, "key"), "v1");
    put("key", "v2");
    EXPECT_ANSWER(begin(a, "key"), "v2");
    cr_assert_eq(invalidate(a, ALL), ONEFLIGHT_OK);
    EVENTUALLY(stats_of(witness).invalidations_received == 1);
    cr_assert(holds(b, "key"));
    EXPECT_ANSWER(begin(join(), "key"), "v1");
}

Test(invalidation, a_message_that_makes_no_sense_empties_the_cache)
{
    oneflight_redis *a = join();
    EXPECT_ANSWER(begin(a, "key"), "v1");
    server_run(&redis, "PUBLISH {t}:0:all ?");
    EVENTUALLY(!holds(a, "key"));
}

static oneflight_redis *_Atomic reentered;
static atomic_int reentries;

static void call_back_in(const void *key, size_t key_size, const void *data, size_t size,
                         oneflight_removal why, void *context)
{
    (void)data, (void)size, (void)why, (void)context;
    if (key_size != 3 || memcmp(key, "key", 3) != 0)
        return;
    oneflight_result result;
    bool invalidated = oneflight_redis_invalidate(reentered, "other", 5) == ONEFLIGHT_OK;
    oneflight_get(oneflight_redis_cache(reentered), "other", 5, &result);
    reentries += invalidated && result.status == ONEFLIGHT_OK;
    oneflight_release(&result);
}

Test(invalidation, a_listener_may_invalidate_and_wait_for_a_load)
{
    oneflight_redis *a = join();
    options.on_remove = call_back_in;
    reentered = join();
    put("other", "o");
    EXPECT_ANSWER(begin(reentered, "key"), "v1");
    cr_assert_eq(invalidate(a, BY_KEY), ONEFLIGHT_OK);
    EVENTUALLY(reentries == 1);
}

enum { RACERS = 3, WRITES = 300 };
static atomic_long row;
static atomic_bool writing = true;

static oneflight_status load_row(oneflight_load *load, void *context)
{
    (void)context;
    long version = row;
    sched_yield();
    return oneflight_load_set(load, &version, sizeof version);
}

static long read_row(oneflight_redis *tier)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = "key";
    request.key_size = 3;
    request.tags = (const char *[]){"tag"};
    request.tag_count = 1;
    oneflight_result result;
    oneflight_get_with(oneflight_redis_cache(tier), &request, &result);
    long version = result.status == ONEFLIGHT_OK ? *(const long *)result.data : -1;
    oneflight_release(&result);
    return version;
}

static void *keep_reading(void *tier)
{
    while (writing) {
        read_row(tier);
        nap();
    }
    return NULL;
}

Test(invalidation, writers_read_their_writes_and_the_fleet_ends_up_with_the_last)
{
    options.loader = load_row;
    oneflight_redis *tiers[RACERS];
    pthread_t readers[RACERS];
    for (int i = 0; i < RACERS; i++)
        cr_assert_eq(pthread_create(&readers[i], NULL, keep_reading, tiers[i] = join()), 0);
    int stale = 0;
    for (int write = 1; write <= WRITES; write++) {
        oneflight_redis *writer = tiers[write / KINDS % RACERS];
        row = write;
        stale += invalidate(writer, write % KINDS) != ONEFLIGHT_OK || read_row(writer) != write;
    }
    writing = false;
    for (int i = 0; i < RACERS; i++)
        pthread_join(readers[i], NULL);
    cr_assert_eq(stale, 0);
    for (int i = 0; i < RACERS; i++) {
        uint64_t own = stats_of(tiers[i]).invalidations_sent;
        EVENTUALLY(stats_of(tiers[i]).invalidations_received == WRITES - own);
        cr_assert_eq(read_row(tiers[i]), WRITES);
    }
}
