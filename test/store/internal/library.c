/* The policies through the public API, in a cache that is large enough to have several partitions.
 */
#include <criterion/criterion.h>
#include <oneflight/oneflight.h>

enum { LIMIT = 4000, LARGE = 2000 };

static oneflight_cache *cache;
static int64_t now;
static size_t loads[2]; /* of ordinary keys, and of the one in ten that a test wants to be kept */

static bool is_special(size_t key)
{
    return key % 10 == 0;
}

static int64_t read_clock(void *context)
{
    (void)context;
    return now;
}

static bool count_load(oneflight_load *load)
{
    size_t key;
    memcpy(&key, oneflight_load_key(load, NULL), sizeof key);
    loads[is_special(key)]++;
    return is_special(key);
}

static oneflight_status slow_if_special(oneflight_load *load, void *context)
{
    (void)context;
    now += (count_load(load) ? 100 : 1) * ONEFLIGHT_MILLISECOND;
    return oneflight_load_set(load, "", 0);
}

static oneflight_status fast_but_dear_if_special(oneflight_load *load, void *context)
{
    (void)context;
    bool special = count_load(load);
    now += (special ? 1 : 100) * ONEFLIGHT_MILLISECOND;
    oneflight_load_set_cost(load, special ? 100 : 1);
    return oneflight_load_set(load, "", 0);
}

static oneflight_status small_if_special(oneflight_load *load, void *context)
{
    static const char bytes[LARGE];
    (void)context;
    now += ONEFLIGHT_MILLISECOND;
    return oneflight_load_set(load, bytes, count_load(load) ? 0 : LARGE);
}

static void open_cache(uint64_t eviction, oneflight_loader *loader, size_t entries, size_t bytes)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = loader;
    options.clock = read_clock;
    options.default_ttl = ONEFLIGHT_FOREVER;
    options.manual_maintenance = true;
    options.eviction = eviction;
    options.max_entries = entries;
    options.max_bytes = bytes;
    oneflight_free(cache);
    cr_assert_eq(oneflight_new(&options, &cache), ONEFLIGHT_OK);
}

static void close_cache(void)
{
    oneflight_free(cache);
}

/* Returns the number of loads. */
static size_t get_all(size_t first, size_t count)
{
    loads[0] = loads[1] = 0;
    for (size_t key = first; key < first + count; key++) {
        oneflight_result result;
        if (oneflight_get(cache, &key, sizeof key, &result) != ONEFLIGHT_OK)
            cr_assert_fail("key %zu failed", key);
        oneflight_release(&result);
    }
    return loads[0] + loads[1];
}

static void set_all(size_t first, size_t count)
{
    for (size_t key = first; key < first + count; key++)
        if (oneflight_set(cache, &key, sizeof key, "", 0, 0) != ONEFLIGHT_OK)
            cr_assert_fail("key %zu failed", key);
}

/* The share of the special keys that miss in the third round of a loop that does not fit. */
static double special_misses(void)
{
    enum { KEYS = 4 * LIMIT };
    for (int round = 0; round < 3; round++)
        get_all(0, KEYS);
    return loads[1] / (KEYS / 10.0);
}

TestSuite(library, .fini = close_cache, .timeout = 60);

Test(library, the_time_of_a_load_is_its_cost)
{
    open_cache(ONEFLIGHT_EVICTION_DEFAULT, slow_if_special, LIMIT, 0);
    cr_assert_gt(special_misses(), 0.7);
    open_cache(ONEFLIGHT_EVICTION_COST, slow_if_special, LIMIT, 0);
    cr_assert_lt(special_misses(), 0.02);
}

Test(library, a_cost_that_the_loader_sets_comes_before_its_time)
{
    open_cache(ONEFLIGHT_EVICTION_COST, fast_but_dear_if_special, LIMIT, 0);
    cr_assert_lt(special_misses(), 0.02);
}

Test(library, size_counts_under_max_bytes_and_only_there)
{
    open_cache(ONEFLIGHT_EVICTION_COST, small_if_special, LIMIT, 0);
    cr_assert_gt(special_misses(), 0.7);
    open_cache(ONEFLIGHT_EVICTION_COST, small_if_special, 0, (size_t)LIMIT * LARGE);
    cr_assert_lt(special_misses(), 0.1);
}

Test(library, recency_keeps_values_that_are_set_ahead_of_their_use)
{
    enum { FULL = 10000, AHEAD = 3000 };
    open_cache(ONEFLIGHT_EVICTION_RECENCY, slow_if_special, FULL, 0);
    for (int round = 0; round < 3; round++)
        get_all(0, FULL);
    set_all(FULL, AHEAD);
    cr_assert_leq(get_all(FULL, AHEAD), AHEAD / 200);
}

Test(library, recency_keeps_what_was_read_lately_and_forgets_what_was_read_often)
{
    enum { OFTEN = 0, LATELY = LIMIT / 4, GROUP = LIMIT / 4, ROUNDS = 12 };
    open_cache(ONEFLIGHT_EVICTION_RECENCY, slow_if_special, LIMIT, 0);
    for (int round = 0; round < 10; round++)
        get_all(OFTEN, GROUP);
    get_all(LATELY, GROUP);
    size_t lost = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        get_all(LIMIT + round * GROUP, GROUP);
        lost += get_all(LATELY, GROUP);
    }
    /* A few go where the hand runs out of moves among them. */
    cr_assert_lt(lost, ROUNDS * GROUP / 50, "%zu were lost", lost);
    cr_assert_eq(get_all(OFTEN, GROUP), GROUP);
}
