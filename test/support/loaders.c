/* The scripted loader, and the loads that a test holds. */
#include "loaders.h"

#include <stdio.h>
#include <string.h>

struct script origin;

static oneflight_status answer(struct script *script, int call, oneflight_load *load)
{
    if (script->takes)
        jump(script->takes);
    if (script->ttl)
        oneflight_load_set_ttl(load, script->ttl);
    if (script->status == ONEFLIGHT_ELOAD)
        return oneflight_load_fail(load, 42, "origin down");
    if (script->status != ONEFLIGHT_OK)
        return script->status;
    if (script->object)
        return oneflight_load_set_object(load, script->object, script->size, destroy_object);
    if (script->size) {
        static const char zeros[2 * 1000 * 1000];
        CHECK(script->size <= sizeof zeros);
        return oneflight_load_set(load, zeros, script->size);
    }
    char text[16];
    (void)snprintf(text, sizeof text, "v%d", call + 1);
    const char *value = script->value ? script->value : text;
    return oneflight_load_set(load, value, strlen(value));
}

oneflight_status run_script(oneflight_load *load, void *context)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    struct script *script = context;
    /* These are read first, because the test may change the script as soon as it sees the call. */
    bool held = script->held, pending = script->pending;

    pthread_mutex_lock(&mutex);
    int call = script->calls;
    if (call < SCRIPT_LOADS) {
        script->loads[call] = load;
        script->threads[call] = pthread_self();
        (void)snprintf(script->keys[call], sizeof script->keys[call], "%s",
                       oneflight_load_key(load, NULL));
    }
    script->calls++;
    pthread_mutex_unlock(&mutex);

    if (held)
        latch_wait(&script->latch);
    return pending ? ONEFLIGHT_PENDING : answer(script, call, load);
}

void finish_load(struct script *script, int call)
{
    AWAIT(script->calls > call);
    oneflight_load_finish(script->loads[call], answer(script, call, script->loads[call]));
}

void *finish_first_load(void *unused)
{
    finish_load(&origin, 0);
    return unused;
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
