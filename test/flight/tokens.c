/* A token ends the waits that carry it, and nothing else. */
#include "support/rig.h"

static oneflight_cancel *new_token(void)
{
    oneflight_cancel *token = oneflight_cancel_new();
    CHECK(token);
    return token;
}

TEST(tokens, a_cancelled_leader_returns_at_once_and_the_others_get_its_load)
{
    origin.held = true;
    FOR_EACH_WAY (way) {
        oneflight_cancel *token = new_token();
        struct call a, b, c;
        start(&a, way, REQUEST("a", .cancel = token));
        start(&b, way, REQUEST("a"));
        oneflight_cancel_trigger(token);
        CHECK_STATUS(outcome(&a), ONEFLIGHT_ECANCELED, LED);
        oneflight_cancel_free(token);
        start(&c, way, REQUEST("a"));
        latch_open(&origin.latch);
        CHECK_VALUE(outcome(&b), JOINED, "v1");
        CHECK_VALUE(outcome(&c), JOINED, "v1");
        CHECK_EQ(origin.calls, 1);
        CHECK_EQ(stats().caller_cancels, 1);
    }
}

TEST(tokens, a_load_that_every_caller_has_left_is_still_stored)
{
    oneflight_cancel *token = new_token();
    struct call calls[WAYS];
    origin.held = true;
    open_cache();
    for (enum way way = PLAIN; way < WAYS; way++)
        start(&calls[way], way, REQUEST("a", .cancel = token));
    oneflight_cancel_trigger(token);
    oneflight_cancel_trigger(token);
    for (size_t i = 0; i < WAYS; i++)
        CHECK_STATUS(outcome(&calls[i]), ONEFLIGHT_ECANCELED, i ? JOINED : LED);
    oneflight_cancel_free(token);
    latch_open(&origin.latch);
    settle();
    CHECK_CACHED("a", "v1");
    CHECK_EQ(stats().caller_cancels, WAYS);
}

TEST(tokens, a_fired_token_starts_no_load_and_does_not_stop_a_hit)
{
    oneflight_cancel *token = new_token();
    oneflight_cancel_trigger(token);
    FOR_EACH_WAY (way) {
        struct call call;
        start(&call, way, REQUEST("a", .cancel = token));
        CHECK(!call.went_pending);
        CHECK_STATUS(outcome(&call), ONEFLIGHT_ECANCELED, NONE);
        CHECK_EQ(stats().leads + stats().unfinished, 0);
        set("a", "cached", 0);
        start(&call, way, REQUEST("a", .cancel = token));
        CHECK_VALUE(outcome(&call), HIT, "cached");
    }
    oneflight_cancel_free(token);
}

TEST(tokens, a_deadline_that_passed_unnoticed_before_the_trigger_is_what_is_reported)
{
    origin.pending = true;
    FOR_EACH_WAY (way) {
        oneflight_cancel *token = new_token();
        struct call hasty, patient;
        start(&hasty, way, REQUEST("a", .cancel = token, .timeout = SECOND));
        start(&patient, way, REQUEST("a", .cancel = token));
        AWAIT(origin.calls == 1);
        jump(options.load_timeout);
        oneflight_cancel_trigger(token);
        CHECK_STATUS(outcome(&hasty), ONEFLIGHT_ETIMEDOUT, LED);
        CHECK_STATUS(outcome(&patient), ONEFLIGHT_ELOADTIMEOUT, JOINED);
        oneflight_cancel_free(token);
        finish_load(&origin, 0);
    }
}

TEST(tokens, one_token_serves_several_caches_and_outlives_them)
{
    oneflight_cancel *token = new_token();
    oneflight_cache *caches[3];
    struct call calls[3];
    options.nonblocking_loader = origin.pending = true;
    for (size_t i = 0; i < 3; i++) {
        CHECK_OK(oneflight_new(&options, &caches[i]));
        cache = caches[i];
        start(&calls[i], ASYNC, REQUEST("a", .cancel = token));
    }
    cache = NULL;
    finish_load(&origin, 0);
    CHECK_VALUE(outcome(&calls[0]), LED, "v1");
    oneflight_free(caches[0]);
    oneflight_cancel_trigger(token);
    for (int i = 1; i < 3; i++) {
        CHECK_STATUS(outcome(&calls[i]), ONEFLIGHT_ECANCELED, LED);
        finish_load(&origin, i);
        oneflight_free(caches[i]);
    }
    oneflight_cancel_free(token);
}

static atomic_int outstanding;

static void free_token_after_the_last(oneflight_result *result, void *token)
{
    oneflight_release(result);
    if (--outstanding == 0)
        oneflight_cancel_free(token);
}

