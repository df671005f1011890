/* Memory follows the contents of the cache, and running out of it is only a status. */
#include "support/rig.h"

static const char filler[64 * KIB];

/* The documented bound: the stored bytes, a fixed part, and the removed values that await their
 * readers, which are 2 MiB, an eighth of the stored bytes, and one for each thread that stores. */
static size_t memory_bound(size_t stored, size_t threads, size_t value_size)
{
    return stored + 200 * KIB + 2 * MIB + stored / 8 + threads * value_size;
}

TEST(memory, a_hit_and_a_peek_allocate_nothing)
{
    open_cache();
    set("a", "v", 0);
    size_t before = heap.allocations;
    for (int i = 0; i < 100; i++) {
        CHECK_VALUE(get("a"), HIT, "v");
        CHECK_VALUE(get_with(REQUEST("a", .timeout = SECOND, TAGS("t"))), HIT, "v");
        CHECK_CACHED("a", "v");
    }
    CHECK_EQ(heap.allocations, before);
}

TEST(memory, tables_grow_with_their_keys_and_shrink_when_those_leave)
{
    enum { KEYS = 20000, INVALIDATE = 0, CLEAR, EXPIRE, RESIZE };
    for (int how = INVALIDATE; how <= RESIZE; how++) {
        open_cache();
        for (size_t i = 0; i < KEYS; i++)
            set(numbered(i), "", 0);
        CHECK_EQ(stats().entries, KEYS);
        oneflight_maintain(cache);
        CHECK_RANGE(heap.live, 8 * KEYS, stats().bytes + 200 * KIB);
        for (size_t i = 0; how == INVALIDATE && i < KEYS; i++) {
            CHECK(is_cached(numbered(i)));
            invalidate(numbered(i));
        }
        if (how == CLEAR)
            CHECK_OK(oneflight_clear(cache));
        if (how == RESIZE)
            CHECK_OK(oneflight_resize(cache, 1, 0));
        advance(how == EXPIRE ? ONEFLIGHT_HOUR : 0);
        CHECK_EQ(stats().entries, how == RESIZE);
        CHECK_RANGE(heap.live, 0, 200 * KIB);
    }
}

TEST(memory, endless_insertion_and_deletion_accumulate_nothing)
{
    enum { WINDOW = 500, KEYS = 40000 };
    open_cache();
    for (size_t i = 0; i < KEYS; i++) {
        set(numbered(i), "", 0);
        if (i >= WINDOW)
            invalidate(numbered(i - WINDOW));
    }
    for (size_t i = KEYS - 2 * WINDOW; i < KEYS; i++)
        CHECK_EQ(is_cached(numbered(i)), i >= KEYS - WINDOW);
    CHECK_RANGE(heap.peak, 0, memory_bound(stats().bytes, 1, 0));
    oneflight_maintain(cache);
    CHECK_RANGE(heap.live, 0, stats().bytes + 200 * KIB);
}

static void resize_tables_or_read(size_t thread)
{
    enum { BATCH = 100, BATCHES = 50 };
    for (size_t round = 0; round < 2 * BATCHES; round++) {
        size_t first = 1000 + round % BATCHES * BATCH;
        meet();
        if (thread > 0) {
            for (size_t i = 0; i < 200; i++)
                CHECK_CACHED(numbered(i), numbered(i));
        } else if (round < BATCHES) {
            set_range(first, BATCH, 0);
        } else {
            for (size_t i = first; i < first + BATCH; i++)
                invalidate(numbered(i));
        }
    }
}

TEST(memory, readers_find_their_keys_while_tables_grow_and_shrink)
{
    open_cache();
    for (size_t i = 0; i < 200; i++)
        set(numbered(i), numbered(i), 0);
    run_threads(2, resize_tables_or_read);
}

static size_t churn_size, churn_keys;

static void churn(size_t thread)
{
    for (size_t i = 0; i < churn_keys; i++) {
        const char *key = numbered(thread * churn_keys + i);
        if (i % 2)
            CHECK_OK(oneflight_set(cache, key, strlen(key), filler, churn_size, 0));
        expiry_of(get(key));
    }
}

static void churn_a_hundred_budgets(size_t threads, size_t budget, size_t value_size)
{
    options.max_bytes = budget;
    origin.size = churn_size = value_size;
    churn_keys = 100 * budget / (value_size + ONEFLIGHT_ENTRY_OVERHEAD) / threads;
    open_cache();
    heap.peak = 0;
    run_threads(threads, churn);
    CHECK_RANGE(stats().bytes, budget - 2 * (value_size + 100), budget);
    CHECK_RANGE(heap.peak, budget / 2, memory_bound(budget, threads, value_size + KIB));
    free_cache();
}

TEST(memory, churn_of_a_hundred_budgets_stays_within_the_bound_without_maintenance)
{
    churn_a_hundred_budgets(1, MIB, 8 * KIB);
    churn_a_hundred_budgets(1, 40 * KIB, 200);
}

TEST(memory, the_bound_holds_with_64_threads_churning)
{
    churn_a_hundred_budgets(64, MIB, 8 * KIB);
}

TEST(memory, a_held_result_keeps_one_value_and_no_more)
{
    open_cache();
    set("a", "held", 0);
    oneflight_result held = get("a");
    for (int i = 0; i < 500; i++)
        CHECK_OK(oneflight_set(cache, "a", 1, filler, sizeof filler, 0));
    CHECK_RANGE(heap.peak, 0, memory_bound(2 * sizeof filler, 1, sizeof filler));
    CHECK_VALUE(held, HIT, "held");
}

