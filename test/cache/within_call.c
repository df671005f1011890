/* ONEFLIGHT_LOAD_WITHIN_CALL: nothing of the request is used once its get has returned. */
#include "support/rig.h"

#define WITHIN .flags = ONEFLIGHT_LOAD_WITHIN_CALL

static atomic_int inputs_held;

static bool hold_input(void *input)
{
    (void)input;
    inputs_held++;
    return true;
}

static void drop_input(void *input)
{
    (void)input;
    inputs_held--;
}

#define HELD_INPUT                                                                                 \
    .input = "in", .input_size = 2, .input_retain = hold_input, .input_release = drop_input

static void never_called(oneflight_result *result, void *context)
{
    (void)context;
    CHECK(!result);
}

TEST(within_call, is_only_for_a_blocking_get_that_cannot_leave)
{
    oneflight_cancel *token = oneflight_cancel_new();
    const oneflight_request request = REQUEST("a", WITHIN);
    oneflight_result result;
    open_cache();
    set("a", "v", 0);
    CHECK_VALUE(get_with(request), HIT, "v");
    CHECK_STATUS(get_with(REQUEST("a", WITHIN, .timeout = HOUR)), ONEFLIGHT_EINVAL, NONE);
    CHECK_STATUS(get_with(REQUEST("a", WITHIN, .cancel = token)), ONEFLIGHT_EINVAL, NONE);
    CHECK_EINVAL(oneflight_get_async(cache, &request, &result, never_called, NULL));
    CHECK_EINVAL(refresh(request));
    oneflight_cancel_free(token);
}

TEST(within_call, the_refresh_of_a_hit_runs_in_the_call_while_other_gets_go_on_hitting)
{
    options.refresh_ahead = 0.5;
    for (int kind = 0; kind < 4; kind++) {
        struct script script = {.held = true, .status = kind & 1 ? ONEFLIGHT_ELOAD : ONEFLIGHT_OK};
        struct call call;
        open_cache();
        set("a", "old", 10);
        jump(9);
        start(&call, kind & 2 ? BATCHED : PLAIN, REQUEST("a", WITHIN, BY(&script), HELD_INPUT));
        AWAIT(script.calls == 1);
        CHECK(pthread_equal(script.threads[0], call.thread));
        CHECK_VALUE(get_with(REQUEST("a", WITHIN)), HIT, "old");
        CHECK(!call.done);
        latch_open(&script.latch);
        CHECK_VALUE(outcome(&call), HIT, "old");
        CHECK(inputs_held == 0 && stats().unfinished == 0 && stats().failed_gets == 0);
        CHECK_CACHED("a", kind & 1 ? "old" : "v1");
    }
}

TEST(within_call, a_hit_does_not_wait_in_line_for_its_refresh)
{
    struct held_load other;
    options.refresh_ahead = 0.5;
    options.max_loads = 1;
    open_cache();
    set("a", "old", MINUTE);
    jump(MINUTE / 2);
    lead(&other, REQUEST("other"));
    CHECK_VALUE(get_with(REQUEST("a", WITHIN)), HIT, "old");
    source_of(finish_with(&other, "v"));
    CHECK(origin.calls == 0 && stats().unfinished == 0);
    jump(2 * SECOND);
    CHECK_VALUE(get_with(REQUEST("a", WITHIN)), HIT, "old");
    CHECK_CACHED("a", "v1");
}

TEST(within_call, a_leader_whose_loader_runs_elsewhere_outstays_its_timeout_and_close)
{
    options.max_loads = 1;
    options.stale_if_error = HOUR;
    options.stale_if_slow = MILLISECOND;
    for (int kind = 0; kind < 4; kind++) {
        struct script script = {.held = true};
        struct held_load other;
        struct call call, joiner;
        open_cache();
        lead(&other, REQUEST("other"));
        start(&call, kind & 2 ? BATCHED : PLAIN, REQUEST("a", WITHIN, BY(&script), HELD_INPUT));
        start(&joiner, PLAIN, REQUEST("a"));
        source_of(finish_with(&other, "v"));
        AWAIT(script.calls == 1);
        if (kind & 1)
            oneflight_close(cache);
        advance(options.load_timeout);
        oneflight_status expected = kind & 1 ? ONEFLIGHT_ECLOSED : ONEFLIGHT_ELOADTIMEOUT;
        CHECK_STATUS(outcome(&joiner), expected, JOINED);
        AWAIT(others_are_asleep());
        CHECK(!call.done);
        latch_open(&script.latch);
        CHECK_STATUS(outcome(&call), expected, LED);
        CHECK_EQ(inputs_held, 0);
    }
}

TEST(within_call, a_leader_runs_its_loader_to_the_end_despite_stale_if_slow)
{
    options.stale_if_error = HOUR;
    options.stale_if_slow = MILLISECOND;
    origin.takes = SECOND;
    open_cache();
    set("a", "old", 1);
    jump(1);
    CHECK_VALUE(get_with(REQUEST("a", WITHIN)), LED, "v1");
    CHECK(pthread_equal(origin.threads[0], pthread_self()));
}

TEST(within_call, request_for_gives_the_default_request_with_a_key)
{
    oneflight_request expected = ONEFLIGHT_REQUEST_INIT;
    expected.key = "key";
    expected.key_size = 3;
    oneflight_request made = oneflight_request_for(expected.key, 3);
    CHECK(memcmp(&made, &expected, sizeof made) == 0);
}
