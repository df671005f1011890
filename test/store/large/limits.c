/* The limits are exact for the whole cache, also where its policy is split into partitions. */
#include "support/rig.h"

#include <unistd.h>

enum { ENTRY_BYTES = 8 + 1 + ONEFLIGHT_ENTRY_OVERHEAD };

#define FOR_EACH_POLICY()                                                                          \
    for (options.eviction = 0; options.eviction <= ONEFLIGHT_EVICTION_RECENCY; options.eviction++)

static size_t next_key;

/* Each new key is admitted, and takes the place of exactly one other once the cache is full. */
static void check_holds_exactly(size_t capacity, size_t stores)
{
    oneflight_stats before = stats();
    for (size_t i = 1; i <= stores; i++) {
        const char *key = numbered(next_key++);
        if (i % 2)
            set(key, "v", 0);
        else
            source_of(get(key));
        CHECK(is_cached(key));
        if (i % 64 == 0 || i == stores || before.entries + i == capacity) {
            size_t offered = before.entries + i;
            oneflight_stats after = stats();
            CHECK_EQ(after.entries, offered < capacity ? offered : capacity);
            CHECK_EQ(after.evictions - before.evictions, offered - after.entries);
        }
    }
}

TEST(exact_limits, for_any_number_of_entries)
{
    const size_t capacities[] = {1, 2, 3, 255, 511, 512, 513, 1025, 4099, 17000};
    FOR_EACH_POLICY()
    {
        for (size_t i = 0; i < COUNT(capacities); i++) {
            options.max_entries = capacities[i];
            open_cache();
            next_key = 0;
            check_holds_exactly(capacities[i], capacities[i] + 1000);
            CHECK_EQ(cached_in_range(0, next_key), capacities[i]);
        }
    }
}

TEST(exact_limits, for_bytes)
{
    const size_t capacities[] = {1, 700, 12000};
    origin.value = "v";
    FOR_EACH_POLICY()
    {
        for (size_t i = 0; i < COUNT(capacities); i++) {
            options.max_bytes = capacities[i] * ENTRY_BYTES;
            open_cache();
            check_holds_exactly(capacities[i], capacities[i] + 1000);
        }
    }
}

TEST(exact_limits, room_made_anywhere_is_used_before_anything_is_evicted)
{
    options.max_entries = 8000;
    open_cache();
    check_holds_exactly(8000, 8000);
    for (size_t i = 0; i < 300; i++) {
        invalidate(numbered(i));
        check_holds_exactly(8000, 1);
    }
    CHECK_EQ(stats().evictions, 0);
}

TEST(exact_limits, across_resizes_up_and_down)
{
    const size_t capacities[] = {5000, 1, 9000, 600, 599, 3000, 2, 300};
    origin.value = "v";
    FOR_EACH_POLICY()
    {
        open_cache();
        next_key = 0;
        set_range(next_key, 6000, 0);
        next_key += 6000;
        for (size_t i = 0; i < COUNT(capacities); i++) {
            size_t before = stats().entries, capacity = capacities[i];
            bool by_bytes = i % 3 == 2;
            CHECK_OK(oneflight_resize(cache, by_bytes ? 0 : capacity,
                                      by_bytes ? capacity * ENTRY_BYTES : 0));
            CHECK_EQ(stats().entries, before < capacity ? before : capacity);
            CHECK_EQ(cached_in_range(0, next_key), stats().entries);
            check_holds_exactly(capacity, capacity + 200);
        }
    }
}

TEST(exact_limits, one_value_may_take_most_of_max_bytes_from_thousands_of_small_ones)
{
    enum { SMALL = 20000, SPARED = 100 };
    options.max_bytes = (size_t)SMALL * ENTRY_BYTES;
    FOR_EACH_POLICY()
    {
        open_cache();
        set_range(0, SMALL, 0);
        set_zeros("8 bytes!", (size_t)(SMALL - SPARED - 1) * ENTRY_BYTES + 1, 0);
        CHECK(is_cached("8 bytes!"));
        CHECK_EQ(stats().bytes, options.max_bytes);
        CHECK_EQ(cached_in_range(0, SMALL), SPARED);

        /* The room of the large value becomes available to all partitions again. */
        invalidate("8 bytes!");
        set_range(SMALL, SMALL - SPARED, 0);
        CHECK_EQ(stats().entries, SMALL);
    }
}

