/* The limits of a cache in which many threads store at once, and whose shards keep spare room. */
#include "support/rig.h"

enum { THREADS = 2, CROWDING_STORES = 12000, MOST_BYTES = 400 };

static size_t first_key, key_count, burst;
static bool mixed_sizes;

static size_t size_of(size_t key)
{
    return mixed_sizes ? (key * 2654435761U >> 8) % MOST_BYTES : 0;
}

/* The threads take turns at storing `burst` keys each, or with 0 race each other. */
static void store_share(size_t thread)
{
    size_t step = burst ? burst : 64;
    for (size_t from = 0; from < key_count; from += step * THREADS) {
        for (size_t turn = 0; turn < (burst ? THREADS : 1); turn++) {
            size_t own = from + thread * step;
            for (size_t i = own; (!burst || turn == thread) && i < own + step && i < key_count; i++)
                set_zeros(numbered(first_key + i), size_of(first_key + i), FOREVER);
            meet();
        }
    }
}

static void store_by_turns(size_t first, size_t count, size_t each_turn)
{
    first_key = first;
    key_count = count;
    burst = each_turn;
    run_threads(THREADS, store_share);
}

/* Stores so many keys that the cache is crowded. The fake clock stands still, so any rate will do.
 */
static void crowd(size_t count)
{
    store_by_turns(0, count, 8);
}

static size_t charge_of(size_t key)
{
    return strlen(numbered(key)) + size_of(key) + ONEFLIGHT_ENTRY_OVERHEAD;
}

/* Checks the stats against the keys below `end` that are really there, and returns their bytes. */
static size_t checked_bytes(size_t end)
{
    size_t entries = 0, bytes = 0;
    for (size_t key = 0; key < end; key++) {
        bool cached = is_cached(numbered(key));
        entries += cached;
        bytes += cached ? charge_of(key) : 0;
    }
    CHECK_EQ(stats().entries, entries);
    CHECK_EQ(stats().bytes, bytes);
    return bytes;
}

TEST(crowding, evicts_nothing_until_the_last_room_has_been_recalled_from_the_shards)
{
    enum { KEYS = 3 * CROWDING_STORES };
    mixed_sizes = true;
    for (int by_bytes = 0; by_bytes < 2; by_bytes++) {
        options.max_entries = by_bytes ? 0 : KEYS;
        for (size_t key = 0; by_bytes && key < KEYS; key++)
            options.max_bytes += charge_of(key);
        open_cache();
        crowd(KEYS / 2);
        checked_bytes(KEYS);
        store_by_turns(KEYS / 2, KEYS / 2 - KEYS / 50, 0);
        /* The rest goes in one by one, since a race for the last room may cost an eviction. */
        for (size_t key = KEYS - KEYS / 50; key < KEYS; key++)
            set_zeros(numbered(key), size_of(key), FOREVER);
        CHECK_EQ(stats().evictions, 0);
        CHECK_EQ(stats().entries, KEYS);
        set_zeros(numbered(KEYS), 0, FOREVER);
        CHECK(stats().evictions > 0);
    }
}

TEST(crowding, keeps_within_max_bytes_and_leaves_a_64th_of_it_unused_at_most)
{
    mixed_sizes = true;
    options.max_bytes = 2 * MIB;
    open_cache();
    crowd(2 * (size_t)CROWDING_STORES);
    store_by_turns(2 * (size_t)CROWDING_STORES, CROWDING_STORES, 0);
    size_t bytes = checked_bytes(3 * (size_t)CROWDING_STORES);
    CHECK_RANGE(bytes, 2 * MIB - 2 * MIB / 64 - 2 * (size_t)MOST_BYTES, 2 * MIB);
    /* With no spare room in the shards, less than one value would be missing. */
    CHECK(bytes < 2 * MIB - MOST_BYTES - charge_of(0));

    advance(MINUTE);
    set_zeros("calm", 2 * MIB - bytes - strlen("calm") - ONEFLIGHT_ENTRY_OVERHEAD, FOREVER);
    CHECK_EQ(stats().bytes, 2 * MIB);
}

TEST(crowding, a_resize_and_a_clear_take_the_spare_room_back)
{
    mixed_sizes = true;
    open_cache();
    crowd(2 * (size_t)CROWDING_STORES);
    CHECK_OK(oneflight_resize(cache, CROWDING_STORES, 0));
    CHECK_EQ(stats().entries, CROWDING_STORES);
    CHECK_OK(oneflight_resize(cache, 0, 100 * KIB));
    CHECK_RANGE(checked_bytes(2 * (size_t)CROWDING_STORES), 99 * KIB, 100 * KIB);
    crowd(1000);
    CHECK_OK(oneflight_clear(cache));
    CHECK_EQ(stats().bytes, 0);
    set_zeros("all", 100 * KIB - strlen("all") - ONEFLIGHT_ENTRY_OVERHEAD, FOREVER);
    CHECK_EQ(stats().bytes, 100 * KIB);
}

TEST(crowding, a_small_cache_splits_with_its_limit_exact_and_merges_once_it_is_calm)
{
    options.max_entries = 1000;
    open_cache();
    set_range(0, 2000, FOREVER);
    advance(MINUTE);
    size_t as_one = heap.live;
    crowd(2 * (size_t)CROWDING_STORES);
    store_by_turns(2 * (size_t)CROWDING_STORES, CROWDING_STORES, 0);
    CHECK_EQ(cached_in_range(0, 3 * (size_t)CROWDING_STORES), 1000);
    advance(SECOND);
    size_t split = heap.live;
    CHECK_RANGE(split, as_one + 15 * KIB,
                as_one + 60 * KIB); /* each shard has a page for its ghost */
    advance(MINUTE);
    set_range(0, 2000, FOREVER);
    advance(MINUTE);
    CHECK(heap.live < split - 5 * KIB);
    CHECK_EQ(stats().entries, 1000);
}
