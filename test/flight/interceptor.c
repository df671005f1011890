/* An interceptor sees each load before its loader does, and a finish hook sees it afterwards. */
#include "support/rig.h"

/* What the interceptor has received, for the test to decide on. */
static oneflight_load *parked[8];
static atomic_size_t parked_count;

static void park(oneflight_load *const *loads, size_t count, void *context)
{
    CHECK(context == parked);
    for (size_t i = 0; i < count; i++)
        parked[parked_count + i] = loads[i];
    parked_count += count;
}

static void open_parking(void)
{
    options.interceptor = park;
    options.interceptor_context = parked;
    parked_count = 0;
    open_cache();
}

struct hook {
    oneflight_status status;
    atomic_int calls;
};

/* Leaves the finishing to the test. */
static void note_finish(oneflight_load *load, oneflight_status status, void *context)
{
    struct hook *hook = context;
    (void)load;
    hook->status = status;
    hook->calls++;
}

TEST(interceptor, an_interceptor_may_answer_in_place_of_the_loader)
{
    open_parking();
    FOR_EACH_WAY (way) {
        struct call call;
        parked_count = 0;
        start(&call, way, REQUEST("a"));
        AWAIT(parked_count == 1);
        oneflight_load_finish(parked[0], oneflight_load_set(parked[0], "shared", 6));
        CHECK_VALUE(outcome(&call), LED, "shared");
        CHECK_CACHED("a", "shared");
        CHECK_EQ(origin.calls, 0);
    }
}

static void add_suffix(oneflight_load *load, oneflight_status status, void *context)
{
    char text[32];
    (void)context;
    CHECK_OK(status);
    (void)snprintf(text, sizeof text, "%s+hook", (const char *)oneflight_load_value(load, NULL));
    oneflight_load_finish(load, oneflight_load_set(load, text, strlen(text)));
}

static void proceed_at_once(oneflight_load *const *loads, size_t count, void *context)
{
    (void)context;
    for (size_t i = 0; i < count; i++)
        oneflight_load_on_finish(loads[i], add_suffix, NULL);
    int before = origin.calls;
    oneflight_load_proceed(loads, count);
    CHECK_EQ(origin.calls, before + (int)count);
    CHECK(pthread_equal(origin.threads[before], pthread_self()));
}

TEST(interceptor, proceeding_inside_the_interceptor_runs_the_loader_there_and_the_hook_after_it)
{
    options.interceptor = proceed_at_once;
    for (int pending = 0; pending < 2; pending++) {
        origin.pending = pending;
        FOR_EACH_WAY (way) {
            struct call call;
            start(&call, way, REQUEST("a"));
            if (pending)
                finish_load(&origin, 0);
            CHECK_VALUE(outcome(&call), LED, "v1+hook");
            CHECK_CACHED("a", "v1+hook");
        }
    }
}

TEST(interceptor, proceeding_later_does_not_block_and_reaches_the_loader_of_the_request)
{
    options.max_loads = 1;
    open_parking();
    FOR_EACH_WAY (way) {
        struct script own = {.held = true, .value = "own"};
        struct call call;
        parked_count = 0;
        start(&call, way, REQUEST("a", BY(&own)));
        AWAIT(parked_count == 1);
        oneflight_load_proceed(parked, 1);
        latch_open(&own.latch);
        CHECK_VALUE(outcome(&call), LED, "own");
        CHECK_EQ(parked_count, 1);
    }
}

static void load_two_together(oneflight_load *const *loads, size_t count, void *context)
{
    CHECK(count == 2 && context == &origin);
    for (size_t i = 0; i < count; i++)
        oneflight_load_finish(loads[i], oneflight_load_set(loads[i], "batched", 7));
}

static void *answer_one_and_pass_the_rest_on(void *unused)
{
    AWAIT(parked_count == 3);
    oneflight_load_finish(parked[0], ONEFLIGHT_NOT_FOUND);
    oneflight_load_proceed(&parked[1], 2);
    return unused;
}

TEST(interceptor, what_is_left_of_a_batch_goes_to_the_batch_loader_together)
{
    const oneflight_request requests[] = {REQUEST("a"), REQUEST("b"), REQUEST("c")};
    oneflight_result results[3];
    options.batch_loader = load_two_together;
    for (int nonblocking = 0; nonblocking < 2; nonblocking++) {
        options.nonblocking_loader = nonblocking;
        open_parking();
        pthread_t thread = spawn(answer_one_and_pass_the_rest_on, NULL);
        CHECK_OK(oneflight_get_many(cache, requests, 3, results));
        join(thread);
        CHECK_STATUS(results[0], ONEFLIGHT_NOT_FOUND, LED);
        CHECK_VALUE(results[1], LED, "batched");
        CHECK_VALUE(results[2], LED, "batched");
    }
}

/* Leads a load on this thread, up to the interceptor. */
static oneflight_load *intercept(struct call *call, oneflight_request request)
{
    options.nonblocking_loader = true;
    open_parking();
    start(call, ASYNC, request);
    CHECK_EQ(parked_count, 1);
    return parked[0];
}

