/* A visit goes through a large cache in several parts. */
#include "support/steps.h"

enum { IN_ONE_PART = 400000, IN_FOUR_PARTS = 1100000, LOADS = 200, KEYS = IN_FOUR_PARTS + LOADS };

static uint8_t visits[KEYS];
static oneflight_load *pending[LOADS];

static bool note_entry(const oneflight_entry_info *entry, void *context)
{
    (void)context;
    visits[number_of(entry->key)]++;
    return true;
}

static bool is_odd(const char *key, size_t key_size, void *context)
{
    (void)key_size;
    (void)context;
    visits[number_of(key)]++;
    return number_of(key) % 2;
}

static void check_visited_once(size_t count)
{
    size_t wrong = 0;
    for (size_t i = 0; i < KEYS; i++)
        wrong += visits[i] != (i < count);
    CHECK_EQ(wrong, 0);
    memset(visits, 0, sizeof visits);
}

static uint64_t longest_lock_of_a_visit(size_t count)
{
    longest_lock();
    CHECK_OK(oneflight_for_each(cache, note_entry, NULL));
    uint64_t longest = longest_lock();
    check_visited_once(count);
    return longest;
}

static oneflight_status leave_pending(oneflight_load *load, void *context)
{
    (void)context;
    pending[number_of(oneflight_load_key(load, NULL)) - IN_FOUR_PARTS] = load;
    return ONEFLIGHT_PENDING;
}

TEST(large_visits, take_each_key_and_load_once_and_hold_a_lock_no_longer_than_small_ones)
{
    options.nonblocking_loader = true;
    options.loader = leave_pending;
    open_cache();
    set_range(0, IN_ONE_PART, 0);
    uint64_t in_one_part = longest_lock_of_a_visit(IN_ONE_PART);
    set_range(IN_ONE_PART, IN_FOUR_PARTS - IN_ONE_PART, 0);
    CHECK_RANGE(longest_lock_of_a_visit(IN_FOUR_PARTS), 1, in_one_part * 3 / 2);

    for (size_t i = IN_FOUR_PARTS; i < KEYS; i++) {
        oneflight_request request = REQUEST(numbered(i));
        CHECK_OK(oneflight_refresh(cache, &request));
    }
    CHECK_OK(oneflight_invalidate_matching(cache, is_odd, NULL));
    check_visited_once(KEYS);
    for (size_t i = 0; i < LOADS; i++) {
        oneflight_load_finish(pending[i], oneflight_load_set(pending[i], "v", 1));
        CHECK_EQ(is_cached(numbered(IN_FOUR_PARTS + i)), i % 2 == 0);
    }
    CHECK_EQ(stats().entries, KEYS / 2);
}

enum { IN_TWO_PARTS = 600000, ONE_STAYS_IN = 64 };

/* Each part sees the shards merge and then split again. */
static bool shrink_or_regrow(const oneflight_entry_info *entry, void *count)
{
    note_entry(entry, NULL);
    bool stays = number_of(entry->key) % ONE_STAYS_IN == 0;
    size_t quarter = IN_TWO_PARTS / ONE_STAYS_IN / 4, seen = *(size_t *)count += stays;
    if (!stays || seen % quarter != quarter / 2)
        return true;
    for (size_t i = 0; i < IN_TWO_PARTS / 2; i++) {
        if (i % ONE_STAYS_IN && seen / quarter % 2)
            set(numbered(i), "v", 0);
        else if (i % ONE_STAYS_IN)
            invalidate(numbered(i));
    }
    for (size_t i = IN_TWO_PARTS / 2; seen < quarter && i < IN_TWO_PARTS; i++)
        if (i % ONE_STAYS_IN)
            invalidate(numbered(i));
    return true;
}

TEST(large_visits, miss_and_repeat_no_key_while_shards_merge_and_split)
{
    open_cache();
    set_range(0, IN_TWO_PARTS, 0);
    size_t count = 0, wrong = 0;
    CHECK_OK(oneflight_for_each(cache, shrink_or_regrow, &count));
    for (size_t i = 0; i < IN_TWO_PARTS; i++)
        wrong += i % ONE_STAYS_IN ? visits[i] > 1 : visits[i] != 1;
    CHECK_EQ(wrong, 0);
}
