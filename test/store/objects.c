/* An object is not copied. It is destroyed exactly once, and never while a result holds it. */
#include "support/rig.h"

static struct object object, second;

TEST(objects, are_handed_out_themselves_and_destroyed_after_their_last_result)
{
    origin.object = &object;
    origin.size = 1000;
    open_cache();
    oneflight_result led = get("a"), hit = get("a");
    CHECK(led.data == &object && hit.data == &object);
    CHECK_EQ(led.size + hit.size, 0);
    CHECK_EQ(stats().bytes, 1 + 1000 + ONEFLIGHT_ENTRY_OVERHEAD);
    invalidate("a");
    oneflight_release(&led);
    oneflight_maintain(cache);
    CHECK_EQ(object.destroyed, 0);
    oneflight_release(&hit);
    oneflight_maintain(cache);
    CHECK_EQ(object.destroyed, 1);
}

TEST(objects, are_destroyed_however_they_leave)
{
    struct object replaced = {0}, expired = {0}, evicted = {0}, cleared = {0}, kept = {0};
    options.max_entries = 1;
    open_cache();
    set_object("a", &replaced, 0);
    set_object("a", &expired, 0);
    advance(ONEFLIGHT_HOUR);
    set_object("b", &evicted, 0);
    set_object("c", &cleared, 0);
    CHECK_OK(oneflight_clear(cache));
    set_object("d", &kept, 0);
    oneflight_maintain(cache);
    CHECK(replaced.destroyed && expired.destroyed && evicted.destroyed && cleared.destroyed);
    CHECK(!kept.destroyed);
    free_cache();
    CHECK(kept.destroyed);
}

TEST(objects, that_are_not_cached_live_as_long_as_their_result)
{
    origin.object = &object;
    origin.ttl = ONEFLIGHT_NO_CACHE;
    open_cache();
    oneflight_result result = get("a");
    oneflight_maintain(cache);
    CHECK(result.data == &object && !object.destroyed);
    oneflight_release(&result);
    await_destruction(&object);
}

TEST(objects, belong_to_the_cache_even_where_set_stores_nothing)
{
    struct object objects[5] = {{0}};
    options.max_bytes = 1000;
    open_cache();
    CHECK_OK(oneflight_set_object(cache, "a", 1, &objects[0], 0, destroy_object, -1));
    set_object("a", &objects[1], 1001);
    set_object("a", &objects[2], SIZE_MAX);
    heap.refuse = true;
    CHECK_EQ(oneflight_set_object(cache, "a", 1, &objects[3], 0, destroy_object, 0),
             ONEFLIGHT_ENOMEM);
    heap.refuse = false;
    CHECK_EQ(stats().entries, 0);
    oneflight_close(cache);
    CHECK_EQ(oneflight_set_object(cache, "a", 1, &objects[4], 0, destroy_object, 0),
             ONEFLIGHT_ECLOSED);
    for (size_t i = 0; i < COUNT(objects); i++)
        await_destruction(&objects[i]);
}

static oneflight_status set_two_objects(oneflight_load *load, void *status)
{
    CHECK_OK(oneflight_load_set_object(load, &object, 0, destroy_object));
    CHECK_OK(oneflight_load_set_object(load, &second, 0, destroy_object));
    return *(const oneflight_status *)status;
}

TEST(objects, that_a_loader_replaces_or_abandons_are_destroyed)
{
    static oneflight_status status;
    options.loader = set_two_objects;
    options.loader_context = &status;
    options.error_ttl = options.not_found_ttl = SECOND;
    for (status = ONEFLIGHT_ELOAD; status <= ONEFLIGHT_NOT_FOUND; status++) {
        open_cache();
        object.destroyed = second.destroyed = 0;
        CHECK_STATUS(get("a"), status, LED);
        await_destruction(&object);
        CHECK_EQ(second.destroyed, status != ONEFLIGHT_OK);
    }
}

TEST(objects, need_no_destructor)
{
    open_cache();
    CHECK_OK(oneflight_set_object(cache, "a", 1, &object, 0, NULL, 0));
    oneflight_result result = get("a");
    CHECK(result.data == &object);
    oneflight_release(&result);
    free_cache();
    CHECK_EQ(object.destroyed, 0);
}

static int inner_results_read;

static void read_and_release(void *result)
{
    CHECK_VALUE(*(oneflight_result *)result, HIT, "inner");
    inner_results_read++;
}

TEST(objects, are_destroyed_by_free_before_the_values_that_they_hold_results_of)
{
    oneflight_result inner[6];
    open_cache();
    for (size_t i = 0; i < COUNT(inner); i++) {
        set(numbered(i), "inner", 0);
        inner[i] = peek(numbered(i));
        const char *key = numbered(100 + i);
        CHECK_OK(oneflight_set_object(cache, key, strlen(key), &inner[i], 1, read_and_release, 0));
    }
    free_cache();
    CHECK_EQ(inner_results_read, COUNT(inner));
}
