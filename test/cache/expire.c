/* oneflight_expire and its kin make values stale, and readers may go on with the old value. */
#include "support/rig.h"

enum scope { BY_KEY, BY_TAG, ALL, SCOPES };

#define A REQUEST("a", TAGS("t"))
#define FOR_EACH_SCOPE(scope) for (enum scope scope = BY_KEY; open_for(scope); (scope)++)

static bool open_for(enum scope scope)
{
    options.nonblocking_loader = true;
    count_removals();
    open_cache();
    return scope < SCOPES;
}

/* Expiring needs no memory, so the allocator refuses every request meanwhile. */
static void expire_a(enum scope scope)
{
    heap.refuse = true;
    if (scope == BY_KEY)
        expire("a");
    else if (scope == BY_TAG)
        expire_tag("t");
    else
        CHECK_OK(oneflight_expire_all(cache));
    heap.refuse = false;
}

TEST(expire, readers_get_the_old_value_at_once_while_one_load_replaces_it)
{
    options.stale_while_revalidate = MINUTE;
    origin.pending = true;
    FOR_EACH_SCOPE (scope) {
        set_with(A, "old");
        set_with(REQUEST("b", TAGS("u")), "other");
        expire_a(scope);
        CHECK(origin.calls == 0 && heard_in_all() == 0);
        CHECK(!is_cached("a") && is_cached("b") == (scope != ALL));
        for (int i = 0; i < 10; i++)
            CHECK_VALUE(get("a"), STALE, "old");
        CHECK_EQ(expiry_of(get("a")), now());
        CHECK_EQ(origin.calls, 1);
        finish_load(&origin, 0);
        CHECK_VALUE(get("a"), HIT, "v1");
        CHECK(HEARD(EXPIRED) == 1 && heard_in_all() == 1);
    }
}

TEST(expire, without_a_window_the_value_is_gone_and_soon_reaped)
{
    FOR_EACH_SCOPE (scope) {
        set_with(REQUEST("a", TAGS("t"), .ttl = FOREVER), "old");
        oneflight_maintain(cache);
        expire_a(scope);
        CHECK_ABSENT("a");
        outlive(0);
        CHECK(stats().entries == 0 && stats().expirations == 1);
        CHECK(HEARD(EXPIRED) == 1 && heard_in_all() == 1);
        CHECK_VALUE(get("a"), LED, "v1");
    }
}

TEST(expire, the_windows_run_from_the_first_expiry_and_a_second_does_not_prolong_them)
{
    options.stale_if_error = MINUTE;
    origin.status = ONEFLIGHT_ELOAD;
    FOR_EACH_SCOPE (scope) {
        set_with(REQUEST("a", TAGS("t"), .ttl = FOREVER), "old");
        jump(HOUR);
        expire_a(scope);
        advance(MINUTE - 1);
        expire_a(scope);
        CHECK_VALUE(get("a"), STALE, "old");
        jump(1);
        expire_a(scope);
        CHECK_STATUS(get("a"), ONEFLIGHT_ELOAD, LED);
        outlive(0);
        CHECK_EQ(stats().entries, 0);
    }
}

TEST(expire, beats_the_load_in_flight)
{
    FOR_EACH_SCOPE (scope) {
        struct held_load held;
        lead(&held, A);
        expire_a(scope);
        CHECK(oneflight_load_beaten(held.load));
        CHECK_VALUE(get("a"), LED, "v1");
        CHECK_VALUE(finish_with(&held, "outdated"), LED, "outdated");
        CHECK_CACHED("a", "v1");
    }
}

TEST(expire, a_beaten_refresh_is_followed_by_another_at_once_and_does_not_disturb_that)
{
    options.stale_while_revalidate = MINUTE;
    origin.pending = true;
    FOR_EACH_SCOPE (scope) {
        set_with(A, "old");
        for (int round = 1; round <= 2; round++) {
            expire_a(scope);
            CHECK_VALUE(get("a"), STALE, "old");
            CHECK_EQ(origin.calls, round);
        }
        finish_load(&origin, 0);
        CHECK_VALUE(get("a"), STALE, "old");
        CHECK_EQ(origin.calls, 2);
        finish_load(&origin, 1);
        CHECK_CACHED("a", "v2");
    }
}

TEST(expire, drops_a_remembered_outcome)
{
    options.not_found_ttl = options.error_ttl = options.stale_while_revalidate = HOUR;
    FOR_EACH_SCOPE (scope) {
        remember(A, ONEFLIGHT_NOT_FOUND);
        expire_a(scope);
        remember(A, ONEFLIGHT_ELOAD);
        expire_a(scope);
        CHECK_EQ(stats().entries, 0);
    }
}

