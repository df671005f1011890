/* With refresh_ahead or stale_while_revalidate, no caller waits when a value expires. */
#include "support/rig.h"

/* "a" is "old" for 100 s. Loads stay pending, so that the test decides when they end. */
static void open_with_old_value(void)
{
    options.default_ttl = 100 * SECOND;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    set("a", "old", 0);
}

TEST(refresh, a_hit_in_the_last_share_of_the_ttl_starts_one_background_load)
{
    options.refresh_ahead = 0.25;
    open_with_old_value();
    jump(75 * SECOND - 1);
    CHECK_VALUE(get("a"), HIT, "old");
    jump(2);
    CHECK_CACHED("a", "old");
    CHECK_EQ(origin.calls, 0);
    for (int i = 0; i < 5; i++)
        CHECK_VALUE(get("a"), HIT, "old");
    CHECK_EQ(origin.calls, 1);
    jump(SECOND);
    finish_load(&origin, 0);
    CHECK_EQ(expiry_of(get("a")), now() + 100 * SECOND);
    CHECK_VALUE(get("a"), HIT, "v1");
    CHECK(stats().refreshes == 1 && stats().leads == 0 && stats().hits == 8);
}

TEST(refresh, a_blocking_loader_never_holds_up_the_get_that_set_it_off)
{
    options.refresh_ahead = 0.5;
    origin.held = true;
    FOR_EACH_WAY (way) {
        struct call call;
        set("a", "old", 10);
        jump(9);
        start(&call, way, REQUEST("a"));
        CHECK(!call.went_pending);
        CHECK_VALUE(outcome(&call), HIT, "old");
        latch_open(&origin.latch);
        settle();
        CHECK_CACHED("a", "v1");
    }
}

TEST(refresh, uses_the_loader_input_ttl_and_tags_of_that_get_and_the_tags_of_the_entry)
{
    struct script own = {.pending = true, .value = "own"};
    char input[] = "query";
    options.refresh_ahead = 0.5;
    open_with_old_value();
    set_with(REQUEST("a", TAGS("first")), "old");
    jump(99 * SECOND);
    CHECK_VALUE(get_with(REQUEST("a", BY(&own), .input = input, .input_size = sizeof input,
                                 .ttl = 7 * SECOND, TAGS("second"))),
                HIT, "old");
    input[0] = 'x';
    CHECK_TEXT(oneflight_load_input(own.loads[0], NULL), "query");
    CHECK_TEXT(oneflight_load_tag(own.loads[0], 0), "first");
    CHECK_TEXT(oneflight_load_tag(own.loads[0], 1), "second");
    finish_load(&own, 0);
    CHECK_EQ(expiry_of(peek("a")), now() + 7 * SECOND);
    CHECK_CACHED("a", "own");
    CHECK_OK(oneflight_invalidate_tag(cache, "first"));
    CHECK_ABSENT("a");
}

static bool refuse_input(void *input)
{
    (void)input;
    return false;
}

TEST(refresh, that_cannot_start_leaves_the_hit_as_it_is)
{
    options.refresh_ahead = 0.5;
    options.loader = NULL;
    open_with_old_value();
    jump(60 * SECOND);
    CHECK_VALUE(get("a"), HIT, "old");
    heap.refuse = true;
    CHECK_VALUE(get_with(REQUEST("a", BY(&origin))), HIT, "old");
    heap.refuse = false;
    CHECK_VALUE(get_with(REQUEST("a", BY(&origin), .input = "in", .input_size = 2,
                                 .input_retain = refuse_input)),
                HIT, "old");
    CHECK_EQ(origin.calls, 0);
    jump(39 * SECOND);
    CHECK_VALUE(get_with(REQUEST("a", BY(&origin))), HIT, "old");
    finish_load(&origin, 0);
    CHECK_CACHED("a", "v1");
}

TEST(refresh, a_stuck_one_extends_no_life_and_a_miss_joins_it)
{
    struct call miss;
    options.refresh_ahead = 0.25;
    open_with_old_value();
    jump(99 * SECOND);
    CHECK_VALUE(get("a"), HIT, "old");
    advance(SECOND);
    CHECK_ABSENT("a");
    start(&miss, ASYNC, REQUEST("a"));
    finish_load(&origin, 0);
    CHECK_VALUE(outcome(&miss), JOINED, "v1");
    CHECK_CACHED("a", "v1");
    CHECK_EQ(origin.calls, 1);
}

