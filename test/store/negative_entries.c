/* Remembered failures and missing rows displace values only up to a tenth of a limit. */
#include "support/rig.h"

enum { FIRST_BAD = 1000000 };

static void open_for_outage(uint64_t eviction)
{
    options.eviction = eviction;
    options.error_ttl = options.not_found_ttl = options.stale_if_error = 10 * HOUR;
    open_cache();
}

/* Gets `count` keys that the origin answers with this status, and returns how many were hits. */
static size_t get_bad_keys(size_t first, size_t count, oneflight_status status)
{
    size_t hits = 0;
    origin.status = status;
    for (size_t i = 0; i < count; i++) {
        oneflight_result result = get(numbered(FIRST_BAD + first + i));
        CHECK_EQ(result.status, status);
        hits += result.source == HIT;
        oneflight_release(&result);
    }
    return hits;
}

TEST(negative_entries, take_a_tenth_of_max_entries_under_every_policy)
{
    const size_t limits[] = {100, 5000};
    for (uint64_t eviction = 0; eviction <= ONEFLIGHT_EVICTION_RECENCY; eviction++) {
        for (size_t i = 0; i < COUNT(limits); i++) {
            size_t limit = options.max_entries = limits[i];
            open_for_outage(eviction);
            set_range(0, limit, 0);
            get_bad_keys(0, limit, ONEFLIGHT_ELOAD);
            get_bad_keys(limit, limit, ONEFLIGHT_NOT_FOUND);
            CHECK_RANGE(cached_in_range(0, limit), limit * 9 / 10, limit * 91 / 100);
            CHECK_EQ(stats().entries, limit);
        }
    }
}

TEST(negative_entries, take_a_tenth_of_max_bytes_whatever_the_size_of_the_values)
{
    enum { VALUES = 100, SIZE = 4000 };
    options.max_bytes = VALUES * (SIZE + strlen(numbered(0)) + ONEFLIGHT_ENTRY_OVERHEAD);
    open_for_outage(ONEFLIGHT_EVICTION_DEFAULT);
    for (size_t i = 0; i < VALUES; i++)
        set_zeros(numbered(i), SIZE, 0);
    get_bad_keys(0, 5000, ONEFLIGHT_ELOAD);
    CHECK_RANGE(cached_in_range(0, VALUES), VALUES * 9 / 10, VALUES - 1);
}

TEST(negative_entries, leave_the_stale_values_through_an_outage_in_which_they_keep_dying)
{
    enum { LIMIT = 3000 };
    options.max_entries = LIMIT;
    options.error_ttl = SECOND;
    options.stale_if_error = HOUR;
    open_cache();
    set_range(0, LIMIT, MILLISECOND);
    for (size_t i = 0; i < 10 * (size_t)LIMIT; i++) {
        jump(2 * MILLISECOND); /* so that 500 would be alive, and one dies with each get */
        get_bad_keys(i, 1, ONEFLIGHT_ELOAD);
    }
    size_t served = 0;
    for (size_t i = 0; i < LIMIT; i++) {
        oneflight_result result = get(numbered(i));
        served += result.source == STALE;
        oneflight_release(&result);
    }
    CHECK_RANGE(served, LIMIT * 88 / 100, LIMIT);
}

TEST(negative_entries, may_fill_free_room_and_then_give_it_to_values_first)
{
    options.max_entries = 100;
    open_for_outage(ONEFLIGHT_EVICTION_DEFAULT);
    get_bad_keys(0, 100, ONEFLIGHT_NOT_FOUND);
    CHECK_EQ(get_bad_keys(0, 100, ONEFLIGHT_NOT_FOUND), 100);
    set_range(0, 90, 0);
    CHECK_EQ(cached_in_range(0, 90), 90);
}

TEST(negative_entries, give_their_tenth_back_once_nobody_asks_for_them)
{
    options.max_entries = 100;
    open_for_outage(ONEFLIGHT_EVICTION_DEFAULT);
    get_bad_keys(0, 10, ONEFLIGHT_NOT_FOUND);
    for (size_t i = 0; i < 1000; i++) {
        set_range(i, 1, 0);
        CHECK_EQ(get_bad_keys(0, 1, ONEFLIGHT_NOT_FOUND), 1);
    }
    CHECK_EQ(cached_in_range(0, 1000), 99);
}

TEST(negative_entries, one_that_is_asked_for_outlasts_a_flood_of_others)
{
    options.max_entries = 200;
    open_for_outage(ONEFLIGHT_EVICTION_DEFAULT);
    set_range(0, 200, 0);
    get_bad_keys(0, 1, ONEFLIGHT_NOT_FOUND);
    for (size_t i = 1; i < 1000; i++) {
        get_bad_keys(i, 1, ONEFLIGHT_NOT_FOUND);
        CHECK_EQ(get_bad_keys(0, 1, ONEFLIGHT_NOT_FOUND), 1);
    }
}

TEST(negative_entries, one_is_remembered_even_where_it_is_over_a_tenth)
{
    options.max_entries = 3;
    open_for_outage(ONEFLIGHT_EVICTION_DEFAULT);
    set_range(0, 3, 0);
    get_bad_keys(0, 10, ONEFLIGHT_ELOAD);
    CHECK_EQ(get_bad_keys(9, 1, ONEFLIGHT_ELOAD), 1);
    CHECK_EQ(cached_in_range(0, 3), 2);
}

TEST(negative_entries, eviction_by_cost_keeps_those_that_took_long_to_find)
{
    const uint64_t policies[] = {ONEFLIGHT_EVICTION_DEFAULT, ONEFLIGHT_EVICTION_COST};
    options.max_entries = 200;
    for (size_t i = 0; i < COUNT(policies); i++) {
        open_for_outage(policies[i]);
        origin.status = ONEFLIGHT_OK;
        origin.takes = MILLISECOND;
        for (size_t key = 0; key < 200; key++)
            source_of(get(numbered(key)));
        origin.takes = 100 * MILLISECOND;
        get_bad_keys(0, 5, ONEFLIGHT_NOT_FOUND);
        origin.takes = MILLISECOND;
        get_bad_keys(5, 200, ONEFLIGHT_NOT_FOUND);
        CHECK_EQ(get_bad_keys(0, 5, ONEFLIGHT_NOT_FOUND),
                 policies[i] == ONEFLIGHT_EVICTION_COST ? 5 : 0);
    }
}
