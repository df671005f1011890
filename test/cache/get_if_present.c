/* oneflight_get_if_present uses a value that is there, and never loads or waits. */
#include "support/rig.h"

TEST(get_if_present, counts_a_hit_or_a_not_present_and_never_loads_or_waits)
{
    struct held_load held;
    options.stale_while_revalidate = options.not_found_ttl = options.error_ttl = HOUR;
    open_cache();
    set("fresh", "v", HOUR);
    set("stale", "v", SECOND);
    remember(REQUEST("missing"), ONEFLIGHT_NOT_FOUND);
    remember(REQUEST("failed"), ONEFLIGHT_ELOAD);
    lead(&held, REQUEST("loading"));
    jump(SECOND);
    oneflight_stats before = stats();
    const char *const absent[] = {"unknown", "stale", "missing", "failed", "loading"};
    for (size_t i = 0; i < COUNT(absent); i++)
        CHECK_STATUS(get_if_present(absent[i]), ONEFLIGHT_NOT_FOUND, NONE);
    CHECK_VALUE(get_if_present("fresh"), HIT, "v");
    CHECK_ABSENT("a peek is not counted");
    before.hits++;
    before.not_present += COUNT(absent);
    oneflight_stats after = stats();
    CHECK(memcmp(&before, &after, sizeof after) == 0);
    CHECK_EQ(origin.calls, 0);
    source_of(finish_with(&held, "v"));
}

TEST(get_if_present, starts_no_refresh_and_leaves_that_to_the_next_get)
{
    options.refresh_ahead = 0.5;
    options.nonblocking_loader = true;
    open_cache();
    set("a", "v", 10 * SECOND);
    jump(9 * SECOND);
    heap.refuse = true;
    CHECK_EQ(expiry_of(get_if_present("a")), now() + SECOND);
    heap.refuse = false;
    CHECK_VALUE(get_if_present("a"), HIT, "v");
    CHECK_EQ(origin.calls, 0);
    CHECK_VALUE(get("a"), HIT, "v");
    CHECK_EQ(origin.calls, 1);
}

TEST(get_if_present, keeps_hot_keys_through_a_scan)
{
    enum { HOT = 20 };
    options.max_entries = 100;
    open_cache();
    set_range(0, HOT, 0);
    for (size_t round = 1; round <= 50; round++) {
        for (size_t i = 0; i < HOT; i++)
            CHECK_VALUE(get_if_present(numbered(i)), HIT, "v");
        set_range(round * 100, 40, 0);
    }
}

TEST(get_if_present, refuses_a_bad_argument_and_counts_nothing)
{
    oneflight_result result;
    open_cache();
    CHECK_EINVAL(oneflight_get_if_present(cache, "a", 1, NULL));
    CHECK_EINVAL(oneflight_get_if_present(NULL, "a", 1, &result));
    CHECK_STATUS(result, ONEFLIGHT_EINVAL, NONE);
    CHECK_EINVAL(oneflight_get_if_present(cache, NULL, 1, &result));
    CHECK_EINVAL(oneflight_get_if_present(cache, "a", ONEFLIGHT_MAX_KEY_SIZE + 1, &result));
    CHECK_STATUS(result, ONEFLIGHT_EINVAL, NONE);
    CHECK_EQ(stats().not_present, 0);
}
