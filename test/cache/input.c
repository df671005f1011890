/* The input goes to the loader as a copy, which the request can have retained and released. */
#include "support/rig.h"

#include <stdalign.h>

static atomic_int retains, releases;
static void *retained_copy;
static pthread_t retaining_thread;
static bool refuse_retain;

static bool retain(void *input)
{
    retained_copy = input;
    retaining_thread = pthread_self();
    retains += !refuse_retain;
    return !refuse_retain;
}

static void release(void *input)
{
    CHECK_TEXT(input, "query");
    releases++;
}

#define COUNTED_INPUT                                                                              \
    .input = "query", .input_size = sizeof "query", .input_retain = retain, .input_release = release

static oneflight_status echo_input(oneflight_load *load, void *latch)
{
    size_t size = 99;
    if (latch)
        latch_wait(latch);
    const void *input = oneflight_load_input(load, &size);
    CHECK(input == oneflight_load_input(load, NULL));
    CHECK_EQ((uintptr_t)input % alignof(max_align_t), 0);
    CHECK_EQ(input == NULL, size == 0);
    return oneflight_load_set(load, input, size);
}

TEST(input, reaches_the_loader_aligned_whatever_the_key)
{
    char key[34] = "";
    options.loader = echo_input;
    options.loader_context = NULL;
    open_cache();
    CHECK_VALUE(get("none"), LED, "");
    for (size_t i = 0; i + 1 < sizeof key; i++) {
        key[i] = 'k';
        CHECK_VALUE(get_with(REQUEST(key, .input = "query", .input_size = 5, TAGS("t"))), LED,
                    "query");
    }
}

TEST(input, stays_whole_after_the_leader_times_out_and_overwrites_it)
{
    static struct latch latch;
    char key[] = "a", input[] = "select 1";
    struct call leader, joiner;
    options.loader = echo_input;
    options.loader_context = &latch;
    open_cache();
    start(&leader, TIMED, REQUEST(key, .input = input, .input_size = 8, .timeout = SECOND));
    start(&joiner, PLAIN, REQUEST("a", .input = "ignored", .input_size = 7));
    advance(SECOND);
    CHECK_STATUS(outcome(&leader), ONEFLIGHT_ETIMEDOUT, LED);
    memset(input, 'x', sizeof input);
    memset(key, 'x', sizeof key);
    latch_open(&latch);
    CHECK_VALUE(outcome(&joiner), JOINED, "select 1");
    CHECK_CACHED("a", "select 1");
}

TEST(input, is_retained_by_the_leader_until_its_load_has_finished_and_by_an_async_joiner)
{
    origin.pending = true;
    FOR_EACH_WAY (way) {
        struct call leader, joiner;
        retains = releases = 0;
        start(&leader, way, REQUEST("a", COUNTED_INPUT));
        AWAIT(origin.calls == 1);
        CHECK_EQ(retains, 1);
        CHECK(retained_copy == oneflight_load_input(origin.loads[0], NULL));
        CHECK(retained_copy != leader.request.input);
        CHECK(pthread_equal(retaining_thread, way == ASYNC ? pthread_self() : leader.thread));
        start(&joiner, way, REQUEST("a", COUNTED_INPUT));
        CHECK_EQ(releases, 0);
        finish_load(&origin, 0);
        CHECK_VALUE(outcome(&leader), LED, "v1");
        CHECK_VALUE(outcome(&joiner), JOINED, "v1");
        CHECK_VALUE(get_with(REQUEST("a", COUNTED_INPUT)), HIT, "v1");
        /* An async joiner may have to load with its own request, when the program's is gone. */
        int copies = way == ASYNC ? 2 : 1;
        AWAIT(releases == copies);
        CHECK_EQ(retains, copies);
    }
}

TEST(input, that_cannot_be_retained_gives_enomem_and_is_not_released)
{
    refuse_retain = true;
    options.error_ttl = SECOND;
    options.max_loads = 1;
    FOR_EACH_WAY (way) {
        struct call call;
        start(&call, way, REQUEST("a", COUNTED_INPUT));
        oneflight_result result = outcome(&call);
        CHECK_STATUS(result, ONEFLIGHT_ENOMEM, result.source);
        CHECK_VALUE(get("a"), LED, "v1");
    }
    CHECK_EQ(releases, 0);
}

TEST(input, is_released_where_its_load_never_starts)
{
    struct call running, timed_out, closed;
    options.max_loads = 1;
    origin.pending = true;
    open_cache();
    start(&running, ASYNC, REQUEST("a"));
    AWAIT(origin.calls == 1);
    start(&timed_out, ASYNC, REQUEST("b", COUNTED_INPUT));
    advance(options.load_timeout);
    CHECK_STATUS(outcome(&running), ONEFLIGHT_ELOADTIMEOUT, LED);
    CHECK_STATUS(outcome(&timed_out), ONEFLIGHT_ELOADTIMEOUT, LED);
    start(&closed, ASYNC, REQUEST("c", COUNTED_INPUT));
    oneflight_close(cache);
    CHECK_STATUS(outcome(&closed), ONEFLIGHT_ECLOSED, LED);
    finish_load(&origin, 0);
    free_cache();
    CHECK(origin.calls == 1 && retains == 2 && releases == 2);
}

static bool retain_and_use_the_cache(void *input)
{
    set("retained", input, 0);
    return true;
}

static void release_and_use_the_cache(void *input)
{
    set("released", input, 0);
}

TEST(input, hooks_may_use_the_cache)
{
    open_cache();
    CHECK_VALUE(get_with(REQUEST("a", .input = "in", .input_size = 3,
                                 .input_retain = retain_and_use_the_cache,
                                 .input_release = release_and_use_the_cache)),
                LED, "v1");
    CHECK_CACHED("retained", "in");
    CHECK_CACHED("released", "in");
}

TEST(input, is_not_released_where_nothing_retained_it)
{
    open_cache();
    CHECK_VALUE(get_with(REQUEST("a", .input = "in", .input_size = 2, .input_release = free)), LED,
                "v1");
}
