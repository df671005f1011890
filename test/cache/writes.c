/* Set, invalidate and clear take effect at once, and each of them beats a load in flight. */
#include "support/rig.h"

static void by_invalidate(void)
{
    invalidate("a");
}

static void by_clear(void)
{
    CHECK_OK(oneflight_clear(cache));
}

static void by_tag(void)
{
    CHECK_OK(oneflight_invalidate_tag(cache, "tag"));
}

static void by_uncached_set(void)
{
    set("a", "not kept", ONEFLIGHT_NO_CACHE);
}

static void by_oversized_set(void)
{
    CHECK_OK(oneflight_set_object(cache, "a", 1, &options, options.max_bytes, NULL, 0));
}

static void by_failed_set(void)
{
    heap.refuse = true;
    CHECK_EQ(oneflight_set(cache, "a", 1, "v", 1, 0), ONEFLIGHT_ENOMEM);
    heap.refuse = false;
}

static void by_invalidating_without_memory(void)
{
    heap.refuse = true;
    by_invalidate();
    heap.refuse = false;
}

static void by_clearing_without_memory(void)
{
    heap.refuse = true;
    by_clear();
    heap.refuse = false;
}

static void by_tag_without_memory(void)
{
    heap.refuse = true;
    by_tag();
    heap.refuse = false;
}

/* Runs `scenario` on a new cache for every write that leaves "a", tagged "tag", absent. */
static void for_each_removal(void (*scenario)(void (*write)(void)))
{
    static void (*const writes[])(void) = {by_invalidate,
                                           by_clear,
                                           by_tag,
                                           by_uncached_set,
                                           by_oversized_set,
                                           by_failed_set,
                                           by_invalidating_without_memory,
                                           by_clearing_without_memory,
                                           by_tag_without_memory};
    options.max_bytes = 10000;
    for (size_t i = 0; i < COUNT(writes); i++) {
        open_cache();
        scenario(writes[i]);
    }
}

static void remove_a_value(void (*write)(void))
{
    write();
    set_with(REQUEST("a", TAGS("tag")), "old");
    write();
    CHECK_ABSENT("a");
    CHECK_EQ(stats().entries + stats().bytes, 0);
    CHECK_VALUE(get("a"), LED, "v1");
}

TEST(writes, remove_the_old_value_and_are_content_with_none)
{
    for_each_removal(remove_a_value);
}

static void overtake_a_load(void (*write)(void))
{
    for (int old_ends_first = 0; old_ends_first < 2; old_ends_first++) {
        struct script old = {.held = true, .value = "v1"}, new = {.held = true, .value = "v2"};
        struct call first, second;
        start(&first, PLAIN, REQUEST("a", BY(&old), TAGS("tag")));
        AWAIT(old.calls == 1);
        write();
        CHECK_EQ(oneflight_in_flight_count(cache), 0);
        start(&second, PLAIN, REQUEST("a", BY(&new)));
        CHECK_EQ(stats().unfinished, 2);
        if (old_ends_first) {
            latch_open(&old.latch);
            AWAIT(first.done);
            CHECK_ABSENT("a");
            CHECK_EQ(oneflight_in_flight_count(cache), 1);
        }
        latch_open(&new.latch);
        CHECK_VALUE(outcome(&second), LED, "v2");
        latch_open(&old.latch);
        CHECK_VALUE(outcome(&first), LED, "v1");
        CHECK_CACHED("a", "v2");
        invalidate("a");
    }
}

TEST(writes, a_get_after_an_invalidation_leads_its_own_load_and_v1_is_never_stored)
{
    for_each_removal(overtake_a_load);
}

static void answer_those_waiting(void (*write)(void))
{
    struct call leader, joiners[WAYS];
    start(&leader, PLAIN, REQUEST("a", TAGS("tag")));
    for (enum way way = PLAIN; way < WAYS; way++)
        start(&joiners[way], way, REQUEST("a"));
    AWAIT(origin.calls == 1);
    write();
    latch_open(&origin.latch);
    CHECK_VALUE(outcome(&leader), LED, "v1");
    for (size_t i = 0; i < WAYS; i++) {
        oneflight_result result = outcome(&joiners[i]);
        CHECK(result.expires_at <= now());
        CHECK_VALUE(result, JOINED, "v1");
    }
    CHECK_ABSENT("a");
}

TEST(writes, a_beaten_load_answers_its_leader_and_joiners_and_is_not_cached)
{
    origin.held = true;
    for_each_removal(answer_those_waiting);
}