TEST(exact_limits, values_of_all_sizes_evict_only_until_they_fit)
{
    enum { LARGEST = 20000 };
    uint64_t random = 1;
    options.max_bytes = 2 * MIB;
    FOR_EACH_POLICY()
    {
        open_cache();
        for (size_t i = 0; i < 12000; i++) {
            uint64_t evictions = stats().evictions;
            set_zeros(numbered(next_below(&random, 20000)),
                      next_below(&random, i % 50 ? 200 : LARGEST), 0);
            oneflight_stats after = stats();
            size_t least = after.evictions > evictions ? 2 * MIB - LARGEST - ENTRY_BYTES : 0;
            CHECK_RANGE(after.bytes, least, 2 * MIB);
        }
    }
}

enum { RACING_CAPACITY = 3000 };

static void store_or_resize(size_t thread)
{
    for (size_t i = 0; i < 20; i++) {
        meet();
        if (thread > 0)
            set_range(thread * 10000 + i * 200, 200, 0);
        else
            CHECK_OK(oneflight_resize(cache, i % 2 ? 50000 : 10, 0));
    }
    if (thread == 0)
        CHECK_OK(oneflight_resize(cache, RACING_CAPACITY, 0));
}

TEST(exact_limits, no_room_is_lost_or_gained_when_stores_race_with_resizes)
{
    FOR_EACH_POLICY()
    {
        open_cache();
        run_threads(4, store_or_resize);
        CHECK_RANGE(stats().entries, 0, RACING_CAPACITY);
        CHECK_EQ(cached_in_range(0, 40000), stats().entries);
        next_key = 40000;
        check_holds_exactly(RACING_CAPACITY, RACING_CAPACITY + 100);
    }
}

/* ---- The same calls evict the same entries ---- */

static uint64_t victims;

static void digest_victim(const void *key, size_t key_size, const void *data, size_t size,
                          oneflight_removal why, void *context)
{
    (void)data, (void)size, (void)context;
    for (size_t i = 0; i < key_size; i++)
        victims = victims * 1000003 + ((const unsigned char *)key)[i] + why;
}

/* Digests the order of evictions under each policy, in a small cache and in a large one. */
static uint64_t digest_of_a_run(void)
{
    victims = 0;
    options.on_remove = digest_victim;
    FOR_EACH_POLICY()
    {
        for (options.max_entries = 40; options.max_entries <= 4000; options.max_entries *= 100) {
            uint64_t random = 7;
            open_cache();
            for (size_t i = 0; i < 4 * options.max_entries; i++) {
                size_t keys = options.max_entries * (i % 3 ? 8 : 1);
                source_of(get(numbered(next_below(&random, keys))));
                if (i == 3 * options.max_entries)
                    CHECK_OK(oneflight_resize(cache, options.max_entries / 3, 0));
            }
            CHECK(stats().evictions > options.max_entries);
        }
    }
    free_cache();
    return victims;
}

static int report[2];

static void report_digest(void)
{
    uint64_t digest = digest_of_a_run();
    CHECK_EQ(write(report[1], &digest, sizeof digest), sizeof digest);
}

TEST(exact_limits, the_same_calls_evict_the_same_entries_in_every_cache_and_process)
{
    uint64_t elsewhere;
    CHECK_EQ(pipe(report), 0);
    check_exit(fork_to(report_digest)); /* before this process has drawn any seed */
    CHECK_EQ(read(report[0], &elsewhere, sizeof elsewhere), sizeof elsewhere);
    CHECK_EQ(digest_of_a_run(), elsewhere);
}
