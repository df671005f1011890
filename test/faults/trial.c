/* Runs scripts under faults, and checks each outcome against what the fault can explain. */
#include "trial.h"

#include "support/check.h"
#include "support/heap.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { MAX_PENDING = 64, MAX_ASYNC = 64, ERROR_CODE = 7 };

struct expectation {
    char key[16];
    oneflight_status status;
    _Atomic int calls;
};

static struct trial {
    oneflight_cache *cache;
    _Atomic int64_t now;
    _Atomic bool origin_down;
    _Atomic int objects, inputs, awaited;
    oneflight_load *pending[MAX_PENDING];
    size_t pending_count;
    struct expectation asyncs[MAX_ASYNC];
    size_t async_count;
    unsigned version;
} trial;

static pthread_mutex_t pending_lock = PTHREAD_MUTEX_INITIALIZER;
static char object[] = "an object";

/* ---- The program's side of the cache ---- */

static int64_t read_clock(void *context)
{
    (void)context;
    return atomic_load_explicit(&trial.now, memory_order_relaxed);
}

static void destroy_object(void *destroyed)
{
    CHECK(destroyed == object && trial.objects-- > 0);
}

static bool retain_input(void *input)
{
    (void)input;
    trial.inputs++;
    return true;
}

static void release_input(void *input)
{
    (void)input;
    CHECK(trial.inputs-- > 0);
}

static oneflight_status set_key_as_value(oneflight_load *load)
{
    const char *key = oneflight_load_key(load, NULL);
    oneflight_load_set(load, key, strlen(key)); /* a careless loader must be safe as well */
    return ONEFLIGHT_OK;
}

oneflight_status scripted_loader(oneflight_load *load, void *context)
{
    (void)context;
    const char *key = oneflight_load_key(load, NULL);
    if (key[0] == 'e' || trial.origin_down)
        return oneflight_load_fail(load, ERROR_CODE, "down");
    if (key[0] == 'm')
        return ONEFLIGHT_NOT_FOUND;
    if (key[0] == 'o') {
        trial.objects++;
        return oneflight_load_set_object(load, object, 100, destroy_object);
    }
    if (key[0] == 'p') {
        pthread_mutex_lock(&pending_lock);
        trial.pending[trial.pending_count++] = load;
        pthread_mutex_unlock(&pending_lock);
        return ONEFLIGHT_PENDING;
    }
    if (key[0] == 'n') {
        oneflight_request inner = request_for(key + 1);
        inner.timeout = ONEFLIGHT_HOUR;
        expect_get(trial.cache, &inner, ONEFLIGHT_OK);
    }
    return set_key_as_value(load);
}

void scripted_batch_loader(oneflight_load *const *loads, size_t count, void *context)
{
    for (size_t i = 0; i < count; i++) {
        oneflight_status status = scripted_loader(loads[i], context);
        if (status != ONEFLIGHT_PENDING)
            oneflight_load_finish(loads[i], status);
    }
}

void finish_pending(void)
{
    for (;;) {
        pthread_mutex_lock(&pending_lock);
        oneflight_load *load = trial.pending_count ? trial.pending[--trial.pending_count] : NULL;
        pthread_mutex_unlock(&pending_lock);
        if (!load)
            return;
        oneflight_load_finish(load, set_key_as_value(load));
    }
}

void advance(oneflight_cache *cache, oneflight_duration duration)
{
    trial.now += duration;
    oneflight_maintain(cache);
}

void set_origin_down(bool down)
{
    trial.origin_down = down;
}

oneflight_request request_for(const char *key)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = request.input = key;
    request.key_size = request.input_size = strlen(key);
    request.input_retain = retain_input;
    request.input_release = release_input;
    return request;
}

/* ---- Expectations ---- */

void expect_status(oneflight_status status, oneflight_status expected)
{
    CHECK(status == expected || (has_struck() && status == ONEFLIGHT_ENOMEM));
}

void expect_result(oneflight_result *result, const char *key, oneflight_status expected)
{
    /* With a value or a load lost, a get fails as the origin does, or finds room where there would
     * have been none. */
    bool knock_on = (result->status == ONEFLIGHT_ELOAD && trial.origin_down) ||
                    (result->status == ONEFLIGHT_OK && expected == ONEFLIGHT_EBUSY);
    if (!(has_struck() && knock_on))
        expect_status(result->status, expected);
    if (result->status == ONEFLIGHT_OK && key[0] == 'o')
        CHECK(result->data == object);
    else if (result->status == ONEFLIGHT_OK)
        CHECK(strncmp(result->data, key, strlen(key)) == 0);
    else
        CHECK(!result->data);
    if (result->status == ONEFLIGHT_ELOAD)
        CHECK(result->error_code == ERROR_CODE && (strcmp(result->error_message, "down") == 0 ||
                                                   (has_struck() && !*result->error_message)));
    oneflight_release(result);
}

