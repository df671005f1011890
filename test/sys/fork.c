/* A cache that was made before fork works in both parent and child. */
#include "support/rig.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* These calls need a loader thread, the timer thread, reclamation and free all to work. */
static void use_everything(void)
{
    struct script stuck = {.held = true};
    struct object object = {0};
    struct call call;
    CHECK_VALUE(get("inherited"), HIT, "kept");
    CHECK_STATUS(get("plain"), ONEFLIGHT_OK, LED);
    CHECK_STATUS(get_with(REQUEST("pooled", .timeout = ONEFLIGHT_MINUTE)), ONEFLIGHT_OK, LED);
    start(&call, ASYNC, REQUEST("slow", BY(&stuck), .timeout = ONEFLIGHT_MILLISECOND));
    CHECK_STATUS(outcome(&call), ONEFLIGHT_ETIMEDOUT, LED);
    CHECK_STATUS(get_with(REQUEST("slow", .timeout = ONEFLIGHT_MILLISECOND)), ONEFLIGHT_ETIMEDOUT,
                 JOINED);
    latch_open(&stuck.latch);
    CHECK_OK(oneflight_set_object(cache, "brief", 5, &object, 0, destroy_object, 1));
    AWAIT(object.destroyed);
    free_cache();
}

/* Leaves an idle loader thread and a busy timer thread, neither of which a child will have. */
static void open_warm_cache(void)
{
    use_real_time();
    options.cleanup_interval = ONEFLIGHT_MILLISECOND;
    options.max_loader_threads = 1;
    open_cache();
    set("inherited", "kept", 0);
    CHECK_STATUS(get_with(REQUEST("warm", .timeout = ONEFLIGHT_MINUTE)), ONEFLIGHT_OK, LED);
    settle();
}

TEST(fork, preforked_workers_and_their_parent_all_go_on)
{
    pid_t workers[3];
    open_warm_cache();
    for (size_t i = 0; i < COUNT(workers); i++)
        workers[i] = fork_to(use_everything);
    for (size_t i = 0; i < COUNT(workers); i++)
        check_exit(workers[i]);
    use_everything();
}

static void become_a_daemon(void)
{
    CHECK(setsid() > 0);
    fork_to(use_everything);
}

TEST(fork, a_server_may_daemonize_after_making_its_cache)
{
    CHECK_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0); /* the orphaned daemon reports here */
    open_warm_cache();
    check_exit(fork_to(become_a_daemon));
    check_exit(-1);
}

TEST(fork, a_child_may_just_free_the_cache)
{
    open_warm_cache();
    check_exit(fork_to(free_cache));
    CHECK_CACHED("inherited", "kept");
}

static oneflight_result held;

static void release_and_free(void)
{
    oneflight_maintain(cache);
    CHECK_VALUE(held, HIT, "kept");
    free_cache();
}

TEST(fork, a_held_result_is_valid_on_both_sides_and_a_freed_cache_is_forgotten)
{
    open_warm_cache();
    open_warm_cache();
    held = get("inherited");
    invalidate("inherited");
    check_exit(fork_to(release_and_free));
    release_and_free();
}

enum { SWEPT = 2000 };
static atomic_int removals;
static atomic_bool forking, has_forked;

/* The first call holds the sweep until fork has happened, or is waiting for the sweep. */
static void hold_the_sweep(const void *key, size_t key_size, const void *data, size_t size,
                           oneflight_removal why, void *context)
{
    (void)key, (void)key_size, (void)data, (void)size, (void)why, (void)context;
    if (removals++ == 0)
        AWAIT(has_forked || (forking && test_thread_is_asleep()));
}

static void finish_the_sweep(void)
{
    AWAIT((oneflight_maintain(cache), stats().expirations == SWEPT));
    use_everything();
}

TEST(fork, in_the_middle_of_a_sweep)
{
    options.on_remove = hold_the_sweep;
    for (int round = 0; round < 5; round++) {
        open_warm_cache();
        removals = 0;
        forking = has_forked = false;
        for (size_t i = 0; i < SWEPT; i++)
            set_with(REQUEST(numbered(i), TAGS("swept")), "v");
        expire_tag("swept");
        AWAIT(removals > 0);
        forking = true;
        pid_t child = fork_to(finish_the_sweep);
        has_forked = true;
        check_exit(child);
        finish_the_sweep();
    }
}

static atomic_bool stopped, has_forked;
static pthread_t forking_thread;

static void stop_until_forked(void)
{
    if (!pthread_equal(pthread_self(), forking_thread) && !atomic_exchange(&stopped, true)) {
        AWAIT(has_forked);
        invalidate("other");
    }
}

static _Thread_local bool destroyed_here;