TEST(interceptor, a_hook_sees_one_of_four_statuses_and_has_the_last_word)
{
    const oneflight_status returned[] = {ONEFLIGHT_OK, ONEFLIGHT_NOT_FOUND, ONEFLIGHT_ENOMEM,
                                         ONEFLIGHT_ELOAD, ONEFLIGHT_EBUSY};
    for (size_t i = 0; i < COUNT(returned); i++) {
        struct hook hook = {0};
        struct call call;
        int code = -1;
        origin.status = returned[i];
        oneflight_load *load = intercept(&call, REQUEST("a"));
        oneflight_load_on_finish(load, note_finish, &hook);
        oneflight_load_proceed(&load, 1);
        CHECK(hook.calls == 1 && !call.done);
        CHECK_EQ(hook.status, returned[i] == ONEFLIGHT_EBUSY ? ONEFLIGHT_ELOAD : returned[i]);
        if (returned[i] == ONEFLIGHT_ELOAD) {
            CHECK_TEXT(oneflight_load_error(load, &code), "origin down");
            CHECK_EQ(code, 42);
        }
        CHECK_EQ(stats().unfinished, 1);
        oneflight_load_finish(load, oneflight_load_set(load, "fallback", 8));
        CHECK_VALUE(outcome(&call), LED, "fallback");
        CHECK_EQ(hook.calls, 1);
    }
}

TEST(interceptor, a_hook_runs_with_eload_where_the_loader_can_no_longer_start)
{
    for (int variant = 0; variant < 4; variant++) {
        bool closed = variant & 1;
        struct hook hook = {0};
        struct call call;
        options.nonblocking_loader = variant & 2;
        open_parking();
        start(&call, ASYNC, REQUEST("a"));
        AWAIT(parked_count == 1);
        oneflight_load *load = parked[0];
        oneflight_load_on_finish(load, note_finish, &hook);
        if (closed)
            oneflight_close(cache);
        advance(options.load_timeout);
        CHECK_STATUS(outcome(&call), closed ? ONEFLIGHT_ECLOSED : ONEFLIGHT_ELOADTIMEOUT, LED);
        oneflight_load_proceed(&load, 1);
        CHECK(hook.calls == 1 && origin.calls == 0);
        CHECK_EQ(hook.status, ONEFLIGHT_ELOAD);
        oneflight_load_finish(load, hook.status);
        CHECK_EQ(stats().unfinished, 0);
    }
}

TEST(interceptor, a_hook_runs_with_eload_where_its_load_dies_in_line_for_a_thread)
{
    for (int closed = 0; closed < 2; closed++) {
        struct hook hook = {0};
        struct call calls[2];
        options.max_loader_threads = 1;
        origin.held = true;
        open_parking();
        start(&calls[0], ASYNC, REQUEST("a"));
        start(&calls[1], ASYNC, REQUEST("b"));
        AWAIT(parked_count == 2);
        oneflight_load_on_finish(parked[1], note_finish, &hook);
        oneflight_load_proceed(&parked[0], 1);
        AWAIT(origin.calls == 1);
        oneflight_load_proceed(&parked[1], 1);
        if (closed)
            oneflight_close(cache);
        advance(options.load_timeout);
        latch_open(&origin.latch);
        AWAIT(hook.calls == 1);
        CHECK(hook.status == ONEFLIGHT_ELOAD && origin.calls == 1);
        oneflight_load_finish(parked[1], hook.status);
        for (size_t i = 0; i < 2; i++)
            CHECK_STATUS(outcome(&calls[i]), closed ? ONEFLIGHT_ECLOSED : ONEFLIGHT_ELOADTIMEOUT,
                         LED);
    }
}

TEST(interceptor, a_load_shows_its_value_ttl_tags_and_whether_it_is_beaten)
{
    struct object object = {0};
    struct call call;
    size_t size = 99;
    int code = 99;
    options.ttl_jitter = 0.5;
    oneflight_load *load = intercept(&call, REQUEST("a", .ttl = 7 * SECOND, TAGS("x", "y")));
    CHECK(!oneflight_load_value(load, &size) && size == 0 && !oneflight_load_is_object(load));
    CHECK_TEXT(oneflight_load_error(load, &code), "");
    CHECK_EQ(code, 0);
    CHECK(!oneflight_load_is_refresh(load, NULL));
    CHECK_TEXT(oneflight_load_tag(load, 0), "x");
    CHECK_TEXT(oneflight_load_tag(load, 1), "y");
    CHECK(!oneflight_load_tag(load, 2) && !oneflight_load_tag(load, SIZE_MAX));

    CHECK_EQ(oneflight_load_ttl(load), 7 * SECOND);
    oneflight_load_set_ttl(load, -5);
    CHECK_EQ(oneflight_load_ttl(load), ONEFLIGHT_NO_CACHE);
    oneflight_load_set_ttl(load, FOREVER);
    CHECK_EQ(oneflight_load_ttl(load), FOREVER);

    CHECK_OK(oneflight_load_set_object(load, &object, 10, destroy_object));
    CHECK(oneflight_load_value(load, &size) == &object && size == 0);
    CHECK(oneflight_load_is_object(load));
    CHECK_OK(oneflight_load_set(load, "bytes", 5));
    CHECK_TEXT(oneflight_load_value(load, &size), "bytes");
    CHECK(size == 5 && !oneflight_load_is_object(load));

    CHECK(!oneflight_load_beaten(load));
    CHECK_OK(oneflight_invalidate_tag(cache, "y"));
    CHECK(oneflight_load_beaten(load));
    oneflight_load_finish(load, ONEFLIGHT_OK);
    CHECK_VALUE(outcome(&call), LED, "bytes");
    await_destruction(&object);
}

