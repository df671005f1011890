/* The calls beyond get and set also work after fork, after close and from inside a callback. */
#include "support/rig.h"

static bool count_entry(const oneflight_entry_info *entry, void *count)
{
    (void)entry;
    return ++*(int *)count;
}

static bool is_b(const char *key, size_t key_size, void *context)
{
    (void)context;
    return key_size == 1 && *key == 'b';
}

static oneflight_status keep_or_load(oneflight_load *load, void *context)
{
    CHECK_OK(oneflight_load_add_tag(load, "added"));
    oneflight_load_limit_stale(load, MINUTE);
    return oneflight_load_previous(load, NULL) ? oneflight_load_keep(load)
                                               : run_script(load, context);
}

static void open_with_every_option(void)
{
    options.loader = keep_or_load;
    options.idle_ttl = options.stale_if_error = options.stale_if_slow = HOUR;
    options.max_entries = 10;
    origin.value = "v";
    open_cache();
    source_of(get("a"));
}

static void use_every_call(void)
{
    oneflight_result seen = get_if_present("a"), clone;
    int count = 0;
    oneflight_result_clone(&seen, &clone);
    CHECK_VALUE(seen, HIT, "v");
    CHECK_OK(touch("a", HOUR));
    CHECK_OK(try_set(REQUEST("b", .flags = ONEFLIGHT_IF_ABSENT), "v"));
    CHECK_OK(oneflight_for_each(cache, count_entry, &count));
    CHECK(count >= 2);
    CHECK_OK(oneflight_invalidate_matching(cache, is_b, NULL));
    CHECK_ABSENT("b");
    expire_tag("added");
    CHECK_VALUE(get("a"), LED, "v");
    expire("a");
    CHECK_OK(refresh(REQUEST("a")));
    source_of(get("a"));
    CHECK_OK(invalidate_if_same("a", &clone));
    CHECK_VALUE(clone, HIT, "v");
    source_of(get("a"));
}

static void use_every_call_and_idle_out(void)
{
    use_every_call();
    AWAIT((jump(HOUR), stats().entries == 0));
    free_cache();
}

TEST(fork, every_call_works_on_both_sides)
{
    options.manual_maintenance = false;
    options.cleanup_interval = MILLISECOND;
    open_with_every_option();
    use_every_call();
    settle();
    check_exit(fork_to(use_every_call_and_idle_out));
    use_every_call_and_idle_out();
}

static enum { GET, PEEK, IF_PRESENT, TOUCH, VISIT, SET_IF_ABSENT, FREE, FIRST_CALLS } first_call;

static void find_nothing_inherited(void)
{
    int count = 0;
    switch (first_call) {
    case GET:
        CHECK_VALUE(get("a"), LED, "v");
        break;
    case PEEK:
        CHECK_ABSENT("a");
        break;
    case IF_PRESENT:
        CHECK_STATUS(get_if_present("a"), ONEFLIGHT_NOT_FOUND, NONE);
        break;
    case TOUCH:
        CHECK_NOT_FOUND(touch("a", HOUR));
        break;
    case VISIT:
        CHECK(oneflight_for_each(cache, count_entry, &count) == ONEFLIGHT_OK && count == 0);
        break;
    case SET_IF_ABSENT:
        CHECK_OK(try_set(REQUEST("a", .flags = ONEFLIGHT_IF_ABSENT), "child's"));
        CHECK_CACHED("a", "child's");
        break;
    default:
        break;
    }
    free_cache();
}

TEST(fork, with_clear_after_fork_the_child_sees_no_entry_and_the_parent_keeps_all)
{
    options.flags = ONEFLIGHT_CLEAR_AFTER_FORK;
    open_with_every_option();
    for (first_call = GET; first_call < FIRST_CALLS; first_call++)
        check_exit(fork_to(find_nothing_inherited));
    CHECK_VALUE(get("a"), HIT, "v");
}

static int reentries;

static void reenter(void *unused)
{
    (void)unused;
    reentries++;
    use_every_call();
}

