/* Each key has one load at a time, and all the callers of that load get its outcome. */
#include "support/rig.h"

#include <oneflight/testing.h>

TEST(coalescing, a_miss_leads_on_its_own_thread_and_the_next_get_hits)
{
    open_cache();
    CHECK_VALUE(get("a"), LED, "v1");
    CHECK_VALUE(get("a"), HIT, "v1");
    CHECK_VALUE(get_with(REQUEST("a")), HIT, "v1");
    CHECK_EQ(origin.calls, 1);
    CHECK(pthread_equal(origin.threads[0], pthread_self()));
}

TEST(coalescing, every_way_of_waiting_joins_every_way_of_leading)
{
    origin.held = true;
    FOR_EACH_WAY (way) {
        struct call leader, joiners[WAYS];
        start(&leader, way, REQUEST("a"));
        for (enum way other = PLAIN; other < WAYS; other++)
            start(&joiners[other], other, REQUEST("a"));
        CHECK_EQ(oneflight_in_flight_count(cache), 1);
        latch_open(&origin.latch);
        CHECK_VALUE(outcome(&leader), LED, "v1");
        for (size_t i = 0; i < WAYS; i++)
            CHECK_VALUE(outcome(&joiners[i]), JOINED, "v1");
        CHECK_EQ(oneflight_in_flight_count(cache), 0);
        CHECK_EQ(origin.calls, 1);
        if (way != ASYNC)
            CHECK_EQ(pthread_equal(origin.threads[0], leader.thread) != 0, way == PLAIN);
    }
}

static void ten_share_one_load_and_the_eleventh_leads(void)
{
    origin.held = true;
    FOR_EACH_WAY (way) {
        struct call calls[10];
        for (size_t i = 0; i < COUNT(calls); i++)
            start(&calls[i], way, REQUEST("a"));
        latch_open(&origin.latch);
        for (size_t i = 0; i < COUNT(calls); i++) {
            oneflight_result result = outcome(&calls[i]);
            bool failed = origin.status == ONEFLIGHT_ELOAD;
            CHECK_EQ(result.error_code, failed ? 42 : 0);
            CHECK_TEXT(result.error_message, failed ? "origin down" : "");
            if (origin.status == ONEFLIGHT_OK) {
                CHECK_TEXT(result.data, "v1");
                CHECK(result.expires_at <= now());
            }
            CHECK_STATUS(result, origin.status, i ? JOINED : LED);
        }
        CHECK_EQ(origin.calls, 1);
        CHECK_EQ(stats().entries, 0);
        CHECK_STATUS(get("a"), origin.status, LED);
        CHECK_EQ(origin.calls, 2);
    }
}

TEST(coalescing, ten_callers_share_a_failure_and_the_eleventh_loads_afresh)
{
    origin.status = ONEFLIGHT_ELOAD;
    ten_share_one_load_and_the_eleventh_leads();
}

TEST(coalescing, ten_callers_share_a_missing_row_and_the_eleventh_loads_afresh)
{
    origin.status = ONEFLIGHT_NOT_FOUND;
    ten_share_one_load_and_the_eleventh_leads();
}

TEST(coalescing, ten_callers_share_an_uncached_value_and_the_eleventh_loads_afresh)
{
    origin.ttl = ONEFLIGHT_NO_CACHE;
    ten_share_one_load_and_the_eleventh_leads();
}

TEST(coalescing, cache_nothing_coalesces_and_stores_nothing)
{
    options.cache_nothing = true;
    options.cleanup_interval = 0;
    options.error_ttl = options.not_found_ttl = SECOND;
    origin.ttl = FOREVER;
    for (origin.status = ONEFLIGHT_ELOAD; origin.status <= ONEFLIGHT_NOT_FOUND; origin.status++)
        ten_share_one_load_and_the_eleventh_leads();
    set("a", "written", FOREVER);
    CHECK_ABSENT("a");
}

TEST(coalescing, a_held_load_blocks_no_other_key)
{
    struct script slow = {.held = true};
    struct call held;
    open_cache();
    start(&held, PLAIN, REQUEST("slow", BY(&slow)));
    for (size_t i = 0; i < 1000; i++)
        CHECK_STATUS(get(numbered(i)), ONEFLIGHT_OK, LED);
    CHECK(!held.done);
    latch_open(&slow.latch);
    CHECK_VALUE(outcome(&held), LED, "v1");
}