void expect_get(oneflight_cache *cache, const oneflight_request *request, oneflight_status expected)
{
    oneflight_result result;
    CHECK(oneflight_get_with(cache, request, &result) == result.status);
    expect_result(&result, request->key, expected);
}

static void called_back(oneflight_result *result, void *context)
{
    struct expectation *expectation = context;
    CHECK(expectation->calls++ == 0);
    expect_result(result, expectation->key, expectation->status);
    trial.awaited--;
}

void expect_async(oneflight_cache *cache, const oneflight_request *request,
                  oneflight_status expected)
{
    struct expectation *expectation = &trial.asyncs[trial.async_count++];
    snprintf(expectation->key, sizeof expectation->key, "%s", (const char *)request->key);
    expectation->status = expected;
    trial.awaited++;
    oneflight_result result;
    if (oneflight_get_async(cache, request, &result, called_back, expectation) != ONEFLIGHT_PENDING)
        called_back(&result, expectation);
}

static void expect_written(oneflight_cache *cache, const char *key, oneflight_status status,
                           const char *value)
{
    expect_status(status, ONEFLIGHT_OK);
    oneflight_result result;
    if (oneflight_peek(cache, key, strlen(key), &result) == ONEFLIGHT_OK)
        CHECK(status == ONEFLIGHT_OK && strcmp(result.data, value) == 0);
    else
        CHECK(status == ONEFLIGHT_ENOMEM && result.status == ONEFLIGHT_NOT_FOUND);
    oneflight_release(&result);
}

void expect_set(oneflight_cache *cache, const oneflight_request *request)
{
    char value[32];
    snprintf(value, sizeof value, "%s, set %u", (const char *)request->key, trial.version++);
    expect_written(cache, request->key, oneflight_set_with(cache, request, value, strlen(value)),
                   value);
}

void expect_set_object(oneflight_cache *cache, const char *key)
{
    trial.objects++;
    expect_written(cache, key,
                   oneflight_set_object(cache, key, strlen(key), object, 100, destroy_object, 0),
                   object);
}

oneflight_status fail_object(oneflight_load *load)
{
    trial.objects++;
    return oneflight_load_fail_object(load, ERROR_CODE, "down", object, destroy_object);
}

oneflight_status set_object_with(oneflight_cache *cache, const oneflight_request *request)
{
    trial.objects++;
    return oneflight_set_object_with(cache, request, object, 100, destroy_object);
}

static bool has_settled(oneflight_cache *cache, oneflight_queue *queue)
{
    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    finish_pending();
    oneflight_queue_run(queue);
    CHECK(oneflight_get_stats(cache, &stats) == ONEFLIGHT_OK);
    return !stats.unfinished && !trial.awaited;
}

/* A stranded waiter or load makes this fail. */
void settle(oneflight_cache *cache, oneflight_queue *queue)
{
    AWAIT(has_settled(cache, queue));
}

/* ---- Trials ---- */

static void check_recovery(oneflight_cache *cache)
{
    CHECK(oneflight_in_flight_count(cache) == 0);
    oneflight_request request = request_for("afterwards");
    request.timeout = ONEFLIGHT_HOUR; /* so that it needs a loader thread */
    for (int round = 0; round < 2; round++) {
        oneflight_result result;
        CHECK(oneflight_get_with(cache, &request, &result) == ONEFLIGHT_OK);
        CHECK(result.source == (round ? ONEFLIGHT_SOURCE_HIT : ONEFLIGHT_SOURCE_LED));
        oneflight_release(&result);
    }
    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    CHECK(oneflight_clear(cache) == ONEFLIGHT_OK);
    CHECK(oneflight_get_stats(cache, &stats) == ONEFLIGHT_OK && !stats.entries && !stats.bytes);
}

void run_trial(const struct script *script)
{
    memset(&trial, 0, sizeof trial);
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = scripted_loader;
    options.clock = read_clock;
    options.allocator = &heap_allocator;
    if (script->configure)
        script->configure(&options);
    expect_status(oneflight_new(&options, &trial.cache), ONEFLIGHT_OK);
    if (trial.cache) {
        script->play(trial.cache);
        settle(trial.cache, NULL);
    }
    stop_injecting();
    trial.origin_down = false;
    if (trial.cache)
        check_recovery(trial.cache);
    oneflight_free(trial.cache);
    CHECK(trial.objects == 0 && trial.inputs == 0 && heap.live == 0);
}

void sweep(const struct script *script, unsigned resources)
{
    static char description[64];
    describe_round(description);
    for (int lasting = 0; lasting < 2; lasting++) {
        long number = 0;
        do {
            snprintf(description, sizeof description, " (failing request %ld%s)", number,
                     lasting ? " and all later ones" : "");
            inject(resources, number++, lasting);
            run_trial(script);
        } while (has_struck());
        cr_assert_gt(number, 1, "the script never asks for what this sweep fails");
    }
}
