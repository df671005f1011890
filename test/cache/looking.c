/* Looking without loading, and sharing what was found. */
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

/* Clones without memory, and releases the original and whatever the cache had. */
static oneflight_result outlast(oneflight_result original)
{
    oneflight_result clone;
    memset(&clone, 0xa5, sizeof clone);
    heap.refuse = true;
    oneflight_result_clone(&original, &clone);
    heap.refuse = false;
    CHECK(clone.data == original.data && clone.size == original.size);
    CHECK(clone.expires_at == original.expires_at && clone.error_code == original.error_code);
    oneflight_release(&original);
    CHECK_OK(oneflight_clear(cache));
    oneflight_maintain(cache);
    return clone;
}

TEST(clone, holds_every_kind_of_outcome_on_its_own)
{
    options.error_ttl = options.stale_if_error = HOUR;
    open_cache();
    CHECK_VALUE(outlast(get("a")), LED, "v1");
    CHECK_VALUE(outlast(get_with(REQUEST("a", .ttl = ONEFLIGHT_NO_CACHE))), LED, "v2");
    set("a", "set", 0);
    CHECK_VALUE(outlast(get("a")), HIT, "set");
    CHECK_STATUS(outlast(peek("a")), ONEFLIGHT_NOT_FOUND, NONE);

    origin.status = ONEFLIGHT_ELOAD;
    for (int variant = 0; variant < 4; variant++) {
        bool covered = variant & 1, remembered = variant & 2;
        if (covered)
            set("a", "old", 1);
        jump(1);
        if (remembered) {
            oneflight_result first = get("a");
            oneflight_release(&first);
        }
        oneflight_result clone = outlast(get("a"));
        CHECK_TEXT(clone.error_message, "origin down");
        if (covered)
            CHECK_VALUE(clone, STALE, "old");
        else
            CHECK_STATUS(clone, ONEFLIGHT_ELOAD, remembered ? HIT : LED);
    }
}

static void *release_there(void *result)
{
    oneflight_release(result);
    return NULL;
}

TEST(clone, an_object_lives_until_the_last_of_many_is_released_on_any_thread)
{
    struct object object = {0};
    oneflight_result results[20];
    open_cache();
    set_object("a", &object, 0);
    results[0] = get("a");
    invalidate("a");
    oneflight_maintain(cache);
    for (size_t i = 1; i < COUNT(results); i++)
        oneflight_result_clone(&results[i / 2], &results[i]);
    for (size_t i = 0; i < COUNT(results); i++) {
        oneflight_maintain(cache);
        CHECK(!object.destroyed && results[i].data == &object);
        join(spawn(release_there, &results[i]));
    }
    await_destruction(&object);
    CHECK_EQ(stats().hits, 1);
}

static oneflight_result shared;

static void clone_and_release(size_t thread)
{
    (void)thread;
    for (int i = 0; i < 2000; i++) {
        oneflight_result clone;
        oneflight_result_clone(&shared, &clone);
        if (i % 100 == 0)
            set("a", "another", 0);
        CHECK_VALUE(clone, HIT, "v");
    }
}

TEST(clone, threads_may_clone_one_result_at_once)
{
    open_cache();
    set("a", "v", 0);
    shared = get("a");
    run_threads(3, clone_and_release);
    CHECK_VALUE(shared, HIT, "v");
}

TEST(clone, of_a_released_result_holds_nothing_and_misuse_is_harmless)
{
    oneflight_result clone;
    open_cache();
    oneflight_result result = get("a");
    oneflight_result_clone(&result, NULL);
    oneflight_release(&result);
    oneflight_result_clone(&result, &clone);
    CHECK(!clone.data);
    oneflight_release(&clone);
    oneflight_result_clone(NULL, &clone);
    oneflight_release(&clone);
}
