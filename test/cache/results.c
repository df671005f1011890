/* A result stays valid until it is released, wherever and whenever that is. */
#include "support/rig.h"

#include <stdalign.h>

/* Well past the few that a thread can hold without counting references. */
enum { MANY = 100 };

TEST(results, copied_bytes_are_aligned_and_followed_by_a_nul)
{
    char key[40], value[40];
    memset(key, 'k', sizeof key);
    memset(value, 'x', sizeof value);
    open_cache();
    for (size_t key_size = 0; key_size < sizeof key; key_size++)
        for (size_t size = 0; size < sizeof value; size++) {
            oneflight_result result;
            CHECK_OK(oneflight_set(cache, key, key_size, value, size, 0));
            CHECK_OK(oneflight_get(cache, key, key_size, &result));
            CHECK_EQ((uintptr_t)result.data % alignof(max_align_t), 0);
            CHECK_VALUE(result, HIT, (value[size] = '\0', value));
            value[size] = 'x';
        }
}

TEST(results, an_empty_value_is_a_value)
{
    origin.value = "";
    open_cache();
    CHECK_VALUE(get("loaded"), LED, "");
    CHECK_VALUE(get("loaded"), HIT, "");
    CHECK_OK(oneflight_set(cache, "set", 3, NULL, 0, 0));
    CHECK_VALUE(get("set"), HIT, "");
}

TEST(results, releasing_a_zeroed_or_released_result_does_nothing)
{
    struct object object = {0};
    oneflight_result zeroed = {0}, held[MANY];
    open_cache();
    oneflight_release(&zeroed);
    set_object("a", &object, 0);
    for (size_t i = 0; i < MANY; i++) {
        oneflight_result first = get("a");
        oneflight_release(&first);
        held[i] = get("a"); /* may take the place that `first` had */
        oneflight_release(&first);
    }
    invalidate("a");
    for (size_t i = MANY; i-- > 0;) {
        oneflight_maintain(cache);
        CHECK_EQ(object.destroyed, 0);
        oneflight_release(&held[i]);
    }
    await_destruction(&object);
}

TEST(results, outlast_whatever_happens_to_their_entries)
{
    enum { REPLACE, INVALIDATE, CLEAR, EXPIRE, EVICT, CLOSE, FATES };
    for (int fate = 0; fate < FATES; fate++) {
        oneflight_result held[MANY];
        open_cache();
        for (size_t i = 0; i < MANY; i++) {
            set(numbered(i), numbered(i), SECOND);
            held[i] = i % 2 ? get(numbered(i)) : peek(numbered(i));
            if (fate == REPLACE)
                set(numbered(i), "other", 0);
            if (fate == INVALIDATE)
                invalidate(numbered(i));
        }
        if (fate == CLEAR)
            CHECK_OK(oneflight_clear(cache));
        if (fate == EVICT)
            CHECK_OK(oneflight_resize(cache, 0, 1));
        if (fate == CLOSE)
            oneflight_close(cache);
        advance(fate == EXPIRE ? ONEFLIGHT_HOUR : 0);
        for (size_t i = 0; i < MANY; i++) {
            CHECK_VALUE(held[i], HIT, numbered(i));
            oneflight_maintain(cache);
        }
    }
}

TEST(results, an_error_message_outlasts_its_load)
{
    origin.status = ONEFLIGHT_ELOAD;
    options.error_ttl = SECOND;
    open_cache();
    oneflight_result led = get("a"), remembered = get("a");
    invalidate("a");
    advance(ONEFLIGHT_HOUR);
    CHECK_TEXT(led.error_message, "origin down");
    CHECK_STATUS(led, ONEFLIGHT_ELOAD, LED);
    oneflight_maintain(cache);
    CHECK_TEXT(remembered.error_message, "origin down");
    CHECK_STATUS(remembered, ONEFLIGHT_ELOAD, HIT);
}

static oneflight_result passed[MANY];

