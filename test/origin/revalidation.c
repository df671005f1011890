/* A loader sees the old value, and keeps it when the origin answers "not modified". */
#include "support/rig.h"

static struct held_load held;

/* "a" is "old" and stale, and the test holds its load. */
static oneflight_load *revalidate(oneflight_request request)
{
    options.stale_if_error = HOUR;
    count_removals();
    open_cache();
    set_with(REQUEST("a", .ttl = SECOND, TAGS("of the value")), "old");
    jump(SECOND);
    return lead(&held, request);
}

static oneflight_result keep(void)
{
    return finish(&held, oneflight_load_keep(held.load));
}

TEST(previous, is_the_value_within_a_window_and_nothing_after_that)
{
    size_t size = 0;
    CHECK_TEXT(oneflight_load_previous(revalidate(REQUEST("a")), &size), "old");
    CHECK_EQ(size, 3);
    CHECK_VALUE(finish(&held, ONEFLIGHT_ELOAD), STALE, "old");
    jump(HOUR);
    CHECK(!oneflight_load_previous(lead(&held, REQUEST("a")), &size));
    CHECK_EQ(size, 0);
    CHECK_EINVAL(oneflight_load_keep(held.load));
    CHECK_VALUE(finish_with(&held, "new"), LED, "new");
}

TEST(previous, is_nothing_for_a_new_key_or_an_invalidated_one_or_a_remembered_outcome)
{
    const char *const keys[] = {"new", "invalidated", "missing", "failed"};
    options.stale_if_error = HOUR;
    options.not_found_ttl = options.error_ttl = SECOND;
    open_cache();
    set("invalidated", "v", 0);
    invalidate("invalidated");
    remember(REQUEST("missing"), ONEFLIGHT_NOT_FOUND);
    remember(REQUEST("failed"), ONEFLIGHT_ELOAD);
    jump(SECOND);
    for (size_t i = 0; i < COUNT(keys); i++) {
        CHECK(!oneflight_load_previous(lead(&held, REQUEST(keys[i])), NULL));
        CHECK_STATUS(keep(), ONEFLIGHT_ELOAD, LED);
    }
    CHECK(!oneflight_load_previous(NULL, NULL));
    CHECK_EINVAL(oneflight_load_keep(NULL));
}

TEST(previous, is_valid_as_long_as_the_handle_whatever_happens_to_the_key)
{
    struct object object = {0};
    size_t size = 1;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    set_object("a", &object, 100);
    CHECK_OK(refresh(REQUEST("a")));
    set("a", "newer", 0);
    outlive(HOUR);
    oneflight_close(cache);
    CHECK(oneflight_load_previous(origin.loads[0], &size) == &object && size == 0);
    CHECK_EQ(object.destroyed, 0);
    finish_load(&origin, 0);
    await_destruction(&object);
}

TEST(keep, gives_the_value_a_new_ttl_for_all_callers_and_the_listener_hears_nothing)
{
    for (enum way way = PLAIN; way < WAYS; way++) {
        struct call joiner;
        revalidate(REQUEST("a", .ttl = MINUTE));
        uint64_t bytes = stats().bytes;
        start(&joiner, way, REQUEST("a"));
        jump(SECOND);
        CHECK_EQ(expiry_of(keep()), now() + MINUTE);
        CHECK_VALUE(outcome(&joiner), JOINED, "old");
        advance(MINUTE - 1);
        CHECK_VALUE(get("a"), HIT, "old");
        CHECK(heard_in_all() == 0 && stats().expirations == 0 && stats().bytes == bytes);
        jump(1);
        CHECK_ABSENT("a");
        outlive(HOUR);
        CHECK(HEARD(EXPIRED) == 1 && heard_in_all() == 1);
    }
}

TEST(keep, takes_the_ttl_and_deadline_of_this_load_and_forgets_the_last)
{
    oneflight_load *load = revalidate(REQUEST("a"));
    oneflight_load_expire_by(load, now() + SECOND);
    CHECK_EQ(expiry_of(keep()), now() + SECOND);
    CHECK_OK(touch("a", HOUR));
    CHECK_EQ(expiry_of(peek("a")), now() + SECOND);
    jump(SECOND);
    oneflight_load_set_ttl(lead(&held, REQUEST("a")), HOUR);
    CHECK_EQ(expiry_of(keep()), now() + HOUR);
    expire("a");
    oneflight_load_set_ttl(lead(&held, REQUEST("a")), ONEFLIGHT_NO_CACHE);
    CHECK_VALUE(keep(), LED, "old");
    CHECK_EQ(stats().entries, 0);
}

