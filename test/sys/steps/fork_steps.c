/* No step that fork waits for grows with the cache. */
#include "support/steps.h"

#include <unistd.h>

static pid_t forking_thread;
static _Thread_local bool is_forking_thread;
static atomic_int steps_until_fork;
static atomic_bool fork_wanted, fork_begun;
static _Atomic uint64_t steps_when_ready;

static void note_ready(void)
{
    steps_when_ready = steps();
}

/* The first handler to be registered is the last to run before a fork. */
__attribute__((constructor(101))) static void register_first(void)
{
    pthread_atfork(note_ready, NULL, NULL);
}

/* Stops the timer thread in the middle of its work, until fork is waiting or has no need to. */
static void hold_timer_for_fork(void)
{
    if (is_forking_thread || steps_until_fork <= 0 || --steps_until_fork > 0)
        return;
    fork_wanted = true;
    AWAIT(steps_when_ready || (fork_begun && is_asleep(forking_thread)));
}

static void do_nothing(void)
{
}

TEST(fork_steps, fork_waits_for_a_small_part_of_a_large_sweep)
{
    options.manual_maintenance = false;
    options.cleanup_interval = MILLISECOND;
    forking_thread = gettid();
    is_forking_thread = true;
    open_cache();
    set_range(0, 100000, SECOND);
    steps_until_fork = 20000;
    on_step = hold_timer_for_fork;
    jump(SECOND);
    AWAIT(fork_wanted);

    uint64_t before = steps();
    fork_begun = true;
    check_exit(fork_to(do_nothing));
    AWAIT(stats().entries == 0);
    CHECK_RANGE(steps_when_ready - before, 1, (steps() - before) / 10);
}

static uint64_t cost_of_fork_at_rest(size_t count)
{
    open_cache();
    set_range(0, count, 0);
    oneflight_maintain(cache);
    uint64_t before = steps();
    check_exit(fork_to(do_nothing));
    return steps() - before;
}

TEST(fork_steps, fork_does_not_look_at_the_entries)
{
    CHECK_FLAT(cost_of_fork_at_rest, 3000);
}
