/* max_loads, max_queued_loads and max_waiters bound what a flood of misses can cost. */
#include "support/rig.h"

TEST(floods, loads_beyond_max_loads_start_in_order_as_others_finish)
{
    static const char *const keys[] = {"a", "b", "c", "d", "e"};
    options.max_loads = 2;
    origin.pending = true;
    for (int nonblocking = 0; nonblocking < 2; nonblocking++) {
        options.nonblocking_loader = nonblocking;
        FOR_EACH_WAY (way) {
            struct call calls[COUNT(keys)];
            for (int i = 0; i < 5; i++) {
                start(&calls[i], way, REQUEST(keys[i]));
                AWAIT(origin.calls == (i < 2 ? i + 1 : 2));
            }
            CHECK_EQ(oneflight_in_flight_count(cache), 5);
            for (int i = 0; i < 5; i++) {
                AWAIT(origin.calls == (i < 3 ? i + 2 : 5));
                /* Gets that are still running on their own threads have no order among them. */
                if (way == ASYNC)
                    CHECK_TEXT(origin.keys[i], keys[i]);
                finish_load(&origin, i);
            }
            for (int i = 0; i < 5; i++)
                CHECK_STATUS(outcome(&calls[i]), ONEFLIGHT_OK, LED);
        }
    }
}

TEST(floods, a_full_queue_gives_ebusy_to_leaders_only)
{
    options.max_loads = options.max_queued_loads = 1;
    options.error_ttl = SECOND;
    options.nonblocking_loader = origin.pending = true;
    FOR_EACH_WAY (way) {
        struct call running, queued, joiner, refused;
        set("cached", "v", 0);
        start(&running, ASYNC, REQUEST("a"));
        start(&queued, ASYNC, REQUEST("b"));
        start(&refused, way, REQUEST("c"));
        CHECK(!refused.went_pending);
        CHECK_STATUS(outcome(&refused), ONEFLIGHT_EBUSY, NONE);
        CHECK(stats().rejected == 1 && stats().leads == 2 && stats().unfinished == 2);
        start(&joiner, way, REQUEST("b"));
        CHECK_VALUE(get("cached"), HIT, "v");
        finish_load(&origin, 0);
        start(&refused, way, REQUEST("c"));
        finish_load(&origin, 1);
        finish_load(&origin, 2);
        CHECK_VALUE(outcome(&running), LED, "v1");
        CHECK_VALUE(outcome(&queued), LED, "v2");
        CHECK_VALUE(outcome(&joiner), JOINED, "v2");
        CHECK_VALUE(outcome(&refused), LED, "v3");
    }
}

TEST(floods, a_beaten_or_overdue_load_keeps_its_place_until_it_finishes)
{
    struct call stuck, overdue, later;
    options.max_loads = options.max_queued_loads = 1;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    start(&stuck, ASYNC, REQUEST("a"));
    invalidate("a");
    start(&overdue, ASYNC, REQUEST("a"));
    advance(options.load_timeout);
    CHECK_STATUS(outcome(&stuck), ONEFLIGHT_ELOADTIMEOUT, LED);
    CHECK_STATUS(outcome(&overdue), ONEFLIGHT_ELOADTIMEOUT, LED);
    start(&later, ASYNC, REQUEST("b"));
    advance(10 * SECOND);
    CHECK_EQ(origin.calls, 1);
    finish_load(&origin, 0);
    CHECK_TEXT(origin.keys[1], "b");
    CHECK_EQ(oneflight_load_time_left(origin.loads[1]), 50 * SECOND);
    finish_load(&origin, 1);
    CHECK_VALUE(outcome(&later), LED, "v2");
}

TEST(floods, refreshes_yield_to_loads_that_someone_waits_for)
{
    struct call running, waiting, joiner;
    options.max_loads = 1;
    options.refresh_ahead = 0.5;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    set("idle", "old", 100);
    set("wanted", "old", 90);
    jump(89);
    start(&running, ASYNC, REQUEST("running"));
    CHECK_VALUE(get("idle"), HIT, "old");
    CHECK_VALUE(get("wanted"), HIT, "old");
    start(&waiting, ASYNC, REQUEST("waiting"));
    jump(1);
    /* Once a get waits for a refresh, that is a load like any other. */
    start(&joiner, ASYNC, REQUEST("wanted"));
    for (int i = 0; i < 4; i++)
        finish_load(&origin, i);
    CHECK_TEXT(origin.keys[3], "idle");
    CHECK_STATUS(outcome(&running), ONEFLIGHT_OK, LED);
    CHECK_STATUS(outcome(&waiting), ONEFLIGHT_OK, LED);
    CHECK_STATUS(outcome(&joiner), ONEFLIGHT_OK, JOINED);
}

