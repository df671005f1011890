/* Each thing takes no more beyond the bytes that it counts than the table in docs/memory.md says.
 */
#include "support/rig.h"

enum { ENTRY_PART = 32 + 2 * sizeof(void *), ROUNDING = 24, TWO_FIELDS = 16 };

/* Returns the memory that a second entry takes once the first has made the table, less what it
 * counts. The entry itself has ENTRY_PART of the 80 bytes, and the rest is for table and policy. */
static int64_t uncounted(void (*add)(const char *key))
{
    open_cache();
    add(numbered(0));
    oneflight_maintain(cache);
    int64_t before = (int64_t)heap.footprint - (int64_t)stats().bytes;
    add(numbered(1));
    oneflight_maintain(cache);
    CHECK_EQ(stats().entries, 2);
    return (int64_t)heap.footprint - (int64_t)stats().bytes - before + ONEFLIGHT_ENTRY_OVERHEAD -
           ENTRY_PART;
}

static size_t value_size;

static void add_bytes(const char *key)
{
    set_zeros(key, value_size, HOUR);
}

static void add_weightless_object(const char *key)
{
    static struct object objects[2];
    set_object(key, &objects[number_of(key)], 0);
}

static void add_missing_row(const char *key)
{
    remember(REQUEST(key), ONEFLIGHT_NOT_FOUND);
}

TEST(overheads, of_an_empty_cache_and_of_its_first_tag)
{
    open_cache();
    CHECK_RANGE(heap.footprint, 1, 16 * KIB);
    set("a", "v", 0);
    size_t untagged = heap.footprint;
    set_with(REQUEST("b", TAGS("t")), "v");
    invalidate_tag("t");
    CHECK_RANGE(heap.footprint - untagged, 1, 24 * KIB);
}

TEST(overheads, of_sizes_that_round_badly)
{
    for (value_size = 0; value_size < 32; value_size++)
        CHECK_RANGE(uncounted(add_bytes), 0, ROUNDING);
}

TEST(overheads, of_an_object_and_of_a_remembered_outcome)
{
    CHECK_RANGE(uncounted(add_weightless_object), 1, 32 + ROUNDING);
    options.not_found_ttl = HOUR;
    CHECK_RANGE(uncounted(add_missing_row), 1, 32 + ROUNDING);
}

TEST(overheads, of_a_large_value_whatever_its_fields)
{
    options.refresh_ahead = 0.1;
    options.idle_ttl = options.error_ttl = options.stale_if_error = HOUR;
    for (value_size = 64 * KIB; value_size < 64 * KIB + 16; value_size++)
        CHECK_RANGE(uncounted(add_bytes), 64, 96 + ROUNDING);
}

TEST(overheads, of_optional_fields)
{
    int64_t plain = uncounted(add_bytes);
    options.refresh_ahead = 0.1;
    options.idle_ttl = HOUR;
    CHECK_EQ(uncounted(add_bytes) - plain, TWO_FIELDS);
    options.error_ttl = options.stale_if_error = HOUR;
    CHECK_EQ(uncounted(add_bytes) - plain, 2 * TWO_FIELDS);
}

TEST(overheads, of_a_load_in_flight)
{
    struct held_load held;
    options.nonblocking_loader = true;
    open_cache();
    size_t before = heap.footprint;
    lead(&held, REQUEST("a"));
    CHECK_RANGE(heap.footprint - before, 1, 2 * KIB);
    CHECK_VALUE(finish_with(&held, "v"), LED, "v");
}

TEST(overheads, of_tables_while_their_entries_leave)
{
    enum { ENTRIES = 30000 };
    open_cache();
    set_range(0, ENTRIES, 0);
    for (size_t gone = 0; gone < ENTRIES; gone++) {
        invalidate(numbered(gone));
        if (gone % 500)
            continue;
        oneflight_maintain(cache);
        CHECK_RANGE(heap.footprint, 0,
                    stats().bytes + 200 * KIB + (75 + ROUNDING) * stats().entries);
    }
}

/* ---- Removed entries ---- */

static size_t most_waiting(size_t max_bytes)
{
    options.max_bytes = max_bytes;
    open_cache();
    heap.peak = 0;
    for (int i = 0; i < 200; i++)
        set_zeros("a", 64 * KIB, 0);
    return heap.peak;
}

TEST(overheads, removed_entries_wait_in_batches_that_grow_with_max_bytes)
{
    CHECK_RANGE(most_waiting(0), MIB, 2 * MIB);
    CHECK_RANGE(most_waiting(512 * MIB), 4 * MIB, 2 * MIB + 512 * MIB / 32);
}

enum { HOLDERS = 40, HELD_EACH = 8, HELD = HOLDERS * HELD_EACH };

static oneflight_result held[HELD];
static atomic_size_t holders_done;

static void hold_results(size_t thread)
{
    for (size_t i = thread * HELD_EACH; i < (thread + 1) * HELD_EACH; i++)
        held[i] = peek(numbered(2 * i));
    holders_done++;
    AWAIT(holders_done == HOLDERS);
}

/* A scan reads the pins in several rounds when there are this many. */
TEST(overheads, hundreds_of_results_keep_their_own_entries_and_no_others)
{
    static struct object objects[2 * HELD];
    open_cache();
    for (size_t i = 0; i < COUNT(objects); i++)
        set_object(numbered(i), &objects[i], 1);
    run_threads(HOLDERS, hold_results);
    CHECK_OK(oneflight_clear(cache));
    oneflight_maintain(cache);
    for (size_t i = 0; i < COUNT(objects); i++)
        CHECK_EQ(objects[i].destroyed, i % 2);
    for (size_t i = 0; i < HELD; i++)
        oneflight_release(&held[i]);
    oneflight_maintain(cache);
    for (size_t i = 0; i < COUNT(objects); i++)
        CHECK_EQ(objects[i].destroyed, 1);
}