TEST(writes, a_value_set_during_a_load_stays_and_the_loaded_one_is_destroyed_once)
{
    FOR_EACH_WAY (way) {
        struct object v1 = {0};
        struct script load = {.held = true, .object = &v1};
        struct call leader;
        start(&leader, way, REQUEST("a", BY(&load)));
        set("a", "v2", 0);
        CHECK_VALUE(get("a"), HIT, "v2");
        latch_open(&load.latch);
        oneflight_result result = outcome(&leader);
        CHECK(result.data == &v1 && !v1.destroyed);
        CHECK_STATUS(result, ONEFLIGHT_OK, LED);
        await_destruction(&v1);
        CHECK_CACHED("a", "v2");
    }
}

TEST(writes, a_beaten_failure_or_missing_row_leaves_the_written_value_alone)
{
    options.nonblocking_loader = origin.pending = true;
    options.error_ttl = options.not_found_ttl = SECOND;
    for (origin.status = ONEFLIGHT_ELOAD; origin.status <= ONEFLIGHT_NOT_FOUND; origin.status++) {
        struct call leader;
        open_cache();
        start(&leader, ASYNC, REQUEST("a"));
        set("a", "written", 0);
        finish_load(&origin, 0);
        CHECK_STATUS(outcome(&leader), origin.status, LED);
        CHECK_VALUE(get("a"), HIT, "written");
    }
}

static void drop_what_is_remembered(void (*write)(void))
{
    struct script down = {.status = ONEFLIGHT_ELOAD}, missing = {.status = ONEFLIGHT_NOT_FOUND};
    set_with(REQUEST("a", .ttl = SECOND, TAGS("tag")), "stale");
    jump(SECOND);
    write();
    CHECK_STATUS(get_with(REQUEST("a", BY(&down), TAGS("tag"))), ONEFLIGHT_ELOAD, LED);
    CHECK_STATUS(get("a"), ONEFLIGHT_ELOAD, HIT);
    write();
    CHECK_STATUS(get_with(REQUEST("a", BY(&missing), TAGS("tag"))), ONEFLIGHT_NOT_FOUND, LED);
    CHECK_STATUS(get("a"), ONEFLIGHT_NOT_FOUND, HIT);
    write();
    CHECK_VALUE(get("a"), LED, "v1");
}

TEST(writes, drop_stale_values_and_remembered_failures)
{
    options.stale_while_revalidate = options.stale_if_error = ONEFLIGHT_HOUR;
    options.error_ttl = options.not_found_ttl = ONEFLIGHT_HOUR;
    for_each_removal(drop_what_is_remembered);
}

static void beat_a_refresh(void (*write)(void))
{
    set_with(REQUEST("a", .ttl = 10 * SECOND, TAGS("tag")), "old");
    jump(9 * SECOND);
    CHECK_VALUE(get("a"), HIT, "old");
    AWAIT(origin.calls == 1);
    write();
    latch_open(&origin.latch);
    settle();
    CHECK_ABSENT("a");
}

TEST(writes, a_key_invalidated_during_its_refresh_stays_absent)
{
    options.refresh_ahead = 0.5;
    origin.held = true;
    for_each_removal(beat_a_refresh);
}

TEST(writes, set_copies_its_bytes_even_from_the_value_that_it_replaces)
{
    char buffer[] = "original";
    open_cache();
    set("a", buffer, 0);
    buffer[0] = 'x';
    oneflight_result held = get("a");
    CHECK_OK(oneflight_set(cache, "a", 1, held.data, 4, 0));
    CHECK_VALUE(held, HIT, "original");
    CHECK_CACHED("a", "orig");
    CHECK_EQ(stats().entries, 1);
}

static atomic_int row;

static oneflight_status read_row(oneflight_load *load, void *context)
{
    int version = row;
    (void)context;
    sched_yield();
    return oneflight_load_set(load, &version, sizeof version);
}

static atomic_int acknowledged;

static void write_or_read(size_t thread)
{
    for (int i = 1; i <= 600; i++) {
        if (i % 10 == 1)
            meet();
        if (thread == 0) {
            row = i;
            (i % 3 == 0 ? by_clear : i % 3 == 1 ? by_invalidate : by_tag)();
            acknowledged = i;
        }
        int at_least = acknowledged;
        oneflight_result result = get_with(REQUEST("a", TAGS("tag")));
        CHECK_OK(result.status);
        CHECK(*(const int *)result.data >= at_least);
        oneflight_release(&result);
    }
}

TEST(writes, no_get_returns_a_value_older_than_a_write_that_came_before_it)
{
    options.loader = read_row;
    open_cache();
    run_threads(4, write_or_read);
    CHECK(stats().leads >= 600);
}
