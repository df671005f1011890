/* Eviction by recency keeps what LRU would. Each case here is one in which LRU loses nothing. */
#include "support/rig.h"

static void open_by_recency(size_t limit)
{
    options.eviction = ONEFLIGHT_EVICTION_RECENCY;
    options.max_entries = limit;
    open_cache();
}

/* Gets the keys, and returns how many of them had to be loaded. */
static size_t misses_in(size_t first, size_t count)
{
    size_t misses = 0;
    for (size_t i = first; i < first + count; i++)
        misses += source_of(get(numbered(i))) != HIT;
    return misses;
}

TEST(recency, keeps_values_that_are_set_ahead_of_their_read_round_after_round)
{
    const size_t limits[] = {50, 1000, 6000}, percents[] = {10, 25, 50, 75};
    for (size_t i = 0; i < COUNT(limits); i++) {
        for (size_t j = 0; j < COUNT(percents); j++) {
            size_t limit = limits[i], ahead = limit * percents[j] / 100;
            open_by_recency(limit);
            misses_in(0, limit);
            misses_in(0, limit);
            for (size_t first = limit; first < 5 * limit; first += ahead) {
                set_range(first, ahead, 0);
                CHECK_RANGE(misses_in(first, ahead), 0, ahead / 100);
            }
        }
    }
}

TEST(recency, keeps_a_working_set_that_nearly_fills_the_cache_while_other_keys_pass_through)
{
    enum { LIMIT = 1000, WORKING = 800, PASSING = 50 };
    open_by_recency(LIMIT);
    misses_in(0, WORKING);
    for (size_t first = LIMIT; first < 5 * (size_t)LIMIT; first += PASSING) {
        misses_in(first, PASSING);
        CHECK_EQ(misses_in(0, WORKING), 0);
    }
}

TEST(recency, tells_old_from_new_after_a_long_time_without_evictions)
{
    enum { LIMIT = 500, HALF = LIMIT / 2 };
    for (size_t rounds = 1; rounds < 20; rounds++) {
        open_by_recency(LIMIT);
        set_range(0, 2 * (size_t)LIMIT, 0);
        CHECK_OK(oneflight_clear(cache));
        for (size_t i = 0; i < rounds; i++)
            set_range(0, LIMIT, 0);
        misses_in(0, HALF);
        set_range(LIMIT, HALF / 2, 0);
        CHECK_EQ(cached_in_range(0, HALF) + cached_in_range(LIMIT, HALF / 2), HALF + HALF / 2);
    }
}

/* Sets new keys half a cache's worth ahead of their read, and between them writes to a few others
 * again and again. Returns how many of the last cache's worth of reads missed. */
static size_t misses_beside_rewrites(size_t limit, size_t rewritten, size_t per_new_key,
                                     bool invalidates)
{
    uint64_t seed = 1;
    size_t ahead = limit / 2, misses = 0;
    open_by_recency(limit);
    for (size_t key = 0; key < 4 * limit; key++) {
        set_range(rewritten + key, 1, 0);
        for (size_t i = 0; i < per_new_key; i++) {
            size_t hot = next_below(&seed, rewritten);
            if (invalidates)
                invalidate(numbered(hot));
            set_range(hot, 1, 0);
        }
        if (key >= 3 * limit)
            misses += !is_cached(numbered(rewritten + key - ahead));
    }
    return misses;
}

TEST(recency, writes_to_other_keys_do_not_make_new_values_seem_old)
{
    CHECK_EQ(misses_beside_rewrites(300, 1, 40, false), 0);
    CHECK_EQ(misses_beside_rewrites(300, 60, 30, false), 0);
    CHECK_EQ(misses_beside_rewrites(300, 60, 30, true), 0);
    CHECK_EQ(misses_beside_rewrites(6000, 1, 3, false), 0);
}
