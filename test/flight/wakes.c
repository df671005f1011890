/* What concerns one thread wakes only that thread. The kernel counts how often each went to sleep.
 */
#include "support/rig.h"

#include <sys/resource.h>

/* A thread also sleeps for a contended lock, so a few are allowed. A thundering herd would cost
 * each bystander one sleep for each event.
 */
enum { BYSTANDERS = 8, EVENTS = 200, FEW = EVENTS / 10 };

static atomic_long bystanders_sleeps;

static long sleeps_of_others(void)
{
    struct rusage usage;
    CHECK_EQ(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_nvcsw - sleeps();
}

static void *stand_by(void *way)
{
    long before = sleeps();
    source_of(get_by(*(enum way *)way, REQUEST("hot")));
    bystanders_sleeps += sleeps() - before;
    return NULL;
}

/* Waits until whoever was woken sleeps again, so that the wakes of two events do not merge. */
static void give_way(void)
{
    AWAIT(others_are_asleep());
}

static void check_bystanders_sleep_through(void (*event)(size_t number), int wakes_for_each)
{
    static enum way ways[] = {PLAIN, TIMED, BATCHED};
    pthread_t threads[BYSTANDERS];
    options.load_timeout = HOUR;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    for (size_t i = 0; i < BYSTANDERS; i++)
        threads[i] = spawn(stand_by, &ways[i % COUNT(ways)]);
    AWAIT(stats().joins == BYSTANDERS - 1);
    give_way();
    for (size_t i = 0; i < EVENTS; i++) {
        event(i);
        give_way();
    }
    finish_load(&origin, 0);
    for (size_t i = 0; i < BYSTANDERS; i++)
        join(threads[i]);
    CHECK_EQ(origin.calls, 1);
    CHECK_RANGE(bystanders_sleeps, 1, BYSTANDERS * FEW + EVENTS * wakes_for_each);
}

static void time_out(size_t number)
{
    struct call call;
    start(&call, (enum way)(number % WAYS), REQUEST("hot", .timeout = SECOND));
    advance(SECOND);
    CHECK_STATUS(outcome(&call), ONEFLIGHT_ETIMEDOUT, JOINED);
}

TEST(wakes, a_callers_timeout_wakes_no_other)
{
    check_bystanders_sleep_through(time_out, 0);
}

static void notice_own_timeout(size_t number)
{
    struct call call;
    start(&call, number % 2 ? TIMED : BATCHED, REQUEST("hot", .timeout = 100000));
    AWAIT((jump(MILLISECOND), call.done));
    CHECK_STATUS(outcome(&call), ONEFLIGHT_ETIMEDOUT, JOINED);
}

TEST(wakes, nor_does_one_that_the_caller_notices_by_itself)
{
    check_bystanders_sleep_through(notice_own_timeout, 0);
}

static void trigger_a_token(size_t number)
{
    struct call call;
    oneflight_cancel *token = oneflight_cancel_new();
    start(&call, (enum way)(number % WAYS), REQUEST("hot", .cancel = token));
    oneflight_cancel_trigger(token);
    CHECK_STATUS(outcome(&call), ONEFLIGHT_ECANCELED, JOINED);
    oneflight_cancel_free(token);
}

TEST(wakes, a_token_wakes_only_those_who_carry_it)
{
    check_bystanders_sleep_through(trigger_a_token, 0);
}

static void *wait_until_cancelled(void *unused)
{
    get("hot");
    return unused;
}

static void cancel_a_thread(size_t number)
{
    pthread_t thread = spawn(wait_until_cancelled, NULL);
    AWAIT(stats().joins == BYSTANDERS + number);
    CHECK_EQ(pthread_cancel(thread), 0);
    CHECK(join(thread) == PTHREAD_CANCELED);
}

/* The C library passes a wake on to one waiter, in case the cancelled thread had consumed it. */
TEST(wakes, a_cancelled_thread_wakes_at_most_one_other)
{
    check_bystanders_sleep_through(cancel_a_thread, 1);
}

static void go_about_other_business(size_t number)
{
    struct script other = {.pending = true};
    struct call call;
    start(&call, (enum way)(number % WAYS), REQUEST("other", BY(&other)));
    finish_load(&other, 0);
    source_of(outcome(&call));
    invalidate("other");
    CHECK_STATUS(get_with(REQUEST("hot", .timeout = -1)), ONEFLIGHT_ETIMEDOUT, JOINED);
    advance(SECOND);
}

TEST(wakes, other_loads_and_maintenance_and_callers_who_do_not_wait_wake_nobody)
{
    check_bystanders_sleep_through(go_about_other_business, 0);
}

TEST(wakes, a_load_wakes_one_idle_loader_thread_and_not_all)
{
    enum { THREADS = 40 };
    static struct call calls[THREADS];
    origin.held = true;
    open_cache();
    for (size_t i = 0; i < THREADS; i++)
        start(&calls[i], ASYNC, REQUEST(numbered(i)));
    AWAIT(origin.calls == THREADS);
    latch_open(&origin.latch);
    for (size_t i = 0; i < THREADS; i++)
        source_of(outcome(&calls[i]));
    settle();

    long before = sleeps_of_others();
    for (size_t i = 0; i < EVENTS; i++) {
        source_of(get_by(TIMED, REQUEST(numbered(THREADS + i))));
        give_way();
    }
    CHECK_RANGE(sleeps_of_others() - before, 1, EVENTS * THREADS / 4);
}
