/* oneflight_load_reserve: a loader fills its value in place. */
#include "support/rig.h"

#include <stdalign.h>

static struct held_load held;

TEST(reserve, the_bytes_become_the_value_without_a_copy)
{
    const size_t sizes[] = {0, 5, 64 * KIB, MIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        open_cache();
        oneflight_load *load = lead(&held, REQUEST("a", TAGS("t")));
        char *bytes = oneflight_load_reserve(load, sizes[i]);
        CHECK(bytes && (uintptr_t)bytes % alignof(max_align_t) == 0 && !bytes[sizes[i]]);
        memset(bytes, 'x', sizes[i]);
        oneflight_result result = finish(&held, ONEFLIGHT_OK);
        CHECK(result.data == bytes && result.size == sizes[i] && is_cached("a"));
        oneflight_release(&result);
    }
}

TEST(reserve, called_again_it_keeps_what_fits_and_a_failure_keeps_all)
{
    open_cache();
    oneflight_load *load = lead(&held, REQUEST("a"));
    memcpy(oneflight_load_reserve(load, 6), "abcdef", 6);
    CHECK(memcmp(oneflight_load_reserve(load, MIB), "abcdef", 6) == 0);
    CHECK(!oneflight_load_reserve(load, SIZE_MAX) && !oneflight_load_reserve(NULL, 1));
    CHECK_TEXT(oneflight_load_reserve(load, 3), "abc");
    CHECK_VALUE(finish(&held, ONEFLIGHT_OK), LED, "abc");

    load = lead(&held, REQUEST("b"));
    CHECK(!oneflight_load_reserve(load, SIZE_MAX));
    CHECK_STATUS(finish(&held, ONEFLIGHT_OK), ONEFLIGHT_ENOMEM, LED);
}

static size_t fill_and_count(void)
{
    for (size_t i = 0; i < 20; i++)
        set_zeros(numbered(i), 100 * KIB, 0);
    return stats().entries;
}

TEST(reserve, room_is_made_at_once_and_comes_back_however_the_load_ends)
{
    options.max_bytes = MIB;
    for (int ending = 0; ending < 4; ending++) {
        open_cache();
        CHECK_EQ(fill_and_count(), 10);
        oneflight_load *load = lead(&held, REQUEST("a"));
        CHECK(oneflight_load_reserve(load, 500 * KIB));
        CHECK(stats().entries == 5 && fill_and_count() == 5);
        if (ending == 1)
            jump(options.load_timeout);
        else if (ending == 2)
            CHECK_OK(oneflight_load_set(load, "small", 5));
        oneflight_result result = finish(&held, ending == 3 ? ONEFLIGHT_ELOAD : ONEFLIGHT_OK);
        oneflight_release(&result);
        CHECK_EQ(stats().entries, ending % 2 ? 5 : 6);
        invalidate("a");
        CHECK_EQ(fill_and_count(), 10);
    }
}

TEST(reserve, loads_that_together_exceed_max_bytes_neither_fail_nor_wait)
{
    struct held_load loads[8];
    options.max_bytes = MIB;
    open_cache();
    fill_and_count();
    take_peak_bytes();
    for (size_t i = 0; i < COUNT(loads); i++)
        CHECK(oneflight_load_reserve(lead(&loads[i], REQUEST(numbered(100 + i))), 400 * KIB));
    for (size_t i = 0; i < COUNT(loads); i++)
        CHECK_STATUS(finish(&loads[i], ONEFLIGHT_OK), ONEFLIGHT_OK, LED);
    CHECK_RANGE(take_peak_bytes(), 0, COUNT(loads) * 400 * KIB + 100 * KIB);
    CHECK_EQ(stats().entries, 2);
}

static void use_all_the_room(void)
{
    heap.may_lose = 510 * KIB;
    CHECK_EQ(fill_and_count(), 10);
    free_cache();
}

static void finish_and_use_all_the_room(void)
{
    CHECK_EQ(fill_and_count(), 10);
    CHECK_STATUS(finish(&held, ONEFLIGHT_OK), ONEFLIGHT_OK, LED);
    CHECK_EQ(fill_and_count(), 10);
    free_cache();
}

TEST(reserve, a_forked_child_has_the_room_that_the_parents_loads_reserved)
{
    options.max_bytes = MIB;
    open_cache();
    CHECK(oneflight_load_reserve(lead(&held, REQUEST("a")), 500 * KIB));
    check_exit(fork_to(use_all_the_room));
    check_exit(fork_to(finish_and_use_all_the_room));
    CHECK_EQ(fill_and_count(), 5);
    CHECK_STATUS(finish(&held, ONEFLIGHT_OK), ONEFLIGHT_OK, LED);
}