TEST(keep, the_value_has_its_own_tags_and_those_of_the_load)
{
    const char *const tags[] = {"of the value", "of the get", "added"};
    for (size_t i = 0; i < COUNT(tags); i++) {
        CHECK_OK(oneflight_load_add_tag(revalidate(REQUEST("a", TAGS(tags[1]))), tags[2]));
        source_of(keep());
        CHECK(is_cached("a") && heard_in_all() == 0);
        invalidate_tag(tags[i]);
        CHECK(stats().entries == 0 && stats().bytes == 0 && HEARD(INVALIDATED) == 1);
    }
}

TEST(keep, a_write_to_the_key_or_to_a_tag_of_the_value_wins)
{
    for (int write = 0; write < 5; write++) {
        revalidate(REQUEST("a"));
        if (write == 0)
            set("a", "written", 0);
        else if (write < 3)
            write == 1 ? invalidate("a") : expire("a");
        else
            write == 3 ? invalidate_tag("of the value") : expire_tag("of the value");
        CHECK_VALUE(keep(), LED, "old");
        if (write == 0)
            CHECK_CACHED("a", "written");
        else
            CHECK_ABSENT("a");
    }
}

static void make_the_value_leave(bool evicted)
{
    if (evicted)
        set("b", "v", 0);
    else
        outlive(HOUR);
}

TEST(keep, without_a_listener_a_value_that_has_left_meanwhile_is_stored_anew_with_its_tags)
{
    options.max_entries = 1;
    options.load_timeout = FOREVER;
    options.stale_if_error = HOUR;
    for (int evicted = 0; evicted < 2; evicted++) {
        open_cache();
        set_with(REQUEST("a", .ttl = SECOND, TAGS("of the value")), "old");
        jump(SECOND);
        lead(&held, REQUEST("a"));
        make_the_value_leave(evicted);
        CHECK_VALUE(keep(), LED, "old");
        CHECK_VALUE(get("a"), HIT, "old");
        CHECK_EQ(stats().entries, 1);
        invalidate_tag("of the value");
        CHECK_EQ(stats().bytes, 0);
    }
}

TEST(keep, a_value_that_the_listener_has_heard_of_reaches_no_get_that_began_afterwards)
{
    options.max_entries = 1;
    options.load_timeout = FOREVER;
    for (int evicted = 0; evicted < 2; evicted++) {
        struct call early, late;
        revalidate(REQUEST("a"));
        start(&early, ASYNC, REQUEST("a"));
        make_the_value_leave(evicted);
        CHECK_EQ(HEARD(EXPIRED), 1);
        start(&late, PLAIN, REQUEST("a"));
        CHECK_VALUE(keep(), LED, "old");
        CHECK_VALUE(outcome(&early), JOINED, "old");
        CHECK_VALUE(outcome(&late), LED, "v1");
        CHECK_CACHED("a", "v1");
        CHECK(HEARD(EXPIRED) == 1 && HEARD(REPLACED) == 0);
    }
}

TEST(keep, a_tag_of_an_evicted_value_that_is_invalidated_meanwhile_still_wins)
{
    options.max_entries = 1;
    revalidate(REQUEST("a"));
    set("b", "v", 0);
    invalidate_tag("of the value");
    CHECK_VALUE(keep(), LED, "old");
    CHECK_ABSENT("a");
}

TEST(keep, more_tags_make_room_for_themselves_under_max_bytes)
{
    options.max_bytes = 300;
    revalidate(REQUEST("a", TAGS("of the get")));
    set("b", "v", 0);
    CHECK_EQ(stats().entries, 2);
    source_of(keep());
    CHECK(is_cached("a") && !is_cached("b"));
    CHECK_RANGE(stats().bytes, 290, 300);
}

TEST(keep, an_object_is_destroyed_once_after_the_last_of_its_lives_and_results)
{
    struct object object = {0};
    oneflight_result results[6];
    options.stale_if_error = HOUR;
    options.max_entries = 1;
    open_cache();
    set_object("a", &object, 1000);
    uint64_t bytes = stats().bytes;
    for (size_t i = 0; i < COUNT(results); i++) {
        expire("a");
        lead(&held, REQUEST("a"));
        if (i % 2)
            set("evicts it", "v", 0);
        oneflight_maintain(cache);
        results[i] = keep();
        CHECK(results[i].data == &object && results[i].size == 0 && stats().bytes == bytes);
    }
    invalidate("a");
    for (size_t i = COUNT(results); i-- > 0;) {
        oneflight_maintain(cache);
        CHECK_EQ(object.destroyed, 0);
        oneflight_release(&results[i]);
    }
    await_destruction(&object);
}

