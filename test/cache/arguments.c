/* The options and requests have their documented defaults, and every call refuses a bad argument.
 */
#include "support/rig.h"

#include <math.h>

TEST(arguments, the_defaults_are_the_documented_ones)
{
    const oneflight_options defaults = ONEFLIGHT_OPTIONS_INIT;
    const oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    CHECK_EQ(defaults.struct_size, sizeof defaults);
    CHECK_EQ(defaults.default_ttl, 300 * SECOND);
    CHECK_EQ(defaults.load_timeout, 60 * SECOND);
    CHECK_EQ(defaults.cleanup_interval, 60 * SECOND);
    CHECK_EQ(defaults.max_loader_threads, 256);
    CHECK(!oneflight_options_check(&defaults) && !oneflight_options_check(NULL));
    CHECK_EQ(request.struct_size, sizeof request);
    CHECK_EQ(request.timeout, FOREVER);

    CHECK_OK(oneflight_new(NULL, &cache));
    int64_t before = now();
    int64_t expires_at = expiry_of(get_with(REQUEST("a", BY(&origin))));
    CHECK_RANGE(expires_at, before + 300 * SECOND, now() + 300 * SECOND);
}

TEST(arguments, a_bad_option_is_refused_by_name)
{
    const double shares[] = {-0.001, 1.001, (double)NAN, (double)INFINITY};
    CHECK_OPTION_REFUSED(default_ttl, ONEFLIGHT_NO_CACHE);
    CHECK_OPTION_REFUSED(load_timeout, 0);
    CHECK_OPTION_REFUSED(load_timeout, -1);
    CHECK_OPTION_REFUSED(cleanup_interval, 0);
    CHECK_OPTION_REFUSED(cleanup_interval, -1);
    CHECK_OPTION_REFUSED(max_loader_threads, 0);
    CHECK_OPTION_REFUSED(stale_while_revalidate, -1);
    CHECK_OPTION_REFUSED(stale_if_error, -1);
    CHECK_OPTION_REFUSED(not_found_ttl, -1);
    CHECK_OPTION_REFUSED(error_ttl, ONEFLIGHT_NO_CACHE);
    for (size_t i = 0; i < COUNT(shares); i++) {
        CHECK_OPTION_REFUSED(refresh_ahead, shares[i]);
        CHECK_OPTION_REFUSED(ttl_jitter, shares[i]);
    }
    const oneflight_allocator halves[] = {{.allocate = options.allocator->allocate},
                                          {.deallocate = options.allocator->deallocate}};
    CHECK_OPTION_REFUSED(allocator, &halves[0]);
    CHECK_OPTION_REFUSED(allocator, &halves[1]);
    CHECK_OPTION_REFUSED(struct_size, 0);
    CHECK_EINVAL(oneflight_new(&options, NULL));
}

TEST(arguments, the_largest_options_are_accepted)
{
    options.default_ttl = options.load_timeout = options.cleanup_interval = FOREVER;
    options.stale_while_revalidate = options.stale_if_error = FOREVER;
    options.not_found_ttl = options.error_ttl = FOREVER;
    options.refresh_ahead = options.ttl_jitter = 1;
    options.max_loader_threads = options.max_entries = options.max_bytes = SIZE_MAX;
    options.max_loads = options.max_queued_loads = options.max_waiters = SIZE_MAX;
    options.manual_maintenance = false;
    open_cache();
    CHECK_VALUE(get_with(REQUEST("a", .timeout = FOREVER - 1)), LED, "v1");
    advance(1000 * ONEFLIGHT_HOUR);
    CHECK_VALUE(get("a"), HIT, "v1");
    CHECK_EQ(stats().refreshes, 0);
}

TEST(arguments, the_options_and_the_allocator_are_copied)
{
    oneflight_allocator allocator = *options.allocator;
    options.allocator = &allocator;
    open_cache();
    memset(&options, 0xff, sizeof options);
    memset(&allocator, 0xff, sizeof allocator);
    CHECK_VALUE(get("a"), LED, "v1");
    CHECK_EQ(expiry_of(get("a")), now() + 300 * SECOND);
}

