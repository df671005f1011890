/* A result stays valid until it is released, wherever and whenever that is. */
#include "support/rig.h"

#include <stdalign.h>

/* This is far more results than a thread can hold without counting references. */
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
        if (i % 100 == 0)
            meet();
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
    /* This key is newer than the library's own, so its handler runs after the library's. */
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

/* ---- Clones ---- */

/* Clones without memory, and releases the original and whatever the cache had. */
static oneflight_result outlast(oneflight_result original)
{
    oneflight_result clone;
    memset(&clone, 0xa5, sizeof clone);
    heap.refuse = true;
    oneflight_result_clone(&original, &clone);
    heap.refuse = false;
    CHECK(clone.data == original.data && clone.size == original.size);
    CHECK(clone.expires_at == original.expires_at && clone.error_code == original.error_code);
    oneflight_release(&original);
    CHECK_OK(oneflight_clear(cache));
    oneflight_maintain(cache);
    return clone;
}

TEST(clone, holds_every_kind_of_outcome_on_its_own)
{
    options.error_ttl = options.stale_if_error = HOUR;
    open_cache();
    CHECK_VALUE(outlast(get("a")), LED, "v1");
    CHECK_VALUE(outlast(get_with(REQUEST("a", .ttl = ONEFLIGHT_NO_CACHE))), LED, "v2");
    set("a", "set", 0);
    CHECK_VALUE(outlast(get("a")), HIT, "set");
    CHECK_STATUS(outlast(peek("a")), ONEFLIGHT_NOT_FOUND, NONE);

    origin.status = ONEFLIGHT_ELOAD;
    for (int variant = 0; variant < 4; variant++) {
        bool covered = variant & 1, remembered = variant & 2;
        if (covered)
            set("a", "old", 1);
        jump(1);
        if (remembered) {
            oneflight_result first = get("a");
            oneflight_release(&first);
        }
        oneflight_result clone = outlast(get("a"));
        CHECK_TEXT(clone.error_message, "origin down");
        if (covered)
            CHECK_VALUE(clone, STALE, "old");
        else
            CHECK_STATUS(clone, ONEFLIGHT_ELOAD, remembered ? HIT : LED);
    }
}

static void *release_there(void *result)
{
    oneflight_release(result);
    return NULL;
}

TEST(clone, an_object_lives_until_the_last_of_many_is_released_on_any_thread)
{
    struct object object = {0};
    oneflight_result results[20];
    open_cache();
    set_object("a", &object, 0);
    results[0] = get("a");
    invalidate("a");
    oneflight_maintain(cache);
    for (size_t i = 1; i < COUNT(results); i++)
        oneflight_result_clone(&results[i / 2], &results[i]);
    for (size_t i = 0; i < COUNT(results); i++) {
        oneflight_maintain(cache);
        CHECK(!object.destroyed && results[i].data == &object);
        join(spawn(release_there, &results[i]));
    }
    await_destruction(&object);
    CHECK_EQ(stats().hits, 1);
}

static oneflight_result shared;

static void clone_and_release(size_t thread)
{
    (void)thread;
    for (int i = 0; i < 2000; i++) {
        oneflight_result clone;
        oneflight_result_clone(&shared, &clone);
        if (i % 100 == 0) {
            meet();
            set("a", "another", 0);
        }
        CHECK_VALUE(clone, HIT, "v");
    }
}

TEST(clone, threads_may_clone_one_result_at_once)
{
    open_cache();
    set("a", "v", 0);
    shared = get("a");
    run_threads(3, clone_and_release);
    CHECK_VALUE(shared, HIT, "v");
}

TEST(clone, of_a_released_result_holds_nothing_and_misuse_is_harmless)
{
    oneflight_result clone;
    open_cache();
    oneflight_result result = get("a");
    oneflight_result_clone(&result, NULL);
    oneflight_release(&result);
    oneflight_result_clone(&result, &clone);
    CHECK(!clone.data);
    oneflight_release(&clone);
    oneflight_result_clone(NULL, &clone);
    oneflight_release(&clone);
}
