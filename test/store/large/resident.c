/* What a cache without an allocator keeps resident, by the kernel's count. See docs/memory.md. */
#include "support/rig.h"

#include <math.h>
#include <sys/resource.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

enum { THREADS = 64 };

static size_t at_start;

/* The pages of files, such as the code of the libraries, are left out. */
static size_t resident(void)
{
    char line[256], *field;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(line, sizeof line, file) && fclose(file) == 0);
    size_t all = strtoul(strchr(line, ' '), &field, 10), of_files = strtoul(field, NULL, 10);
    return (all - of_files) * (size_t)sysconf(_SC_PAGESIZE);
}

static int64_t growth(void)
{
    return (int64_t)resident() - (int64_t)at_start;
}

static void open_without_allocator(size_t max_bytes)
{
    options.allocator = NULL;
    options.max_bytes = max_bytes;
    at_start = resident();
    open_cache();
}

/* ---- The peak ---- */

static _Atomic uint64_t loaded;

/* The sizes run from 64 bytes to 256 KiB, with as many values in each doubling. */
static oneflight_status load_any_size(oneflight_load *load, void *context)
{
    static char zeros[256 * KIB];
    (void)context;
    uint64_t id;
    memcpy(&id, oneflight_load_key(load, NULL), sizeof id);
    size_t size = (size_t)(64 * exp2(12 * fmod((double)id * M_SQRT2, 1)));
    loaded += size;
    return oneflight_load_set(load, zeros, size);
}

/* Low numbers are popular, so that some values stay for good among many that come and go. */
static void turn_over(size_t thread)
{
    unsigned short seed[3] = {1, 2, (unsigned short)thread};
    while (loaded < 8 * (uint64_t)options.max_bytes) {
        uint64_t id = (uint64_t)exp2(24 * erand48(seed));
        oneflight_result result;
        CHECK_OK(oneflight_get(cache, &id, sizeof id, &result));
        oneflight_release(&result);
    }
}

TEST(resident, the_peak_on_64_threads_is_within_a_third_over_max_bytes)
{
#ifdef __GLIBC__
    mallopt(M_ARENA_MAX, THREADS);
#endif
    options.loader = load_any_size;
    open_without_allocator(256 * MIB);
    run_threads(THREADS, turn_over);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    CHECK_RANGE(usage.ru_maxrss * KIB - at_start, 256 * MIB, 256 * MIB / 100 * 135);
}

TEST(resident, a_cache_with_a_few_entries_takes_under_64_kib)
{
    open_without_allocator(1024 * MIB);
    set_range(0, 10, 0);
    CHECK(growth() < (int64_t)(64 * KIB));
}

TEST(resident, an_entry_takes_67_bytes_beyond_key_and_value_and_its_shards_stay_small)
{
    enum { ENTRIES = 500000, KEY_SIZE = 16, VALUE_SIZE = 64 };
    static const char value[VALUE_SIZE];
    options.max_entries = ENTRIES;
    open_cache();
    for (uint64_t key[2] = {0}; key[0] < 2 * ENTRIES; key[0]++)
        CHECK_OK(oneflight_set(cache, key, KEY_SIZE, value, VALUE_SIZE, 0));
    oneflight_maintain(cache);
    CHECK_RANGE(heap.footprint / ENTRIES - KEY_SIZE - VALUE_SIZE, 48, 67);
    CHECK_OK(oneflight_clear(cache));
    oneflight_maintain(cache);
    CHECK_RANGE(heap.footprint, 0, 320 * KIB);
}

/* ---- Giving back ---- */

#define FULL (48 * MIB)

static void fill(size_t value_size, oneflight_duration ttl)
{
    for (size_t i = 0; i < FULL / (value_size + ONEFLIGHT_ENTRY_OVERHEAD); i++)
        set_zeros(numbered(i), value_size, ttl);
    CHECK(growth() > (int64_t)FULL / 10 * 9);
}

static bool is_given_back(void)
{
    return growth() < (int64_t)(4 * MIB);
}

TEST(resident, a_clear_gives_memory_back_and_the_cache_can_fill_again)
{
    open_without_allocator(0);
    for (size_t size = 400; size < MIB; size *= 100) {
        fill(size, 0);
        CHECK_OK(oneflight_clear(cache));
        CHECK(is_given_back());
    }
}

TEST(resident, a_resize_gives_memory_back)
{
    open_without_allocator(0);
    fill(40000, 0);
    CHECK_OK(oneflight_resize(cache, 0, FULL / 4));
    CHECK_RANGE(growth(), FULL / 4, FULL / 4 * 135 / 100 + 2 * MIB);
}

TEST(resident, maintenance_gives_back_what_has_expired)
{
    open_without_allocator(0);
    fill(4000, SECOND);
    outlive(SECOND);
    CHECK(is_given_back());
}

TEST(resident, the_timer_gives_back_what_was_invalidated_key_by_key)
{
    use_real_time();
    options.cleanup_interval = HOUR;
    open_without_allocator(0);
    fill(4000, HOUR);
    for (size_t i = 0; stats().entries; i++)
        invalidate(numbered(i));
    AWAIT(is_given_back());
}

TEST(resident, freeing_a_cache_gives_its_memory_back)
{
    open_without_allocator(0);
    fill(4000, 0);
    free_cache();
    CHECK(is_given_back());
}