TEST(arguments, a_miss_with_no_loader_is_refused_and_a_hit_or_join_is_not)
{
    struct script own = {.pending = true};
    options.loader = NULL;
    FOR_EACH_WAY (way) {
        struct call leader, call;
        start(&call, way, REQUEST("a"));
        CHECK_STATUS(outcome(&call), ONEFLIGHT_EINVAL, NONE);
        CHECK_EQ(stats().leads + stats().unfinished, 0);

        own.calls = 0;
        start(&leader, ASYNC, REQUEST("a", BY(&own)));
        start(&call, way, REQUEST("a"));
        finish_load(&own, 0);
        CHECK_VALUE(outcome(&leader), LED, "v1");
        CHECK_VALUE(outcome(&call), JOINED, "v1");
        CHECK_VALUE(get("a"), HIT, "v1");
    }
}

static void never_called_back(oneflight_result *result, void *context)
{
    (void)context;
    fail_at(HERE, "a refused get was called back with status %d", result->status);
}

static void check_request_refused(oneflight_cache *target, const oneflight_request *request)
{
    oneflight_result results[3];
    memset(results, 0xa5, sizeof results);
    CHECK_EINVAL(oneflight_get_with(target, request, &results[0]));
    CHECK_EINVAL(oneflight_get_async(target, request, &results[1], never_called_back, NULL));
    CHECK_EINVAL(oneflight_get_many(target, request, 1, &results[2]));
    for (size_t i = 0; i < COUNT(results); i++)
        CHECK_STATUS(results[i], ONEFLIGHT_EINVAL, NONE);
}

static void check_key_refused(oneflight_cache *target, const void *key, size_t size)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    oneflight_result results[2];
    struct object object = {0};
    request.key = key;
    request.key_size = size;
    check_request_refused(target, &request);
    memset(results, 0xa5, sizeof results);
    CHECK_EINVAL(oneflight_get(target, key, size, &results[0]));
    CHECK_EINVAL(oneflight_peek(target, key, size, &results[1]));
    for (size_t i = 0; i < COUNT(results); i++)
        CHECK_STATUS(results[i], ONEFLIGHT_EINVAL, NONE);
    CHECK_EINVAL(oneflight_set(target, key, size, "v", 1, 0));
    CHECK_EINVAL(oneflight_set_with(target, &request, "v", 1));
    CHECK_EINVAL(oneflight_invalidate(target, key, size));
    CHECK_EINVAL(oneflight_set_object(target, key, size, &object, 1, destroy_object, 0));
    await_destruction(&object);
}

TEST(arguments, every_call_refuses_a_bad_key_or_cache)
{
    static const char too_long[ONEFLIGHT_MAX_KEY_SIZE + 1];
    oneflight_stats figures = ONEFLIGHT_STATS_INIT;
    open_cache();
    check_key_refused(cache, NULL, 1);
    check_key_refused(cache, too_long, sizeof too_long);
    check_key_refused(cache, "a", SIZE_MAX);
    check_key_refused(NULL, "a", 1);
    CHECK_EINVAL(oneflight_clear(NULL));
    CHECK_EINVAL(oneflight_invalidate_tag(NULL, "tag"));
    CHECK_EINVAL(oneflight_resize(NULL, 1, 1));
    CHECK_EINVAL(oneflight_get_stats(NULL, &figures));
    CHECK_EQ(stats().entries + stats().leads, 0);
}