TEST(refresh, a_failing_one_leaves_the_value_and_backs_off)
{
    options.refresh_ahead = 0.5;
    origin.status = ONEFLIGHT_ELOAD;
    open_with_old_value();
    origin.pending = false;
    jump(50 * SECOND);
    for (int i = 0; i < 5000; i++) {
        oneflight_result result = get("a");
        CHECK_TEXT(result.error_message, "");
        CHECK_VALUE(result, HIT, "old");
        jump(10 * ONEFLIGHT_MILLISECOND);
    }
    CHECK_RANGE(origin.calls, 2, 20);
    CHECK_EQ(stats().load_errors, origin.calls);
    CHECK_STATUS(get("a"), ONEFLIGHT_ELOAD, LED);
}

TEST(refresh, one_that_times_out_is_discarded_and_tried_again_later)
{
    options.refresh_ahead = 0.9;
    options.load_timeout = SECOND;
    open_with_old_value();
    jump(11 * SECOND);
    CHECK_VALUE(get("a"), HIT, "old");
    advance(SECOND);
    finish_load(&origin, 0);
    CHECK_VALUE(get("a"), HIT, "old");
    CHECK(origin.calls == 1 && stats().load_timeouts == 1);
    advance(80 * SECOND);
    CHECK_VALUE(get("a"), HIT, "old");
    finish_load(&origin, 1);
    CHECK_CACHED("a", "v2");
}

TEST(refresh, a_failure_does_not_displace_a_fresh_value_and_a_missing_row_does)
{
    options.refresh_ahead = 0.5;
    options.error_ttl = 10 * SECOND;
    for (options.not_found_ttl = 0; options.not_found_ttl < 2; options.not_found_ttl++) {
        open_with_old_value();
        origin.pending = false;
        origin.status = ONEFLIGHT_ELOAD;
        for (jump(51 * SECOND); origin.calls < 2; jump(SECOND))
            CHECK_VALUE(get("a"), HIT, "old");
        /* The second attempt came no sooner than error_ttl after the first. */
        CHECK(expiry_of(peek("a")) - now() <= 38 * SECOND);
        origin.status = ONEFLIGHT_NOT_FOUND;
        jump(expiry_of(peek("a")) - now() - 1);
        CHECK_VALUE(get("a"), HIT, "old");
        CHECK_ABSENT("a");
        CHECK_STATUS(get("a"), ONEFLIGHT_NOT_FOUND, options.not_found_ttl ? HIT : LED);
    }
}

TEST(refresh, a_value_that_is_not_to_be_cached_drops_the_old_one)
{
    options.refresh_ahead = 0.5;
    origin.ttl = ONEFLIGHT_NO_CACHE;
    open_with_old_value();
    jump(99 * SECOND);
    CHECK_VALUE(get("a"), HIT, "old");
    finish_load(&origin, 0);
    CHECK_ABSENT("a");
}

TEST(refresh, a_value_set_during_one_stays)
{
    options.refresh_ahead = 0.5;
    open_with_old_value();
    jump(99 * SECOND);
    CHECK_VALUE(get("a"), HIT, "old");
    set("a", "written", 0);
    finish_load(&origin, 0);
    CHECK_VALUE(get("a"), HIT, "written");
}

TEST(refresh, never_happens_to_a_ttl_of_forever)
{
    options.refresh_ahead = 1;
    open_with_old_value();
    set("a", "lasting", FOREVER);
    jump(FOREVER / 2);
    CHECK_VALUE(get("a"), HIT, "lasting");
    CHECK_EQ(stats().refreshes, 0);
}

TEST(refresh, within_the_stale_window_the_old_value_is_served_and_reloaded_once)
{
    struct call late;
    options.stale_while_revalidate = 5 * SECOND;
    options.cleanup_interval = SECOND;
    open_with_old_value();
    advance(100 * SECOND - 1);
    CHECK_VALUE(get("a"), HIT, "old");
    advance(1);
    CHECK_ABSENT("a");
    CHECK_EQ(origin.calls, 0);
    oneflight_result result = get("a");
    CHECK_EQ(result.expires_at, now());
    CHECK_VALUE(result, STALE, "old");
    advance(5 * SECOND - 1);
    CHECK_VALUE(get("a"), STALE, "old");
    jump(1);
    start(&late, ASYNC, REQUEST("a"));
    finish_load(&origin, 0);
    CHECK_VALUE(outcome(&late), JOINED, "v1");
    CHECK(stats().stale_hits == 2 && stats().hits == 3 && stats().refreshes == 1);
}

