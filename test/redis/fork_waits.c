/*
 * A fork while two tiers each have a courier inside the removal listener. The test takes over the
 * timed waits of the forking thread, so no real deadline decides the outcome.
 */
#include "fleet.h"
#include "tier.h"

#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

FLEET_SUITE(fork_waits);

enum { TIERS = 2 };

static struct {
    oneflight_redis *tier;
    sem_t let_go;
} members[TIERS];

static atomic_int held;

static void hold_listener(const void *key, size_t key_size, const void *data, size_t size,
                          oneflight_removal why, void *let_go)
{
    (void)key, (void)key_size, (void)data, (void)size, (void)why;
    held++;
    sem_wait(let_go);
    held--;
}

static void hold_a_courier_of_each_tier(void)
{
    options.manual_maintenance = true; /* or the timer thread could run a listener */
    options.on_remove = hold_listener;
    for (int i = 0; i < TIERS; i++) {
        cr_assert_eq(sem_init(&members[i].let_go, 0, 0), 0);
        options.listener_context = &members[i].let_go;
        members[i].tier = join();
        cr_assert_eq(oneflight_set(oneflight_redis_cache(members[i].tier), "key", 3, "v", 1, 0),
                     ONEFLIGHT_OK);
    }
    server_run(&redis, "PUBLISH {t}:0:all ?");
    EVENTUALLY(held == TIERS);
}

typedef int timed_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *until);
timed_wait __real_pthread_cond_timedwait, __wrap_pthread_cond_timedwait;
static _Thread_local timed_wait *wait_instead;

int __wrap_pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                                  const struct timespec *until)
{
    return (wait_instead ? wait_instead : __real_pthread_cond_timedwait)(cond, mutex, until);
}

/* Returns how many listeners the child found in progress. */
static int fork_with(timed_wait *wait)
{
    wait_instead = wait;
    pid_t child = fork();
    if (child == 0)
        _exit(held);
    wait_instead = NULL;
    for (int i = 0; i < TIERS; i++)
        sem_post(&members[i].let_go);

    int status;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static int let_go_and_wait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                           const struct timespec *until)
{
    (void)until;
    for (int i = 0; i < TIERS; i++)
        if (mutex == &members[i].tier->mutex)
            sem_post(&members[i].let_go);
    return pthread_cond_wait(cond, mutex);
}

Test(fork_waits, for_the_listeners_of_every_tier)
{
    hold_a_courier_of_each_tier();
    cr_assert_eq(fork_with(let_go_and_wait), 0);
    for (int i = 0; i < TIERS; i++)
        EXPECT_ANSWER(begin(members[i].tier, "key"), "v1");
}

static int waits, unpaused, other_deadlines;

static int time_out(pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *until)
{
    (void)cond, (void)mutex;
    static struct timespec first;
    if (waits++ == 0)
        first = *until;
    other_deadlines += until->tv_sec != first.tv_sec || until->tv_nsec != first.tv_nsec;
    for (int i = 0; i < TIERS; i++)
        unpaused += !members[i].tier->couriers.paused; /* only this thread writes it */
    return ETIMEDOUT;
}

/* A tier that is paused only after another has used up the time would be forked in mid-task. */
Test(fork_waits, until_one_deadline_with_every_tier_paused)
{
    hold_a_courier_of_each_tier();
    cr_assert_eq(fork_with(time_out), TIERS);
    cr_assert_eq(waits, TIERS);
    cr_assert_eq(unpaused, 0);
    cr_assert_eq(other_deadlines, 0);
}