TEST(tokens, may_be_freed_in_a_callback_whatever_ended_the_wait)
{
    enum { TRIGGER, FINISH, TIMEOUT, CLOSE, ENDINGS };
    options.nonblocking_loader = origin.pending = true;
    for (int ending = 0; ending < ENDINGS; ending++) {
        oneflight_request request = REQUEST("a", .cancel = new_token(), .timeout = SECOND);
        oneflight_result result;
        open_cache();
        for (outstanding = 0; outstanding < 3; outstanding++)
            CHECK_EQ(oneflight_get_async(cache, &request, &result, free_token_after_the_last,
                                         request.cancel),
                     ONEFLIGHT_PENDING);
        if (ending == TRIGGER)
            oneflight_cancel_trigger(request.cancel);
        if (ending == TIMEOUT)
            advance(SECOND);
        if (ending == CLOSE)
            oneflight_close(cache);
        CHECK_EQ(outstanding, ending == FINISH ? 3 : 0);
        finish_load(&origin, 0);
        CHECK_EQ(outstanding, 0);
    }
}

static oneflight_cancel *raced_token;
static struct rival rival;

static void trigger_the_raced_token(void)
{
    oneflight_cancel_trigger(raced_token);
}

static void let_a_trigger_run(void)
{
    start_rival(&rival, trigger_the_raced_token);
    let_rival_run(&rival);
}

static void trigger_once_led(void)
{
    AWAIT(stats().leads == 1 && test_thread_is_asleep());
    give_way_to_others();
    trigger_the_raced_token();
}

/* Returns whether free began before its trigger had returned. */
static bool free_the_token_as_soon_as_the_get_ends(void)
{
    raced_token = new_token();
    open_cache();
    start_rival(&rival, trigger_once_led);
    CHECK_STATUS(get_with(REQUEST("a", .cancel = raced_token)), ONEFLIGHT_ECANCELED, LED);
    bool overlapped = !rival.done;
    oneflight_cancel_free(raced_token);
    finish_load(&origin, 0);
    join_rival(&rival);
    return overlapped;
}

TEST(tokens, may_be_freed_while_their_trigger_is_still_returning)
{
    options.nonblocking_loader = origin.pending = true;
    use_one_processor();
    AWAIT(free_the_token_as_soon_as_the_get_ends());
}

/* The trigger comes at each moment of the finish in turn, and in the last round after it. */
TEST(tokens, a_trigger_that_races_the_load_leaves_one_outcome)
{
    options.nonblocking_loader = origin.pending = true;
    FOR_EACH_WAY (way) {
        int cancelled = 0, round = 0;
        for (bool overlapped = true; overlapped; round++) {
            struct call call;
            raced_token = new_token();
            start(&call, way, REQUEST(numbered((size_t)round), .cancel = raced_token));
            AWAIT(origin.calls > round);
            interrupt_at(ANY_MOMENT, round, let_a_trigger_run);
            finish_load(&origin, round);
            overlapped = end_interruption();
            if (!overlapped)
                let_a_trigger_run();
            join_rival(&rival);
            oneflight_result result = outcome(&call);
            cancelled += result.status != ONEFLIGHT_OK;
            CHECK_STATUS(result, result.status ? ONEFLIGHT_ECANCELED : ONEFLIGHT_OK, LED);
            oneflight_cancel_free(raced_token);
        }
        CHECK_EQ(stats().caller_cancels, cancelled);
        CHECK_RANGE(cancelled, 1, round - 1); /* Each side has won at least once. */
    }
}

TEST(tokens, may_be_freed_after_the_trigger_while_the_callback_is_still_queued)
{
    oneflight_cancel *token = oneflight_cancel_new();
    oneflight_queue *queue = oneflight_queue_new();
    struct call call;
    origin.pending = true;
    open_cache();
    start(&call, ASYNC, REQUEST("a", .cancel = token, .queue = queue));
    oneflight_cancel_trigger(token);
    oneflight_cancel_free(token);
    CHECK_EQ(oneflight_queue_run(queue), 1);
    CHECK_STATUS(outcome(&call), ONEFLIGHT_ECANCELED, LED);
    finish_load(&origin, 0);
    oneflight_queue_free(queue);
}

static void free_the_fixtures_cache(oneflight_result *result, void *context)
{
    (void)context;
    CHECK_STATUS(*result, ONEFLIGHT_ECANCELED, LED);
    finish_load(&origin, 1);
    oneflight_free(cache);
    cache = NULL;
}

TEST(tokens, a_callback_may_free_another_cache_whose_get_has_the_same_token)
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
