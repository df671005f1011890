/* Threads, descriptors, large values, metrics, and a fork as the parent sees it. */
#include "fleet.h"
#include "support/tasks.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

FLEET_SUITE(resources);

static int count_entries(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    cr_assert_not_null(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static int threads(void)
{
    return count_entries("/proc/self/task");
}

Test(resources, a_hundred_tiers_take_a_handful_of_threads_and_leave_nothing_behind)
{
    enum { TIERS = 100 };
    options.nonblocking_loader = true;
    leave(join()); /* a sanitizer starts a thread of its own along with the first */
    int threads_before = threads(), descriptors = count_entries("/proc/self/fd");
    oneflight_redis *tiers[TIERS];
    for (int i = 0; i < TIERS; i++)
        expect_get(tiers[i] = join(), "key", NULL, "v1");
    cr_assert_eq(queries(), 1);
    EVENTUALLY(threads() <= threads_before + 4);

    server_kill(&redis);
    for (int i = 0; i < TIERS; i++)
        EVENTUALLY(complains_of(tiers[i], "cannot connect"));
    EVENTUALLY(threads() <= threads_before + 4);
    server_start(&redis);
    for (int i = 0; i < TIERS; i++)
        leave(tiers[i]);
    EVENTUALLY(threads() <= threads_before);
    cr_assert_eq(count_entries("/proc/self/fd"), descriptors);
}

enum { MEGABYTE = 1 << 20 };

static void load_megabytes(oneflight_load *const *loads, size_t count, void *context)
{
    static const char value[MEGABYTE];
    (void)context;
    for (size_t i = 0; i < count; i++)
        oneflight_load_finish(loads[i], oneflight_load_set(loads[i], value, sizeof value));
}

static struct direction {
    int from, to;
} directions[4];

/* 1 MiB takes at least 0.3 s, and all the while some of it arrives. */
static void *forward_slowly(void *argument)
{
    const struct direction *way = argument;
    char bytes[32 << 10];
    for (ssize_t size; (size = read(way->from, bytes, sizeof bytes)) > 0; usleep(10000))
        if (send(way->to, bytes, size, MSG_NOSIGNAL) != size)
            break;
    shutdown(way->to, SHUT_RDWR);
    return NULL;
}

/* For the two connections of one tier. */
static void *relay(void *listener)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", redis.socket);
    pthread_t forwarders[4];
    for (int i = 0; i < 4; i += 2) {
        int near = accept(*(int *)listener, NULL, NULL), far = socket(AF_UNIX, SOCK_STREAM, 0);
        if (connect(far, (struct sockaddr *)&address, sizeof address) != 0)
            abort();
        directions[i] = (struct direction){near, far};
        directions[i + 1] = (struct direction){far, near};
        for (int j = i; j < i + 2; j++)
            pthread_create(&forwarders[j], NULL, forward_slowly, &directions[j]);
    }
    for (int i = 0; i < 4; i++)
        pthread_join(forwarders[i], NULL);
    return NULL;
}

/* Writing the burst takes longer than the timeout, and so does reading it. */
Test(resources, a_burst_of_large_values_is_not_taken_for_a_slow_server)
{
    enum { COUNT = 6 };
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/relay", redis.folder);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), keys[COUNT];
    cr_assert(!bind(listener, (struct sockaddr *)&address, sizeof address) && !listen(listener, 2));
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, relay, &listener), 0);
    USE_URL("unix://%s", address.sun_path);
    shared.timeout = 1500 * MS;
    options.batch_loader = load_megabytes;
    oneflight_redis *tier = join();

    oneflight_request requests[COUNT];
    oneflight_result results[COUNT];
    for (int i = 0; i < COUNT; i++) {
        keys[i] = i;
        requests[i] = (oneflight_request)ONEFLIGHT_REQUEST_INIT;
        requests[i].key = &keys[i];
        requests[i].key_size = sizeof *keys;
    }
    for (int round = 0; round < 2; round++) {
        oneflight_redis_forget_copies(tier);
        cr_assert_eq(oneflight_get_many(oneflight_redis_cache(tier), requests, COUNT, results), 0);
        for (int i = 0; i < COUNT; i++) {
            cr_assert_eq(results[i].size, MEGABYTE);
            oneflight_release(&results[i]);
        }
    }
    oneflight_redis_stats stats = stats_of(tier);
    cr_assert_eq(stats.disconnects, 0, "%s", stats.last_error);
    cr_assert(stats.leases == COUNT && stats.shared_hits == COUNT);
    leave(tier);
    pthread_join(thread, NULL);
}

Test(resources, the_metrics_have_the_tiers_counters_behind_the_caches)
{
    oneflight_named_redis tiers[] = {{join(), "a"}, {join(), "b\"\\\n"}};
    oneflight_named_cache plain = {NULL, "plain"};
    cr_assert_eq(oneflight_new(NULL, &plain.cache), ONEFLIGHT_OK);
    expect_get(tiers[0].tier, "key", NULL, "v1");
    expect_get(tiers[1].tier, "key", NULL, "v1");

    size_t needed = 0;
    cr_assert_eq(oneflight_redis_format_metrics(tiers, 2, &plain, 1, NULL, &needed),
                 ONEFLIGHT_EINVAL);
    char *text = malloc(needed);
    size_t size = needed - 1;
    cr_assert_eq(oneflight_redis_format_metrics(tiers, 2, &plain, 1, text, &size),
                 ONEFLIGHT_EINVAL);
    cr_assert_eq(size, needed);
    cr_assert_eq(oneflight_redis_format_metrics(tiers, 2, &plain, 1, text, &size), ONEFLIGHT_OK);
    cr_assert(size == needed - 1 && strlen(text) == size);
    const char *lines[] = {"\noneflight_leads_total{cache=\"a\"} 1\n",
                           "\noneflight_leads_total{cache=\"plain\"} 0\n",
                           "\n# TYPE oneflight_redis_connected gauge\n",
                           "\noneflight_redis_connected{cache=\"a\"} 1\n",
                           "\n# TYPE oneflight_redis_leases_total counter\n",
                           "\noneflight_redis_leases_total{cache=\"a\"} 1\n",
                           "\noneflight_redis_shared_hits_total{cache=\"b\\\"\\\\\\n\"} 1\n"};
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++)
        cr_assert_not_null(strstr(text, lines[i]), "%s", lines[i]);

    plain.name = "a";
    cr_assert_eq(oneflight_redis_format_metrics(tiers, 2, &plain, 1, text, &size),
                 ONEFLIGHT_EINVAL);
    cr_assert_eq(size, 0);
    free(text);
    oneflight_free(plain.cache);
}

