/* Code that the library calls may make gets, even while the library has other loads in hand. */
#include "support/rig.h"

static struct script follow_up = {.pending = true};
static struct call follow_ups[2];

static void get_another(oneflight_result *result, void *context)
{
    oneflight_release(result);
    start(context, ASYNC, REQUEST(context == follow_ups ? "x" : "y", BY(&follow_up)));
}

static oneflight_status finish_the_first_load(oneflight_load *load, void *context)
{
    (void)context;
    finish_load(&origin, 0);
    CHECK_EQ(follow_up.calls, 1);
    return oneflight_load_set(load, "v", 1);
}

TEST(reentrancy, a_callback_that_a_loader_sets_off_does_not_pass_max_loads)
{
    options.max_loads = 2;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    const oneflight_request request = REQUEST("a");
    oneflight_result result;
    for (int i = 0; i < 2; i++)
        oneflight_get_async(cache, &request, &result, get_another, &follow_ups[i]);
    CHECK_VALUE(get_with(REQUEST("b", .loader = finish_the_first_load)), LED, "v");
    for (int i = 0; i < 2; i++) {
        finish_load(&follow_up, i);
        CHECK_STATUS(outcome(&follow_ups[i]), ONEFLIGHT_OK, LED);
    }
}

static void get_key_when_destroyed(void *key)
{
    CHECK_VALUE(get(key), LED, "v1");
}

static oneflight_status set_object_and_fail(oneflight_load *load, void *key)
{
    oneflight_load_set_object(load, key, 0, get_key_when_destroyed);
    return ONEFLIGHT_ELOAD;
}

static oneflight_status set_object_late(oneflight_load *load, void *key)
{
    jump(options.load_timeout);
    return oneflight_load_set_object(load, key, 0, get_key_when_destroyed);
}

TEST(reentrancy, the_destructor_of_a_discarded_value_can_get_its_key_or_use_its_slot)
{
    static char keys[][2] = {"a", "b"};
    options.max_loads = 1;
    for (int i = 0; i < 4; i++) {
        bool late = i / 2;
        open_cache();
        CHECK_STATUS(get_with(REQUEST("a", .loader = late ? set_object_late : set_object_and_fail,
                                      .loader_context = keys[i % 2])),
                     late ? ONEFLIGHT_ELOADTIMEOUT : ONEFLIGHT_ELOAD, LED);
        CHECK_CACHED(keys[i % 2], "v1");
    }
}

static oneflight_status derive_from_b(oneflight_load *load, void *context)
{
    (void)context;
    CHECK_VALUE(get("b"), JOINED, "v1");
    return oneflight_load_set(load, "derived", 7);
}

TEST(reentrancy, a_loader_can_get_a_key_that_its_batch_has_yet_to_start)
{
    options.nonblocking_loader = true;
    open_cache();
    const oneflight_request requests[] = {REQUEST("a", .loader = derive_from_b), REQUEST("b")};
    oneflight_result results[2];
    CHECK_OK(oneflight_get_many(cache, requests, 2, results));
    CHECK_VALUE(results[0], LED, "derived");
    CHECK_VALUE(results[1], LED, "v1");
}

static oneflight_status exit_thread(oneflight_load *load, void *context)
{
    (void)load;
    pthread_exit(context);
}

TEST(reentrancy, a_queued_loader_that_exits_its_thread_does_not_strand_those_behind_it)
{
    struct script last = {.value = "last"};
    struct call first, exiting, behind;
    options.max_loads = 1;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    start(&first, ASYNC, REQUEST("a"));
    start(&exiting, ASYNC, REQUEST("b", .loader = exit_thread));
    start(&behind, ASYNC, REQUEST("c", BY(&last)));
    join(spawn(finish_first_load, NULL));
    CHECK_VALUE(outcome(&first), LED, "v1");
    CHECK_STATUS(outcome(&exiting), ONEFLIGHT_ELOAD, LED);
    CHECK_VALUE(outcome(&behind), LED, "last");
}

static oneflight_result unwound[2];

static void *get_many_and_exit(void *unused)
{
    const oneflight_request requests[] = {REQUEST("a", .loader = exit_thread), REQUEST("b")};
    oneflight_get_many(cache, requests, 2, unwound);
    return unused;
}

static void *get_and_exit(void *unused)
{
    const oneflight_request request = REQUEST("a", .loader = exit_thread);
    oneflight_get_with(cache, &request, unwound);
    return unused;
}

TEST(reentrancy, an_unwound_get_leaves_a_result_to_release_and_fails_no_other_key)
{
    options.nonblocking_loader = true;
    open_cache();
    for (int batched = 0; batched < 2; batched++) {
        memset(unwound, 0xff, sizeof unwound);
        join(spawn(batched ? get_many_and_exit : get_and_exit, NULL));
        CHECK_STATUS(unwound[0], ONEFLIGHT_ECANCELED, NONE);
    }
    CHECK_CACHED("b", "v1");
}

static oneflight_status copy_next_key(oneflight_load *load, void *key)
{
    CHECK_STATUS(get(key), ONEFLIGHT_OK, JOINED);
    return oneflight_load_set(load, "copy", 4);
}

static void *finish_once_both_wait(void *unused)
{
    AWAIT(stats().joins == 2);
    return finish_first_load(unused);
}

TEST(reentrancy, a_batchs_loader_that_waits_does_not_have_the_others_run_on_top_of_it)
{
    struct call pending;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    start(&pending, ASYNC, REQUEST("c"));
    const oneflight_request requests[] = {
        REQUEST("a", .loader = copy_next_key, .loader_context = (char[]){"c"}),
        REQUEST("b", .loader = copy_next_key, .loader_context = (char[]){"a"})};
    oneflight_result results[2];
    pthread_t finisher = spawn(finish_once_both_wait, NULL);
    CHECK_OK(oneflight_get_many(cache, requests, 2, results));
    join(finisher);
    CHECK_VALUE(results[0], LED, "copy");
    CHECK_VALUE(results[1], LED, "copy");
    CHECK_VALUE(outcome(&pending), LED, "v1");
}
