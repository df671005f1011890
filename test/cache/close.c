/* A cache can be closed and freed while callers wait and loads are in flight. */
#include "support/rig.h"

TEST(close, waiting_callers_get_eclosed_and_held_results_stay_valid)
{
    FOR_EACH_WAY (way) {
        struct object late = {0};
        struct script stuck = {.held = true, .object = &late};
        struct call leader, joiners[WAYS], beaten_leader, beaten_joiner;
        struct script beaten = {.pending = true};
        set("held", "still here", 0);
        oneflight_result held = get("held");
        start(&leader, way, REQUEST("a", BY(&stuck)));
        for (enum way other = PLAIN; other < WAYS; other++)
            start(&joiners[other], other, REQUEST("a"));
        start(&beaten_leader, way, REQUEST("b", BY(&beaten)));
        start(&beaten_joiner, way, REQUEST("b"));
        AWAIT(stuck.calls && beaten.calls);
        invalidate("b");

        oneflight_close(cache);
        oneflight_close(cache);
        for (size_t i = 0; i < WAYS; i++)
            CHECK_STATUS(outcome(&joiners[i]), ONEFLIGHT_ECLOSED, JOINED);
        CHECK_STATUS(outcome(&beaten_leader), ONEFLIGHT_ECLOSED, LED);
        CHECK_STATUS(outcome(&beaten_joiner), ONEFLIGHT_ECLOSED, JOINED);
        if (way != PLAIN)
            AWAIT(leader.done);
        CHECK_EQ(oneflight_load_time_left(stuck.loads[0]), 0);
        CHECK_EQ(oneflight_in_flight_count(cache), 0);
        CHECK_EQ(stats().unfinished, 2);

        finish_load(&beaten, 0);
        latch_open(&stuck.latch);
        CHECK_STATUS(outcome(&leader), ONEFLIGHT_ECLOSED, LED);
        CHECK_VALUE(held, HIT, "still here");
        free_cache();
        CHECK_EQ(late.destroyed, 1);
    }
}

TEST(close, later_gets_peeks_and_writes_give_eclosed)
{
    const oneflight_request requests[] = {REQUEST("cached"), REQUEST("absent")};
    oneflight_result results[2];
    struct call call;
    open_cache();
    set("cached", "v", 0);
    CHECK_VALUE(get("cached"), HIT, "v");
    oneflight_close(cache);
    CHECK_EQ(oneflight_get_many(cache, requests, 2, results), ONEFLIGHT_ECLOSED);
    for (size_t i = 0; i < 2; i++) {
        const char *key = requests[i].key;
        CHECK_STATUS(results[i], ONEFLIGHT_ECLOSED, NONE);
        CHECK_STATUS(get(key), ONEFLIGHT_ECLOSED, NONE);
        CHECK_STATUS(peek(key), ONEFLIGHT_ECLOSED, NONE);
        start(&call, ASYNC, requests[i]);
        CHECK(!call.went_pending);
        CHECK_STATUS(outcome(&call), ONEFLIGHT_ECLOSED, NONE);
        CHECK_EQ(oneflight_set(cache, key, 6, "v", 1, 0), ONEFLIGHT_ECLOSED);
        CHECK_EQ(oneflight_set(cache, key, 6, "v", 1, ONEFLIGHT_NO_CACHE), ONEFLIGHT_ECLOSED);
        CHECK_EQ(oneflight_set_with(cache, &requests[i], "v", 1), ONEFLIGHT_ECLOSED);
        CHECK_EQ(oneflight_invalidate(cache, key, 6), ONEFLIGHT_ECLOSED);
    }
    CHECK_EQ(oneflight_invalidate_tag(cache, "tag"), ONEFLIGHT_ECLOSED);
    CHECK_EQ(oneflight_clear(cache), ONEFLIGHT_ECLOSED);
    CHECK_EQ(oneflight_resize(cache, 1, 0), ONEFLIGHT_ECLOSED);
    CHECK(oneflight_maintain(cache) > 0);
    CHECK_EQ(stats().hits, 1);
    CHECK_EQ(origin.calls, 0);
}

