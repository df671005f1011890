/* Starting and stopping an observer, and what an observer may do. */
#include "support/rig.h"

#include <unistd.h>

static atomic_int calls;

static void count(const oneflight_event *event, void *context)
{
    (void)event;
    (void)context;
    calls++;
}

static void stop(void)
{
    CHECK_OK(oneflight_observe(cache, NULL, NULL));
}

TEST(observers, a_cache_has_one_at_a_time)
{
    open_cache();
    CHECK_EINVAL(oneflight_observe(NULL, count, NULL));
    stop();
    heap.refuse = true;
    CHECK_EQ(oneflight_observe(cache, count, NULL), ONEFLIGHT_ENOMEM);
    heap.refuse = false;
    for (int round = 1; round <= 2; round++) {
        CHECK_OK(oneflight_observe(cache, count, NULL));
        CHECK_EQ(oneflight_observe(cache, count, NULL), ONEFLIGHT_EBUSY);
        set(numbered((size_t)round), "v", 0);
        stop();
        invalidate(numbered((size_t)round));
        expiry_of(get("a"));
        CHECK_EQ(calls, round);
    }
}

static struct latch entered, released;

static void linger(const oneflight_event *event, void *context)
{
    count(event, context);
    latch_open(&entered);
    latch_wait(&released);
}

static void *hit(void *unused)
{
    CHECK_VALUE(get("a"), HIT, "v");
    return unused;
}

static pthread_t start_lingering(void)
{
    open_cache();
    set("a", "v", 0);
    CHECK_OK(oneflight_observe(cache, linger, NULL));
    pthread_t thread = spawn(hit, NULL);
    latch_wait(&entered);
    return thread;
}

TEST(observers, stopping_waits_for_a_running_call)
{
    pthread_t thread = start_lingering();
    struct rival stoppers[2];
    for (size_t i = 0; i < COUNT(stoppers); i++) {
        start_rival(&stoppers[i], stop);
        CHECK(!let_rival_run(&stoppers[i]));
    }
    CHECK_EQ(oneflight_observe(cache, count, NULL), ONEFLIGHT_EBUSY);
    latch_open(&released);
    for (size_t i = 0; i < COUNT(stoppers); i++)
        join_rival(&stoppers[i]);
    join(thread);
    hit(NULL);
    CHECK_EQ(calls, 1);
}

static void use_the_cache(const oneflight_event *event, void *context)
{
    static _Thread_local bool inside;
    CHECK(!inside);
    CHECK(event->key[0] != 'x');
    count(event, context);
    inside = true;
    set("x1", "v", 0);
    set("x1", "w", 0);
    expiry_of(get("x2"));
    expiry_of(get("x2"));
    expiry_of(get_by(TIMED, REQUEST("x3"))); /* whose loader runs on another thread */
    invalidate("x2");
    invalidate("x3");
    CHECK_EINVAL(oneflight_observe(cache, NULL, NULL));
    CHECK_EQ(oneflight_observe(cache, count, NULL), ONEFLIGHT_EBUSY);
    inside = false;
}

TEST(observers, one_may_use_its_cache_and_is_not_told_of_that)
{
    count_removals();
    open_cache();
    CHECK_OK(oneflight_observe(cache, use_the_cache, NULL));
    expiry_of(get("a")); /* a load and a get */
    set("a", "v", 0);    /* a removal and a set */
    settle();
    oneflight_maintain(cache);
    CHECK_EQ(calls, 4);
    CHECK_EQ(HEARD(REPLACED), 1 + 2 * 4 - 1);
    CHECK_EQ(HEARD(INVALIDATED), 2 * 4);
}

static void get_the_same_key(const oneflight_event *event, void *context)
{
    count(event, context);
    if (event->kind == ONEFLIGHT_EVENT_LOAD)
        CHECK_VALUE(get(event->key), HIT, "v1");
}

TEST(observers, a_value_is_stored_before_its_load_is_reported)
{
    open_cache();
    CHECK_OK(oneflight_observe(cache, get_the_same_key, NULL));
    CHECK_VALUE(get("a"), LED, "v1");
    CHECK_EQ(calls, 2);
}

static void close_the_cache(const oneflight_event *event, void *context)
{
    count(event, context);
    oneflight_close(cache);
}

TEST(observers, one_may_close_its_cache)
{
    open_cache();
    set("a", "v", 0);
    CHECK_OK(oneflight_observe(cache, close_the_cache, NULL));
    hit(NULL);
    CHECK_STATUS(get("a"), ONEFLIGHT_ECLOSED, NONE);
}

static void free_it(void)
{
    free_cache();
}

TEST(observers, free_waits_for_a_call_on_a_loader_thread)
{
    open_cache();
    CHECK_OK(oneflight_observe(cache, linger, NULL));
    CHECK_OK(refresh(REQUEST("a")));
    latch_wait(&entered);
    struct rival rival;
    start_rival(&rival, free_it);
    CHECK(!let_rival_run(&rival));
    latch_open(&released);
    join_rival(&rival);
}

static void go_on_in_the_child(void)
{
    released.open = true;
    hit(NULL);
    CHECK_EQ(calls, 2);
    stop(); /* which must not wait for the parent's thread */
    hit(NULL);
    CHECK_EQ(calls, 2);
}

TEST(observers, a_child_keeps_the_observer_but_not_its_running_calls)
{
    pthread_t thread = start_lingering();
    check_exit(fork_to(go_on_in_the_child));
    latch_open(&released);
    join(thread);
}

static void miss_in_the_child(void)
{
    CHECK_VALUE(get("a"), LED, "v1");
    calls = 0;
    CHECK_VALUE(get("a"), HIT, "v1");
    CHECK_EQ(calls, 1);
}

TEST(observers, a_child_is_still_observed_after_it_has_cleared_the_cache)
{
    options.flags = ONEFLIGHT_CLEAR_AFTER_FORK;
    open_cache();
    set("a", "v", 0);
    CHECK_OK(oneflight_observe(cache, count, NULL));
    check_exit(fork_to(miss_in_the_child));
}

/* Each round's context is freed right after its stop, so a late call fails under the sanitizers. */
static atomic_bool finished;

static void touch_context(const oneflight_event *event, void *context)
{
    CHECK(*(bool *)context);
    count(event, context);
}

static void churn_or_switch(size_t index)
{
    for (uint64_t state = index; index && !finished;) {
        expiry_of(get(numbered(next_below(&state, 8))));
        sched_yield();
    }
    for (int round = 0; !index && round < 50; round++) {
        bool *alive = malloc(sizeof *alive);
        CHECK(alive);
        *alive = true;
        int before = calls;
        CHECK_OK(oneflight_observe(cache, touch_context, alive));
        AWAIT(calls > before);
        stop();
        *alive = false;
        free(alive);
    }
    finished = true;
}

TEST(observers, they_come_and_go_under_traffic)
{
    options.max_entries = 4;
    open_cache();
    run_threads(4, churn_or_switch);
}