/* ---- Listeners and fork ---- */

static atomic_int removals, listeners_running;
static void (*_Atomic in_listener)(void);

static void on_remove(const void *key, size_t key_size, const void *data, size_t size,
                      oneflight_removal why, void *context)
{
    (void)key, (void)key_size, (void)data, (void)size, (void)why, (void)context;
    listeners_running++;
    if (in_listener)
        in_listener();
    listeners_running--;
    removals++;
}

static atomic_bool overlapped;

static void dawdle(void)
{
    for (int i = 0; i < 5 && !overlapped; i++, nap())
        if (listeners_running > 1)
            overlapped = true;
}

/* None of them is slow enough to look stuck. */
Test(resources, a_line_of_slow_listeners_gets_another_worker)
{
    enum { ROWS = 200 };
    options.on_remove = on_remove;
    options.manual_maintenance = true;
    put_rows(ROWS, "v1");
    expect_rows(join(), ROWS, "v1");
    in_listener = dawdle;
    for (int i = 0; i < ROWS; i++)
        server_run(&redis, "PUBLISH {t}:0:all k%032d%d", 0, i);
    EVENTUALLY(removals == ROWS);
    cr_assert(overlapped);
}

static int exit_code_of(pid_t child)
{
    int status;
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

/* Returns how many listeners the child found running. */
static int fork_and_exit(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(listeners_running);
    return exit_code_of(child);
}

Test(resources, fork_and_exec_cost_the_parent_no_copy_load_or_lease)
{
    options.on_remove = on_remove;
    oneflight_redis *a = join(), *b = join();
    put("other", "o");
    expect_get(a, "other", NULL, "o");
    oneflight_latch *latch = hold();
    struct get *holder = begin_holding(a, NULL, latch), *waiter = begin_waiting(b, NULL);
    pid_t child = fork();
    if (child == 0) {
        if (removals == 0)
            execlp("true", "true", (char *)NULL);
        _exit(1);
    }
    cr_assert_eq(exit_code_of(child), 0);
    oneflight_latch_open(latch);
    EXPECT_ANSWER(holder, "v1");
    EXPECT_ANSWER(waiter, "v1");
    cr_assert(holds(a, "other") && holds(a, "key") && removals == 0 && queries() == 2);
    cr_assert_eq(stats_of(a).disconnects + stats_of(a).lost_leases, 0);
    cr_assert_eq(oneflight_redis_clear(b), ONEFLIGHT_OK);
    EVENTUALLY(!holds(a, "other"));
}

Test(resources, every_descriptor_is_closed_on_exec)
{
    enum { MOST = 256 };
    bool before[MOST];
    for (int fd = 0; fd < MOST; fd++)
        before[fd] = fcntl(fd, F_GETFD) >= 0;
    join();
    int made = 0;
    for (int fd = 0; fd < MOST; fd++) {
        int flags = fcntl(fd, F_GETFD);
        made += !before[fd] && flags >= 0;
        cr_assert(before[fd] || flags < 0 || flags & FD_CLOEXEC);
    }
    cr_assert_geq(made, 2);
}

static void run_listener_on_a_worker(void (*body)(void))
{
    options.on_remove = on_remove;
    options.manual_maintenance = true; /* or the timer thread could run it */
    expect_get(join(), "key", NULL, "v1");
    in_listener = body;
    server_run(&redis, "PUBLISH {t}:0:all ?");
}

static atomic_bool let_go;

static void wait_to_be_let_go(void)
{
    /* The test's thread next sleeps in a fork that waits, or after one that has gone ahead. */
    while (!let_go || !test_thread_is_asleep())
        nap();
}

static void let_it_go(void)
{
    let_go = true;
}

Test(resources, fork_waits_for_a_listener_on_the_tiers_thread)
{
    run_listener_on_a_worker(wait_to_be_let_go);
    EVENTUALLY(listeners_running == 1);
    pthread_atfork(let_it_go, NULL, NULL); /* the latest runs first */
    cr_assert_eq(fork_and_exit(), 0);
}

Test(resources, but_not_for_ever)
{
    run_listener_on_a_worker(wait_to_be_let_go);
    EVENTUALLY(listeners_running == 1);
    int found = fork_and_exit();
    let_it_go();
    cr_assert_eq(found, 1);
    expect_get(join(), "key", NULL, "v1");
}

static atomic_int found_by_listener;

static void fork_here(void)
{
    found_by_listener = fork_and_exit();
}

Test(resources, a_listener_may_fork)
{
    run_listener_on_a_worker(fork_here);
    EVENTUALLY(removals == 1);
    cr_assert_eq(found_by_listener, 1);
}
