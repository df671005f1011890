/* What oneflight_for_each and oneflight_invalidate_matching hold is bounded in bytes. */
#include "support/rig.h"

enum { MOST_KEYS = 30000, SCRATCH = 160 * 1024, HELD = 1024 * 1024 };

static uint8_t visits[MOST_KEYS];

static void check_visited_once(size_t count)
{
    for (size_t i = 0; i < MOST_KEYS; i++)
        CHECK_EQ(visits[i], i < count);
    memset(visits, 0, sizeof visits);
}

static bool count_key(const char *key, size_t key_size, void *context)
{
    (void)key_size, (void)context;
    visits[number_of(key)]++;
    return false;
}

static bool count_entry(const oneflight_entry_info *entry, void *context)
{
    return !count_key(entry->key, entry->key_size, context);
}

/* Checks that both calls meet each key once, and take no more than their scratch space. */
static void check_both_calls(size_t count)
{
    size_t before = heap.live;
    heap.peak = before;
    CHECK_OK(oneflight_for_each(cache, count_entry, NULL));
    check_visited_once(count);
    CHECK_OK(oneflight_invalidate_matching(cache, count_key, NULL));
    check_visited_once(count);
    CHECK_RANGE(heap.peak, before, before + SCRATCH);
}

TEST(visit_bounds, the_scratch_space_does_not_grow_with_the_cache)
{
    open_cache();
    set_range(0, MOST_KEYS, 0);
    check_both_calls(MOST_KEYS);
}

TEST(visit_bounds, values_of_any_mix_of_sizes_are_each_met_once)
{
    open_cache();
    for (size_t i = 0; i < 2000; i++)
        set_zeros(numbered(i), i % 400 == 0 ? 2 * MIB : i % 10 == 0 ? 60 * KIB : 10, 0);
    check_both_calls(2000);
}

static bool count_long_key(const char *key, size_t key_size, void *context)
{
    CHECK(key_size == ONEFLIGHT_MAX_KEY_SIZE && key[key_size] == '\0');
    return count_key(key, key_size, context) || number_of(key) % 2;
}

TEST(visit_bounds, the_filter_gets_each_of_the_longest_keys)
{
    static char key[ONEFLIGHT_MAX_KEY_SIZE];
    open_cache();
    for (size_t i = 0; i < 40; i++) {
        (void)snprintf(key, sizeof key, "%s", numbered(i));
        CHECK_OK(oneflight_set(cache, key, sizeof key, "v", 1, 0));
    }
    CHECK_OK(oneflight_invalidate_matching(cache, count_long_key, NULL));
    check_visited_once(40);
    CHECK_EQ(stats().entries, 20);
}

/* Empties the cache in the visit with this number, and notes what is left then. */
static size_t visits_until_clear, left_after_clear;

static bool clear_in_time(const char *key, size_t key_size, void *context)
{
    (void)key, (void)key_size, (void)context;
    if (visits_until_clear && !--visits_until_clear) {
        CHECK_OK(oneflight_clear(cache));
        oneflight_maintain(cache);
        left_after_clear = heap.live;
    }
    return false;
}

static bool clear_in_a_visit(const oneflight_entry_info *entry, void *context)
{
    return !clear_in_time(entry->key, entry->key_size, context);
}

/* Fills the cache with 12 MiB, and returns what it took when it was empty. */
static size_t prepare_to_clear(size_t value_size, size_t in_visit)
{
    open_cache();
    size_t empty = heap.live;
    for (size_t i = 0; i < 12 * MIB / value_size; i++)
        set_zeros(numbered(i), value_size, 0);
    visits_until_clear = in_visit;
    left_after_clear = 0;
    return empty;
}

TEST(visit_bounds, a_visit_keeps_a_mebibyte_and_one_value_alive_and_a_filter_nothing)
{
    const size_t sizes[] = {16 * KIB, 300 * KIB, 2 * MIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        for (size_t in_visit = 1; in_visit < 6; in_visit += 4) {
            size_t empty = prepare_to_clear(sizes[i], in_visit);
            CHECK_OK(oneflight_for_each(cache, clear_in_a_visit, NULL));
            CHECK_RANGE(left_after_clear, empty + sizes[i], empty + SCRATCH + HELD + sizes[i]);
        }
        size_t empty = prepare_to_clear(sizes[i], 1);
        CHECK_OK(oneflight_invalidate_matching(cache, clear_in_time, NULL));
        CHECK_RANGE(left_after_clear, empty, empty + SCRATCH);
    }
}

static struct object objects[50];

static bool count_held_objects(const oneflight_entry_info *entry, void *held)
{
    visits_until_clear = 1;
    clear_in_a_visit(entry, NULL);
    for (size_t i = 0; i < COUNT(objects); i++)
        *(size_t *)held += !objects[i].destroyed;
    return false;
}

TEST(visit_bounds, an_object_counts_with_its_weight)
{
    open_cache();
    for (size_t i = 0; i < COUNT(objects); i++)
        set_object(numbered(i), &objects[i], i % 2 ? MIB : SIZE_MAX / 2);
    size_t held = 0;
    CHECK_OK(oneflight_for_each(cache, count_held_objects, &held));
    CHECK_EQ(held, 1);
}

enum { STAYING = 300, PASSING = 6000 };

/* The values that stay are large, so a shard takes many steps, between which the shards regroup. */
static bool split_or_merge_shards(const oneflight_entry_info *entry, void *count)
{
    count_entry(entry, NULL);
    if (number_of(entry->key) >= STAYING || ++*(size_t *)count % 50 != 20)
        return true;
    if (stats().entries == STAYING)
        set_range(STAYING, PASSING, 0);
    else
        for (size_t i = STAYING; i < STAYING + PASSING; i++)
            invalidate(numbered(i));
    return true;
}

TEST(visit_bounds, no_key_is_missed_or_repeated_when_a_half_visited_shard_splits_or_merges)
{
    open_cache();
    for (size_t i = 0; i < STAYING; i++)
        set_zeros(numbered(i), 100 * KIB, 0);
    size_t count = 0;
    CHECK_OK(oneflight_for_each(cache, split_or_merge_shards, &count));
    for (size_t i = 0; i < STAYING + PASSING; i++)
        CHECK_RANGE(visits[i], i < STAYING, 1);
}
