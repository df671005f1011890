/* A cache without an allocator, under threads that load, clear and so trim at once. */
#include "support/rig.h"

enum { SEED = 23, THREADS = 6, GETS = 2500, KEYS = 4000, LARGEST = 96 * 1024 };

static size_t size_for(size_t number)
{
    return 1 + number * 7919 % (number % 4 ? 900 : LARGEST);
}

static oneflight_status load_filled(oneflight_load *load, void *context)
{
    (void)context;
    size_t number = number_of(oneflight_load_key(load, NULL)), size = size_for(number);
    /* The second reservation shrinks the first. */
    char *bytes = oneflight_load_reserve(load, 2 * size);
    CHECK(bytes);
    memset(bytes, (char)number, size);
    CHECK(oneflight_load_reserve(load, size));
    return ONEFLIGHT_OK;
}

static void get_and_clear(size_t thread)
{
    uint64_t state = SEED + thread;
    for (int i = 1; i <= GETS; i++) {
        size_t number = next_below(&state, KEYS);
        oneflight_result result = get(numbered(number));
        const char *bytes = result.data;
        CHECK_OK(result.status);
        CHECK_EQ(result.size, size_for(number));
        CHECK(bytes[0] == (char)number && memcmp(bytes, bytes + 1, result.size - 1) == 0);
        oneflight_release(&result);
        if (thread == 0 && i % 500 == 0)
            CHECK_OK(oneflight_clear(cache));
    }
}

static void get_and_clear_alone(void)
{
    get_and_clear(0);
}

TEST(own_heap, values_stay_whole_through_churn_and_clears_and_in_a_forked_child)
{
    printf("seed %d\n", SEED);
    options.allocator = NULL;
    options.loader = load_filled;
    options.max_bytes = 8 * MIB;
    open_cache();
    run_threads(THREADS, get_and_clear);
    check_exit(fork_to(get_and_clear_alone));
    CHECK(stats().evictions > 0);
}