static void hold_all(size_t thread)
{
    (void)thread;
    for (size_t i = 0; i < MANY; i++)
        passed[i] = get(numbered(i));
}

static void hold_others(size_t thread)
{
    oneflight_result held[MANY];
    (void)thread;
    for (size_t i = 0; i < MANY; i++)
        held[i] = get("other");
    for (size_t i = 0; i < MANY; i++)
        CHECK_VALUE(held[i], HIT, "v");
}

static void release_a_half(size_t half)
{
    for (size_t i = half; i < MANY; i += 2)
        oneflight_release(&passed[i]);
}

TEST(results, outlast_the_thread_that_got_them_and_are_released_by_others)
{
    struct object objects[MANY] = {{0}};
    open_cache();
    set("other", "v", 0);
    for (size_t i = 0; i < MANY; i++)
        set_object(numbered(i), &objects[i], 0);
    run_threads(1, hold_all);
    /* Newer threads inherit whatever the library kept for the one that has exited. */
    run_threads(4, hold_others);
    CHECK_OK(oneflight_clear(cache));
    oneflight_maintain(cache);
    for (size_t i = 0; i < MANY; i++)
        CHECK(passed[i].data == &objects[i] && !objects[i].destroyed);
    run_threads(2, release_a_half);
    oneflight_maintain(cache);
    for (size_t i = 0; i < MANY; i++)
        CHECK_EQ(objects[i].destroyed, 1);
}

enum { HANDOVERS = 3000 };
static oneflight_result handed[HANDOVERS];
static atomic_size_t handed_count;

static void get_release_or_replace(size_t role)
{
    for (size_t i = 0; i < HANDOVERS; i++) {
        if (role == 0) {
            handed[i] = get("a");
            handed_count++;
        } else if (role == 1) {
            AWAIT(handed_count > i);
            CHECK_VALUE(handed[i], HIT, "unchanged");
        } else {
            set("a", "unchanged", 0);
            if (i % 16 == 0)
                oneflight_maintain(cache);
        }
    }
}

TEST(results, are_released_elsewhere_while_their_thread_goes_on_getting)
{
    open_cache();
    set("a", "unchanged", 0);
    run_threads(3, get_release_or_replace);
    CHECK_EQ(stats().hits, HANDOVERS);
}

static pthread_key_t exit_key;

static void get_at_thread_exit(void *result)
{
    oneflight_release(result);
    CHECK_VALUE(get("a"), HIT, "v1");
}

static void hold_until_exit(size_t thread)
{
    passed[thread] = get("a");
    CHECK_EQ(pthread_setspecific(exit_key, &passed[thread]), 0);
}

TEST(results, may_be_got_and_released_by_a_thread_exit_handler)
{
    open_cache();
    CHECK_VALUE(get("a"), LED, "v1");
    /* Made after the library's own key, so that its handler runs after the library's. */
    CHECK_EQ(pthread_key_create(&exit_key, get_at_thread_exit), 0);
    run_threads(8, hold_until_exit);
    CHECK_EQ(stats().hits, 16);
}

TEST(results, of_two_caches_do_not_disturb_each_other)
{
    oneflight_cache *other;
    oneflight_result result;
    open_cache();
    set("a", "first", 0);
    oneflight_result held = get("a");
    invalidate("a");
    for (int round = 0; round < 3; round++) {
        oneflight_stats figures = ONEFLIGHT_STATS_INIT;
        CHECK_OK(oneflight_new(&options, &other));
        CHECK_OK(oneflight_set(other, "a", 1, "second", 6, 0));
        oneflight_get(other, "a", 1, &result);
        CHECK_VALUE(result, HIT, "second");
        CHECK_OK(oneflight_get_stats(other, &figures));
        CHECK_EQ(figures.hits, 1);
        oneflight_free(other);
    }
    oneflight_maintain(cache);
    CHECK_EQ(stats().hits, 1);
    CHECK_VALUE(held, HIT, "first");
}
