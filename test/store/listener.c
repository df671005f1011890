/* on_remove is told once of each stored value that leaves, and why. */
#include "support/rig.h"

static char told[512];

static void write_down(const void *key, size_t key_size, const void *data, size_t size,
                       oneflight_removal why, void *context)
{
    static const char *const reasons[] = {"expired", "evicted", "replaced", "invalidated"};
    size_t used = strlen(told);
    CHECK(context == told);
    (void)snprintf(told + used, sizeof told - used, "%s%.*s=%.*s %s", used ? ", " : "",
                   (int)key_size, (const char *)key, (int)size, (const char *)data, reasons[why]);
}

static void listen(void)
{
    options.on_remove = write_down;
    options.listener_context = told;
    open_cache();
}

/* Checks everything that was told since the last check. */
#define CHECK_TOLD(text) (oneflight_maintain(cache), CHECK_TEXT(told, text), told[0] = '\0')

TEST(listener, is_told_each_reason)
{
    options.max_entries = 1;
    listen();
    set("a", "1", 0);
    CHECK_TOLD("");
    set("a", "2", 0);
    CHECK_TOLD("a=1 replaced");
    CHECK_VALUE(get("b"), LED, "v1");
    CHECK_TOLD("a=2 evicted");
    invalidate("b");
    invalidate("b");
    CHECK_TOLD("b=v1 invalidated");
    set("c", "3", 0);
    CHECK_OK(oneflight_clear(cache));
    CHECK_TOLD("c=3 invalidated");
    set_with(REQUEST("d", TAGS("t")), "4");
    CHECK_OK(oneflight_invalidate_tag(cache, "t"));
    CHECK_TOLD("d=4 invalidated");
    set("e", "5", SECOND);
    jump(options.cleanup_interval);
    CHECK_TOLD("e=5 expired");
    set("f", "6", 0);
    set("f", "7", ONEFLIGHT_NO_CACHE);
    CHECK_TOLD("f=6 invalidated");
    set("g", "8", 0);
    CHECK_OK(oneflight_resize(cache, 0, 1));
    CHECK_TOLD("g=8 evicted");
}

TEST(listener, an_expired_value_that_is_replaced_or_evicted_is_reported_as_expired)
{
    options.max_entries = 1;
    options.default_ttl = 1;
    listen();
    set("a", "1", 0);
    jump(1);
    set("a", "2", 0);
    jump(1);
    CHECK_VALUE(get("a"), LED, "v1");
    jump(1);
    set("b", "3", 0);
    oneflight_maintain(cache);
    CHECK(strstr(told, "a=1 expired") && strstr(told, "a=2 expired"));
    CHECK(strstr(told, "a=v1 expired"));
    CHECK_EQ(stats().expirations, 3);
    CHECK_EQ(stats().evictions, 0);
}

TEST(listener, is_told_of_a_refresh_and_of_one_that_stores_no_value)
{
    options.refresh_ahead = 0.5;
    options.default_ttl = 10;
    options.nonblocking_loader = true;
    listen();
    set("a", "old", 0);
    jump(9);
    expiry_of(get("a"));
    CHECK_TOLD("a=old replaced");
    jump(9);
    origin.status = ONEFLIGHT_NOT_FOUND;
    expiry_of(get("a"));
    CHECK_TOLD("a=v1 invalidated");
}

TEST(listener, is_not_told_of_what_was_no_stored_value_nor_after_close)
{
    struct script pending = {.pending = true};
    struct call beaten;
    options.error_ttl = options.not_found_ttl = SECOND;
    options.max_bytes = 1000;
    listen();
    expiry_of(get_with(REQUEST("uncached", .ttl = ONEFLIGHT_NO_CACHE)));
    expiry_of(get_with(REQUEST("too large", BY(&(struct script){.size = 1000}))));
    start(&beaten, ASYNC, REQUEST("beaten", BY(&pending)));
    invalidate("beaten");
    finish_load(&pending, 0);
    CHECK_VALUE(outcome(&beaten), LED, "v1");
    for (origin.status = ONEFLIGHT_ELOAD; origin.status <= ONEFLIGHT_NOT_FOUND;
         origin.status += 2) {
        CHECK_STATUS(get("remembered"), origin.status, LED);
        invalidate("remembered");
    }
    set("kept", "v", SECOND);
    oneflight_close(cache);
    advance(ONEFLIGHT_HOUR);
    free_cache();
    CHECK_TEXT(told, "");
}

