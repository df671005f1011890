/*
 * What fork waits for, with two tiers. The test takes over the timed waits of the forking thread,
 * so no real deadline decides the outcome.
 */
#include "fleet.h"
#include "tier.h"

#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

FLEET_SUITE(fork_waits);

enum { TIERS = 2 };

static struct member {
    oneflight_redis *_Atomic tier;
    sem_t let_go; /* for its listener */
    struct ofr_task task;
    atomic_bool pump_parked;
} members[TIERS];

#define EACH_MEMBER(member)                                                                        \
    for (struct member *member = members; member < members + TIERS; member++)

static atomic_int listeners_held, tasks_run;

/* ---- Taking over the waits ---- */

typedef int untimed_wait(pthread_cond_t *cond, pthread_mutex_t *mutex);
typedef int timed_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *until);
untimed_wait __real_pthread_cond_wait, __wrap_pthread_cond_wait;
timed_wait __real_pthread_cond_timedwait, __wrap_pthread_cond_timedwait;

/* Stands in for a wait of the fork, with the member's mutex held. False has it time out. */
typedef bool stand_in(struct member *awaited);

static _Thread_local stand_in *instead_of_waiting;
static int waits;
static int64_t deadlines[TIERS];

int __wrap_pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                                  const struct timespec *until)
{
    if (!instead_of_waiting)
        return __real_pthread_cond_timedwait(cond, mutex, until);
    deadlines[waits++ % TIERS] = until->tv_sec * ONEFLIGHT_SECOND + until->tv_nsec;
    struct member *awaited = members;
    while (mutex != &awaited->tier->mutex)
        awaited++;
    return instead_of_waiting(awaited) ? __real_pthread_cond_wait(cond, mutex) : ETIMEDOUT;
}

int __wrap_pthread_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex)
{
    EACH_MEMBER(member)
    {
        if (member->tier && cond == &member->tier->changed)
            member->pump_parked = true;
    }
    return __real_pthread_cond_wait(cond, mutex);
}