TEST(refresh, a_reload_inside_the_stale_window_gets_its_whole_ttl)
{
    options.stale_while_revalidate = 5 * SECOND;
    options.cleanup_interval = SECOND;
    open_cache();
    CHECK_VALUE(get("a"), LED, "v1");
    advance(302 * SECOND);
    CHECK_VALUE(get("a"), STALE, "v1");
    settle();
    for (int second = 1; second <= 299; second++)
        advance(SECOND);
    CHECK_VALUE(get("a"), HIT, "v2");
    advance(6 * SECOND);
    CHECK_EQ(stats().entries, 0);
}

TEST(refresh, a_failing_reload_of_a_stale_value_backs_off_until_the_window_ends)
{
    options.stale_while_revalidate = 50 * SECOND;
    origin.status = ONEFLIGHT_ELOAD;
    open_with_old_value();
    origin.pending = false;
    jump(100 * SECOND);
    for (int i = 0; i < 5000; i++) {
        CHECK_VALUE(get("a"), STALE, "old");
        jump(10 * ONEFLIGHT_MILLISECOND);
    }
    CHECK_RANGE(origin.calls, 2, 20);
    CHECK_STATUS(get("a"), ONEFLIGHT_ELOAD, LED);
}

static void hit_often(size_t thread)
{
    (void)thread;
    for (int i = 0; i < 200; i++)
        CHECK_STATUS(get("a"), ONEFLIGHT_OK, HIT);
}

TEST(refresh, racing_hits_start_one_for_each_value)
{
    options.refresh_ahead = 0.5;
    open_cache();
    set("a", "old", 0);
    for (int round = 1; round <= 10; round++) {
        jump(200 * SECOND);
        run_threads(4, hit_often);
        settle();
        CHECK_EQ(origin.calls, round);
    }
}

/* ---- Tags ---- */

static void open_for_tags(bool once_stale)
{
    options.nonblocking_loader = true;
    options.default_ttl = 10 * SECOND;
    options.refresh_ahead = once_stale ? 0 : 0.5;
    options.stale_while_revalidate = once_stale ? HOUR : 0;
    open_cache();
    set_with(REQUEST("a", TAGS("of the value", "of both")), "old");
    jump(once_stale ? 11 * SECOND : 9 * SECOND);
}

#define TAGGED_GET REQUEST("a", TAGS("of both", "of the get"))
static const char *const all_tags[] = {"of the value", "of both", "of the get"};

TEST(refresh, carries_the_tags_of_the_value_and_of_the_get)
{
    for (int once_stale = 0; once_stale < 2; once_stale++) {
        for (enum way way = PLAIN; way < WAYS; way++) {
            for (size_t i = 0; i < COUNT(all_tags); i++) {
                struct call call;
                open_for_tags(once_stale);
                start(&call, way, TAGGED_GET);
                source_of(outcome(&call));
                CHECK_CACHED("a", "v1");
                CHECK_OK(oneflight_invalidate_tag(cache, all_tags[i]));
                CHECK_EQ(stats().entries, 0);
            }
        }
    }
}

TEST(refresh, is_beaten_by_any_of_those_tags)
{
    origin.pending = true;
    for (size_t i = 0; i < COUNT(all_tags); i++) {
        open_for_tags(false);
        source_of(get_with(TAGGED_GET));
        CHECK_OK(oneflight_invalidate_tag(cache, all_tags[i]));
        CHECK(oneflight_load_beaten(origin.loads[0]));
        finish_load(&origin, 0);
        CHECK(!is_cached("a") || i == 2); /* the old value never had the get's tag */
        CHECK_EQ(stats().bytes > 0, is_cached("a"));
    }
}

TEST(refresh, counts_each_tag_once_however_often_it_comes)
{
    size_t bytes = strlen("a") + strlen("v") + ONEFLIGHT_ENTRY_OVERHEAD;
    for (size_t i = 0; i < COUNT(all_tags); i++)
        bytes += strlen(all_tags[i]) + ONEFLIGHT_TAG_OVERHEAD;
    origin.value = "v";
    open_for_tags(false);
    source_of(get_with(TAGGED_GET));
    get_repeatedly(TAGGED_GET, 20, 9 * SECOND);
    CHECK_EQ(stats().refreshes, 21);
    CHECK_EQ(stats().bytes, bytes);
}