TEST(arguments, a_bad_request_is_refused)
{
    static char long_tag[ONEFLIGHT_MAX_KEY_SIZE + 2];
    memset(long_tag, 't', sizeof long_tag - 1);
    const oneflight_request bad_input = REQUEST("a", .input_size = 1);
    const oneflight_request bad_tags[] = {
        REQUEST("a", .tag_count = 1), REQUEST("a", TAGS("t", NULL)), REQUEST("a", TAGS(long_tag))};
    open_cache();
    check_request_refused(cache, NULL);
    check_request_refused(cache, &(oneflight_request){.key = "a", .key_size = 1});
    check_request_refused(cache, &bad_input);
    for (size_t i = 0; i < COUNT(bad_tags); i++) {
        check_request_refused(cache, &bad_tags[i]);
        CHECK_EINVAL(oneflight_set_with(cache, &bad_tags[i], "v", 1));
    }
    CHECK_EQ(stats().entries + stats().leads, 0);
}

TEST(arguments, a_missing_pointer_is_refused_or_ignored)
{
    const oneflight_request request = REQUEST("a");
    oneflight_result result;
    open_cache();
    set("a", "kept", 0);
    CHECK_EINVAL(oneflight_get(cache, "a", 1, NULL));
    CHECK_EINVAL(oneflight_peek(cache, "a", 1, NULL));
    CHECK_EINVAL(oneflight_get_with(cache, &request, NULL));
    CHECK_EINVAL(oneflight_get_many(cache, &request, 1, NULL));
    CHECK_EINVAL(oneflight_get_async(cache, &request, NULL, never_called_back, NULL));
    CHECK_EINVAL(oneflight_get_async(cache, &request, &result, NULL, NULL));
    CHECK_STATUS(result, ONEFLIGHT_EINVAL, NONE);
    CHECK_EINVAL(oneflight_set(cache, "a", 1, NULL, 1, 0));
    CHECK_EINVAL(oneflight_set_with(cache, NULL, "v", 1));
    CHECK_EINVAL(oneflight_set_with(cache, &request, NULL, 1));
    CHECK_EINVAL(oneflight_invalidate_tag(cache, NULL));
    CHECK_EINVAL(oneflight_get_stats(cache, NULL));
    CHECK_EINVAL(oneflight_list_loads(cache, NULL, NULL));
    CHECK_CACHED("a", "kept");

    CHECK_EINVAL(oneflight_load_set(NULL, "v", 1));
    CHECK_EINVAL(oneflight_load_set_object(NULL, &result, 0, NULL));
    CHECK(!oneflight_load_key(NULL, NULL) && !oneflight_load_input(NULL, NULL));
    CHECK_EQ(oneflight_load_time_left(NULL), 0);
    CHECK_EQ(oneflight_in_flight_count(NULL), 0);
    CHECK_EQ(oneflight_queue_run(NULL), 0);
    CHECK(oneflight_queue_fd(NULL) < 0);
    CHECK(!oneflight_load_value(NULL, NULL) && !oneflight_load_tag(NULL, 0));
    CHECK(!oneflight_load_is_object(NULL) && !oneflight_load_is_refresh(NULL, NULL));
    CHECK_TEXT(oneflight_load_error(NULL, NULL), "");
    CHECK_EQ(oneflight_load_ttl(NULL), ONEFLIGHT_NO_CACHE);
    oneflight_load_beaten(NULL);
    oneflight_load_expire_by(NULL, 0);
    CHECK_EQ(oneflight_load_on_finish(NULL, NULL, NULL), ONEFLIGHT_EINVAL);
    oneflight_load_proceed(NULL, 1);
    oneflight_load_proceed((oneflight_load *const[]){NULL}, 1);
    oneflight_load_fail(NULL, 1, "message");
    oneflight_load_set_ttl(NULL, SECOND);
    oneflight_load_finish(NULL, ONEFLIGHT_OK);
    oneflight_now(NULL);
    oneflight_maintain(NULL);
    oneflight_release(NULL);
    oneflight_cancel_trigger(NULL);
    oneflight_cancel_free(NULL);
    oneflight_queue_free(NULL);
    oneflight_close(NULL);
    oneflight_free(NULL);
}

/* The copy has exactly `size` bytes, so that AddressSanitizer sees any access past its end. */
static void *resized_copy(const void *whole, size_t whole_size, size_t size)
{
    void *copy = calloc(1, size);
    CHECK(copy);
    memcpy(copy, whole, size < whole_size ? size : whole_size);
    memcpy(copy, &size, sizeof size);
    return copy;
}

