/* Switches between the threads of a run, and keeps their virtual time. */
#include "scheduler.h"

#include "fail.h"
#include "fiber.h"

#include <stdio.h>

enum { MAX_STEPS = 200000 };

struct thread {
    void *(*run)(void *);
    void *argument;
    void (*destructor)(void *);
    void *destructor_argument;
    const struct wait *wait; /* NULL while it can simply go on */
    int64_t reading;
    uint64_t last_point;
    int locks_held, wakes;
    bool woken, routine;
    bool just_chosen; /* it has done nothing that others can see since its last point */
};

static struct fiber fibers[MAX_THREADS], outside;
static struct thread threads[MAX_THREADS];
static uint64_t points;

static struct run {
    chooser *choose;
    int running;
    uint32_t alive, joinable;
    uint32_t resting; /* the thread that waits for the others to come to rest */
    bool focused;
    unsigned steps;
    int64_t now;
} run;

static uint32_t bit(int number)
{
    return UINT32_C(1) << number;
}

static void survey(struct point *point)
{
    for (uint32_t rest = run.alive & ~run.resting; rest; rest &= rest - 1) {
        int number = __builtin_ctz(rest);
        const struct wait *wait = threads[number].wait;
        if (wait && ((wait->lock && *wait->lock) || (wait->until && !wait->until(wait->argument))))
            continue;
        if (wait && wait->condition && !threads[number].woken && run.now < wait->deadline)
            point->dozing |= bit(number);
        else
            point->ready |= bit(number);
    }
    if (!point->ready)
        point->ready = run.resting;
}

static _Noreturn void deadlock(void)
{
    for (int number = 0; number < MAX_THREADS; number++)
        if (run.alive & bit(number))
            printf("  thread %d waits for %s\n", number, threads[number].wait->what);
    fail("deadlock or lost wake-up");
}

static void choose_next(bool minor)
{
    require(++run.steps < MAX_STEPS, "livelock: no end after %d steps", MAX_STEPS);
    int self = run.running;
    threads[self].last_point = ++points;
    if ((run.alive & ~run.resting) == bit(self) && !threads[self].wait) {
        threads[self].just_chosen = false;
        return;
    }
    struct point point = {.running = self};
    survey(&point);
    if (!point.ready)
        deadlock();
    point.preemptive = point.ready & bit(self);
    point.usual = point.preemptive ? self : __builtin_ctz(point.ready);
    point.minor = !run.focused || (point.preemptive &&
                                   (minor || threads[self].just_chosen || threads[self].routine));
    threads[self].just_chosen = false;

    int next = (point.ready | point.dozing) == bit(point.usual) ? point.usual : run.choose(&point);
    threads[next].woken |= (point.dozing & bit(next)) != 0;
    run.running = next;
    if (next != self)
        fiber_switch(&fibers[self], &fibers[next]);
}

/* A fiber serves one thread after another. */
static void serve(void)
{
    fiber_started();
    for (;;) {
        int self = run.running;
        struct thread *thread = &threads[self];
        thread->run(thread->argument);
        if (thread->destructor)
            thread->destructor(thread->destructor_argument);
        require(!thread->locks_held, "a thread ended with a lock held");
        run.alive &= ~bit(self);
        if (self == 0)
            fiber_switch(&fibers[0], &outside);
        else
            choose_next(false);
    }
}

int thread_start(void *(*function)(void *), void *argument, bool detached)
{
    uint32_t unused = ~(run.alive | run.joinable);
    require(unused, "more than %d threads", MAX_THREADS);
    int number = __builtin_ctz(unused);
    if (!fibers[number].stack)
        fiber_init(&fibers[number], serve);
    image_new_locals(&fibers[number].locals);
    threads[number] = (struct thread){.run = function,
                                      .argument = argument,
                                      .reading = run.now,
                                      .last_point = ++points,
                                      .just_chosen = true};
    run.alive |= bit(number);
    run.joinable |= detached ? 0 : bit(number);
    return number;
}

void scheduler_run(void *(*first)(void *), chooser *choose)
{
    run = (struct run){.choose = choose};
    thread_start(first, NULL, true);
    fiber_switch(&outside, &fibers[0]);
    require(!run.alive, "a thread outlived the scenario");
    run.choose = NULL;
    image_restore();
}

static bool has_ended(const void *number)
{
    return !(run.alive & bit(*(const int *)number));
}

void thread_join(int number)
{
    require(run.joinable & bit(number), "a thread is joined twice");
    schedule_wait((struct wait){.what = "a thread's end", .until = has_ended, .argument = &number});
    run.joinable &= ~bit(number);
}

int thread_self(void)
{
    return run.running;
}

uint64_t thread_last_point(void)
{
    return threads[run.running].last_point;
}

int thread_wakes(void)
{
    return threads[run.running].wakes;
}

int threads_unjoined(void)
{
    return __builtin_popcount(run.joinable);
}

void thread_at_exit(void (*destructor)(void *), void *argument)
{
    threads[run.running].destructor = destructor;
    threads[run.running].destructor_argument = argument;
}

int *thread_locks_held(void)
{
    return &threads[run.running].locks_held;
}

void scheduler_focus(bool on)
{
    run.focused = on;
}

void thread_set_routine(bool on)
{
    threads[run.running].routine = on;
}

void schedule_point(void)
{
    if (run.choose)
        choose_next(false);
}

void schedule_minor_point(void)
{
    choose_next(true);
}

void schedule_call_point(void)
{
    choose_next(false);
    threads[run.running].just_chosen = true;
}

bool schedule_wait(struct wait wait)
{
    struct thread *thread = &threads[run.running];
    thread->wait = &wait;
    thread->woken = false;
    choose_next(false);
    thread->wait = NULL;
    return thread->woken;
}

int schedule_wake(const void *condition)
{
    int count = 0;
    for (uint32_t rest = run.alive; rest; rest &= rest - 1) {
        int number = __builtin_ctz(rest);
        struct thread *thread = &threads[number];
        if (thread->wait && thread->wait->condition == condition && !thread->woken) {
            thread->woken = true;
            thread->wakes += thread->wait->in_get;
            count++;
        }
    }
    return count;
}

void schedule_await_rest(void)
{
    run.resting = bit(run.running);
    choose_next(false);
    run.resting = 0;
}

int64_t time_read(void)
{
    schedule_point();
    return threads[run.running].reading = run.now;
}

int64_t time_last_read(void)
{
    return threads[run.running].reading;
}

int64_t time_now(void)
{
    return run.now;
}

void time_advance(int64_t duration)
{
    run.now += duration;
}
