/* The work of one store is bounded, however outdated the expiry index is and whatever keys came
 * before. */
#include "store/key.h"
#include "support/steps.h"

static uint64_t steps_of_a_set(const char *key)
{
    uint64_t before = steps();
    set(key, "v", FOREVER);
    return steps() - before;
}

/* Leaves a full cache in which the index expects dead entries everywhere, and none is dead. */
static void outdate_the_index(size_t count)
{
    options.max_entries = count;
    options.stale_while_revalidate = MINUTE;
    open_cache();
    set_range(0, count, HOUR);
    CHECK_OK(oneflight_expire_all(cache));
    set_range(0, count, HOUR);
    jump(MINUTE);
}

TEST(bounded_work, a_store_searches_64_groups_in_vain_and_then_evicts)
{
    outdate_the_index(1000); /* its one table has 48 groups, all of which the store searches */
    uint64_t small = steps_of_a_set("new");
    outdate_the_index(50000);
    CHECK_RANGE(steps_of_a_set("new"), small / 2, 3 * small);
    CHECK_EQ(stats().evictions, 1);
}

TEST(bounded_work, a_store_with_room_to_spare_removes_the_dead_of_one_group)
{
    open_cache();
    set_range(0, 1000, SECOND);
    jump(SECOND);
    set("new", "v", 0);
    CHECK_RANGE(stats().expirations, 1, 28);
}

TEST(bounded_work, a_store_frees_a_batch_of_about_128_removed_entries)
{
    open_cache();
    set("a", "v", 0);
    size_t empty = heap.live;
    set("a", "v", 0);
    size_t entry_size = heap.live - empty, most_freed = 0;
    for (int i = 0; i < 1000; i++) {
        size_t unless_freed = heap.live + entry_size;
        set("a", "v", 0);
        if (unless_freed - heap.live > most_freed)
            most_freed = unless_freed - heap.live;
    }
    CHECK_RANGE(most_freed / entry_size, 96, 160);
}

TEST(bounded_work, maintenance_removes_the_dead_of_eight_groups_under_one_lock)
{
    open_cache();
    set_range(0, 1000, SECOND);
    jump(SECOND);
    uint64_t before = steps();
    longest_lock();
    oneflight_maintain(cache);
    CHECK_EQ(stats().entries, 0);
    CHECK_RANGE(longest_lock(), 1, (steps() - before) * 250 / 1000);
}

static uint64_t steps_of_ordinary_stores(bool after_chosen_keys)
{
    enum { LIMIT = 4000, STORES = 1000 };
    options.max_entries = LIMIT;
    open_cache();
    for (uint64_t key = 0, stored = 0; stored < LIMIT; key++)
        if (!after_chosen_keys || of_slot_of(&key, sizeof key) == 0)
            stored += oneflight_set(cache, &key, sizeof key, "v", 1, 0) == ONEFLIGHT_OK;
    uint64_t before = steps();
    set_range(0, STORES, 0);
    return steps() - before;
}

TEST(bounded_work, keys_that_were_chosen_to_fill_one_slot_cost_the_others_a_constant)
{
    uint64_t usual = steps_of_ordinary_stores(false);
    CHECK_RANGE(steps_of_ordinary_stores(true), usual / 2, 4 * usual);
}

TEST(bounded_work, the_sweep_is_due_half_a_second_after_a_death)
{
    open_cache();
    set("a", "v", SECOND);
    CHECK_EQ(oneflight_maintain(cache), SECOND + SECOND / 2);
}
