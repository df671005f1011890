/* oneflight_load_also_set: a load offers the other rows that its query has returned. */
#include "support/rig.h"

static struct held_load held;

static oneflight_load *offer_row(void)
{
    oneflight_load *load = lead(&held, REQUEST("list", .ttl = MINUTE, TAGS("declared")));
    CHECK_OK(oneflight_load_also_set(load, "row", 3, "offered", 7));
    return load;
}

TEST(rows, are_stored_with_the_loads_ttl_and_tags_when_it_succeeds)
{
    const char *const tags[] = {"declared", "added"};
    for (size_t i = 0; i < COUNT(tags); i++) {
        open_cache();
        CHECK_OK(oneflight_load_add_tag(offer_row(), "added"));
        CHECK_ABSENT("row");
        source_of(finish_with(&held, "list"));
        CHECK_CACHED("row", "offered");
        CHECK_EQ(expiry_of(peek("row")), now() + MINUTE);
        invalidate_tag(tags[i]);
        CHECK_ABSENT("row");
    }
}

TEST(rows, are_dropped_if_the_load_fails_or_is_late_or_is_not_to_be_cached)
{
    for (int kind = 0; kind < 4; kind++) {
        struct object object = {0};
        open_cache();
        oneflight_load *load = offer_row();
        CHECK_OK(oneflight_load_also_set_object(load, "object", 6, &object, 1, destroy_object));
        if (kind == 1)
            jump(options.load_timeout);
        else if (kind == 2)
            oneflight_load_set_ttl(load, ONEFLIGHT_NO_CACHE);
        else if (kind == 3)
            oneflight_load_set_private(load, 0);
        oneflight_result result =
            kind ? finish_with(&held, "list") : finish(&held, ONEFLIGHT_ELOAD);
        oneflight_release(&result);
        await_destruction(&object);
        CHECK_EQ(stats().entries, 0);
    }
}

static bool is_row(const char *key, size_t key_size, void *context)
{
    (void)key_size, (void)context;
    return strcmp(key, "row") == 0;
}

TEST(rows, never_bring_back_what_was_invalidated_during_the_load)
{
    for (int write = 0; write < 5; write++) {
        open_cache();
        offer_row();
        if (write == 0)
            invalidate("row");
        else if (write == 1)
            expire("row");
        else if (write == 2)
            invalidate_tag("declared");
        else if (write == 3)
            CHECK_OK(oneflight_invalidate_matching(cache, is_row, NULL));
        else
            CHECK_OK(oneflight_clear(cache));
        source_of(finish_with(&held, "list"));
        CHECK_ABSENT("row");
    }
}

TEST(rows, give_way_to_a_value_and_to_the_keys_own_load)
{
    struct held_load own;
    open_cache();
    set("row", "stored", 0);
    CHECK_OK(oneflight_load_also_set(offer_row(), "loading", 7, "offered", 7));
    lead(&own, REQUEST("loading"));
    source_of(finish_with(&held, "list"));
    CHECK_CACHED("row", "stored");
    CHECK_ABSENT("loading");
    CHECK_VALUE(finish_with(&own, "loaded"), LED, "loaded");
}

TEST(rows, a_bad_one_is_refused_and_its_object_destroyed)
{
    struct object object = {0};
    open_cache();
    oneflight_load *load = offer_row();
    CHECK_EINVAL(oneflight_load_also_set(NULL, "a", 1, "v", 1));
    CHECK_EINVAL(oneflight_load_also_set(load, "a", 1, NULL, 1));
    CHECK_EINVAL(oneflight_load_also_set_object(load, NULL, 1, &object, 1, destroy_object));
    CHECK_EQ(object.destroyed, 1);
    source_of(finish_with(&held, "list"));
}
