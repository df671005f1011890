/* A refresh that has to wait for its turn takes no time from the gets that join it. */
#include "support/rig.h"

static struct script other;

/* "hot" has a second to live, and its refresh is queued behind the load of another key. */
static void queue_a_refresh(struct call *blocker)
{
    other = (struct script){.pending = true};
    options.nonblocking_loader = origin.pending = true;
    options.refresh_ahead = 0.5;
    options.max_loads = 1;
    open_cache();
    set("hot", "old", 10 * SECOND);
    jump(9 * SECOND);
    start(blocker, ASYNC, REQUEST("other", BY(&other)));
    CHECK_VALUE(get("hot"), HIT, "old");
    CHECK_EQ(origin.calls, 0);
}

static void end_blocker(struct call *blocker)
{
    finish_load(&other, 0);
    oneflight_result result = outcome(blocker);
    oneflight_release(&result);
}

TEST(queued_refresh, a_get_that_joins_one_has_a_whole_load_timeout)
{
    const oneflight_duration queued_for[] = {SECOND, 30 * SECOND, MINUTE - 1, MINUTE, HOUR};
    for (enum way way = PLAIN; way < WAYS; way++) {
        for (size_t i = 0; i < COUNT(queued_for); i++) {
            struct call blocker, call;
            queue_a_refresh(&blocker);
            advance(queued_for[i]);
            start(&call, way, REQUEST("hot"));
            advance(MINUTE / 2);
            end_blocker(&blocker);
            advance(MINUTE / 2 - 1);
            CHECK(!call.done);
            finish_load(&origin, 0);
            source_of(outcome(&call));
            CHECK_EQ(origin.calls, 1);
        }
    }
}

TEST(queued_refresh, one_that_started_late_does_not_pass_its_time_in_the_queue_on_to_a_get)
{
    struct call blocker, call;
    queue_a_refresh(&blocker);
    advance(59 * SECOND);
    end_blocker(&blocker);
    start(&call, ASYNC, REQUEST("hot"));
    advance(2 * SECOND);
    CHECK(!call.done);
    finish_load(&origin, 0);
    CHECK_VALUE(outcome(&call), JOINED, "v1");
}

TEST(queued_refresh, one_that_waits_for_a_loader_thread_passes_no_spent_time_on_either)
{
    struct call blocker, call;
    other.held = origin.pending = true;
    options.refresh_ahead = 0.5;
    options.max_loader_threads = 1;
    open_cache();
    set("hot", "old", 10 * SECOND);
    jump(9 * SECOND);
    start(&blocker, ASYNC, REQUEST("other", BY(&other)));
    AWAIT(other.calls == 1);
    CHECK_VALUE(get("hot"), HIT, "old");
    advance(59 * SECOND);
    start(&call, ASYNC, REQUEST("hot"));
    latch_open(&other.latch);
    source_of(outcome(&blocker));
    advance(2 * SECOND);
    CHECK(!call.done);
    finish_load(&origin, 0);
    source_of(outcome(&call));
}

TEST(queued_refresh, a_get_that_joins_one_still_times_out)
{
    struct call blocker, call;
    queue_a_refresh(&blocker);
    advance(59 * SECOND);
    start(&call, ASYNC, REQUEST("hot"));
    advance(MINUTE);
    CHECK_STATUS(outcome(&call), ONEFLIGHT_ELOADTIMEOUT, JOINED);
    end_blocker(&blocker);
    CHECK_EQ(origin.calls, 0);
}

TEST(queued_refresh, one_that_never_left_the_queue_is_not_remembered_as_a_failure)
{
    struct call blocker;
    options.error_ttl = 2 * HOUR;
    queue_a_refresh(&blocker);
    advance(HOUR);
    origin.pending = false;
    end_blocker(&blocker);
    source_of(get("hot"));
    CHECK_EQ(origin.calls, 1);
}

static struct latch has_read_the_clock, may_go_on;
static struct rival rival;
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
TEST(queued_refresh, a_get_that_joins_one_as_that_is_dropped_still_has_its_load)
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
