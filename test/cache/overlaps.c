/* Calls that meet at an awkward moment, which the clock, the allocator or a callback arranges. */
#include "support/traffic.h"

static _Thread_local void (*interruption)(void);
static _Thread_local int chances_to_skip;
static atomic_bool other_done;
static pthread_t other;

static void perhaps_interrupt(void)
{
    void (*run)(void) = interruption;
    if (run && chances_to_skip-- == 0) {
        interruption = NULL;
        run();
    }
}

/* The caller may hold a lock that the other thread needs, so it waits only so long. */
static void let_the_other_run(void)
{
    for (int i = 0; i < 200 && !other_done; i++)
        nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

/* ---- A peek during a store ---- */

static oneflight_allocator counting;

static void deallocate_and_interrupt(void *block, size_t size, void *context)
{
    counting.deallocate(block, size, context);
    perhaps_interrupt();
}

static void *peek_too_late(void *unused)
{
    CHECK_ABSENT("a");
    other_done = true;
    return unused;
}

static void idle_and_peek(void)
{
    jump(100 * SECOND);
    other = spawn(peek_too_late, NULL);
    let_the_other_run();
}

TEST(overlaps, a_peek_may_find_a_value_idle_that_is_still_being_stored)
{
    counting = *options.allocator;
    oneflight_allocator interrupting = counting;
    interrupting.deallocate = deallocate_and_interrupt;
    options.allocator = &interrupting;
    options.idle_ttl = 16 * SECOND;
    open_cache();
    set_with(REQUEST("a", TAGS("t")), "old");
    jump(20 * SECOND);
    interruption = idle_and_peek;
    set("a", "new", 0);
    CHECK(!interruption);
    join(other);
    advance(HOUR);
    CHECK_EQ(stats().entries, 0);
}

/* ---- A get at the deadline of a queued refresh ---- */

static int64_t (*fake_clock)(void *context);
static struct latch has_read_the_clock, may_go_on;
static struct call late;

static int64_t read_clock_and_interrupt(void *context)
{
    int64_t time = fake_clock(context);
    perhaps_interrupt();
    return time;
}

static void stall(void)
{
    latch_open(&has_read_the_clock);
    latch_wait(&may_go_on);
}

static void *get_with_a_stall(void *unused)
{
    interruption = stall;
    start(&late, ASYNC, REQUEST("a"));
    other_done = true;
    return unused;
}

static void end_the_stall(void)
{
    latch_open(&may_go_on);
    let_the_other_run();
}

TEST(overlaps, a_get_that_joins_a_queued_refresh_as_that_is_dropped_still_has_its_load)
{
    fake_clock = options.clock;
    options.clock = read_clock_and_interrupt;
    options.nonblocking_loader = true;
    options.max_loads = 1;
    for (int reading = 0; reading < 5; reading++) {
        const oneflight_request refresh = REQUEST("a");
        struct script slow = {.pending = true, .status = ONEFLIGHT_NOT_FOUND};
        struct call blocker;
        has_read_the_clock.open = may_go_on.open = false;
        other_done = false;
        open_cache();
        start(&blocker, ASYNC, REQUEST("other", BY(&slow)));
        CHECK_OK(oneflight_refresh(cache, &refresh));
        jump(options.load_timeout - 1);
        other = spawn(get_with_a_stall, NULL);
        latch_wait(&has_read_the_clock);
        jump(1);
        interruption = end_the_stall;
        chances_to_skip = reading;
        finish_load(&slow, 0);
        interruption = NULL;
        latch_open(&may_go_on);
        join(other);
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