/* Returns how many listeners and tasks the child found held or run. */
static int fork_with(stand_in *wait)
{
    instead_of_waiting = wait;
    pid_t child = fork();
    if (child == 0)
        _exit(listeners_held + tasks_run);
    instead_of_waiting = NULL;
    int status;
    return waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static void expect_one_second_for_all(int64_t before_fork)
{
    cr_assert_eq(waits, TIERS);
    cr_assert_eq(deadlines[0], deadlines[1]);
    cr_assert_geq(deadlines[0], before_fork + ONEFLIGHT_SECOND);
    cr_assert_leq(deadlines[0], real_now() + ONEFLIGHT_SECOND);
}

static void store(struct member *member)
{
    cr_assert_eq(oneflight_set(oneflight_redis_cache(member->tier), "key", 3, "v", 1, 0),
                 ONEFLIGHT_OK);
}

/* ---- Couriers ---- */

static void join_with(struct member *member, oneflight_listener *listener)
{
    cr_assert_eq(sem_init(&member->let_go, 0, 0), 0);
    options.manual_maintenance = true; /* or the timer thread could run the listener */
    options.on_remove = listener;
    options.listener_context = member;
    member->tier = join();
    store(member);
}

static void hold_listener(const void *key, size_t key_size, const void *data, size_t size,
                          oneflight_removal why, void *context)
{
    (void)key, (void)key_size, (void)data, (void)size, (void)why;
    struct member *member = context;
    listeners_held++;
    sem_wait(&member->let_go);
    listeners_held--;
}

static void hold_the_couriers(void)
{
    EACH_MEMBER(member)
    join_with(member, hold_listener);
    server_run(&redis, "PUBLISH {t}:0:all ?");
    EVENTUALLY(listeners_held == TIERS);
}

static void let_the_couriers_go(void)
{
    EACH_MEMBER(member)
    sem_post(&member->let_go);
}

static void count_task(struct ofr_task *task)
{
    (void)task;
    tasks_run++;
}

static bool post_a_task_and_let_go(struct member *awaited)
{
    if (!awaited->task.run) {
        awaited->task.run = count_task;
        ofr_couriers_post_locked(&awaited->tier->couriers, &awaited->task);
        sem_post(&awaited->let_go);
    }
    return true;
}

Test(fork_waits, for_running_tasks_and_puts_off_the_next)
{
    hold_the_couriers();
    int found = fork_with(post_a_task_and_let_go);
    let_the_couriers_go();
    cr_assert_eq(found, 0);
    EVENTUALLY(tasks_run == TIERS);
}

static int unpaused;

/* Only the forking thread writes the flags that the stand-ins read. */
static bool count_unpaused(struct member *awaited)
{
    (void)awaited;
    EACH_MEMBER(member)
    unpaused += !member->tier->couriers.paused;
    return false;
}

/* A tier that is paused only after another has used up the time would be forked in mid-task. */
Test(fork_waits, for_stuck_couriers_with_every_tier_paused)
{
    hold_the_couriers();
    int64_t before = real_now();
    int found = fork_with(count_unpaused);
    let_the_couriers_go();
    cr_assert_eq(found, TIERS);
    cr_assert_eq(unpaused, 0);
    expect_one_second_for_all(before);
}

static bool time_out(struct member *awaited)
{
    (void)awaited;
    return false;
}

static atomic_bool listener_forked;

static void fork_in_listener(const void *key, size_t key_size, const void *data, size_t size,
                             oneflight_removal why, void *context)
{
    (void)key, (void)key_size, (void)data, (void)size, (void)why, (void)context;
    listener_forked = fork_with(time_out) == 0;
}

Test(fork_waits, not_for_the_courier_that_forks)
{
    join_with(&members[0], fork_in_listener);
    server_run(&redis, "PUBLISH {t}:0:all ?");
    EVENTUALLY(listener_forked);
    cr_assert_eq(waits, 0);
}

/* ---- Dials ---- */

static void expect_all_to_connect(void)
{
    EACH_MEMBER(member)
    EVENTUALLY(stats_of(member->tier).connected);
}

static int free_to_dial;

static bool store_meanwhile(struct member *awaited)
{
    store(awaited);
    EACH_MEMBER(member)
    free_to_dial += !member->tier->forking;
    return count_unpaused(awaited);
}

/* A child would keep what was stored after the clear, and miss its invalidation. */
Test(fork_waits, for_dials_before_it_clears_or_pauses_the_couriers)
{
    shared.timeout = ONEFLIGHT_HOUR;
    EACH_MEMBER(member)
    member->tier = join();
    server_run(&redis, "CLIENT PAUSE 3600000 WRITE");
    server_run(&redis, "CLIENT KILL TYPE pubsub");
    EVENTUALLY(server_says(&redis, "INFO clients", "blocked_clients:2"));
    EACH_MEMBER(member)
    {
        pthread_mutex_lock(&member->tier->mutex);
        ofr_couriers_drain_locked(&member->tier->couriers);
        pthread_mutex_unlock(&member->tier->mutex);
    }

    int64_t before = real_now();
    cr_assert_eq(fork_with(store_meanwhile), 0);
    expect_one_second_for_all(before);
    cr_assert_eq(free_to_dial, 0);
    cr_assert_eq(unpaused, waits * TIERS);
    EACH_MEMBER(member)
    cr_assert_not(holds(member->tier, "key"));
    server_run(&redis, "CLIENT UNPAUSE");
    expect_all_to_connect();
}

static int went_ahead;

static bool cut_the_connections(struct member *awaited)
{
    pthread_mutex_unlock(&awaited->tier->mutex);
    server_run(&redis, "CLIENT KILL TYPE pubsub");
    oneflight_redis_stats stats;
    EVENTUALLY((stats = stats_of(awaited->tier)).disconnects > 0 &&
               (awaited->pump_parked || stats.connected));
    went_ahead += stats.connected;
    pthread_mutex_lock(&awaited->tier->mutex);
    return false;
}

Test(fork_waits, with_the_next_dial_put_off)
{
    hold_the_couriers();
    int found = fork_with(cut_the_connections);
    let_the_couriers_go();
    cr_assert_eq(found, TIERS);
    cr_assert_eq(went_ahead, 0);
    expect_all_to_connect();
}