static void reenter_from_listener(const void *key, size_t key_size, const void *data, size_t size,
                                  oneflight_removal why, void *context)
{
    (void)key_size, (void)data, (void)size, (void)why;
    if (*(const char *)key == 'x')
        reenter(context);
}

static oneflight_status reenter_from_loader(oneflight_load *load, void *context)
{
    reenter(context);
    return oneflight_load_set_object(load, &reentries, 0, reenter);
}

static bool reenter_from_visitor(const oneflight_entry_info *entry, void *context)
{
    (void)entry;
    reenter(context);
    return false;
}

static bool reenter_from_filter(const char *key, size_t key_size, void *context)
{
    (void)key_size;
    if (*key == 'x')
        reenter(context);
    return *key == 'x';
}

TEST(every_call, from_a_loader_and_a_visitor_and_a_filter_and_a_listener_and_a_destructor)
{
    options.on_remove = reenter_from_listener;
    options.nonblocking_loader = true;
    open_with_every_option();
    source_of(get_with(REQUEST("x", .loader = reenter_from_loader)));
    CHECK_OK(oneflight_for_each(cache, reenter_from_visitor, NULL));
    CHECK_OK(oneflight_invalidate_matching(cache, reenter_from_filter, NULL));
    oneflight_maintain(cache);
    CHECK_EQ(reentries, 5);
}

#define CHECK_CLOSED(status) CHECK_EQ(status, ONEFLIGHT_ECLOSED)

TEST(every_call, after_close_each_is_refused_and_results_can_still_be_cloned)
{
    struct object object = {0};
    oneflight_result clone;
    int count = 0;
    open_with_every_option();
    oneflight_result seen = get("a");
    oneflight_close(cache);
    CHECK_STATUS(get_if_present("a"), ONEFLIGHT_ECLOSED, NONE);
    CHECK_CLOSED(touch("a", HOUR));
    CHECK_CLOSED(try_set(REQUEST("a", .flags = ONEFLIGHT_IF_ABSENT), "v"));
    CHECK_CLOSED(try_set_object(REQUEST("a", .if_same = &seen), &object));
    CHECK_CLOSED(invalidate_if_same("a", &seen));
    CHECK_CLOSED(oneflight_invalidate_matching(cache, is_b, NULL));
    CHECK_CLOSED(oneflight_for_each(cache, count_entry, &count));
    CHECK_CLOSED(oneflight_expire(cache, "a", 1));
    CHECK_CLOSED(oneflight_expire_tag(cache, "added"));
    CHECK_CLOSED(oneflight_expire_all(cache));
    CHECK_CLOSED(refresh(REQUEST("b")));
    CHECK(count == 0 && origin.calls == 1 && stats().not_present == 0);
    oneflight_result_clone(&seen, &clone);
    CHECK_VALUE(seen, HIT, "v");
    CHECK_VALUE(clone, HIT, "v");
    await_destruction(&object);
}

TEST(every_call, close_ends_a_wait_for_a_slow_origin_or_a_second_load_and_a_loader_may_go_on)
{
    for (enum way way = PLAIN; way < WAYS; way++) {
        struct held_load held;
        struct call late;
        open_with_every_option();
        expire("a");
        lead(&held, REQUEST("a"));
        invalidate_tag("row");
        start(&late, way, REQUEST("a"));
        oneflight_close(cache);
        CHECK_STATUS(outcome(&late), ONEFLIGHT_ECLOSED, JOINED);
        CHECK_OK(oneflight_load_add_tag(held.load, "row"));
        CHECK_STATUS(finish(&held, oneflight_load_keep(held.load)), ONEFLIGHT_ECLOSED, LED);
        CHECK_EQ(origin.calls, 1);
    }
}

static bool close_from_visitor(const oneflight_entry_info *entry, void *context)
{
    (void)context;
    oneflight_close(cache);
    CHECK_TEXT(entry->data, "v");
    return true;
}

TEST(every_call, a_visit_outlasts_a_close)
{
    open_cache();
    set_range(0, 1000, 0);
    oneflight_status status = oneflight_for_each(cache, close_from_visitor, NULL);
    CHECK(status == ONEFLIGHT_OK || status == ONEFLIGHT_ECLOSED);
}
