/* Calls that meet at an awkward moment, which the clock, the allocator or a callback arranges. */
#include "support/rig.h"

static struct rival rival;

/* ---- A peek during a store ---- */

static void peek_too_late(void)
{
    CHECK_ABSENT("a");
}

static void idle_and_peek(void)
{
    jump(100 * SECOND);
    start_rival(&rival, peek_too_late);
    let_rival_run(&rival);
}

TEST(overlaps, a_peek_may_find_a_value_idle_that_is_still_being_stored)
{
    options.idle_ttl = 16 * SECOND;
    open_cache();
    set_with(REQUEST("a", TAGS("t")), "old");
    jump(20 * SECOND);
    interrupt_at(DEALLOCATION, 0, idle_and_peek);
    set("a", "new", 0);
    check_interrupted();
    join_rival(&rival);
    advance(HOUR);
    CHECK_EQ(stats().entries, 0);
}

/* ---- A get at the deadline of a queued refresh ---- */

static struct latch has_read_the_clock, may_go_on;
static struct call late;

static void stall(void)
{
    latch_open(&has_read_the_clock);
    latch_wait(&may_go_on);
}

static void get_with_a_stall(void)
{
    interrupt_at(CLOCK_READING, 0, stall);
    start(&late, ASYNC, REQUEST("a"));
}

static void end_the_stall(void)
{
    latch_open(&may_go_on);
    let_rival_run(&rival);
}

/* The get reads the clock just before the refresh's deadline, and then stalls. It goes on at each
 * reading in turn of the finish that drops the refresh, and in the last round after that finish. */
TEST(overlaps, a_get_that_joins_a_queued_refresh_as_that_is_dropped_still_has_its_load)
{
    options.nonblocking_loader = true;
    options.max_loads = 1;
    bool overlapped = true;
    for (int reading = 0; overlapped; reading++) {
        struct script slow = {.pending = true, .status = ONEFLIGHT_NOT_FOUND};
        struct call blocker;
        has_read_the_clock = may_go_on = (struct latch){0};
        open_cache();
        start(&blocker, ASYNC, REQUEST("other", BY(&slow)));
        CHECK_OK(refresh(REQUEST("a")));
        jump(options.load_timeout - 1);
        start_rival(&rival, get_with_a_stall);
        latch_wait(&has_read_the_clock);
        jump(1);
        interrupt_at(CLOCK_READING, reading, end_the_stall);
        finish_load(&slow, 0);
        overlapped = end_interruption();
        CHECK(overlapped || reading > 0);
        latch_open(&may_go_on);
        join_rival(&rival);
        CHECK_STATUS(outcome(&blocker), ONEFLIGHT_ELOADTIMEOUT, LED);
        source_of(outcome(&late));
        CHECK_EQ(origin.calls, 1);
    }
}

/* ---- Freeing ---- */

static int inner_results_read;

static void read_and_release(void *result)
{
    CHECK_VALUE(*(oneflight_result *)result, HIT, "inner");
    inner_results_read++;
}

TEST(overlaps, free_destroys_objects_before_the_values_that_they_hold_results_of)
{
    oneflight_result inner[6];
    open_cache();
    for (size_t i = 0; i < COUNT(inner); i++) {
        set(numbered(i), "inner", 0);
        inner[i] = peek(numbered(i));
        const char *key = numbered(100 + i);
        CHECK_OK(oneflight_set_object(cache, key, strlen(key), &inner[i], 1, read_and_release, 0));
    }
    free_cache();
    CHECK_EQ(inner_results_read, COUNT(inner));
}

static void free_the_fixtures_cache(oneflight_result *result, void *context)
{
    (void)context;
    CHECK_STATUS(*result, ONEFLIGHT_ECANCELED, LED);
    finish_load(&origin, 1);
    oneflight_free(cache);
    cache = NULL;
}

TEST(overlaps, a_callback_may_free_another_cache_whose_get_has_the_same_token)
{
    oneflight_cancel *token = oneflight_cancel_new();
    const oneflight_request request = REQUEST("a", .cancel = token);
    oneflight_cache *first;
    oneflight_result result;
    struct call second;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    CHECK_OK(oneflight_new(&options, &first));
    CHECK_EQ(oneflight_get_async(first, &request, &result, free_the_fixtures_cache, NULL),
             ONEFLIGHT_PENDING);
    start(&second, ASYNC, request);
    oneflight_cancel_trigger(token);
    CHECK(!cache && second.done);
    oneflight_release(&second.result);
    finish_load(&origin, 0);
    oneflight_free(first);
    oneflight_cancel_free(token);
}
