/* A conditional write happens only if the key is absent, or still has the value that was seen. */
#include "support/rig.h"

#define IF_ABSENT .flags = ONEFLIGHT_IF_ABSENT

TEST(if_absent, the_first_write_wins_and_a_later_one_changes_nothing)
{
    count_removals();
    open_cache();
    CHECK_OK(try_set(REQUEST("a", IF_ABSENT, .ttl = SECOND, TAGS("first")), "one"));
    CHECK_CONFLICT(try_set(REQUEST("a", IF_ABSENT, .ttl = HOUR, TAGS("second")), "two"));
    CHECK_CONFLICT(try_set(REQUEST("a", IF_ABSENT, .ttl = ONEFLIGHT_NO_CACHE), "three"));
    invalidate_tag("second");
    CHECK_CACHED("a", "one");
    CHECK_EQ(expiry_of(peek("a")), now() + SECOND);
    CHECK_EQ(heard_in_all(), 0);
    invalidate_tag("first");
    CHECK_ABSENT("a");
}

TEST(if_absent, a_stale_value_and_a_remembered_outcome_are_no_value)
{
    const char *const keys[] = {"stale", "missing", "failed"};
    options.stale_while_revalidate = options.not_found_ttl = options.error_ttl = HOUR;
    open_cache();
    set("stale", "old", SECOND);
    remember(REQUEST("missing"), ONEFLIGHT_NOT_FOUND);
    remember(REQUEST("failed"), ONEFLIGHT_ELOAD);
    jump(SECOND - 1);
    CHECK_CONFLICT(try_set(REQUEST("stale", IF_ABSENT), "new"));
    jump(1);
    for (size_t i = 0; i < COUNT(keys); i++) {
        CHECK_OK(try_set(REQUEST(keys[i], IF_ABSENT), "new"));
        CHECK_VALUE(get(keys[i]), HIT, "new");
    }
    CHECK_EQ(stats().entries, COUNT(keys));
}

TEST(if_absent, a_write_that_happens_beats_the_load)
{
    struct held_load held;
    open_cache();
    lead(&held, REQUEST("a"));
    CHECK_OK(try_set(REQUEST("a", IF_ABSENT), "written"));
    CHECK_VALUE(finish_with(&held, "loaded"), LED, "loaded");
    CHECK_CACHED("a", "written");
}

enum { RACERS = 4, ROUNDS = 500 };
static atomic_int wins;

static void claim_each_key(size_t thread)
{
    (void)thread;
    for (size_t i = 0; i < ROUNDS; i++) {
        if (i % 10 == 0)
            meet();
        wins += try_set(REQUEST(numbered(i), IF_ABSENT), "mine") == ONEFLIGHT_OK;
    }
}

TEST(if_absent, of_racing_writers_exactly_one_wins)
{
    open_cache();
    run_threads(RACERS, claim_each_key);
    CHECK_EQ(wins, ROUNDS);
}

TEST(if_same, takes_the_very_value_from_whichever_call_it_came)
{
    FOR_EACH_WAY (way) {
        struct call leader, joiner;
        origin.pending = true;
        start(&leader, way, REQUEST("a"));
        start(&joiner, way, REQUEST("a"));
        finish_load(&origin, 0);
        oneflight_result seen[] = {outcome(&leader), outcome(&joiner), get("a"), peek("a"), {0}};
        oneflight_result_clone(&seen[0], &seen[4]);
        CHECK_OK(try_set(REQUEST("a", .if_same = &seen[way]), "v1"));
        for (size_t i = 0; i < COUNT(seen); i++) {
            CHECK_CONFLICT(try_set(REQUEST("a", .if_same = &seen[i]), "equal bytes do not do"));
            oneflight_release(&seen[i]);
        }
        CHECK_CACHED("a", "v1");
    }
}

TEST(if_same, a_clone_does_as_well_as_its_original)
{
    oneflight_result clone;
    open_cache();
    oneflight_result seen = get("a");
    oneflight_result_clone(&seen, &clone);
    oneflight_release(&seen);
    CHECK_OK(try_set(REQUEST("a", .if_same = &clone), "new"));
    CHECK_VALUE(clone, LED, "v1");
}

