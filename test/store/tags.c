/* oneflight_invalidate_tag removes what carries a tag. cache/writes.c tests it as a write. */
#include "support/rig.h"

TEST(tags, remove_exactly_the_entries_that_carry_them)
{
    enum { KEYS = 600 };
    open_cache();
    for (size_t i = 0; i < KEYS; i++) {
        const char *tags[] = {i % 2 ? "odd" : "even", i % 3 ? "other" : "third", "all"};
        const oneflight_request request = REQUEST(numbered(i), .tags = tags, .tag_count = 3);
        if (i % 5)
            expiry_of(get_with(request));
        else
            set_with(request, "v");
    }
    set("untagged", "v", 0);
    invalidate_tag("od");
    invalidate_tag("odds");
    invalidate_tag("");
    CHECK_EQ(stats().entries, KEYS + 1);
    invalidate_tag("odd");
    invalidate_tag("third");
    for (size_t i = 0; i < KEYS; i++)
        CHECK_EQ(is_cached(numbered(i)), i % 2 == 0 && i % 3 != 0);
    invalidate_tag("all");
    CHECK_EQ(stats().entries, 1);
}

TEST(tags, are_copied_and_may_be_empty_repeated_or_long)
{
    static char tag[ONEFLIGHT_MAX_KEY_SIZE + 1];
    memset(tag, 't', sizeof tag - 1);
    open_cache();
    set_with(REQUEST("empty", TAGS("")), "v");
    set_with(REQUEST("repeated", TAGS("twice", "twice")), "v");
    expiry_of(get_with(REQUEST("long", TAGS(tag))));
    tag[sizeof tag - 2] = 'u';
    invalidate_tag(tag);
    CHECK_EQ(stats().entries, 3);
    tag[sizeof tag - 2] = 't';
    invalidate_tag(tag);
    invalidate_tag("twice");
    invalidate_tag("");
    CHECK_EQ(stats().entries + stats().bytes, 0);
}

TEST(tags, a_load_whose_tag_is_invalidated_is_beaten_and_the_next_get_loads_afresh)
{
    options.max_loads = 1;
    options.nonblocking_loader = origin.pending = true;
    struct call running, queued, afresh;
    open_cache();
    start(&running, ASYNC, REQUEST("a", TAGS("other", "tag")));
    start(&queued, ASYNC, REQUEST("b", TAGS("tag")));
    invalidate_tag("tag");
    CHECK_EQ(oneflight_in_flight_count(cache), 0);
    start(&afresh, ASYNC, REQUEST("a", TAGS("tag")));
    finish_load(&origin, 0);
    finish_load(&origin, 1);
    CHECK_EQ(stats().entries, 0);
    finish_load(&origin, 2);
    CHECK_VALUE(outcome(&running), LED, "v1");
    CHECK_VALUE(outcome(&queued), LED, "v2");
    CHECK_VALUE(outcome(&afresh), LED, "v3");
    CHECK_CACHED("a", "v3");
}

TEST(tags, only_the_leaders_count)
{
    struct call leader, joiner;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    start(&leader, ASYNC, REQUEST("a", TAGS("led")));
    start(&joiner, ASYNC, REQUEST("a", TAGS("ignored")));
    invalidate_tag("ignored");
    finish_load(&origin, 0);
    CHECK_VALUE(outcome(&leader), LED, "v1");
    CHECK_VALUE(outcome(&joiner), JOINED, "v1");
    CHECK_VALUE(get_with(REQUEST("a", TAGS("ignored"))), HIT, "v1");
    invalidate_tag("ignored");
    CHECK_CACHED("a", "v1");
    invalidate_tag("led");
    CHECK_ABSENT("a");
}

TEST(tags, leave_with_their_value)
{
    open_cache();
    set_with(REQUEST("replaced", TAGS("tag")), "old");
    set_with(REQUEST("replaced", TAGS("other")), "new");
    set_with(REQUEST("expired", .ttl = 1, TAGS("tag")), "old");
    jump(1);
    CHECK_VALUE(get("expired"), LED, "v1");
    invalidate_tag("tag");
    CHECK_EQ(stats().entries, 2);
}

TEST(tags, count_toward_max_bytes)
{
    const size_t size = 1 + 5 + ONEFLIGHT_ENTRY_OVERHEAD + 3 + 2 + 2 * ONEFLIGHT_TAG_OVERHEAD;
    options.max_bytes = size;
    origin.value = "value";
    open_cache();
    expiry_of(get_with(REQUEST("a", TAGS("one", "to"))));
    CHECK_EQ(stats().bytes, size);
    set_with(REQUEST("b", TAGS("one", "two")), "value");
    CHECK(is_cached("a") && !is_cached("b"));
}

TEST(tags, that_no_entry_carries_any_more_take_no_memory)
{
    options.max_entries = 10;
    open_cache();
    for (size_t i = 0; i < 10000; i++)
        expiry_of(get_with(REQUEST(numbered(i), TAGS(numbered(i), "shared"))));
    oneflight_maintain(cache);
    CHECK_RANGE(heap.live, 0, stats().bytes + 200 * 1024);
    invalidate_tag("shared");
    CHECK_EQ(stats().entries, 0);
}

static void store_or_invalidate(size_t thread)
{
    for (size_t i = 0; i < 1000; i++) {
        const oneflight_request request = REQUEST(numbered(i % 50), TAGS("all", i % 2 ? "x" : "y"));
        if (thread == 0)
            invalidate_tag(i % 3 ? "x" : "y");
        else if (thread == 1)
            set_with(request, "v");
        else
            expiry_of(get_with(request));
    }
}

TEST(tags, lose_no_entry_among_racing_stores_evictions_and_invalidations)
{
    options.max_entries = 30;
    open_cache();
    run_threads(4, store_or_invalidate);
    invalidate_tag("all");
    CHECK_EQ(stats().entries + stats().bytes, 0);
}
