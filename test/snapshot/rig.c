#include "rig.h"

#include "bytes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct rig rig;

void rig_begin(void)
{
    enter_scratch();
    rig.options = (oneflight_options)ONEFLIGHT_OPTIONS_INIT;
    rig.options.allocator = &counting_allocator;
    rig.options.default_ttl = 10 * HOUR;
    rig.options.nonblocking_loader = true;
    rig.clock = oneflight_fake_clock_new(-1000 * HOUR);
    oneflight_use_fake_clock(&rig.options, rig.clock);
    renew(&rig.saver);
    renew(&rig.restorer);
}

void rig_end(void)
{
    oneflight_free(rig.saver);
    oneflight_free(rig.restorer);
    oneflight_fake_clock_free(rig.clock);
    leave_scratch();
}

void renew(oneflight_cache **cache)
{
    oneflight_free(*cache);
    cr_assert_eq(oneflight_new(&rig.options, cache), ONEFLIGHT_OK);
}

void set(oneflight_cache *cache, const char *key, const char *value, oneflight_duration ttl)
{
    if (oneflight_set(cache, key, strlen(key), value, strlen(value), ttl) != ONEFLIGHT_OK)
        cr_assert_fail("cannot set %s", key);
}

void set_tagged(oneflight_cache *cache, const char *key, const char *value, const char *tag)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = key;
    request.key_size = strlen(key);
    request.tags = &tag;
    request.tag_count = 1;
    if (oneflight_set_with(cache, &request, value, strlen(value)) != ONEFLIGHT_OK)
        cr_assert_fail("cannot set %s", key);
}

const char *numbered(size_t number)
{
    static _Thread_local char key[32];
    snprintf(key, sizeof key, "key-%zu", number);
    return key;
}

void fill(oneflight_cache *cache, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *key = numbered(i);
        set(cache, key, key, 0);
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

oneflight_source get(oneflight_cache *cache, const char *key, oneflight_loader *loader)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = key;
    request.key_size = strlen(key);
    request.loader = loader;
    request.timeout = 0;
    oneflight_result result;
    oneflight_get_with(cache, &request, &result);
    oneflight_source source = result.source;
    oneflight_release(&result);
    return source;
}

bool has(oneflight_cache *cache, const char *key, const char *value)
{
    oneflight_result result;
    bool found = oneflight_peek(cache, key, strlen(key), &result) == ONEFLIGHT_OK;
    bool right = value ? found && strcmp(result.data, value) == 0 : !found;
    oneflight_release(&result);
    return right;
}

oneflight_duration time_left(oneflight_cache *cache, const char *key)
{
    oneflight_result result;
    oneflight_duration left = 0;
    if (oneflight_peek(cache, key, strlen(key), &result) == ONEFLIGHT_OK)
        left = result.expires_at == NEVER ? NEVER : result.expires_at - oneflight_now(cache);
    oneflight_release(&result);
    return left;
}

oneflight_stats stats_of(oneflight_cache *cache)
{
    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    oneflight_get_stats(cache, &stats);
    return stats;
}

size_t save(void)
{
    size_t count;
    cr_assert_eq(oneflight_save(rig.saver, PATH, &count), ONEFLIGHT_OK);
    return count;
}

size_t restore(oneflight_duration max_ttl)
{
    size_t count;
    cr_assert_eq(oneflight_restore(rig.restorer, PATH, max_ttl, &count), ONEFLIGHT_OK);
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
