/* What a cache takes beyond the bytes that it counts stays within the documented bounds. */
#include "support/rig.h"

enum { ENTRIES = 30000, FIXED = 200 * 1024, UNCOUNTED_EACH = 48 };

/* Tables grow in steps, so the bound is checked all the way up. */
static void check_bound_with_tags(size_t tags_each, size_t entries_per_tag, int tag_length)
{
    open_cache();
    for (size_t i = 0; i < ENTRIES / tags_each; i++) {
        char names[4][64];
        const char *tags[COUNT(names)];
        for (size_t j = 0; j < tags_each; j++) {
            (void)snprintf(names[j], sizeof names[j], "%0*zu", tag_length,
                           i / entries_per_tag * tags_each + j);
            tags[j] = names[j];
        }
        set_with(REQUEST(numbered(i), .tags = tags, .tag_count = tags_each), "0123456789abcdef");
        if (i % 200 == 0) {
            oneflight_maintain(cache);
            CHECK_RANGE(heap.footprint, 0, stats().bytes + FIXED + i * UNCOUNTED_EACH);
        }
    }
    CHECK_OK(oneflight_clear(cache));
    oneflight_maintain(cache);
    CHECK_RANGE(heap.footprint, 0, FIXED);
}

TEST(footprint, with_a_tag_of_its_own_for_each_entry)
{
    check_bound_with_tags(1, 1, 1);
    check_bound_with_tags(1, 1, 41);
}

TEST(footprint, with_several_tags_of_its_own)
{
    check_bound_with_tags(4, 1, 9);
}

TEST(footprint, with_shared_tags)
{
    check_bound_with_tags(2, 100, 9);
}

TEST(footprint, with_tags_and_limits_and_every_window)
{
    options.refresh_ahead = 0.1;
    options.stale_while_revalidate = options.stale_if_error = options.error_ttl = SECOND;
    options.max_entries = ENTRIES / 2;
    check_bound_with_tags(1, 1, 9);
}

TEST(footprint, tags_that_have_come_and_gone_leave_nothing)
{
    options.max_entries = 10;
    open_cache();
    for (size_t i = 0; i < ENTRIES; i++) {
        const char *name = numbered(i);
        source_of(get_with(REQUEST(name, TAGS(name))));
        if (i % 2)
            CHECK_OK(oneflight_invalidate_tag(cache, name));
    }
    oneflight_maintain(cache);
    CHECK_RANGE(heap.footprint, 0, FIXED);
}