TEST(if_same, fails_for_a_value_that_has_left_or_expired_or_is_anothers)
{
    options.stale_if_error = HOUR;
    options.max_entries = 2;
    open_cache();
    set("a", "v", SECOND);
    set("b", "v", 0);
    oneflight_result a = get("a"), b = get("b");
    oneflight_result never_stored = get_with(REQUEST("c", .ttl = ONEFLIGHT_NO_CACHE));
    CHECK_CONFLICT(try_set(REQUEST("b", .if_same = &a), "new"));
    CHECK_CONFLICT(try_set(REQUEST("c", .if_same = &never_stored), "new"));
    jump(SECOND);
    CHECK_CONFLICT(try_set(REQUEST("a", .if_same = &a), "new"));
    invalidate("b");
    CHECK_CONFLICT(try_set(REQUEST("b", .if_same = &b), "new"));
    CHECK(!is_cached("a") && !is_cached("b") && !is_cached("c"));
    origin.status = ONEFLIGHT_ELOAD;
    CHECK_VALUE(get("a"), STALE, "v"); /* the conflict removed nothing */
    oneflight_release(&a);
    oneflight_release(&b);
    oneflight_release(&never_stored);
}

TEST(if_same, the_same_object_stored_again_or_in_another_cache_is_another_value)
{
    static int shared;
    oneflight_cache *other;
    oneflight_result elsewhere;
    open_cache();
    CHECK_OK(oneflight_new(&options, &other));
    CHECK_OK(oneflight_set_object(other, "a", 1, &shared, 0, NULL, 0));
    CHECK_OK(oneflight_peek(other, "a", 1, &elsewhere));
    CHECK_OK(oneflight_set_object(cache, "a", 1, &shared, 0, NULL, 0));
    oneflight_result seen = peek("a");
    CHECK_OK(oneflight_set_object(cache, "a", 1, &shared, 0, NULL, 0));
    CHECK_CONFLICT(try_set(REQUEST("a", .if_same = &seen), "new"));
    CHECK_CONFLICT(try_set(REQUEST("a", .if_same = &elsewhere), "new"));
    CHECK_CONFLICT(invalidate_if_same("a", &elsewhere));
    oneflight_release(&seen);
    oneflight_release(&elsewhere);
    oneflight_free(other);
}

TEST(if_same, a_value_stays_the_same_through_touch_and_expire_and_keep)
{
    struct held_load held;
    options.stale_if_error = HOUR;
    open_cache();
    set("a", "v", SECOND);
    oneflight_result seen = get("a");
    for (int round = 0; round < 3; round++) {
        CHECK_OK(touch("a", HOUR));
        expire("a");
        oneflight_load *load = lead(&held, REQUEST("a"));
        CHECK_OK(oneflight_load_add_tag(load, numbered((size_t)round)));
        CHECK_VALUE(finish(&held, oneflight_load_keep(load)), LED, "v");
    }
    CHECK_OK(try_set(REQUEST("a", .if_same = &seen), "new"));
    CHECK_VALUE(seen, HIT, "v");
}

static void increment(size_t thread)
{
    (void)thread;
    for (int done = 0, tries = 0; done < ROUNDS; tries++) {
        oneflight_result seen = get("counter");
        if (tries % 10 == 0 && tries < ROUNDS)
            meet(); /* All have now read the counter, so all but one of their writes conflict. */
        int next = *(const int *)seen.data + 1;
        oneflight_request request = REQUEST("counter", .if_same = &seen);
        oneflight_status status = oneflight_set_with(cache, &request, &next, sizeof next);
        CHECK(status == ONEFLIGHT_OK || status == ONEFLIGHT_ECONFLICT);
        done += status == ONEFLIGHT_OK;
        oneflight_release(&seen);
    }
}

TEST(if_same, a_counter_loses_no_update)
{
    open_cache();
    set_zeros("counter", sizeof(int), 0);
    run_threads(RACERS, increment);
    oneflight_result total = peek("counter");
    CHECK_EQ(*(const int *)total.data, RACERS * ROUNDS);
    oneflight_release(&total);
    CHECK_EQ(origin.calls, 0);
}

/* "a" is "current" and is being refreshed. Returns a result for its predecessor. */
static oneflight_result open_with_an_outdated_result(void)
{
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    set("a", "outdated", 0);
    oneflight_result outdated = get("a");
    set("a", "current", 0);
    CHECK_OK(refresh(REQUEST("a")));
    return outdated;
}

