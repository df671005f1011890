/* With stale_if_slow, a get that has waited long enough takes the old value. */
#include "support/rig.h"

#define SLOW (5 * SECOND)
#define WINDOW (30 * SECOND)

/* "a" is "old" and has just expired, and its loader will block. */
static void open_with_slow_origin(void)
{
    options.stale_if_slow = SLOW;
    options.stale_if_error = WINDOW;
    origin.held = true;
    open_cache();
    set_with(REQUEST("a", .ttl = SECOND, TAGS("t")), "old");
    jump(SECOND);
}

static void let_load_finish(void)
{
    latch_open(&origin.latch);
    settle();
}

TEST(slow_origin, each_get_takes_the_old_value_after_its_own_wait_and_the_one_load_goes_on)
{
    for (enum way way = PLAIN; way < WAYS; way++) {
        struct call leader, joiner;
        open_with_slow_origin();
        start(&leader, way, REQUEST("a"));
        advance(SLOW - 1);
        start(&joiner, way, REQUEST("a"));
        CHECK(!leader.done);
        advance(1);
        oneflight_result result = outcome(&leader);
        CHECK(result.error_code == 0 && result.expires_at == now() - SLOW);
        CHECK_VALUE(result, STALE, "old");
        advance(SLOW - 2);
        CHECK(!joiner.done);
        advance(1);
        CHECK_VALUE(outcome(&joiner), STALE, "old");
        let_load_finish();
        CHECK_VALUE(get("a"), HIT, "v1");
        oneflight_stats after = stats();
        CHECK(origin.calls == 1 && after.stale_hits == 2 && after.leads == 1 && after.joins == 1);
        CHECK(after.caller_timeouts == 0 && after.failed_gets == 0);
    }
}

TEST(slow_origin, a_load_that_is_just_quick_enough_answers_the_get)
{
    for (enum way way = PLAIN; way < WAYS; way++) {
        struct call call;
        open_with_slow_origin();
        start(&call, way, REQUEST("a"));
        advance(SLOW - 1);
        let_load_finish();
        CHECK_VALUE(outcome(&call), LED, "v1");
    }
}

TEST(slow_origin, a_leader_without_an_old_value_loads_on_its_own_thread)
{
    open_with_slow_origin();
    origin.held = false;
    origin.takes = 2 * SLOW;
    CHECK_VALUE(get("new"), LED, "v1");
    CHECK(pthread_equal(origin.threads[0], pthread_self()));
}

TEST(slow_origin, a_get_keeps_waiting_if_the_old_value_has_gone_or_left_its_window)
{
    enum { INVALIDATED, BY_TAG, EVICTED, TOO_OLD, LIMITED, CAUSES };
    options.max_entries = 1;
    for (int variant = 0; variant < CAUSES * WAYS; variant++) {
        int cause = variant / WAYS;
        struct held_load held;
        struct call call;
        open_with_slow_origin();
        if (cause == LIMITED) {
            oneflight_load_limit_stale(lead(&held, REQUEST("a", .ttl = 1)), SLOW);
            source_of(finish_with(&held, "limited"));
        }
        jump(cause == TOO_OLD ? WINDOW - SLOW : 1);
        start(&call, (enum way)(variant % WAYS), REQUEST("a"));
        if (cause == INVALIDATED)
            invalidate("a");
        if (cause == BY_TAG)
            invalidate_tag("t");
        if (cause == EVICTED)
            set("b", "v", 0);
        advance(SLOW);
        advance(SLOW);
        let_load_finish();
        CHECK_VALUE(outcome(&call), LED, "v1");
    }
}

TEST(slow_origin, a_get_that_keeps_waiting_still_has_its_timeout)
{
    for (enum way way = PLAIN; way < WAYS; way++) {
        struct call call;
        open_with_slow_origin();
        start(&call, way, REQUEST("a", .timeout = 2 * SLOW));
        invalidate("a");
        advance(SLOW);
        advance(SLOW);
        CHECK_STATUS(outcome(&call), ONEFLIGHT_ETIMEDOUT, LED);
        let_load_finish();
    }
}

TEST(slow_origin,
     whichever_of_it_and_the_timeout_came_first_is_counted_however_late_that_is_noticed)
{
    for (enum way way = PLAIN; way < WAYS; way++) {
        struct call hurried, patient;
        open_with_slow_origin();
        start(&hurried, way, REQUEST("a", .timeout = SLOW - 1));
        start(&patient, way, REQUEST("a", .timeout = SLOW + 1));
        advance(2 * SLOW);
        CHECK_VALUE(outcome(&hurried), STALE, "old");
        CHECK_VALUE(outcome(&patient), STALE, "old");
        CHECK_EQ(stats().caller_timeouts, 1);
        let_load_finish();
    }
}

TEST(slow_origin, it_covers_a_queued_load_and_a_batch_key_by_key)
{
    const oneflight_request requests[] = {REQUEST("a"), REQUEST("b"), REQUEST("fresh")};
    oneflight_result results[COUNT(requests)];
    options.max_loads = 1;
    use_real_time();
    options.stale_if_slow = MILLISECOND;
    options.stale_if_error = HOUR;
    origin.held = true;
    open_cache();
    set("a", "old a", 0);
    set("b", "old b", 0);
    CHECK_OK(oneflight_expire_all(cache));
    set("fresh", "v", 0);
    CHECK_OK(oneflight_get_many(cache, requests, COUNT(requests), results));
    CHECK_VALUE(results[0], STALE, "old a");
    CHECK_VALUE(results[1], STALE, "old b");
    CHECK_VALUE(results[2], HIT, "v");

    struct call async; /* this one takes the timer thread */
    start(&async, ASYNC, REQUEST("b"));
    CHECK_VALUE(outcome(&async), STALE, "old b");
    let_load_finish();
    CHECK(origin.calls == 2 && is_cached("a") && is_cached("b"));
}

TEST(slow_origin, an_event_loop_is_told_to_wake_for_it_and_gets_it_through_its_queue)
{
    oneflight_queue *queue = oneflight_queue_new();
    struct call call;
    options.nonblocking_loader = true;
    open_with_slow_origin();
    origin = (struct script){.pending = true};
    start(&call, ASYNC, REQUEST("a", .queue = queue));
    CHECK_RANGE(oneflight_maintain(cache), 0, SLOW);
    advance(SLOW);
    CHECK(!call.done);
    CHECK_EQ(oneflight_queue_run(queue), 1);
    CHECK_VALUE(outcome(&call), STALE, "old");
    finish_load(&origin, 0);
    oneflight_queue_free(queue);
}

TEST(slow_origin, is_refused_if_negative_or_without_stale_if_error)
{
    CHECK_OPTION_REFUSED(stale_if_slow, SECOND);
    options.stale_if_error = HOUR;
    CHECK_OPTION_REFUSED(stale_if_slow, -1);
}