TEST(listener, is_told_while_a_result_still_holds_the_value)
{
    listen();
    set("a", "held", 0);
    oneflight_result held = get("a");
    invalidate("a");
    CHECK_TOLD("a=held invalidated");
    CHECK_VALUE(held, HIT, "held");
    CHECK_TOLD("");
}

enum { VALUES = 2000, THREADS = 4 };
static struct object objects[VALUES];
static atomic_int events[VALUES];
static bool reenter;

static void use_the_cache(void)
{
    oneflight_result result = get("inner");
    oneflight_release(&result);
    oneflight_set(cache, "inner", 5, "v", 1, 0);
    oneflight_invalidate(cache, "inner", 5);
    oneflight_maintain(cache);
}

static void count_event(const void *key, size_t key_size, const void *data, size_t size,
                        oneflight_removal why, void *context)
{
    (void)key, (void)key_size, (void)why, (void)context;
    if (size > 0)
        return;
    const struct object *object = data;
    CHECK(!object->destroyed);
    events[object - objects]++;
    if (reenter)
        use_the_cache();
}

static void destroy_and_use_the_cache(void *object)
{
    destroy_object(object);
    if (reenter)
        use_the_cache();
}

static void store_and_remove(size_t thread)
{
    for (size_t i = thread; i < VALUES; i += THREADS) {
        if (i / THREADS % 25 == 0)
            meet();
        const char *key = numbered(i % 23);
        CHECK_OK(oneflight_set_object(cache, key, strlen(key), &objects[i], 0,
                                      destroy_and_use_the_cache, i % 5 ? 0 : 1));
        if (i % 7 == 0)
            invalidate(numbered(i % 19));
        if (i % 101 == 0)
            CHECK_OK(oneflight_clear(cache));
        if (i % 211 == 0)
            advance(options.cleanup_interval);
    }
}

static void check_one_event_for_each_value(void)
{
    options.on_remove = count_event;
    options.max_entries = 10;
    options.load_timeout = FOREVER;
    open_cache();
    run_threads(THREADS, store_and_remove);
    CHECK_OK(oneflight_clear(cache));
    oneflight_maintain(cache);
    for (size_t i = 0; i < VALUES; i++)
        CHECK_EQ(events[i], 1);
    free_cache();
    for (size_t i = 0; i < VALUES; i++)
        CHECK_EQ(objects[i].destroyed, 1);
}

TEST(listener, racing_removals_give_one_event_for_each_value)
{
    check_one_event_for_each_value();
}

TEST(listener, it_and_destructors_may_get_set_and_invalidate)
{
    reenter = true;
    check_one_event_for_each_value();
}

enum { CHAIN = 5000 };

static void invalidate_the_next(const void *key, size_t key_size, const void *data, size_t size,
                                oneflight_removal why, void *context)
{
    (void)key, (void)key_size, (void)why, (void)context;
    CHECK_OK(oneflight_invalidate(cache, data, size));
}

static void invalidate_the_first(size_t thread)
{
    (void)thread;
    invalidate(numbered(0));
    AWAIT((oneflight_maintain(cache), stats().entries == 0));
}

TEST(listener, may_cascade_through_a_long_chain_of_keys_on_a_small_stack)
{
    options.on_remove = invalidate_the_next;
    open_cache();
    for (size_t i = 0; i < CHAIN; i++) {
        char next[16];
        (void)snprintf(next, sizeof next, "%s", numbered(i + 1));
        set(numbered(i), next, 0);
    }
    run_threads(1, invalidate_the_first);
}

static atomic_bool telling, has_told;

static void tell_slowly(const void *key, size_t key_size, const void *data, size_t size,
                        oneflight_removal why, void *context)
{
    (void)key, (void)key_size, (void)data, (void)size, (void)why, (void)context;
    telling = true;
    latch_wait(&origin.latch);
    AWAIT(test_thread_is_asleep());
    has_told = true;
}

TEST(listener, maintain_waits_for_what_the_timer_thread_has_in_hand)
{
    struct object object = {0};
    options.on_remove = tell_slowly;
    options.manual_maintenance = false;
    options.default_ttl = options.cleanup_interval = ONEFLIGHT_MILLISECOND;
    open_cache();
    set_object("a", &object, 0);
    jump(ONEFLIGHT_MILLISECOND);
    AWAIT(telling);
    latch_open(&origin.latch);
    oneflight_maintain(cache);
    CHECK(has_told && object.destroyed);
}
