#include "rig.h"

void check_options_refused(const char *file, int line, const oneflight_options *bad,
                           const char *field)
{
    oneflight_cache *made = (oneflight_cache *)&made;
    const char *why = oneflight_options_check(bad);
    if (!why || !strstr(why, field))
        fail_at(file, line, "a bad %s gave \"%s\"", field, why ? why : "(null)");
    check_equal(file, line, "oneflight_new", oneflight_new(bad, &made), ONEFLIGHT_EINVAL);
    CHECK(!made);
}

oneflight_result get_if_present(const char *key)
{
    oneflight_result result;
    memset(&result, 0xa5, sizeof result);
    oneflight_status status = oneflight_get_if_present(cache, key, strlen(key), &result);
    CHECK_EQ(result.status, status);
    return result;
}

oneflight_status try_set(oneflight_request request, const char *text)
{
    return oneflight_set_with(cache, &request, text, strlen(text));
}

oneflight_status try_set_object(oneflight_request request, struct object *object)
{
    return oneflight_set_object_with(cache, &request, object, 0, destroy_object);
}

oneflight_status touch(const char *key, oneflight_duration ttl)
{
    return oneflight_touch(cache, key, strlen(key), ttl);
}

oneflight_status invalidate_if_same(const char *key, const oneflight_result *seen)
{
    return oneflight_invalidate_if_same(cache, key, strlen(key), seen);
}

oneflight_status refresh(oneflight_request request)
{
    return oneflight_refresh(cache, &request);
}

void expire(const char *key)
{
    CHECK_OK(oneflight_expire(cache, key, strlen(key)));
}

void expire_tag(const char *tag)
{
    CHECK_OK(oneflight_expire_tag(cache, tag));
}

void invalidate_tag(const char *tag)
{
    CHECK_OK(oneflight_invalidate_tag(cache, tag));
}

static oneflight_status hand_to_the_test(oneflight_load *load, void *held)
{
    ((struct held_load *)held)->load = load;
    return ONEFLIGHT_PENDING;
}

oneflight_load *lead(struct held_load *held, oneflight_request request)
{
    held->load = NULL;
    request.loader = hand_to_the_test;
    request.loader_context = held;
    start(&held->call, ASYNC, request);
    AWAIT(held->load);
    return held->load;
}

oneflight_result finish(struct held_load *held, oneflight_status status)
{
    oneflight_load_finish(held->load, status);
    return outcome(&held->call);
}

oneflight_result finish_with(struct held_load *held, const char *text)
{
    return finish(held, oneflight_load_set(held->load, text, strlen(text)));
}

void load_with_deadline(const char *key, int64_t deadline)
{
    struct held_load held;
    oneflight_load_expire_by(lead(&held, REQUEST(key)), deadline);
    CHECK_VALUE(finish_with(&held, "v"), LED, "v");
}

void remember(oneflight_request request, oneflight_status status)
{
    struct held_load held;
    lead(&held, request);
    CHECK_STATUS(finish(&held, status), status, LED);
    CHECK_STATUS(get_with(request), status, HIT);
}

void outlive(oneflight_duration duration)
{
    advance(duration);
    advance(2 * SECOND);
}