TEST(memory, removed_objects_are_bounded_by_their_weight)
{
    static struct object objects[200];
    options.max_bytes = 2 * MIB;
    open_cache();
    for (size_t i = 0; i < COUNT(objects); i++) {
        size_t alive = 0;
        set_object(numbered(i), &objects[i], MIB / 2);
        for (size_t j = 0; j <= i; j++)
            alive += objects[j].destroyed ? 0 : MIB / 2;
        CHECK_RANGE(alive, MIB / 2, memory_bound(options.max_bytes, 1, MIB / 2));
    }
}

TEST(memory, without_it_new_and_misses_give_enomem_and_hits_go_on)
{
    heap.refuse = true;
    CHECK_EQ(oneflight_new(&options, &cache), ONEFLIGHT_ENOMEM);
    CHECK(!cache);
    heap.refuse = false;
    FOR_EACH_WAY (way) {
        struct call call;
        set("cached", "v", 0);
        heap.refuse = true;
        start(&call, way, REQUEST("a"));
        CHECK_STATUS(outcome(&call), ONEFLIGHT_ENOMEM, NONE);
        CHECK_VALUE(get("cached"), HIT, "v");
        heap.refuse = false;
        CHECK_EQ(stats().unfinished, 0);
        CHECK_VALUE(get("a"), LED, "v1");
    }
}

TEST(memory, a_load_that_runs_out_of_it_still_answers_its_callers)
{
    options.error_ttl = SECOND;
    options.nonblocking_loader = origin.pending = true;
    FOR_EACH_WAY (way) {
        struct object object = {0};
        struct call leader, joiner;
        start(&leader, way, REQUEST("a"));
        start(&joiner, way, REQUEST("a"));
        AWAIT(origin.calls == 1);
        oneflight_load *load = origin.loads[0];
        CHECK_EQ(oneflight_load_set(load, filler, SIZE_MAX - 8), ONEFLIGHT_ENOMEM);
        heap.refuse = true;
        CHECK_EQ(oneflight_load_set_object(load, &object, 0, destroy_object), ONEFLIGHT_ENOMEM);
        CHECK_EQ(oneflight_load_fail(load, 1, "lost"), ONEFLIGHT_ELOAD);
        finish_load(&origin, 0);
        CHECK_STATUS(outcome(&leader), ONEFLIGHT_ENOMEM, LED);
        CHECK_STATUS(outcome(&joiner), ONEFLIGHT_ENOMEM, JOINED);
        heap.refuse = false;
        await_destruction(&object);
        CHECK_EQ(stats().entries, 0);
    }
}

static oneflight_result held_elsewhere;

static void *hold_and_remove(void *unused)
{
    held_elsewhere = get("held");
    invalidate("held");
    oneflight_maintain(cache);
    return unused;
}

TEST(memory, what_an_idle_thread_had_pinned_is_freed_by_other_threads_stores)
{
    struct object object = {0};
    open_cache();
    set_object("held", &object, 1);
    join(spawn(hold_and_remove, NULL));
    oneflight_release(&held_elsewhere);
    for (int i = 0; i < 5000; i++)
        set("other", "v", 0);
    CHECK_EQ(object.destroyed, 1);
}

/* ---- The documented bounds on what a cache takes beyond the bytes that it counts ---- */

enum { ENTRIES = 30000, FIXED = 200 * 1024, UNCOUNTED_EACH = 48 };

/* Tables grow in steps, so the bound is checked all the way up. */
static void check_bound_with_tags(size_t tags_each, size_t entries_per_tag, int tag_length)
{
    open_cache();
    for (size_t i = 0; i < ENTRIES / tags_each; i++) {
        char names[4][64];
        const char *tags[COUNT(names)];
        for (size_t j = 0; j < tags_each; j++) {
            (void)snprintf(names[j], sizeof names[j], "%0*zu", tag_length,
                           i / entries_per_tag * tags_each + j);
            tags[j] = names[j];
        }
        set_with(REQUEST(numbered(i), .tags = tags, .tag_count = tags_each), "0123456789abcdef");
        if (i % 200 == 0) {
            oneflight_maintain(cache);
            CHECK_RANGE(heap.footprint, 0, stats().bytes + FIXED + i * UNCOUNTED_EACH);
        }
    }
    CHECK_OK(oneflight_clear(cache));
    oneflight_maintain(cache);
    CHECK_RANGE(heap.footprint, 0, FIXED);
}

TEST(footprint, with_a_tag_of_its_own_for_each_entry)
{
    check_bound_with_tags(1, 1, 1);
    check_bound_with_tags(1, 1, 41);
}

TEST(footprint, with_several_tags_of_its_own)
{
    check_bound_with_tags(4, 1, 9);
}

TEST(footprint, with_shared_tags)
{
    check_bound_with_tags(2, 100, 9);
}

TEST(footprint, with_tags_and_limits_and_every_window)
{
    options.refresh_ahead = 0.1;
    options.stale_while_revalidate = options.stale_if_error = options.error_ttl = SECOND;
    options.max_entries = ENTRIES / 2;
    check_bound_with_tags(1, 1, 9);
}

TEST(footprint, tags_that_have_come_and_gone_leave_nothing)
{
    options.max_entries = 10;
    open_cache();
    for (size_t i = 0; i < ENTRIES; i++) {
        const char *name = numbered(i);
        source_of(get_with(REQUEST(name, TAGS(name))));
        if (i % 2)
            CHECK_OK(oneflight_invalidate_tag(cache, name));
    }
    oneflight_maintain(cache);
    CHECK_RANGE(heap.footprint, 0, FIXED);
}