TEST(floods, queued_refreshes_never_cause_ebusy)
{
    struct call running, waiting;
    options.max_loads = options.max_queued_loads = 1;
    options.refresh_ahead = 0.5;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    start(&running, ASYNC, REQUEST("running"));
    for (size_t i = 0; i < 3; i++) {
        set(numbered(i), "old", 10);
        jump(9);
        CHECK_VALUE(get(numbered(i)), HIT, "old");
    }
    start(&waiting, ASYNC, REQUEST("waiting"));
    CHECK_EQ(stats().rejected, 0);
    for (int i = 0; stats().unfinished; i++)
        finish_load(&origin, i);
    CHECK_VALUE(outcome(&running), LED, "v1");
    CHECK_VALUE(outcome(&waiting), LED, "v2");
}

TEST(floods, max_waiters_counts_the_joiners_that_are_waiting_now)
{
    options.max_waiters = 2;
    origin.pending = true;
    FOR_EACH_WAY (way) {
        struct call leader, brief, second, third;
        start(&leader, way, REQUEST("a"));
        start(&brief, way, REQUEST("a", .timeout = SECOND));
        start(&second, way, REQUEST("a"));
        start(&third, way, REQUEST("a"));
        CHECK(!third.went_pending);
        CHECK_STATUS(outcome(&third), ONEFLIGHT_EBUSY, NONE);
        advance(SECOND);
        CHECK_STATUS(outcome(&brief), ONEFLIGHT_ETIMEDOUT, JOINED);
        start(&third, way, REQUEST("a"));
        finish_load(&origin, 0);
        CHECK_VALUE(outcome(&leader), LED, "v1");
        CHECK_VALUE(outcome(&second), JOINED, "v1");
        CHECK_VALUE(outcome(&third), JOINED, "v1");
        CHECK(stats().rejected == 1 && stats().joins == 3);
    }
}

static atomic_int answered;

static void count_answer(oneflight_result *result, void *context)
{
    (void)context;
    CHECK_STATUS(*result, ONEFLIGHT_OK, LED);
    answered++;
}

TEST(floods, a_long_queue_of_instant_loads_drains_on_a_small_stack)
{
    enum { QUEUED = 5000 };
    options.max_loads = 1;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    for (size_t i = 0; i <= QUEUED; i++) {
        const oneflight_request request = REQUEST(numbered(i));
        oneflight_result result;
        CHECK_EQ(oneflight_get_async(cache, &request, &result, count_answer, NULL),
                 ONEFLIGHT_PENDING);
    }
    origin.pending = false;
    join(spawn(finish_first_load, NULL));
    CHECK_EQ(answered, QUEUED + 1);
}

enum { COLD_THREADS = 16 };
static atomic_int running_loads;

static oneflight_status count_running(oneflight_load *load, void *context)
{
    (void)context;
    CHECK_RANGE(++running_loads, 1, options.max_loads);
    AWAIT(stats().leads >= COLD_THREADS); /* The first loads last until every thread wants one. */
    sched_yield();
    running_loads--;
    return oneflight_load_set(load, "v", 1);
}

static void miss_many_keys(size_t thread)
{
    for (size_t i = 0; i < 50; i++)
        CHECK_VALUE(get_with(REQUEST(numbered(thread * 50 + i), .timeout = i % 2 ? 0 : SECOND)),
                    LED, "v");
}

TEST(floods, a_cold_start_on_many_threads_never_exceeds_max_loads)
{
    options.max_loads = 3;
    options.loader = count_running;
    open_cache();
    run_threads(COLD_THREADS, miss_many_keys);
    CHECK_EQ(stats().entries, COLD_THREADS * 50);
}