TEST(arguments, older_structs_get_defaults_for_the_fields_that_they_lack)
{
    const oneflight_request whole = REQUEST("a");
    oneflight_options *old_options =
        resized_copy(&options, sizeof options, offsetof(oneflight_options, max_entries));
    oneflight_request *old_request =
        resized_copy(&whole, sizeof whole, offsetof(oneflight_request, tags));
    oneflight_result result;
    CHECK_OK(oneflight_new(old_options, &cache));
    oneflight_get_with(cache, old_request, &result);
    CHECK_VALUE(result, LED, "v1");
    CHECK_OK(oneflight_set_with(cache, old_request, "new", 3));
    oneflight_get_async(cache, old_request, &result, never_called_back, NULL);
    CHECK_VALUE(result, HIT, "new");
    free(old_options);
    free(old_request);

    oneflight_stats figures = {.struct_size = offsetof(oneflight_stats, evictions), .evictions = 7};
    CHECK_OK(oneflight_get_stats(cache, &figures));
    CHECK_EQ(figures.struct_size, offsetof(oneflight_stats, evictions));
    CHECK_EQ(figures.leads, 1);
    CHECK_EQ(figures.evictions, 7);
    figures.struct_size = 0;
    CHECK_EINVAL(oneflight_get_stats(cache, &figures));
}

TEST(arguments, newer_structs_are_accepted_while_their_unknown_bytes_are_zero)
{
    enum { MORE = 16 };
    const oneflight_request whole = REQUEST("a");
    const oneflight_stats zeros = ONEFLIGHT_STATS_INIT;
    oneflight_options *new_options = resized_copy(&options, sizeof options, sizeof options + MORE);
    oneflight_request *new_request = resized_copy(&whole, sizeof whole, sizeof whole + MORE);
    oneflight_stats *new_stats = resized_copy(&zeros, sizeof zeros, sizeof zeros + MORE);
    oneflight_result result;
    CHECK_OK(oneflight_new(new_options, &cache));
    oneflight_get_with(cache, new_request, &result);
    CHECK_VALUE(result, LED, "v1");
    CHECK_OK(oneflight_get_stats(cache, new_stats));
    CHECK_EQ(new_stats->leads, 1);
    CHECK_EQ(new_stats->struct_size, sizeof zeros + MORE);

    ((char *)new_options)[sizeof options + MORE - 1] = 1;
    ((char *)new_request)[sizeof whole] = 1;
    ((char *)new_stats)[sizeof zeros] = 1;
    check_options_refused(HERE, new_options, "struct_size");
    check_request_refused(cache, new_request); /* even though it would hit */
    CHECK_EINVAL(oneflight_set_with(cache, new_request, "v", 1));
    CHECK_EINVAL(oneflight_get_stats(cache, new_stats));
    free(new_options);
    free(new_request);
    free(new_stats);
}

/* Tail padding would be uninitialised bytes where a later release puts a field. */
#define ENDS_WITH(type, field) (sizeof(type) == offsetof(type, field) + sizeof(((type *)0)->field))
_Static_assert(ENDS_WITH(oneflight_options, batch_delay), "no tail padding");
_Static_assert(ENDS_WITH(oneflight_request, reserved), "no tail padding");
_Static_assert(sizeof(void *) != 8 || sizeof(oneflight_result) == 80, "a result's size is frozen");

TEST(arguments, every_status_has_its_own_text)
{
    for (int a = ONEFLIGHT_EFORMAT; a <= ONEFLIGHT_PENDING; a++)
        for (int b = ONEFLIGHT_EFORMAT - 1; b < a; b++)
            CHECK(strcmp(oneflight_strerror((oneflight_status)a),
                         oneflight_strerror((oneflight_status)b)) != 0);
    CHECK(*oneflight_strerror((oneflight_status)1000));
}
