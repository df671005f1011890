/* The library accepts its structs in every size that a program may have been built with. */
#include "support/rig.h"

#include <sys/mman.h>
#include <unistd.h>

#define END_OF(type, field) (offsetof(type, field) + sizeof(((type *)NULL)->field))

/* One row for each release. */
static const struct release {
    size_t options, request, stats;
} releases[] = {
    {END_OF(oneflight_options, exception_guard), END_OF(oneflight_request, exception_guard),
     END_OF(oneflight_stats, rejected)},
    {END_OF(oneflight_options, flags), END_OF(oneflight_request, reserved),
     END_OF(oneflight_stats, not_present)},
    {sizeof(oneflight_options), sizeof(oneflight_request), sizeof(oneflight_stats)},
};

/* Returns room for `size` bytes, which is followed by a page that must not be touched. */
static void *before_a_guard_page(size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    return pages + page - size;
}

/* Returns `count` copies of the struct, laid out as in a program where it has `size` bytes. */
static void *as_released(const void *whole, size_t size, size_t count)
{
    char *copies = before_a_guard_page(count * size);
    for (size_t i = 0; i < count; i++) {
        memcpy(copies + i * size, whole, size);
        memcpy(copies + i * size, &size, sizeof size);
    }
    return copies;
}

TEST(structs, the_first_releases_sizes_have_not_moved)
{
    if (sizeof(void *) == 8)
        CHECK(releases[0].options == 224 && releases[0].request == 128 && releases[0].stats == 136);
    CHECK_EQ(releases[0].stats, offsetof(oneflight_stats, not_present));
}

static void release_result(oneflight_result *result, void *context)
{
    (void)context;
    source_of(*result);
}

static void use_every_call_that_takes_a_request(size_t size)
{
    const oneflight_request whole = REQUEST("a", .ttl = HOUR, TAGS("t"));
    const oneflight_request *request = as_released(&whole, size, 1);
    oneflight_result results[2];
    struct object object = {0};
    oneflight_get_with(cache, request, results);
    CHECK_EQ(expiry_of(results[0]), now() + HOUR);
    CHECK_OK(oneflight_get_async(cache, request, results, release_result, NULL));
    CHECK_VALUE(results[0], HIT, "v1");
    CHECK_OK(oneflight_set_object_with(cache, request, &object, 0, destroy_object));
    CHECK_OK(oneflight_set_with(cache, request, "set", 3));
    await_destruction(&object);
    CHECK_OK(oneflight_refresh(cache, request));
    settle();
    invalidate_tag("t");
    CHECK_OK(oneflight_get_many(cache, as_released(&whole, size, 2), 2, results));
    CHECK_VALUE(results[0], LED, "v3");
    source_of(results[1]);
}

TEST(structs, of_each_release_work_and_nothing_beyond_them_is_touched)
{
    for (size_t i = 0; i < COUNT(releases); i++) {
        const oneflight_options *released = as_released(&options, releases[i].options, 1);
        free_cache();
        origin.calls = 0;
        CHECK(!oneflight_options_check(released));
        CHECK_OK(oneflight_new(released, &cache));
        use_every_call_that_takes_a_request(releases[i].request);

        const oneflight_stats zeros = ONEFLIGHT_STATS_INIT;
        oneflight_stats *figures = as_released(&zeros, releases[i].stats, 1);
        oneflight_stats whole = stats();
        CHECK_OK(oneflight_get_stats(cache, figures));
        whole.struct_size = releases[i].stats;
        CHECK(memcmp(figures, &whole, releases[i].stats) == 0);
    }
}

TEST(structs, fields_beyond_the_stated_size_are_off_whatever_lies_there)
{
    oneflight_request request = REQUEST("a");
    options.struct_size = releases[0].options;
    request.struct_size = releases[0].request;
    memset((char *)&options + options.struct_size, 1, sizeof options - options.struct_size);
    memset((char *)&request + request.struct_size, 1, sizeof request - request.struct_size);
    options.default_ttl = FOREVER;
    open_cache();
    source_of(get_by(TIMED, request));
    set_with(request, "set");
    advance(100000 * HOUR);
    CHECK_CACHED("a", "set");
}

static void check_zero(const unsigned char *bytes, size_t from, size_t to)
{
    for (size_t i = from; i < to; i++)
        CHECK_EQ(bytes[i], 0);
}

/* `defaults` has zeros for padding, as a static struct does. */
static void check_init(oneflight_status (*init)(void *, size_t), const void *defaults, size_t first,
                       size_t latest)
{
    const size_t sizes[] = {first, latest, latest + 64};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        unsigned char *made = memset(before_a_guard_page(sizes[i]), 0xa5, sizes[i]);
        size_t known = sizes[i] < latest ? sizes[i] : latest;
        CHECK_OK(init(made, sizes[i]));
        CHECK_EQ(*(size_t *)made, sizes[i]);
        CHECK(memcmp(made + sizeof(size_t), (const size_t *)defaults + 1, known - sizeof(size_t)) ==
              0);
        check_zero(made, known, sizes[i]);
    }
    for (size_t size = 0; size <= 2 * sizeof(size_t); size += sizeof(size_t)) {
        unsigned char *tiny = before_a_guard_page(size);
        CHECK_EINVAL(init(tiny, size));
        check_zero(tiny, 0, size);
    }
    CHECK_EINVAL(init(NULL, latest));
}

static oneflight_status init_options(void *made, size_t size)
{
    oneflight_status status = oneflight_options_init(made, size);
    CHECK(status != ONEFLIGHT_OK || !oneflight_options_check(made));
    return status;
}

static oneflight_status init_request(void *made, size_t size)
{
    return oneflight_request_init(made, size);
}

TEST(structs, the_init_calls_give_what_the_macros_do_for_any_callers_size)
{
    static const oneflight_options default_options = ONEFLIGHT_OPTIONS_INIT;
    static const oneflight_request default_request = ONEFLIGHT_REQUEST_INIT;
    check_init(init_options, &default_options, releases[0].options, sizeof default_options);
    check_init(init_request, &default_request, releases[0].request, sizeof default_request);
    check_zero((const void *)&default_options, releases[0].options, sizeof default_options);
    check_zero((const void *)&default_request, releases[0].request, sizeof default_request);
}

TEST(structs, the_library_knows_its_version_and_has_a_text_for_a_conflict)
{
    char version[32];
    (void)snprintf(version, sizeof version, "%d.%d.%d", ONEFLIGHT_VERSION_MAJOR,
                   ONEFLIGHT_VERSION_MINOR, ONEFLIGHT_VERSION_PATCH);
    CHECK_TEXT(oneflight_version(), version);
    CHECK(strcmp(oneflight_strerror(ONEFLIGHT_ECONFLICT),
                 oneflight_strerror((oneflight_status)1000)) != 0);
}
