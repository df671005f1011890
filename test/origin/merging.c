/* max_batch_size and batch_delay: the loads of different gets share a call. */
#include "service.h"

static void open_merging(size_t calls, size_t batch_size, oneflight_duration delay)
{
    use_service();
    use_origin(calls, calls, 0);
    options.loader = NULL;
    options.max_batch_size = batch_size;
    options.batch_delay = delay;
    open_cache();
}

TEST(merging, without_a_delay_a_load_starts_alone_and_those_that_queue_share_calls)
{
    struct script own = {.pending = true};
    open_merging(1, 4, 0);
    ask(REQUEST("a"));
    CHECK_TEXT(keys_of_call(0), "a");
    ask(REQUEST("b"));
    CHECK_OK(refresh(REQUEST("r")));
    ask(REQUEST("own", BY(&own)));
    ask(REQUEST("c"));
    ask(REQUEST("b"));
    answer_oldest(ONEFLIGHT_OK);
    CHECK_TEXT(keys_of_call(1), "b c r");
    /* The call lasts until all its loads have finished. */
    answer_load(1, 0, ONEFLIGHT_OK);
    CHECK(own.calls == 0 && origin_stats().running == 1);
    answer_oldest(ONEFLIGHT_OK);
    ask_range(0, 9);
    finish_load(&own, 0);
    while (calls_open())
        answer_oldest(ONEFLIGHT_OK);
    CHECK(size_of_call(2) == 4 && size_of_call(3) == 4 && size_of_call(4) == 1);
    CHECK(answers.values == 14 && origin_stats().calls == 6 && origin_stats().keys == 14);
    close_service();
}

TEST(merging, a_load_waits_for_the_delay_unless_others_fill_a_batch)
{
    open_merging(8, 3, 5 * MILLISECOND);
    ask(REQUEST("a"));
    advance(4 * MILLISECOND);
    ask(REQUEST("b"));
    CHECK(calls_made() == 0 && oneflight_maintain(cache) == MILLISECOND);
    advance(MILLISECOND);
    CHECK_TEXT(keys_of_call(0), "a b");
    ask(REQUEST("c"));
    ask(REQUEST("d"));
    ask(REQUEST("e"));
    ask(REQUEST("f"));
    CHECK_TEXT(keys_of_call(1), "c d e");
    advance(5 * MILLISECOND - 1);
    CHECK_EQ(calls_made(), 2);
    advance(1);
    CHECK_TEXT(keys_of_call(2), "f");
    close_service();
}

TEST(merging, a_pause_refuses_the_queue_before_the_rest_of_its_call_has_finished)
{
    open_merging(1, 2, HOUR);
    ask_range(0, 3);
    CHECK(calls_made() == 1 && size_of_call(0) == 2);
    oneflight_load_pause_origin(load_of_call(0, 0), SECOND);
    answer_load(0, 0, ONEFLIGHT_OK);
    CHECK(answers.values == 1 && answers.unavailable == 1);
    close_service();
}

TEST(merging, the_delay_never_costs_a_load_its_time)
{
    options.load_timeout = SECOND;
    open_merging(8, 3, HOUR);
    ask(REQUEST("a"));
    advance(oneflight_maintain(cache));
    CHECK_RANGE(oneflight_load_time_left(load_of_call(0, 0)), SECOND / 2, SECOND);
    close_service();
}

static atomic_int batches;

static void echo_keys(oneflight_load *const *loads, size_t count, void *context)
{
    (void)context;
    batches++;
    CHECK_RANGE(count, 1, options.max_batch_size);
    for (size_t i = 0; i < count; i++) {
        size_t size;
        const char *key = oneflight_load_key(loads[i], &size);
        oneflight_load_finish(loads[i], oneflight_load_set(loads[i], key, size));
    }
}

TEST(merging, on_the_real_clock_the_delay_ends_with_or_without_a_timer_thread)
{
    use_real_time();
    options.loader = NULL;
    options.batch_loader = echo_keys;
    options.max_batch_size = 10;
    options.batch_delay = MILLISECOND;
    for (int kind = 0; kind < 4; kind++) {
        options.manual_maintenance = kind & 1;
        options.nonblocking_loader = kind & 2;
        FOR_EACH_WAY (way)
            CHECK_VALUE(get_by(way, REQUEST("a")), LED, "a");
    }
}

TEST(merging, a_get_many_is_cut_to_size_without_an_origin_too)
{
    const oneflight_request requests[] = {REQUEST("a"), REQUEST("b"), REQUEST("c"), REQUEST("d"),
                                          REQUEST("e")};
    oneflight_result results[COUNT(requests)];
    options.batch_loader = echo_keys;
    options.max_batch_size = 2;
    open_cache();
    CHECK_OK(oneflight_get_many(cache, requests, COUNT(requests), results));
    for (size_t i = 0; i < COUNT(requests); i++)
        CHECK_VALUE(results[i], LED, requests[i].key);
    CHECK(batches == 3 && origin.calls == 0);
}

TEST(merging, refreshes_linger_for_each_other_until_a_get_needs_one)
{
    options.refresh_ahead = 0.5;
    open_merging(8, 10, 0);
    set("a", "old", 10 * SECOND);
    set("b", "old", 10 * SECOND);
    set("c", "old", 20 * SECOND);
    jump(6 * SECOND);
    CHECK_VALUE(get("a"), HIT, "old");
    CHECK_VALUE(get("b"), HIT, "old");
    CHECK_RANGE(oneflight_maintain(cache), 1, 4 * SECOND / 16);
    advance(4 * SECOND / 16);
    CHECK_TEXT(keys_of_call(0), "a b");

    jump(6 * SECOND);
    CHECK_VALUE(get("c"), HIT, "old");
    CHECK_EQ(calls_made(), 1);
    invalidate("c");
    ask(REQUEST("c"));
    CHECK_TEXT(keys_of_call(1), "c");
    close_service();
}

TEST(merging, a_merged_call_starts_on_the_event_loop_even_if_its_first_load_has_ended)
{
    oneflight_queue *queue = oneflight_queue_new();
    options.load_timeout = SECOND;
    open_merging(1, 10, 0);
    ask(REQUEST("running"));
    ask(REQUEST("a", .queue = queue));
    jump(SECOND / 2);
    ask(REQUEST("b", .queue = queue));
    answer_oldest(ONEFLIGHT_OK);
    advance(SECOND / 2);
    CHECK_EQ(calls_made(), 1);
    oneflight_queue_run(queue);
    CHECK_TEXT(keys_of_call(1), "b");
    answer_oldest(ONEFLIGHT_OK);
    oneflight_queue_run(queue);
    CHECK(answers.values == 2 && answers.busy == 1 && origin_stats().running == 0);
    oneflight_queue_free(queue);
    close_service();
}

static void pass_on_at_once(oneflight_load *const *loads, size_t count, void *context)
{
    (void)context;
    oneflight_load_proceed(loads, count);
}

TEST(merging, no_call_has_the_same_key_twice)
{
    options.interceptor = pass_on_at_once;
    open_merging(1, 10, 0);
    ask(REQUEST("running"));
    ask(REQUEST("a"));
    invalidate("a");
    ask(REQUEST("a"));
    while (calls_open())
        answer_oldest(ONEFLIGHT_OK);
    CHECK(calls_made() == 3 && answers.values == 3);
    close_service();
}
