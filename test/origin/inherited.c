/* In a forked child, the loads of the parent hold up nothing. */
#include "service.h"

#include <unistd.h>

static struct script stuck = {.held = true};
static struct call running, queued;

static void load_everything_anew(void)
{
    heap.may_lose = 8 * KIB;
    CHECK_EQ(stats().unfinished, 0);
    CHECK_STATUS(outcome(&running), ONEFLIGHT_ELOAD, LED);
    CHECK_STATUS(outcome(&queued), ONEFLIGHT_ELOAD, LED);
    CHECK_VALUE(get("running"), LED, "v1");
    CHECK_VALUE(get_by(TIMED, REQUEST("queued")), LED, "v2");
    close_service();
}

TEST(inherited, running_and_queued_loads_are_over_and_their_permits_are_free)
{
    use_origin(1, 1, 0);
    options.max_loads = options.max_loader_threads = 1;
    open_cache();
    start(&running, ASYNC, REQUEST("running", BY(&stuck), TAGS("t")));
    start(&queued, ASYNC, REQUEST("queued"));
    AWAIT(stuck.calls == 1);
    check_exit(fork_to(load_everything_anew));
    latch_open(&stuck.latch);
    CHECK_VALUE(outcome(&running), LED, "v1");
    CHECK_VALUE(outcome(&queued), LED, "v1");
    close_service();
}

static void outlive_the_value(void)
{
    heap.may_lose = 8 * KIB;
    jump(SECOND);
    CHECK_VALUE(get("a"), LED, "v1");
    free_cache();
}

TEST(inherited, a_get_does_not_wait_for_the_parents_refresh)
{
    options.refresh_ahead = 0.5;
    open_cache();
    set("a", "old", SECOND);
    jump(SECOND - 1);
    CHECK_VALUE(get_with(REQUEST("a", BY(&stuck))), HIT, "old");
    AWAIT(stuck.calls == 1);
    check_exit(fork_to(outlive_the_value));
    latch_open(&stuck.latch);
}

static void finish_the_pending_load(void)
{
    ask(REQUEST("a"));
    CHECK_EQ(calls_made(), 2);
    answer_oldest(ONEFLIGHT_OK);
    answer_oldest(ONEFLIGHT_OK);
    CHECK(answers.values == 2 && stats().unfinished == 0 && origin_stats().running == 0);
    close_service();
}

TEST(inherited, the_child_may_finish_a_pending_load_and_need_not)
{
    use_service();
    use_origin(1, 1, 0);
    open_cache();
    ask(REQUEST("a"));
    check_exit(fork_to(finish_the_pending_load));
    close_service();
}

static struct latch holds_the_lock;
static pid_t forking_thread;
static atomic_bool fork_begun;

static void stay_until_fork_waits(void)
{
    latch_open(&holds_the_lock);
    AWAIT(fork_begun && is_asleep(forking_thread));
}

/* The second allocation of the first added tag is made under the shard's lock. */
static oneflight_status add_a_tag(oneflight_load *load, void *context)
{
    interrupt_at(ALLOCATION, 1, stay_until_fork_waits);
    CHECK_OK(oneflight_load_add_tag(load, "t"));
    check_interrupted();
    latch_wait(&stuck.latch); /* or fork could catch it with the script's own lock */
    return run_script(load, context);
}

TEST(inherited, fork_does_not_catch_a_loader_thread_with_a_lock_of_the_library)
{
    forking_thread = gettid();
    open_cache();
    CHECK_OK(refresh(REQUEST("a", .loader = add_a_tag, .loader_context = &stuck)));
    latch_wait(&holds_the_lock);
    fork_begun = true;
    check_exit(fork_to(outlive_the_value));
    latch_open(&stuck.latch);
}

static int first_call;

static void ignore_load(const oneflight_load_info *load, void *context)
{
    (void)load, (void)context;
}

static void make_a_first_call(void)
{
    if (first_call == 0)
        CHECK_EQ(stats().entries, 0);
    else if (first_call == 1)
        oneflight_maintain(cache);
    else if (first_call == 2)
        oneflight_in_flight_count(cache);
    else
        CHECK_OK(oneflight_list_loads(cache, ignore_load, NULL));
    CHECK_EQ(HEARD(INVALIDATED), 1);
}

TEST(inherited, any_first_call_clears_under_clear_after_fork)
{
    options.flags = ONEFLIGHT_CLEAR_AFTER_FORK;
    count_removals();
    open_cache();
    set("a", "v", 0);
    for (first_call = 0; first_call < 4; first_call++)
        check_exit(fork_to(make_a_first_call));
}
