/* Writing through, and invalidating many keys at once. */
#include "fleet.h"

#include <pthread.h>
#include <stdlib.h>

FLEET_SUITE(writes);

static oneflight_request request = ONEFLIGHT_REQUEST_INIT;

static oneflight_status set(oneflight_redis *tier, const char *value)
{
    oneflight_request own = request;
    own.key = "key";
    own.key_size = 3;
    return oneflight_redis_set(tier, &own, value, strlen(value));
}

Test(writes, a_value_reaches_every_process_without_a_query)
{
    oneflight_redis *a = join(), *b = join();
    expect_get(a, "key", NULL, "v1");
    expect_get(b, "key", NULL, "v1");
    request.ttl = ONEFLIGHT_MINUTE;
    request.tags = (const char *[]){"tag"};
    request.tag_count = 1;
    cr_assert_eq(set(a, "written"), ONEFLIGHT_OK);
    expect_get(a, "key", NULL, "written");
    EVENTUALLY(stats_of(b).invalidations_received == 1);
    expect_get(b, "key", NULL, "written");
    cr_assert_eq(queries(), 1);
    long long left = server_run(&redis, "PTTL {t}:v:key");
    cr_assert(left > 30000 && left <= 60000);

    cr_assert_eq(oneflight_redis_invalidate_tag(a, "tag"), ONEFLIGHT_OK);
    expect_get(a, "key", NULL, "v1");
}

Test(writes, it_beats_a_load_and_answers_its_waiters)
{
    oneflight_redis *a = join(), *b = join(), *writer = join();
    oneflight_latch *latch = hold();
    struct get *holder = begin_holding(a, NULL, latch), *waiter = begin_waiting(b, NULL);
    cr_assert_eq(set(writer, "written"), ONEFLIGHT_OK);
    EXPECT_ANSWER(waiter, "written");
    oneflight_latch_open(latch);
    EXPECT_ANSWER(holder, "v1");
    expect_get(a, "key", NULL, "written");
    cr_assert_eq(queries(), 1);
}

Test(writes, what_cannot_be_stored_still_invalidates)
{
    shared.max_value_size = 4;
    oneflight_redis *a = join(), *b = join();
    for (int way = 0; way < 4; way++) {
        expect_get(b, "key", NULL, "v1");
        request.ttl = way == 0 ? ONEFLIGHT_NO_CACHE : 0;
        server_run(&redis, "CONFIG SET maxmemory %d min-replicas-to-write %d", way == 2, way == 3);
        cr_assert_eq(set(a, way == 1 ? "too large" : "v2"),
                     way < 2 ? ONEFLIGHT_OK : ONEFLIGHT_EUNAVAILABLE);
        server_run(&redis, "CONFIG SET maxmemory 0 min-replicas-to-write 0");
        EVENTUALLY(stats_of(b).invalidations_received == way + 1U && stats_of(a).connected);
        cr_assert(!holds(b, "key") && server_run(&redis, "EXISTS {t}:v:key {t}:l:key") == 0);
    }
}

Test(writes, a_condition_or_a_bad_name_changes_nothing)
{
    oneflight_redis *a = join();
    expect_get(a, "key", NULL, "v1");
    request.flags = ONEFLIGHT_IF_ABSENT;
    cr_assert_eq(set(a, "v2"), ONEFLIGHT_EINVAL);
    request.flags = 0;
    request.tag_count = 1;
    cr_assert_eq(set(a, "v2"), ONEFLIGHT_EINVAL);
    oneflight_key_part keys[] = {{"key", 3}, {NULL, 1}};
    cr_assert_eq(oneflight_redis_invalidate_many(a, keys, 2), ONEFLIGHT_EINVAL);
    cr_assert(holds(a, "key") && server_run(&redis, "EXISTS {t}:v:key") == 1);
}

static void *keep_writing(void *tier)
{
    for (int i = 0; i < 100; i++) {
        char value[48];
        snprintf(value, sizeof value, "%p %d", tier, i);
        if (set(tier, value) != ONEFLIGHT_OK)
            return NULL;
    }
    return tier;
}

/* Redis cannot tell in which order the database saw them. */
Test(writes, sets_by_different_writers_within_a_second_leave_the_key_invalidated)
{
    oneflight_redis *a = join(), *b = join();
    cr_assert(set(a, "first") == ONEFLIGHT_OK && set(a, "second") == ONEFLIGHT_OK);
    cr_assert_eq(server_run(&redis, "EXISTS {t}:v:key"), 1);
    server_run(&redis, "PEXPIRE {t}:s:key 60000"); /* a long second, for a slow machine */
    cr_assert_eq(set(b, "late"), ONEFLIGHT_OK);
    server_run(&redis, "PEXPIRE {t}:s:key 60000");
    cr_assert_eq(set(b, "later"), ONEFLIGHT_OK);
    expect_get(b, "key", NULL, "v1");
    server_run(&redis, "DEL {t}:s:key");
    cr_assert_eq(set(b, "alone"), ONEFLIGHT_OK);
    expect_get(b, "key", NULL, "alone");
}

