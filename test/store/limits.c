/* max_entries and max_bytes are exact, and for the whole cache. */
#include "support/rig.h"

enum { KEY_SIZE = 8, PER_ENTRY = KEY_SIZE + ONEFLIGHT_ENTRY_OVERHEAD };

static size_t count_cached(size_t keys)
{
    size_t count = 0;
    for (size_t i = 0; i < keys; i++)
        count += is_cached(numbered(i));
    return count;
}

TEST(limits, a_limit_of_n_holds_exactly_n_keys_and_admits_each_new_one)
{
    const size_t limits[] = {1, 2, 3, 17, 64, 65, 1000, 5000};
    origin.value = "";
    for (size_t i = 0; i < 2 * COUNT(limits); i++) {
        size_t limit = limits[i / 2], keys = limit + 200;
        options.max_entries = i % 2 ? 0 : limit;
        options.max_bytes = i % 2 ? limit * PER_ENTRY : 0;
        open_cache();
        for (size_t key = 0; key < keys; key++) {
            if (key % 2)
                set(numbered(key), "", 0);
            else
                CHECK_VALUE(get(numbered(key)), LED, "");
            CHECK(is_cached(numbered(key)));
            if (key + 1 == limit)
                CHECK_EQ(count_cached(limit), limit);
            if (key + 1 >= limit)
                CHECK_EQ(stats().evictions, key + 1 - limit);
        }
        CHECK_EQ(count_cached(keys), limit);
        CHECK_EQ(stats().entries, limit);
        CHECK_EQ(stats().bytes, limit * PER_ENTRY);
    }
}

TEST(limits, half_the_budget_is_cached_and_twice_the_budget_is_delivered_and_evicts_nothing)
{
    options.max_bytes = 1000 * 1000;
    open_cache();
    set("small", "v", 0);
    origin.size = 500 * 1000;
    expiry_of(get("half"));
    origin.size = 2000 * 1000;
    oneflight_result result = get("double");
    CHECK_EQ(result.size, origin.size);
    CHECK(expiry_of(result) <= now());
    CHECK(is_cached("small") && is_cached("half") && !is_cached("double"));
    CHECK_EQ(stats().evictions, 0);
}

static void set_weight(size_t key, size_t weight)
{
    CHECK_OK(oneflight_set_object(cache, numbered(key), KEY_SIZE, &options, weight, NULL, 0));
}

TEST(limits, one_value_may_take_the_whole_budget_and_not_a_byte_more)
{
    options.max_bytes = 100000;
    open_cache();
    for (size_t i = 0; i < 500; i++)
        set_weight(i, 10);
    set_weight(500, options.max_bytes - PER_ENTRY + 1);
    CHECK_EQ(count_cached(501), 500);
    set_weight(500, options.max_bytes - PER_ENTRY);
    CHECK(is_cached(numbered(500)));
    CHECK_EQ(stats().bytes, options.max_bytes);
    CHECK_EQ(stats().evictions, 500);
}

TEST(limits, a_replacement_evicts_only_for_what_it_adds)
{
    options.max_entries = 10;
    options.max_bytes = 10 * (PER_ENTRY + 100);
    open_cache();
    for (size_t i = 0; i < 30; i++)
        set_weight(i % 10, 100);
    set_weight(0, 50);
    set_weight(1, 150);
    CHECK_EQ(stats().evictions, 0);
    set_weight(1, 151);
    CHECK_EQ(stats().evictions, 1);
    CHECK(is_cached(numbered(1)));
}

TEST(limits, huge_weights_do_not_wrap_the_total)
{
    options.max_bytes = SIZE_MAX / 2;
    open_cache();
    for (size_t i = 0; i < 5; i++) {
        set_weight(i, SIZE_MAX / 2 - PER_ENTRY);
        CHECK_EQ(count_cached(5), 1);
        CHECK(is_cached(numbered(i)));
    }
    CHECK(stats().bytes == SIZE_MAX / 2);
}

TEST(limits, the_room_that_a_removal_makes_is_used_before_anything_is_evicted)
{
    options.max_entries = 100;
    open_cache();
    for (size_t i = 0; i < 1000; i++) {
        if (i >= 100)
            invalidate(numbered(i - 100));
        set(numbered(i), "v", 0);
    }
    CHECK_EQ(stats().evictions, 0);
    CHECK_EQ(stats().entries, 100);
}