TEST(conditions, a_conflict_beats_no_load_and_evicts_nothing_even_without_memory_or_room)
{
    static const char large[2000];
    options.max_bytes = 1000;
    options.max_entries = 1;
    oneflight_result outdated = open_with_an_outdated_result();
    const oneflight_request requests[] = {REQUEST("a", IF_ABSENT),
                                          REQUEST("a", .if_same = &outdated),
                                          REQUEST("b", .if_same = &outdated)};
    for (size_t i = 0; i < COUNT(requests); i++) {
        CHECK_CONFLICT(try_set(requests[i], "new"));
        CHECK_CONFLICT(oneflight_set_with(cache, &requests[i], large, sizeof large));
        heap.refuse = true;
        oneflight_status status = try_set(requests[i], "new");
        heap.refuse = false;
        CHECK(status == ONEFLIGHT_ECONFLICT || status == ONEFLIGHT_ENOMEM);
    }
    CHECK_CONFLICT(invalidate_if_same("a", &outdated));
    CHECK_CACHED("a", "current");
    CHECK(!oneflight_load_beaten(origin.loads[0]));
    finish_load(&origin, 0);
    CHECK_CACHED("a", "v1");
    oneflight_release(&outdated);
}

TEST(conditions, a_write_whose_condition_holds_is_a_write_like_any_other)
{
    oneflight_result seen = open_with_an_outdated_result();
    oneflight_release(&seen);
    seen = get("a");
    CHECK_OK(try_set(REQUEST("a", .if_same = &seen, .ttl = ONEFLIGHT_NO_CACHE), "not kept"));
    finish_load(&origin, 0);
    CHECK_ABSENT("a");
    CHECK_VALUE(seen, HIT, "current");
}

TEST(conditions, gets_and_refreshes_ignore_them)
{
    FOR_EACH_WAY (way) {
        struct call call;
        oneflight_result other = get("other");
        start(&call, way, REQUEST("a", .if_same = &other));
        CHECK_VALUE(outcome(&call), LED, "v2");
        start(&call, way, REQUEST("a", IF_ABSENT));
        CHECK_VALUE(outcome(&call), HIT, "v2");
        CHECK_OK(refresh(REQUEST("a", IF_ABSENT)));
        settle();
        CHECK_CACHED("a", "v3");
        oneflight_release(&other);
    }
}

TEST(conditions, a_bad_one_changes_nothing_and_its_object_is_destroyed)
{
    open_cache();
    set("a", "v", 0);
    oneflight_result seen = get("a"), missing = peek("b"), released = get("a"), zeroed = {0};
    oneflight_release(&released);
    const oneflight_request bad[] = {
        REQUEST("a", IF_ABSENT, .if_same = &seen), REQUEST("a", .flags = 1 << 20),
        REQUEST("a", .flags = UINT64_C(1) << 63),  REQUEST("a", .if_same = &missing),
        REQUEST("a", .if_same = &released),        REQUEST("a", .if_same = &zeroed),
        REQUEST("a", .reserved = &seen),
    };
    for (size_t i = 0; i < COUNT(bad); i++) {
        struct object object = {0};
        CHECK_EINVAL(try_set(bad[i], "new"));
        CHECK_EINVAL(try_set_object(bad[i], &object));
        await_destruction(&object);
    }
    CHECK_EINVAL(invalidate_if_same("a", &missing));
    CHECK_EINVAL(invalidate_if_same("a", &released));
    CHECK_EINVAL(invalidate_if_same("a", NULL));
    CHECK_EINVAL(oneflight_invalidate_if_same(NULL, "a", 1, &seen));
    CHECK_EINVAL(oneflight_invalidate_if_same(cache, NULL, 1, &seen));
    CHECK_EINVAL(oneflight_invalidate_if_same(cache, "a", ONEFLIGHT_MAX_KEY_SIZE + 1, &seen));
    CHECK_OK(invalidate_if_same("a", &seen));
    oneflight_release(&seen);
}

