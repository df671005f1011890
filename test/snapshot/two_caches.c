/* Sets up the two caches, and wraps the calls that may go to either. */
#include "two_caches.h"

#include "bytes.h"

oneflight_cache *restorer;

static void (*test_body)(void);

static void run_between_opening_and_freeing(void)
{
    options.loader = NULL;
    options.default_ttl = 10 * HOUR;
    options.nonblocking_loader = true;
    /* A clock may start anywhere, and a save must not mistake a negative time for none. */
    oneflight_fake_clock_free(fake_clock);
    options.clock_context = fake_clock = oneflight_fake_clock_new(-1000 * HOUR);
    renew(&cache);
    renew(&restorer);
    test_body();
    oneflight_free(restorer);
}

void run_with_two_caches(void (*body)(void))
{
    test_body = body;
    run_test(run_between_opening_and_freeing);
}

void renew(oneflight_cache **target)
{
    oneflight_free(*target);
    CHECK_OK(oneflight_new(&options, target));
}

void set_in(oneflight_cache *target, const char *key, const char *value, oneflight_duration ttl)
{
    if (oneflight_set(target, key, strlen(key), value, strlen(value), ttl) != ONEFLIGHT_OK)
        cr_assert_fail("cannot set %s", key);
}

void set_tagged(oneflight_cache *target, const char *key, const char *value, const char *tag)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = key;
    request.key_size = strlen(key);
    request.tags = &tag;
    request.tag_count = 1;
    if (oneflight_set_with(target, &request, value, strlen(value)) != ONEFLIGHT_OK)
        cr_assert_fail("cannot set %s", key);
}

void fill(oneflight_cache *target, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *key = numbered(i);
        set_in(target, key, key, 0);
    }
}

oneflight_status load_new(oneflight_load *load, void *context)
{
    (void)context;
    return oneflight_load_set(load, "new", 3);
}

oneflight_status load_nothing(oneflight_load *load, void *context)
{
    (void)load, (void)context;
    return ONEFLIGHT_NOT_FOUND;
}

oneflight_status load_failure(oneflight_load *load, void *context)
{
    (void)context;
    return oneflight_load_fail(load, 1, "down");
}

oneflight_load *pending;

oneflight_status load_later(oneflight_load *load, void *context)
{
    (void)context;
    pending = load;
    return ONEFLIGHT_PENDING;
}

oneflight_source get_in(oneflight_cache *target, const char *key, oneflight_loader *loader)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = key;
    request.key_size = strlen(key);
    request.loader = loader;
    request.timeout = 0;
    oneflight_result result;
    oneflight_get_with(target, &request, &result);
    oneflight_source source = result.source;
    oneflight_release(&result);
    return source;
}

bool has(oneflight_cache *target, const char *key, const char *value)
{
    oneflight_result result;
    bool found = oneflight_peek(target, key, strlen(key), &result) == ONEFLIGHT_OK;
    bool right = value ? found && strcmp(result.data, value) == 0 : !found;
    oneflight_release(&result);
    return right;
}

oneflight_duration time_left(oneflight_cache *target, const char *key)
{
    oneflight_result result;
    oneflight_duration left = 0;
    if (oneflight_peek(target, key, strlen(key), &result) == ONEFLIGHT_OK)
        left = result.expires_at == FOREVER ? FOREVER : result.expires_at - oneflight_now(target);
    oneflight_release(&result);
    return left;
}

oneflight_stats stats_of(oneflight_cache *target)
{
    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    oneflight_get_stats(target, &stats);
    return stats;
}

size_t save(void)
{
    size_t count;
    CHECK_OK(oneflight_save(cache, PATH, &count));
    return count;
}

size_t restore(oneflight_duration max_ttl)
{
    size_t count;
    CHECK_OK(oneflight_restore(restorer, PATH, max_ttl, &count));
    return count;
}

void backdate(oneflight_duration age)
{
    struct content file = read_file(PATH);
    set_word(file.bytes + SAVED_AT, word_at(file.bytes + SAVED_AT) - (uint64_t)age);
    reseal(file.bytes, file.size);
    write_file(PATH, file.bytes, file.size);
    free(file.bytes);
}
