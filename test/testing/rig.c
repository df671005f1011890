#include "rig.h"

#include <string.h>

oneflight_fake_clock *fake_clock;
oneflight_fake_db *db;
oneflight_cache *cache;

void rig_open(db_user *use_db, size_t latency_steps)
{
    fake_clock = oneflight_fake_clock_new(0);
    db = oneflight_fake_db_new(latency_steps);
    cr_assert(fake_clock && db);
    put("a", "1");
    put("b", "2");
    put("c", "3");
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    oneflight_use_fake_clock(&options, fake_clock);
    use_db(&options, db);
    cr_assert_eq(oneflight_new(&options, &cache), ONEFLIGHT_OK);
}

void rig_close(void)
{
    oneflight_fake_db_drain(db);
    oneflight_free(cache);
    oneflight_fake_db_free(db);
    oneflight_fake_clock_free(fake_clock);
}

void put(const char *key, const char *value)
{
    cr_assert_eq(oneflight_fake_db_put(db, key, strlen(key), value, strlen(value)), ONEFLIGHT_OK);
}

oneflight_request request_for(const char *key)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = key;
    request.key_size = strlen(key);
    return request;
}

static void move_result(oneflight_result *result, void *destination)
{
    *(oneflight_result *)destination = *result;
}

void begin_get(const char *key, oneflight_result *result)
{
    oneflight_request request = request_for(key);
    oneflight_result at_once;
    *result = (oneflight_result){.status = ONEFLIGHT_PENDING};
    if (oneflight_get_async(cache, &request, &at_once, move_result, result) != ONEFLIGHT_PENDING)
        *result = at_once;
}

void expect_value(oneflight_result *result, const char *value, oneflight_source source)
{
    cr_assert_eq(result->status, ONEFLIGHT_OK, "%s", oneflight_strerror(result->status));
    cr_expect_str_eq(result->data, value);
    cr_expect_eq(result->size, strlen(value));
    cr_expect_eq(result->source, source, "source %d, not %d", result->source, source);
    oneflight_release(result);
}

void expect_status(oneflight_result *result, oneflight_status status)
{
    cr_expect_eq(result->status, status, "%s", oneflight_strerror(result->status));
    oneflight_release(result);
}

void expect_failure(oneflight_result *result, int code, const char *message)
{
    cr_expect_eq(result->error_code, code);
    cr_expect_str_eq(result->error_message, message);
    expect_status(result, ONEFLIGHT_ELOAD);
}