TEST(close, queued_loads_never_start)
{
    origin.held = true;
    options.max_loader_threads = 1;
    for (options.max_loads = 0; options.max_loads < 2; options.max_loads++) {
        struct call calls[4];
        open_cache();
        for (size_t i = 0; i < COUNT(calls); i++)
            start(&calls[i], ASYNC, REQUEST(numbered(i)));
        AWAIT(origin.calls == 1);
        oneflight_close(cache);
        latch_open(&origin.latch);
        for (size_t i = 0; i < COUNT(calls); i++)
            CHECK_STATUS(outcome(&calls[i]), ONEFLIGHT_ECLOSED, LED);
        free_cache();
        CHECK_EQ(origin.calls, 1);
    }
}

static atomic_bool freed;

static void free_and_tell(void)
{
    oneflight_free(cache);
    freed = true;
    CHECK_EQ(heap.live, 0);
}

TEST(close, free_waits_for_running_and_pending_loads_and_nothing_runs_after_it)
{
    for (int pending = 0; pending < 2; pending++) {
        struct object late = {0};
        struct script script = {.held = !pending, .pending = pending, .object = &late};
        struct call call;
        freed = false;
        options.manual_maintenance = false;
        open_cache();
        start(&call, ASYNC, REQUEST("a", BY(&script)));
        AWAIT(script.calls);
        struct rival freer;
        start_rival(&freer, free_and_tell);
        CHECK_STATUS(outcome(&call), ONEFLIGHT_ECLOSED, LED);
        CHECK(!let_rival_run(&freer) && !freed);
        latch_open(&script.latch);
        if (pending)
            finish_load(&script, 0);
        join_rival(&freer);
        cache = NULL;
        CHECK_EQ(late.destroyed, 1);
    }
}

static atomic_bool calling_back, called_back;

static void slow_callback(oneflight_result *result, void *context)
{
    (void)context;
    oneflight_release(result);
    calling_back = true;
    AWAIT(oneflight_invalidate(cache, "b", 1) == ONEFLIGHT_ECLOSED);
    AWAIT(test_thread_is_asleep());
    called_back = true;
}

TEST(close, free_waits_for_a_finish_call_that_is_still_running)
{
    const oneflight_request request = REQUEST("a");
    oneflight_result result;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    CHECK_EQ(oneflight_get_async(cache, &request, &result, slow_callback, NULL), ONEFLIGHT_PENDING);
    pthread_t thread = spawn(finish_first_load, NULL);
    AWAIT(calling_back);
    oneflight_free(cache);
    CHECK(called_back);
    join(thread);
    cache = NULL;
}

static void finish_the_load(void)
{
    AWAIT(origin.calls == 1 && test_thread_is_asleep());
    give_way_to_others();
    finish_load(&origin, 0);
}

/* Returns whether free began while the finish call was still running. */
static bool get_and_free_at_once(void)
{
    struct rival finisher;
    open_cache();
    start_rival(&finisher, finish_the_load);
    CHECK_VALUE(get("a"), LED, "v1");
    bool overlapped = !finisher.done;
    free_cache();
    join_rival(&finisher);
    return overlapped;
}

TEST(close, free_may_follow_a_get_at_once_while_its_load_winds_down)
{
    options.nonblocking_loader = origin.pending = true;
    use_one_processor();
    AWAIT(get_and_free_at_once());
}

static oneflight_status close_from_loader(oneflight_load *load, void *context)
{
    (void)context;
    oneflight_close(cache);
    return oneflight_load_set(load, "late", 4);
}

TEST(close, a_loader_may_close_its_cache)
{
    options.loader = close_from_loader;
    options.manual_maintenance = false;
    FOR_EACH_WAY (way) {
        struct call call;
        start(&call, way, REQUEST("a"));
        CHECK_STATUS(outcome(&call), ONEFLIGHT_ECLOSED, LED);
    }
}

static void get_until_closed(size_t thread)
{
    if (thread == 0) {
        AWAIT(stats().leads >= 20);
        oneflight_close(cache);
        return;
    }
    for (oneflight_status status = ONEFLIGHT_OK; status != ONEFLIGHT_ECLOSED;) {
        oneflight_result result = get_with(REQUEST("a", .timeout = thread % 2 ? FOREVER : SECOND));
        CHECK(result.status == ONEFLIGHT_OK || result.status == ONEFLIGHT_ECLOSED);
        oneflight_release(&result);
        status = oneflight_invalidate(cache, "a", 1);
        sched_yield();
    }
}

TEST(close, strands_no_get_that_races_it)
{
    options.max_loads = 2;
    for (int round = 0; round < 10; round++) {
        open_cache();
        run_threads(5, get_until_closed);
        settle();
        CHECK_EQ(oneflight_in_flight_count(cache), 0);
    }
}
