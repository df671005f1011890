/* oneflight_touch gives a value a new TTL. */
#include "support/rig.h"

TEST(touch, lengthens_or_shortens_the_life_from_now_and_changes_nothing_else)
{
    const oneflight_duration ttls[] = {1, 5 * SECOND, HOUR, 0};
    count_removals();
    for (size_t i = 0; i < COUNT(ttls); i++) {
        oneflight_duration life = ttls[i] ? ttls[i] : options.default_ttl;
        open_cache();
        set("a", "v", 10 * SECOND);
        oneflight_result before = peek("a");
        uint64_t bytes = stats().bytes;
        jump(SECOND);
        CHECK_OK(touch("a", ttls[i]));
        CHECK_EQ(expiry_of(peek("a")), now() + life);
        CHECK(stats().bytes == bytes && stats().hits == 0 && heard_in_all() == 0);
        advance(life - 1);
        CHECK_VALUE(get("a"), HIT, "v");
        jump(1);
        CHECK_VALUE(get("a"), LED, "v1");
        CHECK_VALUE(before, HIT, "v");
        count_removals();
    }
}

TEST(touch, may_give_or_take_an_endless_life_and_reaping_follows)
{
    open_cache();
    set("mortal", "v", SECOND);
    set("immortal", "v", FOREVER);
    oneflight_maintain(cache);
    CHECK_OK(touch("mortal", FOREVER));
    CHECK_OK(touch("immortal", SECOND));
    outlive(SECOND);
    CHECK(stats().entries == 1 && stats().expirations == 1);
    CHECK_EQ(expiry_of(get("mortal")), FOREVER);
}

TEST(touch, never_brings_a_value_back_or_prolongs_a_remembered_outcome)
{
    options.stale_if_error = HOUR;
    options.not_found_ttl = options.error_ttl = 10 * SECOND;
    open_cache();
    set("stale", "v", SECOND);
    remember(REQUEST("missing"), ONEFLIGHT_NOT_FOUND);
    remember(REQUEST("failed"), ONEFLIGHT_ELOAD);
    jump(SECOND);
    const char *const keys[] = {"unknown", "stale", "missing", "failed"};
    for (size_t i = 0; i < COUNT(keys); i++)
        CHECK_NOT_FOUND(touch(keys[i], HOUR));
    jump(9 * SECOND);
    for (size_t i = 0; i < COUNT(keys); i++)
        CHECK_EQ(source_of(get(keys[i])), LED);
}

TEST(touch, moves_the_stale_windows_along)
{
    options.stale_if_error = 10 * SECOND;
    origin.status = ONEFLIGHT_ELOAD;
    open_cache();
    set("a", "v", SECOND);
    CHECK_OK(touch("a", HOUR));
    advance(HOUR + 10 * SECOND - 1);
    CHECK_VALUE(get("a"), STALE, "v");
    jump(1);
    CHECK_STATUS(get("a"), ONEFLIGHT_ELOAD, LED);
}

TEST(touch, never_passes_the_deadline_that_the_loader_gave)
{
    const oneflight_duration deadlines[] = {MINUTE, HOUR}; /* within default_ttl, and beyond it */
    for (size_t i = 0; i < COUNT(deadlines); i++) {
        open_cache();
        int64_t deadline = now() + deadlines[i];
        load_with_deadline("a", deadline);
        CHECK_OK(touch("a", SECOND));
        CHECK_EQ(expiry_of(peek("a")), now() + SECOND);
        CHECK_OK(touch("a", FOREVER));
        CHECK_EQ(expiry_of(peek("a")), deadline);
        set("a", "another value", 0);
        CHECK_OK(touch("a", FOREVER));
        CHECK_EQ(expiry_of(peek("a")), FOREVER);
    }
}

TEST(touch, draws_the_jitter_anew)
{
    int64_t earliest = FOREVER, latest = 0;
    options.ttl_jitter = 0.5;
    open_cache();
    set("a", "v", 0);
    for (int i = 0; i < 200; i++) {
        jump(MILLISECOND);
        CHECK_OK(touch("a", 100 * SECOND));
        int64_t life = expiry_of(peek("a")) - now();
        earliest = life < earliest ? life : earliest;
        latest = life > latest ? life : latest;
    }
    CHECK_RANGE(earliest, 50 * SECOND, 60 * SECOND);
    CHECK_RANGE(latest, 90 * SECOND, 100 * SECOND);
}

TEST(touch, refresh_ahead_takes_its_share_of_the_new_ttl)
{
    options.refresh_ahead = 0.25;
    options.nonblocking_loader = true;
    const oneflight_duration ttls[] = {4 * SECOND, 400 * SECOND};
    for (size_t i = 0; i < COUNT(ttls); i++) {
        open_cache();
        set("a", "v", 100 * SECOND);
        jump(80 * SECOND);
        CHECK_OK(touch("a", ttls[i]));
        jump(ttls[i] / 100 * 74);
        CHECK_VALUE(get("a"), HIT, "v");
        CHECK_EQ(origin.calls, 0);
        jump(ttls[i] / 100 * 2);
        CHECK_VALUE(get("a"), HIT, "v");
        CHECK_EQ(origin.calls, 1);
    }
}

TEST(touch, keeps_the_tags_and_the_object_and_beats_no_load)
{
    struct object object = {0};
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    CHECK_OK(try_set_object(REQUEST("a", TAGS("t")), &object));
    CHECK_OK(touch("a", HOUR));
    oneflight_maintain(cache);
    CHECK_EQ(object.destroyed, 0);
    invalidate_tag("t");
    await_destruction(&object);

    set("b", "old", 0);
    CHECK_OK(refresh(REQUEST("b")));
    CHECK_OK(touch("b", HOUR));
    CHECK_VALUE(get("b"), HIT, "old");
    CHECK(!oneflight_load_beaten(origin.loads[0]));
    finish_load(&origin, 0);
    CHECK_CACHED("b", "v1");
}

static void touch_or_read(size_t thread)
{
    for (int i = 0; i < 2000; i++) {
        if (i % 100 == 0)
            meet();
        if (thread == 0)
            CHECK_OK(touch("a", i % 2 ? HOUR : MINUTE));
        int64_t life = expiry_of(get("a")) - now();
        CHECK(life == HOUR || life == MINUTE);
    }
}

TEST(touch, readers_meanwhile_see_one_expiry_or_the_other)
{
    open_cache();
    set("a", "v", HOUR);
    run_threads(3, touch_or_read);
    CHECK_EQ(origin.calls, 0);
}

TEST(touch, a_bad_argument_changes_nothing)
{
    open_cache();
    set("a", "v", SECOND);
    CHECK_EINVAL(touch("a", -1));
    CHECK_EINVAL(touch("a", ONEFLIGHT_NO_CACHE));
    CHECK_EINVAL(oneflight_touch(NULL, "a", 1, HOUR));
    CHECK_EINVAL(oneflight_touch(cache, NULL, 1, HOUR));
    CHECK_EINVAL(oneflight_touch(cache, "a", ONEFLIGHT_MAX_KEY_SIZE + 1, HOUR));
    CHECK_EQ(expiry_of(peek("a")), now() + SECOND);
}
