/* oneflight_load_limit_stale shortens the stale windows of one value. */
#include "support/rig.h"

static struct held_load held;

/* "a" is "old", with that limit, and has just expired. The origin is down. */
static void open_with_limit(oneflight_duration limit)
{
    options.nonblocking_loader = true;
    origin.status = ONEFLIGHT_ELOAD;
    open_cache();
    oneflight_load_limit_stale(lead(&held, REQUEST("a", .ttl = SECOND)), limit);
    CHECK_VALUE(finish_with(&held, "old"), LED, "old");
    set("ordinary", "row", SECOND);
    jump(SECOND - 1);
    CHECK_VALUE(get("a"), HIT, "old");
    jump(1);
}

static void check_is_served_for(oneflight_duration window)
{
    if (window > 0) {
        advance(window - 1);
        CHECK_VALUE(get("a"), STALE, "old");
        jump(1);
    }
    oneflight_result result = get("a");
    CHECK_EQ(result.status, ONEFLIGHT_ELOAD);
    oneflight_release(&result);
}

TEST(stale_limits, shorten_each_window_for_that_value_alone_and_lengthen_none)
{
    const oneflight_duration limits[] = {0, 1, 1500 * MILLISECOND + 1, MINUTE, HOUR, FOREVER};
    for (int variant = 0; variant < 3; variant++) {
        options.stale_while_revalidate = variant == 0 ? MINUTE : 0;
        options.stale_if_error = variant > 0 ? MINUTE : 0;
        options.error_ttl = variant == 2 ? HOUR : 0;
        for (size_t i = 0; i < COUNT(limits); i++) {
            open_with_limit(limits[i]);
            check_is_served_for(limits[i] < MINUTE ? limits[i] : MINUTE);
            CHECK_EQ(get_if_present("a").status, ONEFLIGHT_NOT_FOUND);
            if (limits[i] < MINUTE)
                CHECK_VALUE(get("ordinary"), STALE, "row");
        }
    }
}

TEST(stale_limits, a_limit_between_the_windows_leaves_the_shorter_alone)
{
    options.stale_while_revalidate = SECOND;
    options.stale_if_error = HOUR;
    open_with_limit(MINUTE);
    jump(SECOND);
    CHECK_VALUE(get("a"), STALE, "old");
    CHECK(stats().leads == 2 && stats().refreshes == 0);
    check_is_served_for(MINUTE - SECOND);
}

TEST(stale_limits, a_load_that_fails_after_the_limit_is_not_covered)
{
    options.stale_if_error = HOUR;
    open_with_limit(SECOND);
    origin.takes = SECOND;
    CHECK_STATUS(get("a"), ONEFLIGHT_ELOAD, LED);
}

TEST(stale_limits, the_value_is_dead_after_its_limit_for_reaping_and_for_loaders)
{
    options.stale_if_error = HOUR;
    open_with_limit(0);
    CHECK(!oneflight_load_previous(lead(&held, REQUEST("a")), NULL));
    CHECK_STATUS(finish(&held, ONEFLIGHT_ELOAD), ONEFLIGHT_ELOAD, LED);
    open_with_limit(MINUTE);
    outlive(MINUTE);
    CHECK_EQ(stats().entries, 1);
}

TEST(stale_limits, hold_through_touch_and_expire)
{
    options.stale_while_revalidate = options.stale_if_error = HOUR;
    origin.status = ONEFLIGHT_ELOAD;
    options.nonblocking_loader = true;
    for (oneflight_duration limit = 0; limit <= SECOND; limit += SECOND) {
        open_cache();
        oneflight_load_limit_stale(lead(&held, REQUEST("a")), limit);
        source_of(finish_with(&held, "old"));
        CHECK_OK(touch("a", FOREVER));
        expire("a");
        check_is_served_for(limit);
    }
}

TEST(stale_limits, do_not_pass_to_the_next_value)
{
    options.stale_if_error = HOUR;
    open_with_limit(SECOND);
    lead(&held, REQUEST("a"));
    source_of(finish_with(&held, "old"));
    expire("a");
    check_is_served_for(HOUR);
}

TEST(stale_limits, a_wrapping_loader_can_read_the_shortest_that_was_given)
{
    options.stale_if_error = HOUR;
    open_cache();
    oneflight_load *load = lead(&held, REQUEST("a"));
    CHECK_EQ(oneflight_load_stale_limit(load), FOREVER);
    oneflight_load_limit_stale(load, MINUTE);
    oneflight_load_limit_stale(load, 2 * MINUTE);
    oneflight_load_limit_stale(NULL, 0);
    CHECK_EQ(oneflight_load_stale_limit(load), MINUTE);
    oneflight_load_limit_stale(load, -1);
    CHECK_EQ(oneflight_load_stale_limit(load), 0);
    source_of(finish_with(&held, "v"));
}

TEST(stale_limits, a_value_that_is_kept_keeps_its_limit_unless_the_loader_gives_another)
{
    options.stale_if_error = HOUR;
    for (int another = 0; another < 2; another++) {
        open_with_limit(SECOND);
        oneflight_load *load = lead(&held, REQUEST("a"));
        if (another)
            oneflight_load_limit_stale(load, MINUTE);
        source_of(finish(&held, oneflight_load_keep(load)));
        expire("a");
        check_is_served_for(another ? MINUTE : SECOND);
    }
}