TEST(conditions, a_remembered_failure_is_no_value_to_compare_with)
{
    options.error_ttl = HOUR;
    open_cache();
    remember(REQUEST("a"), ONEFLIGHT_ELOAD);
    oneflight_result failure = get("a");
    CHECK_EINVAL(try_set(REQUEST("a", .if_same = &failure), "new"));
    CHECK_EINVAL(invalidate_if_same("a", &failure));
    oneflight_release(&failure);
    CHECK_STATUS(get("a"), ONEFLIGHT_ELOAD, HIT);
}

TEST(set_object_with, uses_the_ttl_and_tags_and_conditions_and_always_takes_the_object)
{
    struct object stored = {0}, refused = {0}, unnamed = {0}, homeless = {0};
    const oneflight_request request = REQUEST("a", IF_ABSENT, .ttl = SECOND, TAGS("t"));
    open_cache();
    CHECK_OK(oneflight_set_object_with(cache, &request, &stored, 1000, destroy_object));
    CHECK_EQ(stats().bytes, 1 + 1000 + ONEFLIGHT_ENTRY_OVERHEAD + 1 + ONEFLIGHT_TAG_OVERHEAD);
    CHECK_CONFLICT(try_set_object(request, &refused));
    CHECK_EINVAL(oneflight_set_object_with(cache, NULL, &unnamed, 0, destroy_object));
    CHECK_EINVAL(oneflight_set_object_with(NULL, &request, &homeless, 0, destroy_object));
    await_destruction(&refused);
    await_destruction(&unnamed);
    await_destruction(&homeless);
    oneflight_result result = get("a");
    CHECK(result.data == &stored && result.size == 0 && !stored.destroyed);
    CHECK_EQ(expiry_of(result), now() + SECOND);
    invalidate_tag("t");
    await_destruction(&stored);
}

/* ---- invalidate_if_same ---- */

enum { CALLERS = 100 };

static void replace_a_rejected_token(size_t thread)
{
    (void)thread;
    oneflight_result token = get("token");
    meet();
    wins += invalidate_if_same("token", &token) == ONEFLIGHT_OK;
    CHECK_VALUE(token, HIT, "rejected");
    token = get("token");
    CHECK_TEXT(token.data, "v1");
    oneflight_release(&token);
}

TEST(invalidate_if_same, a_hundred_callers_with_a_rejected_token_cause_one_load)
{
    count_removals();
    open_cache();
    set("token", "rejected", 0);
    run_threads(CALLERS, replace_a_rejected_token);
    CHECK_EQ(origin.calls, 1);
    CHECK(wins == 1 && HEARD(INVALIDATED) == 1);
}

TEST(invalidate_if_same, a_latecomer_leaves_the_reload_alone)
{
    struct held_load held;
    open_cache();
    oneflight_result seen = get("a");
    CHECK_OK(invalidate_if_same("a", &seen));
    CHECK_CONFLICT(invalidate_if_same("a", &seen));
    lead(&held, REQUEST("a"));
    CHECK_CONFLICT(invalidate_if_same("a", &seen));
    CHECK_VALUE(finish_with(&held, "v1"), LED, "v1");
    CHECK_CONFLICT(invalidate_if_same("a", &seen));
    CHECK_CACHED("a", "v1");
    oneflight_release(&seen);
}

TEST(invalidate_if_same, takes_a_stale_value_with_its_refresh_and_needs_no_memory)
{
    options.stale_while_revalidate = HOUR;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    set("a", "old", SECOND);
    jump(SECOND);
    oneflight_result seen = get("a");
    heap.refuse = true;
    CHECK_OK(invalidate_if_same("a", &seen));
    heap.refuse = false;
    CHECK_VALUE(seen, STALE, "old");
    finish_load(&origin, 0);
    CHECK_EQ(stats().entries, 0);
}

TEST(invalidate_if_same, takes_a_value_that_covered_for_a_failure_and_that_failure_too)
{
    options.stale_if_error = options.error_ttl = HOUR;
    origin.status = ONEFLIGHT_ELOAD;
    for (int remembered = 0; remembered < 2; remembered++) {
        open_cache();
        set("a", "old", SECOND);
        jump(SECOND);
        if (remembered)
            CHECK_VALUE(get("a"), STALE, "old");
        oneflight_result seen = get("a");
        CHECK_OK(invalidate_if_same("a", &seen));
        CHECK_VALUE(seen, STALE, "old");
        CHECK_STATUS(get("a"), ONEFLIGHT_ELOAD, LED);
    }
}
