/* Keys are arbitrary bytes, compared in full. This file also runs with every hash made equal. */
#include "support/rig.h"

static oneflight_status echo_key(oneflight_load *load, void *context)
{
    size_t size;
    const char *key = oneflight_load_key(load, &size);
    (void)context;
    CHECK_EQ(key[size], '\0');
    return oneflight_load_set(load, key, size);
}

static void check_echo(const void *key, size_t size, oneflight_source source)
{
    oneflight_result result;
    CHECK_OK(oneflight_get(cache, key, size, &result));
    CHECK(result.size == size && memcmp(result.data, key, size) == 0);
    CHECK_STATUS(result, ONEFLIGHT_OK, source);
}

TEST(keys, that_differ_after_a_nul_have_separate_flights_and_values)
{
    const oneflight_request requests[] = {REQUEST("a\0b", .key_size = 3),
                                          REQUEST("a\0c", .key_size = 3),
                                          REQUEST("a\0", .key_size = 2), REQUEST("a"), REQUEST("")};
    const char *const values[] = {"v1", "v2", "v3", "v4", "v5"};
    struct call calls[COUNT(requests)];
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    for (size_t i = 0; i < COUNT(calls); i++)
        start(&calls[i], ASYNC, requests[i]);
    CHECK_EQ(oneflight_in_flight_count(cache), COUNT(calls));
    for (size_t i = 0; i < COUNT(calls); i++) {
        CHECK(!calls[i].done);
        finish_load(&origin, (int)i);
        CHECK_VALUE(outcome(&calls[i]), LED, values[i]);
    }
    for (size_t i = 0; i < COUNT(calls); i++)
        CHECK_VALUE(get_with(requests[i]), HIT, values[i]);
}

TEST(keys, of_any_size_are_told_apart_by_any_one_byte)
{
    static char key[ONEFLIGHT_MAX_KEY_SIZE];
    const size_t sizes[] = {3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 255, 256, 4096, sizeof key};
    options.loader = echo_key;
    open_cache();
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < COUNT(sizes); i++) {
            const size_t places[] = {0, sizes[i] / 2, sizes[i] - 1};
            check_echo(key, sizes[i], pass ? HIT : LED);
            for (size_t j = 0; j < COUNT(places); j++) {
                key[places[j]] = (char)0x80;
                check_echo(key, sizes[i], pass ? HIT : LED);
                key[places[j]] = 0;
            }
        }
}

TEST(keys, the_empty_key_may_be_a_null_pointer)
{
    oneflight_result result;
    open_cache();
    CHECK_OK(oneflight_get(cache, NULL, 0, &result));
    CHECK_VALUE(result, LED, "v1");
    CHECK_VALUE(get(""), HIT, "v1");
    CHECK_OK(oneflight_set(cache, NULL, 0, "new", 3, 0));
    CHECK_OK(oneflight_peek(cache, NULL, 0, &result));
    CHECK_VALUE(result, HIT, "new");
    CHECK_OK(oneflight_invalidate(cache, NULL, 0));
    CHECK_ABSENT("");
}

TEST(keys, removing_some_leaves_the_others_reachable)
{
    enum { KEYS = 300 };
    options.loader = echo_key;
    open_cache();
    for (size_t i = 0; i < KEYS; i++)
        CHECK_VALUE(get(numbered(i)), LED, numbered(i));
    for (size_t step = 2; step <= 5; step++) {
        for (size_t i = 0; i < KEYS; i += step)
            invalidate(numbered(i));
        for (size_t i = 0; i < KEYS; i++)
            CHECK_VALUE(get(numbered(i)), i % step ? HIT : LED, numbered(i));
    }
    CHECK_EQ(stats().entries, KEYS);
}

TEST(keys, a_write_beats_the_load_of_its_own_key_or_tag_only)
{
    struct call calls[3];
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    start(&calls[0], ASYNC, REQUEST("a", TAGS("x")));
    start(&calls[1], ASYNC, REQUEST("b", TAGS("y")));
    start(&calls[2], ASYNC, REQUEST("c", TAGS("z")));
    invalidate("a");
    CHECK_OK(oneflight_invalidate_tag(cache, "z"));
    for (int i = 0; i < 3; i++) {
        finish_load(&origin, i);
        CHECK_STATUS(outcome(&calls[i]), ONEFLIGHT_OK, LED);
    }
    CHECK_ABSENT("a");
    CHECK_CACHED("b", "v2");
    CHECK_ABSENT("c");
}

static void churn_and_check(size_t thread)
{
    for (size_t i = 0; i < 2000; i++) {
        if (i % 100 == 0)
            meet();
        const char *key = numbered((i * (2 * thread + 1)) % 64);
        oneflight_result result = get(key);
        CHECK_TEXT(result.data, key);
        if (i % 5 == thread)
            invalidate(key);
        oneflight_release(&result);
    }
}

TEST(keys, no_get_sees_the_value_of_another_key_during_eviction)
{
    options.loader = echo_key;
    options.max_entries = 40;
    open_cache();
    run_threads(4, churn_and_check);
    CHECK_RANGE(stats().entries, 1, 40);
}