TEST(keep, the_last_word_of_the_loader_counts)
{
    struct object dropped = {0};
    oneflight_load *load = revalidate(REQUEST("a"));
    CHECK_OK(oneflight_load_set_object(load, &dropped, 0, destroy_object));
    CHECK_OK(oneflight_load_keep(load));
    CHECK_TEXT(oneflight_load_value(load, NULL), "old");
    CHECK(!oneflight_load_is_object(load));
    CHECK_VALUE(finish(&held, ONEFLIGHT_OK), LED, "old");
    await_destruction(&dropped);

    expire("a");
    CHECK_OK(oneflight_load_keep(lead(&held, REQUEST("a"))));
    CHECK_VALUE(finish(&held, ONEFLIGHT_ELOAD), STALE, "old");
    CHECK_OK(oneflight_load_keep(lead(&held, REQUEST("a"))));
    CHECK_VALUE(finish_with(&held, "new"), LED, "new");
    CHECK_EQ(heard_in_all(), 1);
}

TEST(keep, after_load_timeout_renews_nothing)
{
    revalidate(REQUEST("a"));
    jump(options.load_timeout);
    CHECK_VALUE(keep(), STALE, "old");
    CHECK_ABSENT("a");
}

static oneflight_status keep_if_possible(oneflight_load *load, void *context)
{
    if (!oneflight_load_previous(load, NULL))
        return run_script(load, context);
    CHECK_OK(oneflight_load_add_tag(load, "added"));
    return oneflight_load_keep(load);
}

static void keep_batch(oneflight_load *const *loads, size_t count, void *context)
{
    for (size_t i = 0; i < count; i++)
        oneflight_load_finish(loads[i], keep_if_possible(loads[i], context));
}

TEST(keep, a_hot_key_is_revalidated_for_ever_at_the_usual_rate_and_nothing_piles_up)
{
    options.loader = keep_if_possible;
    options.nonblocking_loader = true;
    options.default_ttl = 10 * SECOND;
    options.refresh_ahead = 0.25;
    count_removals();
    open_cache();
    get_repeatedly(REQUEST("a", TAGS("t")), 81, SECOND);
    oneflight_maintain(cache);
    size_t live = heap.live, bytes = stats().bytes;
    get_repeatedly(REQUEST("a", TAGS("t")), 8000, SECOND);
    oneflight_maintain(cache);
    CHECK(origin.calls == 1 && stats().refreshes == 1010 && heard_in_all() == 0);
    CHECK_EQ(stats().bytes, bytes);
    CHECK_RANGE(heap.live, 1, live + KIB);
}

TEST(keep, ends_the_back_off_and_the_remembered_failure)
{
    options.loader = keep_if_possible;
    options.error_ttl = SECOND;
    oneflight_load_fail(revalidate(REQUEST("a")), 42, "down");
    CHECK_VALUE(finish(&held, ONEFLIGHT_ELOAD), STALE, "old");
    jump(SECOND);
    CHECK_VALUE(get("a"), LED, "old");
    oneflight_result result = get("a");
    CHECK_EQ(result.error_code, 0);
    CHECK_VALUE(result, HIT, "old");
    CHECK_OK(refresh(REQUEST("a")));
    settle();
    CHECK(stats().refreshes == 1 && stats().entries == 1);
}

TEST(keep, each_load_of_a_batch_has_its_own_previous_value)
{
    const oneflight_request requests[] = {REQUEST("a"), REQUEST("new"), REQUEST("b")};
    oneflight_result results[COUNT(requests)];
    options.batch_loader = keep_batch;
    options.stale_if_error = HOUR;
    open_cache();
    set("a", "old a", 0);
    set("b", "old b", 0);
    CHECK_OK(oneflight_expire_all(cache));
    CHECK_OK(oneflight_get_many(cache, requests, COUNT(requests), results));
    CHECK_VALUE(results[0], LED, "old a");
    CHECK_VALUE(results[1], LED, "v1");
    CHECK_VALUE(results[2], LED, "old b");
}
