/* These tests cover what a loader may do with its handle, and what its callers then see. */
#include "support/rig.h"

static oneflight_status return_status(oneflight_load *load, void *status)
{
    (void)load;
    return *(const oneflight_status *)status;
}

TEST(loaders, no_value_and_every_error_but_enomem_become_eload)
{
    static oneflight_status status;
    options.loader = return_status;
    options.loader_context = &status;
    open_cache();
    for (status = ONEFLIGHT_EUNAVAILABLE; status <= ONEFLIGHT_OK; status++)
        CHECK_STATUS(get("a"), status == ONEFLIGHT_ENOMEM ? status : ONEFLIGHT_ELOAD, LED);
    status = (oneflight_status)77;
    CHECK_STATUS(get("a"), ONEFLIGHT_ELOAD, LED);
    CHECK_EQ(stats().entries + stats().caller_timeouts + stats().load_timeouts, 0);
}

/* Leads a load and hands its handle to the test. */
static oneflight_load *lead_by_origin(struct call *call)
{
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    start(call, ASYNC, REQUEST("a"));
    return origin.loads[0];
}

TEST(loaders, a_value_is_copied_and_a_second_replaces_it)
{
    struct object object = {0};
    struct call call;
    char buffer[] = "second";
    oneflight_load *load = lead_by_origin(&call);
    CHECK_OK(oneflight_load_set(load, "first", 5));
    CHECK_OK(oneflight_load_set_object(load, &object, 0, destroy_object));
    CHECK_OK(oneflight_load_set(load, buffer, 6));
    /* The new value may be copied from the very bytes that it replaces. */
    CHECK_OK(oneflight_load_set(load, oneflight_load_value(load, NULL), 3));
    CHECK_EQ(oneflight_load_set(load, NULL, 1), ONEFLIGHT_EINVAL);
    memset(buffer, 'x', sizeof buffer);
    oneflight_load_set_ttl(load, SECOND);
    oneflight_load_set_ttl(load, 0);
    oneflight_load_finish(load, ONEFLIGHT_OK);
    CHECK_VALUE(outcome(&call), LED, "sec");
    CHECK_EQ(expiry_of(peek("a")), now() + options.default_ttl);
    await_destruction(&object);
}

TEST(loaders, a_message_is_copied_whole_and_a_second_replaces_it)
{
    static char message[5000];
    struct call call;
    oneflight_load *load = lead_by_origin(&call);
    memset(message, 'm', sizeof message - 1);
    CHECK_OK(oneflight_load_set(load, "abandoned", 9));
    CHECK_EQ(oneflight_load_fail(load, 1, "first"), ONEFLIGHT_ELOAD);
    CHECK_EQ(oneflight_load_fail(load, -7, message), ONEFLIGHT_ELOAD);
    message[0] = '\0';
    oneflight_load_finish(load, ONEFLIGHT_ELOAD);
    oneflight_result result = outcome(&call);
    CHECK_EQ(result.error_code, -7);
    CHECK_EQ(strlen(result.error_message), sizeof message - 1);
    CHECK_STATUS(result, ONEFLIGHT_ELOAD, LED);
    CHECK_ABSENT("a");
}

TEST(loaders, a_failure_needs_no_message)
{
    struct call call;
    oneflight_load *load = lead_by_origin(&call);
    oneflight_load_finish(load, oneflight_load_fail(load, 5, NULL));
    oneflight_result result = outcome(&call);
    CHECK_EQ(result.error_code, 5);
    CHECK_TEXT(result.error_message, "");
    CHECK_STATUS(result, ONEFLIGHT_ELOAD, LED);
}

TEST(loaders, a_retry_that_succeeds_leaves_no_trace_of_the_failure)
{
    struct call call;
    oneflight_load *load = lead_by_origin(&call);
    oneflight_load_fail(load, 5, "first attempt");
    finish_load(&origin, 0);
    oneflight_result result = outcome(&call);
    CHECK_EQ(result.error_code, 0);
    CHECK_TEXT(result.error_message, "");
    CHECK_VALUE(result, LED, "v1");
}

TEST(loaders, finishing_with_pending_is_a_failure)
{
    struct call call;
    oneflight_load_finish(lead_by_origin(&call), ONEFLIGHT_PENDING);
    CHECK_STATUS(outcome(&call), ONEFLIGHT_ELOAD, LED);
}

TEST(loaders, a_pending_load_ends_and_starts_its_ttl_when_it_is_finished)
{
    origin.pending = true;
    FOR_EACH_WAY (way) {
        struct call call;
        start(&call, way, REQUEST("a"));
        AWAIT(origin.calls == 1);
        advance(5 * SECOND);
        CHECK(!call.done);
        CHECK_TEXT(oneflight_load_key(origin.loads[0], NULL), "a");
        finish_load(&origin, 0);
        CHECK_EQ(expiry_of(outcome(&call)), now() + options.default_ttl);
    }
}

static void *finish_elsewhere(void *load)
{
    oneflight_load_finish(load, oneflight_load_set(load, "early", 5));
    return NULL;
}

static oneflight_status finish_before_returning(oneflight_load *load, void *elsewhere)
{
    if (elsewhere)
        join(spawn(finish_elsewhere, load));
    else
        finish_elsewhere(load);
    oneflight_maintain(cache);
    CHECK_TEXT(oneflight_load_input(load, NULL), oneflight_load_key(load, NULL));
    return ONEFLIGHT_PENDING;
}

TEST(loaders, may_finish_before_they_return_pending_and_keep_their_key_and_input)
{
    FOR_EACH_WAY (way) {
        struct call call;
        for (size_t elsewhere = 0; elsewhere < 2; elsewhere++) {
            const char *key = elsewhere ? "b" : "a";
            start(&call, way,
                  REQUEST(key, .input = key, .input_size = 2, .loader = finish_before_returning,
                          .loader_context = elsewhere ? &call : NULL));
            CHECK_VALUE(outcome(&call), LED, "early");
            CHECK_CACHED(key, "early");
        }
    }
}

static oneflight_status write_own_key(oneflight_load *load, void *context)
{
    (void)context;
    CHECK_ABSENT("a");
    CHECK_EQ(oneflight_in_flight_count(cache), 1);
    set("a", "written", 0);
    CHECK_VALUE(get("a"), HIT, "written");
    oneflight_maintain(cache);
    return oneflight_load_set(load, "loaded", 6);
}

TEST(loaders, may_use_the_cache_even_for_their_own_key)
{
    options.loader = write_own_key;
    FOR_EACH_WAY (way) {
        struct call call;
        start(&call, way, REQUEST("a"));
        CHECK_VALUE(outcome(&call), LED, "loaded");
        CHECK_CACHED("a", "written");
    }
}