TEST(expire, ends_a_back_off_and_the_failure_that_is_remembered_beside_the_value)
{
    options.stale_while_revalidate = 10 * HOUR;
    origin.status = ONEFLIGHT_ELOAD;
    for (options.error_ttl = 0; options.error_ttl <= HOUR; options.error_ttl += HOUR) {
        FOR_EACH_SCOPE (scope) {
            set_with(A, "old");
            for (int round = 1; round <= 3; round++) {
                expire_a(scope);
                get_repeatedly(A, 5, 1);
                CHECK_EQ(origin.calls, round);
            }
        }
    }
}

TEST(expire, a_tag_of_the_failure_alone_drops_that_and_leaves_the_stale_value)
{
    options.stale_if_error = options.error_ttl = HOUR;
    origin.status = ONEFLIGHT_ELOAD;
    open_cache();
    set("a", "old", 1);
    get_repeatedly(A, 3, 1);
    expire_tag("t");
    get_repeatedly(A, 3, 1);
    CHECK_EQ(origin.calls, 2);
}

TEST(expire, a_bulk_update_costs_one_load_for_each_key_that_is_read_and_no_reader_waits)
{
    enum { KEYS = 3000 };
    options.stale_while_revalidate = MINUTE;
    options.max_entries = KEYS;
    for (enum scope scope = BY_TAG; scope < SCOPES; scope++) {
        open_for(scope);
        for (size_t i = 0; i < KEYS; i++)
            set_with(REQUEST(numbered(i), TAGS("t")), "old");
        for (int round = 1; round <= 2; round++) { /* the tag survives the first */
            expire_a(scope);
            CHECK_EQ(cached_in_range(0, KEYS), 0);
            for (size_t i = 0; i < KEYS / 2; i++)
                get_repeatedly(REQUEST(numbered(i)), 2, 0);
            CHECK_EQ(origin.calls, round * KEYS / 2);
        }
        CHECK(stats().leads == 0 && stats().entries == KEYS);
    }
}

TEST(expire, a_hard_invalidation_still_takes_the_value_and_a_held_result_is_unchanged)
{
    options.stale_while_revalidate = MINUTE;
    FOR_EACH_SCOPE (scope) {
        set_with(A, "old");
        oneflight_result held = get("a");
        expire_a(scope);
        invalidate_tag("t");
        CHECK_VALUE(get("a"), LED, "v1");
        CHECK_EQ(held.expires_at, now() + options.default_ttl);
        CHECK_VALUE(held, HIT, "old");
    }
}

static struct rival rival;

static void expire_a_moment_later(void)
{
    jump(1);
    expire("a");
}

/* The expiry overtakes the caller, unless the caller holds the key's lock. */
static void let_an_expiry_overtake(void)
{
    start_rival(&rival, expire_a_moment_later);
    let_rival_run(&rival);
}

TEST(expire, is_not_undone_by_a_touch_or_conditional_write_that_read_the_clock_before_it)
{
    options.stale_if_error = HOUR;
    for (int replaces = 0; replaces < 2; replaces++) {
        open_cache();
        set("a", "old", 0);
        oneflight_result seen = get("a");
        interrupt_at(CLOCK_READING, 0, let_an_expiry_overtake);
        if (replaces)
            try_set(REQUEST("a", .if_same = &seen), "derived from the old value");
        else
            touch("a", HOUR);
        check_interrupted();
        join_rival(&rival);
        CHECK_ABSENT("a");
        oneflight_release(&seen);
    }
}

TEST(expire, is_ok_with_nothing_to_do_and_refuses_a_bad_argument)
{
    static char long_tag[ONEFLIGHT_MAX_KEY_SIZE + 2];
    FOR_EACH_SCOPE (scope)
        expire_a(scope);
    set_with(A, "v");
    memset(long_tag, 't', sizeof long_tag - 1);
    CHECK_EINVAL(oneflight_expire(NULL, "a", 1));
    CHECK_EINVAL(oneflight_expire(cache, NULL, 1));
    CHECK_EINVAL(oneflight_expire(cache, "a", ONEFLIGHT_MAX_KEY_SIZE + 1));
    CHECK_EINVAL(oneflight_expire_tag(NULL, "t"));
    CHECK_EINVAL(oneflight_expire_tag(cache, NULL));
    CHECK_EINVAL(oneflight_expire_tag(cache, long_tag));
    CHECK_EINVAL(oneflight_expire_all(NULL));
    CHECK_CACHED("a", "v");
}
