/* How many loads one key can have at once, after writes and after timeouts. */
#include "service.h"

static void open_for_crowds(size_t max_loads)
{
    close_service();
    use_service();
    options.max_loads = max_loads;
    options.load_timeout = SECOND;
    open_cache();
}

TEST(crowds, after_writes_four_loads_run_and_later_gets_share_one_that_waits)
{
    open_for_crowds(0);
    for (int i = 0; i < 100; i++) {
        invalidate("hot");
        ask(REQUEST("hot"));
    }
    CHECK(calls_made() == 4 && stats().unfinished == 5);
    answer_oldest(ONEFLIGHT_OK);
    CHECK(calls_made() == 5 && oneflight_load_waiters(load_of_call(4, 0)) == 96);
    while (calls_open())
        answer_oldest(ONEFLIGHT_OK);
    CHECK(calls_made() == 5 && answers.values == 100 && is_cached("hot"));
    close_service();
}

/* Asks for the stuck key ten times a second, and for another key that loads at once. */
static void ask_for_seconds(int seconds)
{
    static struct script quick;
    static size_t other_key;
    for (int tick = 0; tick < 10 * seconds; tick++) {
        ask(REQUEST("stuck"));
        CHECK_STATUS(get_with(REQUEST(numbered(other_key++), BY(&quick))), ONEFLIGHT_OK, LED);
        advance(SECOND / 10);
    }
}

TEST(crowds, a_stuck_key_is_tried_at_growing_pauses_and_is_never_dead_for_good)
{
    open_for_crowds(0);
    ask_for_seconds(300);
    CHECK_RANGE(calls_made(), 8, 11);
    for (size_t tries = calls_made(); calls_made() == tries;) {
        ask(REQUEST("stuck"));
        advance(SECOND / 2);
    }
    answer_call(calls_made() - 1, ONEFLIGHT_OK);

    /* Once it has loaded, the loads that still hang count no more. */
    for (int i = 0; i < 3; i++) {
        size_t before = calls_made();
        invalidate("stuck");
        ask(REQUEST("stuck"));
        CHECK_EQ(calls_made(), before + 1);
        answer_call(before, ONEFLIGHT_OK);
    }
    close_service();
}

TEST(crowds, a_held_load_starts_when_its_pause_ends_or_a_stuck_one_finishes)
{
    open_for_crowds(0);
    for (int i = 0; i < 2; i++) {
        ask(REQUEST("stuck"));
        advance(SECOND);
    }
    advance(SECOND / 2);
    ask(REQUEST("stuck"));
    CHECK(calls_made() == 2 && oneflight_maintain(cache) == SECOND / 2);
    advance(SECOND / 2);
    CHECK_EQ(calls_made(), 3);
    advance(SECOND);
    ask(REQUEST("stuck"));
    CHECK_EQ(calls_made(), 3);
    answer_oldest(ONEFLIGHT_ELOAD);
    answer_oldest(ONEFLIGHT_ELOAD);
    CHECK_EQ(calls_made(), 4);
    close_service();
}

TEST(crowds, a_stuck_key_leaves_half_of_the_permits_to_others)
{
    for (size_t permits = 2; permits <= 16; permits *= 2) {
        open_for_crowds(permits);
        ask_for_seconds(200);
        CHECK_EQ(calls_made(), permits / 2);
    }
    use_origin(8, 8, ONEFLIGHT_ORIGIN_NO_BREAKER);
    options.max_loads = 0;
    open_cache();
    ask_for_seconds(200);
    CHECK_EQ(calls_made(), 4);
    close_service();
}

TEST(crowds, the_retries_of_many_stuck_keys_take_half_of_the_permits_together)
{
    open_for_crowds(20);
    for (int tick = 0; tick < 100; tick++) {
        ask_range(0, 6);
        advance(SECOND);
    }
    CHECK_EQ(calls_made(), 6 + 10);
    close_service();
}

static int rewrites;

static oneflight_status rewrite_and_get_again(oneflight_load *load, void *context)
{
    (void)context;
    if (++rewrites < 8) {
        invalidate("a");
        CHECK_VALUE(get("a"), LED, "v");
    }
    return oneflight_load_set(load, "v", 1);
}

TEST(crowds, a_loaders_own_get_is_not_held_back_behind_that_loader)
{
    options.loader = rewrite_and_get_again;
    open_cache();
    CHECK_VALUE(get("a"), LED, "v");
    CHECK_EQ(rewrites, 8);
}