TEST(limits, resize_evicts_down_before_it_returns_and_may_set_or_lift_a_limit)
{
    open_cache();
    for (size_t i = 0; i < 1000; i++)
        set_weight(i, 0);
    CHECK_OK(oneflight_resize(cache, 1000, 1000 * PER_ENTRY));
    CHECK_EQ(stats().evictions, 0);
    CHECK_OK(oneflight_resize(cache, 300, 0));
    CHECK_EQ(count_cached(1000), 300);
    CHECK_OK(oneflight_resize(cache, 0, 11 * PER_ENTRY - 1));
    CHECK_EQ(count_cached(1000), 10);
    CHECK_EQ(stats().evictions, 990);
    for (size_t limit = 0; limit <= 500; limit += 500) {
        CHECK_OK(oneflight_resize(cache, limit, 0));
        for (size_t i = 0; i < 1000; i++)
            set_weight(i, 0);
        CHECK_EQ(count_cached(1000), limit ? limit : 1000);
    }
}

TEST(limits, eviction_touches_no_flight)
{
    struct call calls[3];
    options.max_entries = 1;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    for (size_t i = 0; i < 3; i++)
        start(&calls[i], ASYNC, REQUEST(numbered(i)));
    for (size_t i = 10; i < 100; i++)
        set_weight(i, 0);
    CHECK_EQ(oneflight_in_flight_count(cache), 3);
    for (int i = 0; i < 3; i++) {
        finish_load(&origin, i);
        CHECK(is_cached(numbered((size_t)i)));
    }
    CHECK_VALUE(outcome(&calls[0]), LED, "v1");
    CHECK_VALUE(outcome(&calls[1]), LED, "v2");
    CHECK_VALUE(outcome(&calls[2]), LED, "v3");
}

TEST(limits, remembered_failures_count_too)
{
    options.max_entries = 5;
    options.error_ttl = options.not_found_ttl = SECOND;
    open_cache();
    for (size_t i = 0; i < 100; i++) {
        origin.status = i % 2 ? ONEFLIGHT_ELOAD : ONEFLIGHT_NOT_FOUND;
        CHECK_STATUS(get(numbered(i)), origin.status, LED);
        CHECK_STATUS(get(numbered(i)), origin.status, HIT);
    }
    CHECK_EQ(stats().entries, 5);
}

/* Returns how many of 20 keys, touched all along, outlast a scan of keys that come only once. */
static size_t survivors_of_a_scan(oneflight_result (*use)(const char *key))
{
    options.max_entries = 1000;
    open_cache();
    for (size_t i = 0; i < 10000; i++) {
        if (i >= 3000 && i < 3020)
            set_weight(i - 3000, 0);
        set_weight(100 + i, 0);
        if (i >= 3020) {
            oneflight_result result = use(numbered(i % 20));
            oneflight_release(&result);
        }
    }
    return count_cached(20);
}

TEST(limits, gets_keep_keys_through_a_scan_and_peeks_do_not)
{
    CHECK_RANGE(survivors_of_a_scan(get), 19, 20);
    CHECK(origin.calls <= 60);
    CHECK_RANGE(survivors_of_a_scan(peek), 0, 10);
}

enum { WRITERS = 6, KEYS_EACH = 500 };

static void fill(size_t thread)
{
    for (size_t i = 0; i < KEYS_EACH; i++) {
        if (i % 50 == 0)
            meet();
        set_weight(thread * KEYS_EACH + i, 0);
    }
}

TEST(limits, are_exact_once_racing_writers_have_returned)
{
    const size_t limits[] = {1, 3, 100, WRITERS * KEYS_EACH};
    for (size_t i = 0; i < COUNT(limits); i++) {
        options.max_entries = limits[i];
        open_cache();
        run_threads(WRITERS, fill);
        CHECK_EQ(stats().entries, limits[i]);
        CHECK_EQ(count_cached(WRITERS * KEYS_EACH), limits[i]);
        CHECK_EQ(stats().evictions, WRITERS * KEYS_EACH - limits[i]);
    }
}

TEST(limits, without_a_byte_limit_no_weight_evicts_and_the_sum_comes_back)
{
    struct object objects[2] = {{0}};
    open_cache();
    set("small", "v", 0);
    uint64_t bytes = stats().bytes;
    set_object("x", &objects[0], SIZE_MAX);
    set_object("y", &objects[1], SIZE_MAX - 1000);
    CHECK(stats().entries == 3 && stats().bytes == SIZE_MAX);
    CHECK_OK(oneflight_resize(cache, 0, 1000));
    CHECK(stats().entries == 1 && stats().bytes == bytes);
    free_cache();
}

TEST(limits, a_resize_below_one_values_size_evicts_only_that_value)
{
    struct object large = {0};
    open_cache();
    for (size_t i = 0; i < 1000; i++)
        set(numbered(i), "v", 0);
    set_object("large", &large, 10000000);
    CHECK_OK(oneflight_resize(cache, 0, 1000000));
    CHECK(stats().entries == 1000 && stats().evictions == 1);
    free_cache();
}
