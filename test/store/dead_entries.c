/* An entry that is past all its stale windows leaves soon, and before any live one is evicted. */
#include "support/rig.h"

enum kind { VALUE, VALUE_WITH_WINDOWS, MISSING_ROW, FAILURE, KINDS };

enum { LIFE = 10, ENTRY_BYTES = 8 + 1 + ONEFLIGHT_ENTRY_OVERHEAD };

static void open_for_kind(enum kind kind)
{
    options.nonblocking_loader = true;
    options.not_found_ttl = kind == MISSING_ROW ? LIFE * SECOND : 0;
    options.error_ttl = kind == FAILURE ? LIFE * SECOND : 0;
    options.stale_while_revalidate = kind == VALUE_WITH_WINDOWS ? 2 * SECOND : 0;
    options.stale_if_error = kind == VALUE_WITH_WINDOWS ? (LIFE - 1) * SECOND : 0;
    origin.status = kind == MISSING_ROW ? ONEFLIGHT_NOT_FOUND
                    : kind == FAILURE   ? ONEFLIGHT_ELOAD
                                        : ONEFLIGHT_OK;
    origin.ttl = kind == VALUE ? LIFE * SECOND : kind == VALUE_WITH_WINDOWS ? SECOND : 0;
    origin.value = "v";
    open_cache();
}

/* Stores an entry that is dead in LIFE seconds, and uses it so that eviction would spare it. */
static void add_popular_mortal(size_t number)
{
    for (int i = 0; i < 3; i++) {
        oneflight_result result = get(numbered(number));
        CHECK_EQ(result.status, origin.status);
        oneflight_release(&result);
    }
}

/* Fills the cache with `capacity` entries, lets every `stride`th die, and stores as many again. */
static void check_only_the_dead_make_room(size_t capacity, size_t stride)
{
    size_t dead = 0;
    for (size_t i = 0; i < capacity; i++) {
        if (i % stride == stride - 1) {
            add_popular_mortal(i);
            dead++;
        } else {
            set(numbered(i), "v", HOUR);
        }
    }
    CHECK_EQ(stats().entries, capacity);
    jump(LIFE * SECOND);
    set_range(capacity, dead, HOUR);
    CHECK_EQ(stats().evictions, 0);
    CHECK_EQ(cached_in_range(0, capacity + dead), capacity);
}

TEST(dead_entries, of_every_kind_make_room_before_a_live_one_is_evicted)
{
    const size_t capacities[] = {2, 16, 300, 5000};
    for (enum kind kind = VALUE; kind < KINDS; kind++) {
        for (size_t i = 0; i < COUNT(capacities); i++) {
            options.max_entries = capacities[i];
            open_for_kind(kind);
            check_only_the_dead_make_room(capacities[i], 2);
        }
    }
}

TEST(dead_entries, are_found_even_if_they_are_few_among_many)
{
    options.max_entries = 10000;
    open_for_kind(VALUE);
    check_only_the_dead_make_room(10000, 1000);
}

TEST(dead_entries, make_room_under_max_bytes_too)
{
    options.max_bytes = (size_t)10000 * ENTRY_BYTES;
    open_for_kind(VALUE);
    check_only_the_dead_make_room(10000, 10);
}

TEST(dead_entries, make_all_the_room_that_a_large_value_needs)
{
    options.max_bytes = (size_t)10000 * ENTRY_BYTES;
    open_cache();
    set_range(0, 5000, HOUR);
    set_range(5000, 5000, SECOND);
    jump(SECOND);
    set_zeros("large", (size_t)4990 * ENTRY_BYTES, 0);
    CHECK_EQ(cached_in_range(0, 5000), 5000);
}

TEST(dead_entries, go_first_in_a_resize)
{
    open_cache();
    set_range(0, 3000, HOUR);
    set_range(3000, 3000, SECOND);
    jump(SECOND);
    CHECK_OK(oneflight_resize(cache, 3000, 0));
    CHECK_EQ(cached_in_range(0, 3000), 3000);
    CHECK_EQ(stats().evictions, 0);
}

TEST(dead_entries, never_crowd_out_a_stream_of_values_that_fits)
{
    enum { LASTING = 300, ALIVE = 1500, STORES = 15000 };
    options.max_entries = LASTING + ALIVE + 1;
    open_cache();
    set_range(STORES, LASTING, HOUR);
    for (size_t i = 0; i < STORES; i++) {
        set(numbered(i), "v", ALIVE * MILLISECOND);
        if (i >= ALIVE)
            CHECK_EQ(source_of(get(numbered(i - ALIVE + 1))), HIT);
        jump(MILLISECOND);
    }
    CHECK_EQ(stats().evictions, 0);
}

TEST(dead_entries, are_reaped_by_stores_alone)
{
    enum { ALIVE = 2000, STORES = 30000 };
    options.default_ttl = ALIVE * MILLISECOND;
    for (int loaded = 0; loaded < 2; loaded++) {
        open_cache();
        for (size_t i = 0; i < STORES; i++) {
            jump(MILLISECOND);
            if (loaded)
                source_of(get(numbered(i)));
            else
                set(numbered(i), "v", 0);
            if (i % 100 == 0)
                CHECK_RANGE(stats().entries, 1, 2 * ALIVE);
        }
    }
}

/* Sleeps as an event loop would, for just as long as maintenance allows, until all have left. */
static oneflight_duration time_until_empty(void)
{
    int64_t began = now();
    for (int calls = 0;; calls++) {
        oneflight_duration wait = oneflight_maintain(cache);
        if (stats().entries == 0)
            return now() - began;
        CHECK_RANGE(calls, 0, 1000);
        jump(wait);
    }
}

TEST(dead_entries, are_reaped_by_maintenance_within_about_a_second_and_not_while_they_live)
{
    for (enum kind kind = VALUE; kind < KINDS; kind++) {
        open_for_kind(kind);
        for (size_t i = 0; i < 1000; i++)
            add_popular_mortal(i);
        CHECK_RANGE(time_until_empty(), LIFE * SECOND, (LIFE + 2) * SECOND);
    }
}

TEST(dead_entries, are_reaped_sooner_if_cleanup_interval_is_shorter)
{
    options.cleanup_interval = 10 * MILLISECOND;
    open_cache();
    set_range(0, 100, 25 * MILLISECOND);
    CHECK_RANGE(time_until_empty(), 25 * MILLISECOND, 45 * MILLISECOND);
}

TEST(dead_entries, reach_the_listener_within_about_a_second_each)
{
    enum { SECONDS = 100, EACH = 20 };
    count_removals();
    open_cache();
    for (size_t i = SECONDS; i > 0; i--)
        set_range(i * EACH, EACH, (oneflight_duration)i * SECOND);
    for (int second = 1; second <= SECONDS + 2; second++) {
        advance(SECOND);
        CHECK_RANGE(HEARD(EXPIRED), (second - 2) * EACH, second * EACH);
    }
    CHECK_EQ(HEARD(EXPIRED), SECONDS * EACH);
}

TEST(dead_entries, are_reaped_by_a_timer_that_had_planned_a_long_sleep)
{
    use_real_time();
    count_removals();
    options.cleanup_interval = HOUR;
    open_cache();
    set("lasting", "v", HOUR);
    oneflight_maintain(cache);
    set_range(0, 100, 100 * MILLISECOND);
    AWAIT(HEARD(EXPIRED) == 100);
    CHECK_EQ(stats().entries, 1);
}