TEST(interceptor, expire_by_caps_the_life_of_any_outcome)
{
    const oneflight_duration caps[] = {-SECOND, 0, 1, 10 * SECOND, ONEFLIGHT_HOUR};
    options.not_found_ttl = options.default_ttl;
    for (size_t i = 0; i < 2 * COUNT(caps); i++) {
        oneflight_duration cap = caps[i / 2];
        struct call call;
        origin.status = i % 2 ? ONEFLIGHT_NOT_FOUND : ONEFLIGHT_OK;
        oneflight_load *load = intercept(&call, REQUEST("a"));
        oneflight_load_expire_by(load, now() + cap);
        oneflight_load_proceed(&load, 1);
        oneflight_result result = outcome(&call);
        if (cap > 0)
            CHECK_EQ(result.expires_at - now(), cap < 300 * SECOND ? cap : 300 * SECOND);
        else
            CHECK(result.expires_at <= now() && !is_cached("a"));
        CHECK_STATUS(result, origin.status, LED);
    }
}

TEST(interceptor, a_capped_value_is_refreshed_by_its_whole_ttl_and_the_load_says_so)
{
    struct call call;
    int64_t replaces = 0;
    options.refresh_ahead = 0.1; /* 30 s */
    oneflight_load *load = intercept(&call, REQUEST("a"));
    int64_t cap = now() + 40 * SECOND;
    oneflight_load_expire_by(load, cap);
    oneflight_load_proceed(&load, 1);
    CHECK_VALUE(outcome(&call), LED, "v1");
    jump(9 * SECOND);
    CHECK_VALUE(get("a"), HIT, "v1");
    CHECK_EQ(parked_count, 1);
    jump(2 * SECOND);
    CHECK_VALUE(get("a"), HIT, "v1");
    CHECK_EQ(parked_count, 2);
    CHECK(oneflight_load_is_refresh(parked[1], &replaces));
    CHECK_EQ(replaces, cap);
    oneflight_load_proceed(&parked[1], 1);
    CHECK_CACHED("a", "v2");
}

static oneflight_status hook_and_load(oneflight_load *load, void *script)
{
    oneflight_load_on_finish(load, add_suffix, NULL);
    return run_script(load, script);
}

TEST(interceptor, a_plain_loader_may_wrap_another_with_a_hook)
{
    options.loader = hook_and_load;
    open_cache();
    CHECK_VALUE(get("a"), LED, "v1+hook");
}

static void overrun_and_proceed(oneflight_load *const *loads, size_t count, void *context)
{
    (void)context;
    jump(options.load_timeout);
    oneflight_load_proceed(loads, count);
}

TEST(interceptor, a_load_that_became_overdue_in_the_interceptor_never_reaches_its_loader)
{
    options.interceptor = overrun_and_proceed;
    open_cache();
    CHECK_STATUS(get("a"), ONEFLIGHT_ELOADTIMEOUT, LED);
    CHECK_EQ(origin.calls, 0);
}

static oneflight_status hook_until_full(oneflight_load *load, void *script)
{
    for (int i = 0; i < 3; i++)
        CHECK_OK(oneflight_load_on_finish(load, add_suffix, NULL));
    CHECK_EQ(oneflight_load_on_finish(load, add_suffix, NULL), ONEFLIGHT_EBUSY);
    return run_script(load, script);
}

TEST(interceptor, a_loaders_hooks_run_before_the_interceptors_and_do_not_displace_it)
{
    struct hook outer = {0};
    struct call call;
    options.loader = hook_until_full;
    options.nonblocking_loader = true;
    open_parking();
    start(&call, ASYNC, REQUEST("a"));
    CHECK_OK(oneflight_load_on_finish(parked[0], note_finish, &outer));
    oneflight_load_proceed(parked, 1);
    CHECK_EQ(outer.calls, 1);
    CHECK_TEXT(oneflight_load_value(parked[0], NULL), "v1+hook+hook+hook");
    oneflight_load_finish(parked[0], outer.status);
    CHECK_STATUS(outcome(&call), ONEFLIGHT_OK, LED);
}