static void stop_in_destructor(void *object)
{
    destroyed_here = true;
    destroy_object(object);
    stop_until_forked();
}

static void stop_in_listener(const void *key, size_t key_size, const void *data, size_t size,
                             oneflight_removal why, void *context)
{
    (void)key, (void)key_size, (void)data, (void)size, (void)why, (void)context;
    stop_until_forked();
}

static struct object expiring;

static void use_everything_and_destroy_once(void)
{
    use_everything();
    CHECK_EQ(expiring.destroyed, 1);
}

static void fork_while_the_timer_thread_is_stopped(void)
{
    forking_thread = pthread_self();
    open_warm_cache();
    /* If the entry is swept before the set has returned, it is the set that destroys it. */
    do {
        destroyed_here = false;
        expiring.destroyed = 0;
        CHECK_OK(oneflight_set_object(cache, "a", 1, &expiring, 0, stop_in_destructor, 1));
    } while (destroyed_here);
    AWAIT(stopped);
    check_exit(fork_to(use_everything_and_destroy_once));
    has_forked = true;
    use_everything_and_destroy_once();
}

TEST(fork, while_the_timer_thread_is_in_a_destructor_that_uses_the_cache)
{
    fork_while_the_timer_thread_is_stopped();
}

TEST(fork, while_the_timer_thread_is_in_a_listener_that_uses_the_cache)
{
    options.on_remove = stop_in_listener;
    fork_while_the_timer_thread_is_stopped();
}

static void stop_in_callback(oneflight_result *result, void *context)
{
    (void)context;
    oneflight_release(result);
    stop_until_forked();
}

/* The load was in the hands of a thread that the child does not have, and is lost with it. */
static void use_everything_but_one_load(void)
{
    heap.may_lose = 1024;
    use_everything();
}

static void fork_once_the_loader_thread_has_stopped(void)
{
    AWAIT(stopped);
    CHECK_EQ(stats().unfinished, 0);
    check_exit(fork_to(use_everything_but_one_load));
    has_forked = true;
    use_everything();
}

/* A server that warms its cache hears of the last load from a callback that has yet to return. */
TEST(fork, while_a_loader_thread_is_in_the_callback_of_a_finished_load)
{
    struct script script = {.held = true};
    const oneflight_request request = REQUEST("a", BY(&script));
    oneflight_result result;
    forking_thread = pthread_self();
    open_warm_cache();
    oneflight_get_async(cache, &request, &result, stop_in_callback, NULL);
    latch_open(&script.latch);
    fork_once_the_loader_thread_has_stopped();
}

static bool retain_nothing(void *input)
{
    return input != NULL;
}

static void stop_in_release(void *input)
{
    (void)input;
    stop_until_forked();
}

TEST(fork, while_a_loader_thread_releases_the_input_of_a_finished_load)
{
    struct script script = {.held = true};
    oneflight_request request =
        REQUEST("a", BY(&script), .input = "in", .input_size = 2, .input_retain = retain_nothing,
                .input_release = stop_in_release);
    request.timeout = 0;
    forking_thread = pthread_self();
    open_warm_cache();
    CHECK_STATUS(get_with(request), ONEFLIGHT_ETIMEDOUT, LED);
    latch_open(&script.latch);
    fork_once_the_loader_thread_has_stopped();
}

static pid_t forked;

static void fork_in_callback(oneflight_result *result, void *context)
{
    (void)context;
    CHECK_VALUE(*result, LED, "v1");
    forked = fork();
}

TEST(fork, from_the_callback_of_a_finished_load)
{
    oneflight_queue *queue = oneflight_queue_new();
    const oneflight_request request = REQUEST("a", .queue = queue);
    oneflight_result result;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    CHECK_EQ(oneflight_get_async(cache, &request, &result, fork_in_callback, NULL),
             ONEFLIGHT_PENDING);
    finish_load(&origin, 0);
    CHECK_EQ(oneflight_queue_run(queue), 1);
    oneflight_queue_free(queue);
    if (forked == 0) {
        alarm(60);
        free_cache();
        _exit(0);
    }
    check_exit(forked);
}

static void fork_and_wait(oneflight_result *result, void *context)
{
    CHECK(!pthread_equal(pthread_self(), *(pthread_t *)context));
    oneflight_release(result);
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    check_exit(child);
    has_forked = true;
}

TEST(fork, on_a_loader_thread_does_not_wait_for_itself)
{
    struct script script = {.held = true};
    const oneflight_request request = REQUEST("a", BY(&script));
    oneflight_result result;
    pthread_t test_thread = pthread_self();
    open_warm_cache();
    oneflight_get_async(cache, &request, &result, fork_and_wait, &test_thread);
    latch_open(&script.latch);
    AWAIT(has_forked);
    use_everything();
}
