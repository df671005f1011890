/* A loader thread runs its hooks, and has the promised stack, name, priority and signal mask. */
#include "support/rig.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* ---- Hooks ---- */

static atomic_int starts, stops, connected_loads;
static _Thread_local enum { NEW, CONNECTED, DISCONNECTED } connection;

static void connect_thread(void *context)
{
    CHECK(context == &starts && connection == NEW);
    connection = CONNECTED;
    starts++;
}

static void disconnect_thread(void *context)
{
    CHECK(context == &starts && connection == (options.on_thread_start ? CONNECTED : NEW));
    connection = DISCONNECTED;
    stops++;
}

static oneflight_status load_by_connection(oneflight_load *load, void *context)
{
    CHECK(connection != DISCONNECTED);
    connected_loads += connection == CONNECTED;
    if (strcmp(oneflight_load_key(load, NULL), "exit") == 0)
        pthread_exit(NULL);
    return run_script(load, context);
}

static void use_hooks(void)
{
    options.loader = load_by_connection;
    options.on_thread_start = connect_thread;
    options.on_thread_stop = disconnect_thread;
    options.thread_context = &starts;
}

TEST(thread_hooks, run_once_on_each_thread_around_all_its_loads_and_before_free_returns)
{
    struct call calls[12];
    use_hooks();
    options.max_loader_threads = 4;
    origin.held = true;
    open_cache();
    CHECK_EQ(starts, 0);
    for (size_t i = 0; i < COUNT(calls); i++)
        start(&calls[i], ASYNC, REQUEST(numbered(i)));
    AWAIT(origin.calls == 4);
    latch_open(&origin.latch);
    for (size_t i = 0; i < COUNT(calls); i++)
        source_of(outcome(&calls[i]));
    CHECK(starts == 4 && stops == 0 && connected_loads == COUNT(calls));
    free_cache();
    CHECK(starts == 4 && stops == 4);
}

TEST(thread_hooks, do_not_run_on_a_callers_thread_or_the_timers_or_for_another_cache)
{
    oneflight_cache *other;
    oneflight_result result;
    const oneflight_request timed = REQUEST("a", .timeout = HOUR);
    oneflight_options without_hooks = options;
    without_hooks.loader = load_by_connection;
    use_real_time();
    use_hooks();
    count_removals();
    open_cache();
    CHECK_OK(oneflight_new(&without_hooks, &other));
    source_of(get_with(REQUEST("plain", .ttl = MILLISECOND)));
    AWAIT(HEARD(EXPIRED) == 1);
    CHECK_EQ(starts, 0);
    source_of(get_with(timed));
    oneflight_get_with(other, &timed, &result);
    source_of(result);
    oneflight_free(other);
    CHECK(starts == 1 && stops == 0 && connected_loads == 1);
}

TEST(thread_hooks, either_may_be_used_alone)
{
    use_hooks();
    options.on_thread_start = NULL;
    open_cache();
    source_of(get_by(TIMED, REQUEST("a")));
    free_cache();
    use_hooks();
    options.on_thread_stop = NULL;
    open_cache();
    source_of(get_by(TIMED, REQUEST("a")));
    free_cache();
    CHECK(starts == 1 && stops == 1);
}

TEST(thread_hooks, a_thread_that_its_loader_exits_is_stopped_too)
{
    use_hooks();
    options.max_loader_threads = 1;
    open_cache();
    CHECK_STATUS(get_by(TIMED, REQUEST("exit")), ONEFLIGHT_ELOAD, LED);
    source_of(get_by(TIMED, REQUEST("a")));
    free_cache();
    CHECK(starts == 2 && stops == 2);
}

static struct latch reachable;

static void connect_slowly(void *context)
{
    connect_thread(context);
    latch_wait(&reachable);
}

TEST(thread_hooks, a_slow_start_holds_no_lock_and_its_caller_can_time_out)
{
    struct call call;
    use_hooks();
    options.on_thread_start = connect_slowly;
    open_cache();
    start(&call, PLAIN, REQUEST("a", .timeout = SECOND));
    AWAIT(starts == 1);
    source_of(get("b"));
    advance(SECOND);
    CHECK_STATUS(outcome(&call), ONEFLIGHT_ETIMEDOUT, LED);
    latch_open(&reachable);
    settle();
    CHECK(is_cached("a"));
}

static void load_and_free(void)
{
    source_of(get_by(TIMED, REQUEST("in the child")));
    free_cache();
    CHECK(starts == 2 && stops == 1);
}

TEST(fork, a_child_starts_and_stops_only_threads_of_its_own)
{
    use_hooks();
    open_cache();
    source_of(get_by(TIMED, REQUEST("a")));
    settle();
    check_exit(fork_to(load_and_free));
    free_cache();
    CHECK(starts == 1 && stops == 1);
}

/* ---- Attributes ---- */

struct traits {
    size_t stack_size;
    char name[16];
    int nice, policy;
    cpu_set_t processors;
    sigset_t blocked;
};

