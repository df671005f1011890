/* Wraps the library's calls, and checks on the way what must hold for every call. */
#include "calls.h"

#include "threads.h"

#include <string.h>

/* ---- Results and requests ---- */

void check_result(const char *file, int line, oneflight_result result, oneflight_status status,
                  oneflight_source source, const char *text)
{
    check_equal(file, line, "the status", result.status, status);
    check_equal(file, line, "the source", result.source, source);
    if (!result.error_message)
        fail_at(file, line, "error_message is NULL");
    if (status != ONEFLIGHT_OK && (result.data || result.size))
        fail_at(file, line, "a result without a value has data");
    if (text) {
        check_text(file, line, "the value", result.data, text);
        if (result.size != strlen(text))
            fail_at(file, line, "the size of \"%s\" is %zu", text, result.size);
    }
    oneflight_release(&result);
}

void check_failed_load(const char *file, int line, oneflight_result result, int code,
                       const char *message)
{
    check_equal(file, line, "the error code", result.error_code, code);
    check_text(file, line, "the error message", result.error_message, message);
    check_result(file, line, result, ONEFLIGHT_ELOAD, result.source, NULL);
}

oneflight_source source_of(oneflight_result result)
{
    oneflight_source source = result.source;
    CHECK_OK(result.status);
    oneflight_release(&result);
    return source;
}

int64_t expiry_of(oneflight_result result)
{
    int64_t expires_at = result.expires_at;
    CHECK_OK(result.status);
    oneflight_release(&result);
    return expires_at;
}

oneflight_request complete_request(oneflight_request request)
{
    request.struct_size = sizeof request;
    if (request.key_size == 0)
        request.key_size = strlen(request.key);
    if (request.timeout == 0)
        request.timeout = FOREVER;
    return request;
}

/* ---- Calls ---- */

void destroy_object(void *object)
{
    CHECK_EQ(++((struct object *)object)->destroyed, 1);
}

void await_destruction(struct object *object)
{
    AWAIT((oneflight_maintain(cache), object->destroyed));
    CHECK_EQ(object->destroyed, 1);
}

/* The library must not rely on what a result holds beforehand, so each starts out as garbage. */
static oneflight_result garbage(void)
{
    oneflight_result result;
    memset(&result, 0xa5, sizeof result);
    return result;
}

oneflight_result get(const char *key)
{
    oneflight_result result = garbage();
    oneflight_status status = oneflight_get(cache, key, strlen(key), &result);
    CHECK_EQ(result.status, status);
    return result;
}

oneflight_result get_with(oneflight_request request)
{
    oneflight_result result = garbage();
    oneflight_status status = oneflight_get_with(cache, &request, &result);
    CHECK_EQ(result.status, status);
    return result;
}

oneflight_result get_if_present(const char *key)
{
    oneflight_result result = garbage();
    oneflight_status status = oneflight_get_if_present(cache, key, strlen(key), &result);
    CHECK_EQ(result.status, status);
    return result;
}

oneflight_result peek(const char *key)
{
    oneflight_result result = garbage();
    oneflight_status status = oneflight_peek(cache, key, strlen(key), &result);
    CHECK_EQ(result.status, status);
    return result;
}

bool is_cached(const char *key)
{
    oneflight_result result = peek(key);
    bool found = result.status == ONEFLIGHT_OK;
    oneflight_release(&result);
    return found;
}

oneflight_status refresh(oneflight_request request)
{
    return oneflight_refresh(cache, &request);
}

void set(const char *key, const char *text, oneflight_duration ttl)
{
    CHECK_OK(oneflight_set(cache, key, strlen(key), text, strlen(text), ttl));
}

void set_with(oneflight_request request, const char *text)
{
    CHECK_OK(oneflight_set_with(cache, &request, text, strlen(text)));
}

void set_object(const char *key, struct object *object, size_t weight)
{
    CHECK_OK(oneflight_set_object(cache, key, strlen(key), object, weight, destroy_object, 0));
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

void invalidate(const char *key)
{
    CHECK_OK(oneflight_invalidate(cache, key, strlen(key)));
}

void invalidate_tag(const char *tag)
{
    CHECK_OK(oneflight_invalidate_tag(cache, tag));
}

oneflight_status invalidate_if_same(const char *key, const oneflight_result *seen)
{
    return oneflight_invalidate_if_same(cache, key, strlen(key), seen);
}

void expire(const char *key)
{
    CHECK_OK(oneflight_expire(cache, key, strlen(key)));
}

void expire_tag(const char *tag)
{
    CHECK_OK(oneflight_expire_tag(cache, tag));
}

/* ---- The ways to wait for a load ---- */

bool open_for_way(enum way way)
{
    static const char *const names[] = {" (PLAIN)", " (TIMED)", " (ASYNC)", " (BATCHED)", ""};
    describe_round(names[way]);
    open_cache();
    return way < WAYS;
}

oneflight_result get_by(enum way way, oneflight_request request)
{
    if (way == TIMED && request.timeout == FOREVER)
        request.timeout = 1000 * ONEFLIGHT_HOUR;
    if (way != BATCHED)
        return get_with(request);
    oneflight_result result = garbage();
    oneflight_status status = oneflight_get_many(cache, &request, 1, &result);
    CHECK(status == ONEFLIGHT_OK || status == result.status);
    return result;
}

static void end_call(struct call *call, oneflight_result result)
{
    static atomic_int ended;
    call->result = result;
    call->rank = atomic_fetch_add_explicit(&ended, 1, memory_order_relaxed);
    CHECK_EQ(++call->done, 1);
}

static void call_back(oneflight_result *result, void *context)
{
    struct call *call = context;
    call->thread = pthread_self();
    end_call(call, *result);
}

static void *make_call(void *argument)
{
    struct call *call = argument;
    end_call(call, get_by(call->way, call->request));
    return NULL;
}

static uint64_t decided_gets(void)
{
    oneflight_stats figures = stats();
    return figures.hits + figures.joins + figures.leads;
}

void start(struct call *call, enum way way, oneflight_request request)
{
    *call = (struct call){.way = way, .request = request};
    if (way == ASYNC) {
        oneflight_result result = garbage();
        oneflight_status status = oneflight_get_async(cache, &request, &result, call_back, call);
        call->went_pending = status == ONEFLIGHT_PENDING;
        if (!call->went_pending) {
            CHECK_EQ(result.status, status);
            end_call(call, result);
        }
        return;
    }
    uint64_t before = decided_gets();
    call->thread = spawn(make_call, call);
    AWAIT(call->done || decided_gets() > before);
}

oneflight_result outcome(struct call *call)
{
    AWAIT(call->done);
    if (call->way != ASYNC)
        join(call->thread);
    return call->result;
}
