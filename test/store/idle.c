/* With idle_ttl, a value also expires when nobody has used it for that long. */
#include "support/rig.h"

#define IDLE (160 * SECOND)
#define SLACK (IDLE / 16)

static void open_with_a_login(void)
{
    options.idle_ttl = IDLE;
    options.nonblocking_loader = true;
    count_removals();
    open_cache();
    set("login", "ann", 100 * HOUR);
}

static void check_ends_after_being_idle_from_now(void)
{
    advance(IDLE - 1);
    CHECK(is_cached("login"));
    jump(1 + SLACK);
    CHECK_ABSENT("login");
}

TEST(idle, an_unused_value_ends_never_sooner_and_at_most_a_sixteenth_later)
{
    for (oneflight_duration phase = 0; phase < 2 * SLACK; phase += SLACK / 3 + 1) {
        jump(phase);
        open_with_a_login();
        check_ends_after_being_idle_from_now();
        outlive(0);
        CHECK(HEARD(EXPIRED) == 1 && heard_in_all() == 1);
        CHECK(stats().expirations == 1 && stats().entries == 0);
        CHECK_VALUE(get("login"), LED, "v1");
        check_ends_after_being_idle_from_now();
    }
}

/* The entry's time shows in when the value ends, so an unchanged end means that nothing wrote it.
 */
TEST(idle, hits_within_a_sixteenth_of_the_last_recorded_use_write_nothing)
{
    open_with_a_login();
    jump(SLACK);
    CHECK_VALUE(get("login"), HIT, "ann");
    jump(IDLE);
    CHECK_ABSENT("login");
}

TEST(idle, the_bounds_hold_for_the_shortest_and_the_longest_times)
{
    const oneflight_duration times[] = {1, 15, 17, 1000, SECOND, 1000 * HOUR, 500000 * HOUR};
    options.default_ttl = FOREVER;
    for (size_t i = 0; i < COUNT(times); i++) {
        options.idle_ttl = times[i];
        open_cache();
        set("a", "v", 0);
        jump(times[i] - 1);
        CHECK_VALUE(get("a"), HIT, "v");
        advance(times[i] - 1);
        CHECK(is_cached("a"));
        jump(1 + times[i] / 16);
        CHECK_ABSENT("a");
    }
    options.idle_ttl = FOREVER;
    open_cache();
    set("a", "v", 0);
    advance(500000 * HOUR);
    CHECK_VALUE(get("a"), HIT, "v");
}

TEST(idle, a_value_that_nothing_reaps_does_not_come_back_however_long_it_lies)
{
    options.idle_ttl = 16 * MILLISECOND;
    open_cache();
    set("a", "v", FOREVER);
    int64_t stored = now();
    for (int bits = 5; bits <= 40; bits++) {
        jump(stored + (MILLISECOND << bits) - now());
        CHECK_ABSENT("a");
    }
}

enum use { GET = WAYS, IF_PRESENT, SET, TOUCH, USES };

static void use_login(int use)
{
    struct call call;
    if (use < WAYS) {
        start(&call, (enum way)use, REQUEST("login"));
        CHECK_VALUE(outcome(&call), HIT, "ann");
    } else if (use == SET) {
        set("login", "ann", HOUR);
    } else if (use == TOUCH) {
        CHECK_OK(touch("login", HOUR));
    } else {
        CHECK_VALUE(use == GET ? get("login") : get_if_present("login"), HIT, "ann");
    }
}

TEST(idle, every_get_and_set_and_touch_is_a_use_however_soon_after_the_last)
{
    const oneflight_duration gaps[] = {1, SLACK - 1, SLACK, SLACK + 1, IDLE - 1};
    for (int use = 0; use < USES; use++) {
        for (size_t i = 0; i < COUNT(gaps); i++) {
            open_with_a_login();
            for (int round = 0; round < 5; round++) {
                advance(gaps[i]);
                use_login(use);
            }
            check_ends_after_being_idle_from_now();
            CHECK_EQ(origin.calls, 0);
        }
    }
}

static bool go_on(const oneflight_entry_info *entry, void *visits)
{
    (void)entry;
    return ++*(int *)visits;
}

TEST(idle, a_peek_and_a_visit_and_a_refused_write_are_no_use)
{
    int visits = 0;
    open_with_a_login();
    jump(IDLE - 1);
    CHECK_CACHED("login", "ann");
    CHECK_OK(oneflight_for_each(cache, go_on, &visits));
    CHECK_CONFLICT(try_set(REQUEST("login", .flags = ONEFLIGHT_IF_ABSENT), "bob"));
    jump(1 + SLACK);
    CHECK_ABSENT("login");
    CHECK_OK(oneflight_for_each(cache, go_on, &visits));
    CHECK_EQ(visits, 1);
}

TEST(idle, the_ttl_still_caps_the_life_and_is_what_a_result_shows)
{
    open_with_a_login();
    set("a", "v", 3 * IDLE);
    int64_t end = now() + 3 * IDLE;
    while (now() < end) {
        CHECK_EQ(expiry_of(get("a")), end);
        jump(IDLE / 2);
    }
    CHECK_VALUE(get("a"), LED, "v1");
}