static void read_traits(struct traits *traits)
{
    pthread_attr_t attributes;
    CHECK_EQ(pthread_getattr_np(pthread_self(), &attributes), 0);
    pthread_attr_getstacksize(&attributes, &traits->stack_size);
    pthread_attr_destroy(&attributes);
    CHECK_EQ(prctl(PR_GET_NAME, traits->name), 0);
    traits->nice = getpriority(PRIO_PROCESS, 0);
    traits->policy = (int)syscall(SYS_sched_getscheduler, 0);
    CHECK_EQ(sched_getaffinity(0, sizeof traits->processors, &traits->processors), 0);
    CHECK_EQ(pthread_sigmask(SIG_SETMASK, NULL, &traits->blocked), 0);
}

static oneflight_status load_traits(oneflight_load *load, void *context)
{
    (void)context;
    struct traits traits = {0};
    read_traits(&traits);
    return oneflight_load_set(load, &traits, sizeof traits);
}

static struct traits traits_of_a_loader_thread(void)
{
    oneflight_result result = get_by(TIMED, REQUEST("traits", .loader = load_traits));
    CHECK_OK(result.status);
    struct traits traits = *(const struct traits *)result.data;
    oneflight_release(&result);
    return traits;
}

TEST(loader_threads, have_the_stack_that_was_asked_for_and_a_name)
{
    const size_t sizes[] = {MIB + 1, 40 * MIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        options.thread_stack_size = sizes[i];
        open_cache();
        struct traits traits = traits_of_a_loader_thread();
        CHECK_RANGE(traits.stack_size, sizes[i] - 8 * KIB, sizes[i] + 2 * MIB);
        CHECK_TEXT(traits.name, "oneflight-load");
    }
}

TEST(loader_threads, a_stack_that_cannot_be_had_is_an_error_and_no_hang)
{
    CHECK_OPTION_REFUSED(thread_stack_size, 1);
    options.thread_stack_size = SIZE_MAX - SIZE_MAX / 16;
    open_cache();
    CHECK_EQ(get_by(TIMED, REQUEST("a")).status, ONEFLIGHT_ENOMEM);
    CHECK_VALUE(get("a"), LED, "v1");
}

static struct traits process;

/* Without the privilege to lower its nice value again, a thread keeps the one that it inherits. */
static void *raise_and_restore_nice(void *possible)
{
    CHECK_EQ(setpriority(PRIO_PROCESS, 0, 19), 0);
    *(bool *)possible = setpriority(PRIO_PROCESS, 0, process.nice) == 0;
    return NULL;
}

static int odd_nice(void)
{
    bool reversible;
    join(spawn(raise_and_restore_nice, &reversible));
    return reversible ? 19 : process.nice;
}

/* A caller that is as unlike the rest of the process as it can make itself. */
static void *call_from_an_odd_thread(void *traits)
{
    struct traits own;
    sigset_t all;
    int nice = odd_nice();
    read_traits(&own);
    for (size_t cpu = 0; CPU_COUNT(&own.processors) > 1; cpu++)
        CPU_CLR(cpu, &own.processors);
    CHECK_EQ(sched_setaffinity(0, sizeof own.processors, &own.processors), 0);
    CHECK_EQ(setpriority(PRIO_PROCESS, 0, nice), 0);
    CHECK_EQ(pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0}), 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    *(struct traits *)traits = traits_of_a_loader_thread();

    read_traits(&own);
    CHECK(own.nice == nice && own.policy == SCHED_BATCH && CPU_COUNT(&own.processors) == 1);
    CHECK(sigismember(&own.blocked, SIGSEGV));
    return NULL;
}

static void check_like_the_process(const struct traits *traits)
{
    CHECK_EQ(traits->nice, process.nice);
    CHECK_EQ(traits->policy, process.policy);
    CHECK(CPU_EQUAL(&traits->processors, &process.processors));
    CHECK(sigismember(&traits->blocked, SIGTERM) && !sigismember(&traits->blocked, SIGSEGV));
}

static atomic_bool timer_checked;

static void check_timer_thread(const void *key, size_t key_size, const void *data, size_t size,
                               oneflight_removal why, void *context)
{
    (void)key, (void)key_size, (void)data, (void)size, (void)why, (void)context;
    struct traits traits;
    read_traits(&traits);
    CHECK_TEXT(traits.name, "oneflight-timer");
    check_like_the_process(&traits);
    timer_checked = true;
}

TEST(loader_threads, and_the_timer_inherit_nothing_from_the_caller_who_happens_to_start_them)
{
    struct traits loader;
    read_traits(&process);
    options.manual_maintenance = false;
    options.cleanup_interval = MILLISECOND;
    options.on_remove = check_timer_thread;
    open_cache();
    join(spawn(call_from_an_odd_thread, &loader));
    check_like_the_process(&loader);
    settle();
    AWAIT((jump(HOUR), timer_checked));
}
