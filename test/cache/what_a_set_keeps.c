/* What a set takes over from the value that it replaces, and what the listener hears of that one.
 */
#include "support/rig.h"

#define KEEP_TTL .flags = ONEFLIGHT_KEEP_TTL

/* ---- Tags ---- */

TEST(set_keeps, the_tags_of_the_old_value_if_it_names_none)
{
    struct object object = {0};
    open_cache();
    source_of(get_with(REQUEST("a", TAGS("one", "two"))));
    uint64_t bytes = stats().bytes;
    set("a", "v2", 0);
    CHECK_EQ(stats().bytes, bytes);
    set_with(REQUEST("a"), "v3");
    set_object("a", &object, 0);
    invalidate_tag("two");
    CHECK_EQ(stats().entries, 0);
    await_destruction(&object);
}

TEST(set_keeps, the_tags_of_a_stale_value_and_of_a_missing_row_but_not_of_a_dead_value)
{
    options.stale_if_error = MINUTE;
    options.not_found_ttl = HOUR;
    open_cache();
    set_with(REQUEST("dead", .ttl = SECOND, TAGS("t")), "old");
    set_with(REQUEST("stale", .ttl = MINUTE, TAGS("t")), "old");
    remember(REQUEST("missing", TAGS("t")), ONEFLIGHT_NOT_FOUND);
    jump(MINUTE + SECOND);
    set("dead", "new", 0);
    set("stale", "new", 0);
    set("missing", "new", 0);
    invalidate_tag("t");
    CHECK_CACHED("dead", "new");
    CHECK_EQ(stats().entries, 1);
}

TEST(set_keeps, tags_and_the_value_still_idles_out_and_is_refreshed)
{
    options.idle_ttl = MINUTE;
    options.default_ttl = 100 * SECOND;
    options.refresh_ahead = 0.5;
    options.nonblocking_loader = true;
    open_cache();
    set_with(REQUEST("idle", TAGS("t")), "old");
    set_with(REQUEST("used", TAGS("t")), "old");
    set("idle", "new", 0);
    set("used", "new", 0);
    jump(55 * SECOND);
    CHECK_VALUE(get("used"), HIT, "new");
    CHECK_CACHED("used", "v1");
    jump(15 * SECOND);
    CHECK_ABSENT("idle");
}

TEST(set_keeps, no_tags_if_it_names_its_own_or_follows_an_invalidation)
{
    open_cache();
    set_with(REQUEST("a", TAGS("old")), "v");
    set_with(REQUEST("b", TAGS("old")), "v");
    set_with(REQUEST("a", TAGS("new")), "v");
    invalidate("b");
    set("b", "v", 0);
    invalidate_tag("old");
    CHECK_EQ(stats().entries, 2);
}

TEST(set_keeps, no_value_without_its_tags_when_memory_runs_out)
{
    for (size_t request = 1;; request++) {
        open_cache();
        set_with(REQUEST("a", TAGS("t")), "old");
        heap.refuse_at = heap.requests + request;
        oneflight_status status = try_set(REQUEST("a"), "new");
        heap.refuse_at = 0;
        CHECK_EQ(is_cached("a"), status == ONEFLIGHT_OK);
        invalidate_tag("t");
        CHECK_ABSENT("a");
        if (status == ONEFLIGHT_OK)
            break;
        CHECK_EQ(status, ONEFLIGHT_ENOMEM);
    }
}

/* ---- The TTL ---- */

TEST(set_keeps, the_expiry_under_keep_ttl_with_no_new_jitter)
{
    options.ttl_jitter = 0.5;
    open_cache();
    set_with(REQUEST("a", .ttl = MINUTE, KEEP_TTL), "1");
    int64_t expiry = expiry_of(peek("a"));
    CHECK_RANGE(expiry - now(), MINUTE / 2, MINUTE);
    jump(SECOND);
    set_with(REQUEST("a", .ttl = HOUR, KEEP_TTL), "2");
    oneflight_result seen = peek("a");
    set_with(REQUEST("a", KEEP_TTL, .if_same = &seen), "3");
    CHECK_CONFLICT(try_set(REQUEST("a", KEEP_TTL, .if_same = &seen), "4"));
    CHECK_CONFLICT(try_set(REQUEST("a", .flags = ONEFLIGHT_KEEP_TTL | ONEFLIGHT_IF_ABSENT), "4"));
    oneflight_release(&seen);
    jump(expiry - now() - 1);
    CHECK_CACHED("a", "3");
    outlive(1);
    CHECK_EQ(stats().entries, 0);
}

TEST(set_keeps, no_expiry_of_a_stale_value_or_of_a_missing_row)
{
    options.stale_if_error = options.not_found_ttl = HOUR;
    open_cache();
    set("stale", "old", SECOND);
    remember(REQUEST("missing"), ONEFLIGHT_NOT_FOUND);
    jump(SECOND);
    set_with(REQUEST("stale", .ttl = MINUTE, KEEP_TTL), "new");
    set_with(REQUEST("missing", .ttl = MINUTE, KEEP_TTL), "new");
    CHECK_EQ(expiry_of(peek("stale")), now() + MINUTE);
    CHECK_EQ(expiry_of(peek("missing")), now() + MINUTE);
}

TEST(set_keeps, the_time_to_refresh_under_keep_ttl_and_starts_no_refresh_after_beating_one)
{
    options.nonblocking_loader = origin.pending = true;
    options.refresh_ahead = 0.5;
    open_cache();
    set("a", "v", 10 * SECOND);
    for (int second = 1; second < 10; second++) {
        jump(SECOND);
        set_with(REQUEST("a", KEEP_TTL), "v");
        CHECK_VALUE(get("a"), HIT, "v");
        CHECK_EQ(origin.calls, second >= 5);
    }
    finish_load(&origin, 0);
}

/* ---- A value that is too large ---- */

TEST(set_keeps, nothing_if_its_value_is_too_large_and_the_old_one_counts_as_replaced)
{
    options.max_bytes = KIB;
    count_removals();
    open_cache();
    set("a", "old", 0);
    set_zeros("a", KIB, 0);
    CHECK_ABSENT("a");
    CHECK_EQ(HEARD(REPLACED), 1);
    CHECK_EQ(heard_in_all(), 1);
}
