/* The counters, and the list of loads. Other suites check the counters of their own features. */
#include "support/rig.h"

TEST(stats, one_leader_nine_joiners_and_five_later_gets)
{
    origin.held = true;
    FOR_EACH_WAY (way) {
        struct call calls[10];
        for (size_t i = 0; i < 10; i++)
            start(&calls[i], way, REQUEST("a"));
        CHECK(stats().leads == 1 && stats().joins == 9 && stats().unfinished == 1);
        latch_open(&origin.latch);
        for (size_t i = 0; i < 10; i++)
            CHECK_VALUE(outcome(&calls[i]), i ? JOINED : LED, "v1");
        for (size_t i = 0; i < 5; i++) {
            start(&calls[i], way, REQUEST("a"));
            CHECK_VALUE(outcome(&calls[i]), HIT, "v1");
        }
        CHECK_CACHED("a", "v1");
        CHECK_ABSENT("b");
        const oneflight_stats actual = stats(),
                              expected = {.struct_size = sizeof expected,
                                          .leads = 1,
                                          .joins = 9,
                                          .hits = 5,
                                          .entries = 1,
                                          .bytes = 1 + 2 + ONEFLIGHT_ENTRY_OVERHEAD};
        CHECK(memcmp(&actual, &expected, sizeof actual) == 0);
    }
}

TEST(stats, failures_count_loads_and_not_their_callers)
{
    struct call calls[9];
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    for (size_t i = 0; i < 9; i++)
        start(&calls[i], ASYNC, REQUEST(numbered(i % 3)));
    oneflight_load_finish(origin.loads[0], ONEFLIGHT_NOT_FOUND);
    oneflight_load_finish(origin.loads[1], ONEFLIGHT_ELOAD);
    advance(options.load_timeout);
    CHECK_EQ(stats().unfinished, 1);
    oneflight_load_finish(origin.loads[2], ONEFLIGHT_ELOAD);
    CHECK(stats().not_found == 1 && stats().load_errors == 1 && stats().load_timeouts == 1);
    CHECK_EQ(stats().unfinished + stats().caller_timeouts, 0);
    for (size_t i = 0; i < 9; i++)
        oneflight_release(&calls[i].result);
}

TEST(stats, bytes_are_those_of_the_stored_entries_only)
{
    open_cache();
    set("key", "value", 0);
    CHECK_EQ(stats().bytes, 3 + 5 + ONEFLIGHT_ENTRY_OVERHEAD);
    oneflight_result held = get("key");
    set("key", "v", 0);
    CHECK_EQ(stats().bytes, 3 + 1 + ONEFLIGHT_ENTRY_OVERHEAD);
    CHECK_OK(oneflight_clear(cache));
    CHECK_EQ(stats().bytes + stats().entries, 0);
    CHECK_EQ(stats().hits, 1);
    oneflight_release(&held);
}

static void hit_a_thousand_times(size_t thread)
{
    (void)thread;
    for (int i = 0; i < 1000; i++)
        expiry_of(get("a"));
}

TEST(stats, no_hit_is_lost_among_many_threads_nor_when_they_exit)
{
    open_cache();
    set("a", "v", 0);
    run_threads(70, hit_a_thousand_times);
    run_threads(3, hit_a_thousand_times);
    CHECK_EQ(stats().hits, 73 * 1000);
}

static oneflight_load_info seen[26];
static size_t visits;

static void note_load(const oneflight_load_info *load, void *context)
{
    CHECK(context == seen && load->key_size == 1 && load->key[1] == '\0');
    seen[load->key[0] - 'a'] = *load;
    visits++;
    invalidate("unrelated"); /* no lock is held */
}

static size_t list_loads(void)
{
    visits = 0;
    CHECK_OK(oneflight_list_loads(cache, note_load, seen));
    return visits;
}

static void check_seen(char key, oneflight_load_info expected)
{
    const oneflight_load_info *load = &seen[key - 'a'];
    CHECK_EQ(load->age, expected.age);
    CHECK_EQ(load->waiters, expected.waiters);
    CHECK_EQ(load->queued, expected.queued);
    CHECK_EQ(load->refresh, expected.refresh);
    CHECK_EQ(load->beaten, expected.beaten);
}

TEST(stats, the_list_of_loads_has_key_age_waiters_and_state)
{
    struct call calls[5];
    options.max_loads = 3;
    options.refresh_ahead = 0.5;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    CHECK_EQ(list_loads(), 0);
    set("r", "old", 10 * SECOND);
    start(&calls[0], ASYNC, REQUEST("a"));
    start(&calls[1], PLAIN, REQUEST("a"));
    start(&calls[2], ASYNC, REQUEST("a", .timeout = SECOND));
    advance(6 * SECOND);
    CHECK_VALUE(get("r"), HIT, "old");
    start(&calls[3], ASYNC, REQUEST("b"));
    invalidate("b");
    jump(SECOND);
    start(&calls[4], ASYNC, REQUEST("q"));

    CHECK_EQ(list_loads(), 4);
    check_seen('a', (oneflight_load_info){.age = 7 * SECOND, .waiters = 2});
    check_seen('r', (oneflight_load_info){.age = SECOND, .refresh = true});
    check_seen('b', (oneflight_load_info){.age = SECOND, .waiters = 1, .beaten = true});
    check_seen('q', (oneflight_load_info){.waiters = 1, .queued = true});

    heap.refuse = true;
    oneflight_status status = oneflight_list_loads(cache, note_load, seen);
    CHECK(status == ONEFLIGHT_ENOMEM || visits == 8);
    heap.refuse = false;

    jump(53 * SECOND);
    CHECK_EQ(list_loads(), 3);
    for (int i = 0; i < 4; i++) {
        finish_load(&origin, i);
        CHECK_EQ(list_loads(), 3 - i);
    }
    for (size_t i = 0; i < COUNT(calls); i++) {
        oneflight_result result = outcome(&calls[i]);
        oneflight_release(&result);
    }
}