Test(writes, so_does_a_set_whose_value_is_not_stored)
{
    shared.max_value_size = 4;
    oneflight_redis *a = join(), *b = join();
    cr_assert_eq(set(a, "too large"), ONEFLIGHT_OK);
    server_run(&redis, "PEXPIRE {t}:s:key 60000");
    cr_assert_eq(set(b, "late"), ONEFLIGHT_OK);
    expect_get(b, "key", NULL, "v1");
}

/* It counts toward the two queries that a key may have at once. */
Test(writes, an_overtaken_load_is_remembered_through_any_number_of_sets)
{
    oneflight_redis *a = join(), *writer = join();
    oneflight_latch *latch = hold();
    struct get *holder = begin_holding(a, NULL, latch);
    cr_assert(set(writer, "first") == ONEFLIGHT_OK && set(writer, "second") == ONEFLIGHT_OK);
    cr_assert_eq(server_run(&redis, "HEXISTS {t}:l:key prior"), 1);
    oneflight_latch_open(latch);
    EXPECT_ANSWER(holder, "v1");
    cr_assert_eq(server_run(&redis, "EXISTS {t}:l:key"), 0);
}

Test(writes, a_set_without_tags_keeps_those_of_the_old_value)
{
    oneflight_redis *a = join();
    expect_get(a, "key", "tag", "v1");
    cr_assert_eq(set(a, "written"), ONEFLIGHT_OK);
    expect_get(a, "key", NULL, "written");
    cr_assert_eq(oneflight_redis_invalidate_tag(a, "tag"), ONEFLIGHT_OK);
    expect_get(a, "key", NULL, "v1");
}

Test(writes, writers_that_race_and_cannot_load_leave_the_fleet_with_one_value)
{
    oneflight_redis *reader = join();
    options.loader = NULL;
    options.batch_loader = NULL;
    oneflight_redis *tiers[] = {join(), join()};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, keep_writing, tiers[i]), 0);
    for (int i = 0; i < 2; i++) {
        void *succeeded;
        pthread_join(threads[i], &succeeded);
        cr_assert_not_null(succeeded);
    }
    const char *last = answer(begin(reader, "key"));
    cr_assert_not_null(strstr(last, " 99"));
    EVENTUALLY(stats_of(reader).invalidations_received == 200);
    expect_get(reader, "key", NULL, last);
}

enum { MANY = 10000 };

static void *invalidate_many(void *tier)
{
    static char texts[MANY][8];
    static oneflight_key_part keys[MANY];
    for (int i = 0; i < MANY; i++)
        keys[i] = (oneflight_key_part){texts[i], snprintf(texts[i], sizeof texts[i], "%d", i)};
    return oneflight_redis_invalidate_many(tier, keys, MANY) == ONEFLIGHT_OK ? tier : NULL;
}

/* The most bytes that Redis has read from one client and not yet acted on. */
static long long largest_backlog(void)
{
    long long largest = 0;
    redisReply *clients = server_reply(&redis, "CLIENT LIST");
    for (const char *field = clients->str; (field = strstr(field, " qbuf=")); field++) {
        long long bytes = strtoll(field + strlen(" qbuf="), NULL, 10);
        largest = bytes > largest ? bytes : largest;
    }
    freeReplyObject(clients);
    return largest;
}

/* All are on their way while Redis has yet to answer one, which is what one round trip means. */
Test(writes, ten_thousand_keys_take_one_round_trip)
{
    oneflight_redis *a = join(), *b = join();
    put("9999", "v1");
    expect_get(a, "9999", NULL, "v1");
    expect_get(b, "9999", NULL, "v1");
    expect_get(b, "key", NULL, "v1");
    server_run(&redis, "CONFIG RESETSTAT");
    server_run(&redis, "CLIENT PAUSE 3600000 WRITE");
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, invalidate_many, a), 0);
    EVENTUALLY(largest_backlog() >
               MANY * (long long)strlen("$9\r\n{t}:v:999\r\n$9\r\n{t}:l:999\r\n"));
    server_run(&redis, "CLIENT UNPAUSE");
    void *succeeded;
    pthread_join(thread, &succeeded);
    cr_assert(succeeded && !holds(a, "9999") && stats_of(a).invalidations_sent == MANY);
    cr_assert_lt(server_figure(&redis, "INFO commandstats", "cmdstat_evalsha:calls="), 100);

    EVENTUALLY(stats_of(b).invalidations_received == MANY);
    cr_assert(!holds(b, "9999") && holds(b, "key"));
    cr_assert_eq(server_run(&redis, "EXISTS {t}:v:9999"), 0);
}