TEST(idle, a_logout_stays_and_nothing_brings_back_a_login_that_has_ended)
{
    open_with_a_login();
    oneflight_result seen = get("login");
    jump(IDLE + SLACK);
    CHECK_NOT_FOUND(touch("login", HOUR));
    CHECK_STATUS(get_if_present("login"), ONEFLIGHT_NOT_FOUND, NONE);
    CHECK_CONFLICT(try_set(REQUEST("login", .if_same = &seen), "ann"));
    CHECK_CONFLICT(invalidate_if_same("login", &seen));
    CHECK_VALUE(seen, HIT, "ann");
    CHECK_OK(try_set(REQUEST("login", .flags = ONEFLIGHT_IF_ABSENT), "bob"));
    CHECK(HEARD(EXPIRED) == 1 && heard_in_all() == 1);
    invalidate("login");
    CHECK_STATUS(get_if_present("login"), ONEFLIGHT_NOT_FOUND, NONE);
}

TEST(idle, an_idle_value_is_gone_for_the_stale_windows_and_for_loaders_too)
{
    struct held_load held;
    options.stale_while_revalidate = options.stale_if_error = 1000 * HOUR;
    for (int expired = 0; expired < 2; expired++) {
        open_with_a_login();
        if (expired)
            expire("login");
        jump(IDLE + SLACK);
        CHECK(!oneflight_load_previous(lead(&held, REQUEST("login")), NULL));
        CHECK_STATUS(finish(&held, ONEFLIGHT_ELOAD), ONEFLIGHT_ELOAD, LED);
    }
}

TEST(idle, a_get_that_receives_a_stale_value_uses_it)
{
    origin.status = ONEFLIGHT_ELOAD;
    for (int variant = 0; variant < 3; variant++) {
        options.stale_while_revalidate = variant == 0 ? HOUR : 0;
        options.stale_if_error = variant > 0 ? HOUR : 0;
        options.error_ttl = variant == 2 ? HOUR : 0;
        open_with_a_login();
        expire("login");
        for (int i = 0; i < 4; i++) {
            advance(IDLE - 1);
            CHECK_VALUE(get("login"), STALE, "ann");
        }
    }
}

TEST(idle, a_refreshed_value_inherits_the_last_use)
{
    origin.pending = true;
    options.load_timeout = HOUR;
    options.refresh_ahead = 0.5;
    for (int by_a_hit = 0; by_a_hit < 2; by_a_hit++) {
        open_with_a_login();
        set("login", "ann", IDLE);
        jump(IDLE * 3 / 4);
        if (by_a_hit)
            CHECK_VALUE(get("login"), HIT, "ann");
        else
            CHECK_OK(refresh(REQUEST("login")));
        oneflight_duration left = by_a_hit ? IDLE : IDLE / 4;
        jump(IDLE / 5);
        finish_load(&origin, 0);
        advance(left - IDLE / 5 - 1);
        CHECK_CACHED("login", "v1");
        jump(1 + SLACK);
        CHECK_ABSENT("login");
    }
}

TEST(idle, a_use_during_the_refresh_counts_for_the_new_value)
{
    origin.pending = true;
    options.load_timeout = HOUR;
    open_with_a_login();
    CHECK_OK(refresh(REQUEST("login")));
    jump(IDLE / 2);
    CHECK_VALUE(get("login"), HIT, "ann");
    finish_load(&origin, 0);
    check_ends_after_being_idle_from_now();
}

TEST(idle, a_slow_load_gives_its_caller_a_value_that_is_not_idle_already)
{
    options.load_timeout = HOUR;
    origin.takes = 2 * IDLE;
    open_with_a_login();
    invalidate("login");
    CHECK_VALUE(get("login"), LED, "v1");
    check_ends_after_being_idle_from_now();
}

TEST(idle, maintenance_reaps_the_idle_and_spares_the_used)
{
    open_with_a_login();
    set_range(0, 2000, FOREVER);
    for (int round = 0; round < 3; round++) {
        advance(IDLE * 3 / 4);
        for (size_t i = 0; i < 1000; i++)
            CHECK_EQ(source_of(get(numbered(i))), HIT);
    }
    CHECK_EQ(stats().entries, 1000);
    outlive(IDLE + SLACK);
    CHECK_EQ(stats().entries, 0);
    CHECK_EQ(HEARD(EXPIRED), 2001);
}

TEST(idle, idle_values_make_room_before_a_live_one_is_evicted)
{
    options.max_entries = 2001;
    open_with_a_login();
    set_range(0, 1000, FOREVER);
    for (size_t i = 0; i < 3000; i++)
        source_of(get(numbered(i % 1000)));
    jump(IDLE / 2);
    set_range(1000, 1000, FOREVER);
    jump(IDLE / 2 + SLACK);
    set_range(2000, 1001, FOREVER);
    CHECK_EQ(stats().evictions, 0);
}

TEST(idle, a_negative_time_is_refused)
{
    CHECK_OPTION_REFUSED(idle_ttl, -1);
}

static struct rival rival;

static void peek_too_late(void)
{
    CHECK_ABSENT("a");
}

static void idle_and_peek(void)
{
    jump(100 * SECOND);
    start_rival(&rival, peek_too_late);
    let_rival_run(&rival);
}

TEST(idle, a_peek_may_find_a_value_idle_that_is_still_being_stored)
{
    options.idle_ttl = 16 * SECOND;
    open_cache();
    set_with(REQUEST("a", TAGS("t")), "old");
    jump(20 * SECOND);
    interrupt_at(DEALLOCATION, 0, idle_and_peek);
    set("a", "new", 0);
    check_interrupted();
    join_rival(&rival);
    advance(HOUR);
    CHECK_EQ(stats().entries, 0);
}