TEST(coalescing, the_leader_chooses_the_loader_and_a_joiner_does_not)
{
    struct script mine = {.held = true, .value = "mine"}, theirs = {.value = "theirs"};
    struct call leader, joiner;
    open_cache();
    start(&leader, PLAIN, REQUEST("a", BY(&mine)));
    start(&joiner, PLAIN, REQUEST("a", BY(&theirs), .ttl = SECOND));
    latch_open(&mine.latch);
    CHECK_VALUE(outcome(&leader), LED, "mine");
    CHECK_VALUE(outcome(&joiner), JOINED, "mine");
    CHECK_EQ(expiry_of(get("a")), now() + options.default_ttl);
    CHECK_EQ(theirs.calls + origin.calls, 0);
}

TEST(coalescing, peek_neither_loads_nor_waits)
{
    struct call leader;
    origin.held = true;
    open_cache();
    CHECK_ABSENT("a");
    CHECK_EQ(origin.calls, 0);
    start(&leader, PLAIN, REQUEST("a"));
    CHECK_ABSENT("a");
    latch_open(&origin.latch);
    CHECK_VALUE(outcome(&leader), LED, "v1");
    CHECK_CACHED("a", "v1");
}

static struct latch stopped, go_on;

static void stop(void)
{
    latch_open(&stopped);
    latch_wait(&go_on);
}

/* The lock-free lookup reads the clock to judge an entry, which is where this thread stops. */
static void *get_with_a_stop(void *result)
{
    interrupt_at(CLOCK_READING, 0, stop);
    *(oneflight_result *)result = get("a");
    return NULL;
}

TEST(coalescing, a_miss_that_a_finished_load_overtakes_starts_no_second_load)
{
    struct call a;
    oneflight_result b;
    options.stale_if_error = SECOND; /* keeps the expired entry in the table during the load */
    origin.held = true;
    open_cache();
    set("a", "expired", 1);
    jump(1);
    start(&a, PLAIN, REQUEST("a"));
    pthread_t thread = spawn(get_with_a_stop, &b);
    latch_wait(&stopped);
    latch_open(&origin.latch);
    CHECK_VALUE(outcome(&a), LED, "v1");
    latch_open(&go_on);
    join(thread);
    CHECK_VALUE(b, HIT, "v1");
    CHECK_EQ(origin.calls, 1);
}

enum { RACED_KEYS = 2000 };

static void get_every_key(size_t thread)
{
    (void)thread;
    for (size_t i = 0; i < RACED_KEYS; i++) {
        if (i % 20 == 0)
            meet();
        expiry_of(get(numbered(i)));
    }
}

TEST(coalescing, threads_that_race_through_the_same_keys_load_each_once)
{
    open_cache();
    run_threads(4, get_every_key);
    CHECK_EQ(origin.calls, RACED_KEYS);
    CHECK_EQ(stats().leads, RACED_KEYS);
    CHECK_EQ(stats().hits + stats().joins, 3 * RACED_KEYS);
}

enum { HERD = 1000 };
static oneflight_latch *query_latch;

static void stampede(size_t thread)
{
    if (thread == HERD) {
        CHECK(oneflight_wait_for_gets(cache, HERD, ONEFLIGHT_MINUTE));
        oneflight_latch_open(query_latch);
        return;
    }
    oneflight_result result = get("hot");
    CHECK_VALUE(result, result.source == LED ? LED : JOINED, "row");
}

TEST(coalescing, a_thousand_threads_that_miss_one_key_cause_one_query)
{
    open_cache_on_db(oneflight_use_fake_db, 0);
    put_row("hot", "row");
    query_latch = oneflight_fake_db_hold(fake_db, NULL, 0, SIZE_MAX);
    CHECK(query_latch);
    run_threads(HERD + 1, stampede);
    CHECK_EQ(oneflight_fake_db_queries(fake_db), 1);
    CHECK_EQ(stats().joins, HERD - 1);
}
