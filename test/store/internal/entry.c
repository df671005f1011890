/* Changes to an entry that is not yet published, with the tests' allocator and with none. */
#include "store/entry.h"

#include "support/rig.h"

static const oneflight_allocator no_allocator;
static const struct of_key key = {.data = "key", .size = 3};

static struct of_entry *new_unfilled(const oneflight_allocator *allocator, size_t size)
{
    struct of_value value = {.size = size, .unfilled = true};
    struct of_entry *entry = of_entry_new(allocator, &key, &value, OF_IDLE_AT);
    CHECK(entry);
    memset(of_entry_data(entry), 'a', size);
    return entry;
}

static void check_bytes(struct of_entry *entry, size_t size, size_t kept)
{
    const char *bytes = of_entry_data(entry);
    CHECK_EQ(of_entry_size(entry), size);
    CHECK_EQ(of_entry_charge(entry), ONEFLIGHT_ENTRY_OVERHEAD + key.size + size);
    CHECK_EQ((uintptr_t)bytes % OF_MALLOC_ALIGN, 0);
    CHECK_EQ(bytes[size], '\0');
    CHECK(!kept || (bytes[0] == 'a' && memcmp(bytes, bytes + 1, kept - 1) == 0));
    CHECK(memcmp(of_entry_key(entry), key.data, key.size) == 0);
}

static void check_resize(const oneflight_allocator *allocator, size_t from, size_t to)
{
    struct of_entry *entry = new_unfilled(allocator, from);
    of_entry_set_time(entry, OF_IDLE_AT, 7);
    CHECK(of_entry_resize(allocator, &entry, to));
    check_bytes(entry, to, from < to ? from : to);
    CHECK_EQ(of_entry_time(entry, OF_IDLE_AT), 7);
    of_entry_release(allocator, entry);
}

TEST(entry, a_resize_keeps_what_fits_between_any_two_sizes)
{
    static const size_t sizes[] = {0, 5, 2000, UINT16_MAX, UINT16_MAX + 1, 300000};
    for (size_t from = 0; from < COUNT(sizes); from++) {
        for (size_t to = 0; to < COUNT(sizes); to++) {
            check_resize(&heap_allocator, sizes[from], sizes[to]);
            check_resize(&no_allocator, sizes[from], sizes[to]);
        }
    }
    CHECK_EQ(heap.live, 0);
}

TEST(entry, a_resize_crosses_between_the_arenas_and_malloc)
{
    struct of_entry *entry = new_unfilled(&no_allocator, 100000);
    const size_t sizes[] = {OF_ARENA_LARGEST + 1, OF_ARENA_LARGEST + MIB, 200000};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        CHECK(of_entry_resize(&no_allocator, &entry, sizes[i]));
        check_bytes(entry, sizes[i], 100000);
    }
    of_entry_release(&no_allocator, entry);
}

TEST(entry, a_resize_without_memory_changes_nothing)
{
    for (size_t size = 100; size <= 100000; size *= 1000) {
        heap.refuse = false;
        struct of_entry *entry = new_unfilled(&heap_allocator, size);
        heap.refuse = true;
        CHECK(!of_entry_resize(&heap_allocator, &entry, 200000));
        CHECK(!of_entry_resize(&no_allocator, &entry, SIZE_MAX));
        check_bytes(entry, size, size);
        of_entry_release(&heap_allocator, entry);
    }
    CHECK_EQ(heap.live, 0);
}

TEST(entry, a_large_one_takes_every_field_without_moving)
{
    struct of_entry *entry = new_unfilled(&heap_allocator, 64 * KIB), *before = entry;
    heap.refuse = true;
    CHECK(of_entry_add_fields(&heap_allocator, &entry, OF_FIELDS));
    CHECK(entry == before);
    CHECK_EQ(of_entry_time(entry, OF_STALE_LIMIT), FOREVER);
    check_bytes(entry, 64 * KIB, 64 * KIB);
    of_entry_release(&heap_allocator, entry);
    CHECK_EQ(heap.live, 0);
}
