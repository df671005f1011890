/* Searches a program's schedules, exhaustively or at random. */
#include "search.h"

#include "fail.h"
#include "hash_set.h"
#include "model/budget.h"
#include "model/oracle.h"
#include "play.h"
#include "random.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_BRANCHES = 4096,
    MAX_BOUND = 6,
    MARGIN = 160, /* one more preemption makes about 20 times the schedules, and at times more */
    MAX_DEPTH = 6,
    REPLAY_EVERY = 64,
    HANG_SECONDS = 120,
};

/* The other choices at one point of a run. */
struct branch {
    unsigned point;
    uint32_t threads;
    bool preemptive;
};

static struct progress *progress;
static struct program program;
static struct history history;
static struct hash_set schedules, histories;
static uint64_t runs_left;
static double deadline = INFINITY;

/* The run under way. */
static unsigned points;
static const struct schedule *plan;
static struct branch branches[MAX_BRANCHES]; /* those after the plan's last turn */
static int branch_count;

double search_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void search_until(double time)
{
    deadline = time;
}

bool search_has_time(void)
{
    return search_clock() < deadline;
}

void search_begin(struct progress *shared, const char *name, const char *text)
{
    progress = shared;
    snprintf(progress->scenario, sizeof progress->scenario, "%s", name);
    progress->schedule.turn_count = 0;
    progress->bound = NOBODY;
    program_parse(&program, text);
    hash_set_clear(&schedules);
    hash_set_clear(&histories);
}

static int take(const struct point *point, int thread)
{
    struct schedule *schedule = &progress->schedule;
    if (thread != point->usual) {
        require(schedule->turn_count < MAX_TURNS, "the schedule is too long");
        schedule->turns[schedule->turn_count++] = (struct turn){points, thread};
    }
    points++;
    return thread;
}

static void object(int event, const char *reason)
{
    if (event == NOBODY)
        return;
    history_print_event(&history, &program, event);
    fail("%s event %d", reason, event);
}

static void judge(void)
{
    int objection = oracle_objection(&program, &history);
    progress->undecided += objection == UNDECIDED;
    object(objection == UNDECIDED ? NOBODY : objection,
           "the model allows no such history; it gets no further than");
    object(budget_objection(&program, &history),
           "every answer is right, but a key is over its budget of loads at");
}

/* Returns the hash of the history. */
static uint64_t run(chooser *choose, bool narrate)
{
    struct schedule *schedule = &progress->schedule;
    schedule->turn_count = branch_count = 0;
    points = 0;
    alarm(HANG_SECONDS); /* for a loop that has no scheduling point */
    play(&program, choose, narrate, &history);
    uint64_t hash = history_hash(&history, &program);
    if (hash_set_add(&histories, hash)) {
        judge();
        progress->histories++;
    }
    size_t size = (size_t)schedule->turn_count * sizeof(struct turn);
    progress->schedules += hash_set_add(&schedules, XXH3_64bits(schedule->turns, size));
    return hash;
}

/* ---- Following a plan ---- */

static int follow(const struct point *point)
{
    int turns = progress->schedule.turn_count;
    if (turns < plan->turn_count) {
        struct turn turn = plan->turns[turns];
        if (turn.point != points)
            return take(point, point->usual);
        require((point->ready | point->dozing) >> turn.thread & 1,
                "the schedule does not fit this scenario and this build");
        return take(point, turn.thread);
    }
    uint32_t others = point->ready & ~(UINT32_C(1) << point->usual);
    if (others && !point->minor) {
        require(branch_count < MAX_BRANCHES, "the scenario is too large to search exhaustively");
        branches[branch_count++] = (struct branch){points, others, point->preemptive};
    }
    return take(point, point->usual);
}

static uint64_t run_plan(const struct schedule *schedule, bool narrate)
{
    plan = schedule;
    uint64_t hash = run(follow, narrate);
    require(progress->schedule.turn_count == schedule->turn_count,
            "the schedule does not fit this scenario and this build");
    return hash;
}

void search_replay(const struct schedule *schedule)
{
    run_plan(schedule, true);
}

/* Runs the schedule, and all that add later turns to it. False if it had to stop short. */
static bool extend(struct schedule *schedule, int preemptions)
{
    if (!runs_left || !search_has_time())
        return false;
    runs_left--;
    run_plan(schedule, false);
    int count = 0;
    for (int i = 0; i < branch_count; i++)
        if (preemptions || !branches[i].preemptive)
            branches[count++] = branches[i];
    if (!count)
        return true;
    struct branch *open = malloc((size_t)count * sizeof *open);
    require(open, "out of memory");
    memcpy(open, branches, (size_t)count * sizeof *open);

    bool complete = true;
    struct turn *turn = &schedule->turns[schedule->turn_count++];
    for (int i = 0; i < count; i++) {
        for (uint32_t rest = open[i].threads; rest && complete; rest &= rest - 1) {
            *turn = (struct turn){open[i].point, __builtin_ctz(rest)};
            complete = extend(schedule, preemptions - open[i].preemptive);
        }
    }
    schedule->turn_count--;
    free(open);
    return complete;
}

void search_exhaustively(uint64_t runs)
{
    static struct schedule schedule;
    runs_left = runs;
    while (progress->bound < MAX_BOUND &&
           (progress->bound < LEAST_BOUND || progress->schedules < runs / MARGIN) &&
           extend(&schedule, progress->bound + 1))
        progress->bound++;
}

/* ---- Random priorities ---- */

static struct {
    uint64_t random;
    int priorities[MAX_THREADS];
    int lowest;
    unsigned depth;  /* how many changes of priority a run has, on average */
    unsigned length; /* an estimate of its points at which several threads are ready */
    unsigned contested;
} pct;

static int first_by_priority(uint32_t threads)
{
    int first = __builtin_ctz(threads);
    for (; threads; threads &= threads - 1)
        if (pct.priorities[__builtin_ctz(threads)] > pct.priorities[first])
            first = __builtin_ctz(threads);
    return first;
}

static int choose_by_priority(const struct point *point)
{
    bool contested = point->ready & (point->ready - 1);
    pct.contested += contested;
    if (contested && random_below(&pct.random, pct.length) < pct.depth)
        pct.priorities[point->running] = --pct.lowest;
    bool spurious = point->dozing && !random_below(&pct.random, 4 * pct.length);
    return take(point, first_by_priority(spurious ? point->dozing : point->ready));
}

static void check_replay(uint64_t history_seen)
{
    static struct schedule schedule;
    schedule = progress->schedule;
    unsigned points_seen = points;
    require(run_plan(&schedule, false) == history_seen && points == points_seen,
            "a schedule did not repeat when it was replayed");
}

void search_randomly(uint64_t seed, uint64_t runs)
{
    static unsigned total;
    pct.random = seed;
    pct.length = 20 * (unsigned)program.op_count;
    for (uint64_t i = 0; i < runs && search_has_time(); i++) {
        for (int thread = 0; thread < MAX_THREADS; thread++)
            pct.priorities[thread] = (int)random_below(&pct.random, 1000);
        pct.lowest = 0;
        pct.contested = 0;
        pct.depth =
            (1 + random_below(&pct.random, MAX_DEPTH)) * (1 + (unsigned)program.op_count / 12);
        uint64_t hash = run(choose_by_priority, false);
        pct.length = (3 * pct.length + pct.contested) / 4 + 1;
        if (total++ % REPLAY_EVERY == 0)
            check_replay(hash);
    }
}
