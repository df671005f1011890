/* A wait that would close a cycle of loads fails with EDEADLK, and no other wait does. */
#include "support/rig.h"

static atomic_int arrived, deadlocks;

/* This says which key a loader gets. It waits with that until `company` loaders are running. */
struct need {
    const char *key;
    int company;
    enum way way;
    oneflight_status status;
};

static oneflight_status get_needed_key(oneflight_load *load, void *context)
{
    struct need *need = context;
    arrived++;
    AWAIT(arrived >= need->company);
    oneflight_result result = get_by(need->way, REQUEST(need->key));
    need->status = result.status;
    deadlocks += result.status == ONEFLIGHT_EDEADLK;
    oneflight_release(&result);
    return oneflight_load_set(load, "done", 4);
}

#define NEEDING(need) .loader = get_needed_key, .loader_context = (need)

static void run_ring(int size)
{
    static const char *const keys[] = {"a", "b", "c", "d", "e"};
    FOR_EACH_WAY (way) {
        struct need needs[COUNT(keys)];
        struct call calls[COUNT(keys)];
        arrived = deadlocks = 0;
        for (int i = 0; i < size; i++) {
            needs[i] = (struct need){.key = keys[(i + 1) % size], .company = size, .way = way};
            start(&calls[i], way, REQUEST(keys[i], NEEDING(&needs[i])));
        }
        for (int i = 0; i < size; i++) {
            CHECK_VALUE(outcome(&calls[i]), LED, "done");
            CHECK(needs[i].status == ONEFLIGHT_OK || needs[i].status == ONEFLIGHT_EDEADLK);
        }
        CHECK(deadlocks >= 1);
        CHECK_EQ(origin.calls, 0);
    }
}

TEST(deadlock, a_load_that_gets_its_own_key)
{
    run_ring(1);
}

TEST(deadlock, two_loads_that_get_each_other)
{
    for (int round = 0; round < 5; round++)
        run_ring(2);
}

TEST(deadlock, a_ring_over_five_threads)
{
    run_ring(5);
}

/* "a" needs "b", which needs "c", which needs "a". Each get but the last leads. */
static oneflight_status get_next_letter(oneflight_load *load, void *timeout)
{
    char letter = *oneflight_load_key(load, NULL);
    const char *next = letter == 'a' ? "b" : letter == 'b' ? "c" : "a";
    oneflight_result result = get_with(REQUEST(next, .timeout = *(oneflight_duration *)timeout));
    deadlocks += result.status == ONEFLIGHT_EDEADLK;
    oneflight_release(&result);
    return oneflight_load_set(load, "done", 4);
}

TEST(deadlock, a_cycle_through_nested_leads_on_one_thread_or_several)
{
    static oneflight_duration timeouts[] = {FOREVER, ONEFLIGHT_HOUR};
    options.loader = get_next_letter;
    for (size_t i = 0; i < COUNT(timeouts); i++) {
        options.loader_context = &timeouts[i];
        deadlocks = 0;
        open_cache();
        CHECK_VALUE(get("a"), LED, "done");
        CHECK_EQ(deadlocks, 1);
    }
}

TEST(deadlock, a_chain_and_a_diamond_are_no_cycles)
{
    struct need needs[] = {{.key = "base"}, {.key = "base"}, {.key = "k0"}, {.key = "k2"}};
    const char *const keys[] = {"k0", "k1", "k2", "k3"};
    struct call base, calls[COUNT(needs)];
    origin.held = true;
    open_cache();
    start(&base, PLAIN, REQUEST("base"));
    for (size_t i = 0; i < COUNT(needs); i++) {
        start(&calls[i], PLAIN, REQUEST(keys[i], NEEDING(&needs[i])));
        AWAIT(stats().joins == i + 1);
    }
    latch_open(&origin.latch);
    CHECK_VALUE(outcome(&base), LED, "v1");
    for (size_t i = 0; i < COUNT(needs); i++) {
        CHECK_VALUE(outcome(&calls[i]), LED, "done");
        CHECK_OK(needs[i].status);
    }
}

static oneflight_status get_own_key_without_waiting(oneflight_load *load, void *async_call)
{
    oneflight_request request = REQUEST("a");
    start(async_call, ASYNC, request);
    request.timeout = 0;
    CHECK_STATUS(get_with(request), ONEFLIGHT_ETIMEDOUT, JOINED);
    return oneflight_load_set(load, "done", 4);
}

TEST(deadlock, a_get_that_does_not_wait_closes_no_cycle)
{
    struct call inner;
    open_cache();
    CHECK_VALUE(
        get_with(REQUEST("a", .loader = get_own_key_without_waiting, .loader_context = &inner)),
        LED, "done");
    CHECK_VALUE(outcome(&inner), JOINED, "done");
}

TEST(deadlock, the_thread_of_a_loader_that_returned_pending_may_wait_for_that_load)
{
    struct call leader;
    options.nonblocking_loader = origin.pending = true;
    options.clock = NULL;
    open_cache();
    start(&leader, ASYNC, REQUEST("a"));
    CHECK_STATUS(get_with(REQUEST("a", .timeout = ONEFLIGHT_MILLISECOND)), ONEFLIGHT_ETIMEDOUT,
                 JOINED);
    finish_load(&origin, 0);
    CHECK_VALUE(outcome(&leader), LED, "v1");
}

static atomic_bool gave_up;

static oneflight_status give_up_on_b(oneflight_load *load, void *latch)
{
    CHECK_STATUS(get_with(REQUEST("b", .timeout = SECOND)), ONEFLIGHT_ETIMEDOUT, JOINED);
    gave_up = true;
    latch_wait(latch);
    return oneflight_load_set(load, "done", 4);
}

TEST(deadlock, a_wait_that_has_ended_is_no_part_of_a_cycle)
{
    struct need need = {.key = "a", .company = 2};
    struct latch latch = {0};
    struct call a, b;
    open_cache();
    start(&b, PLAIN, REQUEST("b", NEEDING(&need)));
    start(&a, PLAIN, REQUEST("a", .loader = give_up_on_b, .loader_context = &latch));
    AWAIT(stats().joins == 1);
    advance(SECOND);
    AWAIT(gave_up);
    arrived++;
    AWAIT(stats().joins == 2);
    latch_open(&latch);
    CHECK_VALUE(outcome(&a), LED, "done");
    CHECK_VALUE(outcome(&b), LED, "done");
    CHECK_OK(need.status);
}

static oneflight_status invalidate_and_get_own_key(oneflight_load *load, void *context)
{
    (void)context;
    invalidate("a");
    CHECK_VALUE(get("a"), LED, "v1");
    return oneflight_load_set(load, "beaten", 6);
}

TEST(deadlock, a_beaten_load_may_get_its_own_key)
{
    open_cache();
    CHECK_VALUE(get_with(REQUEST("a", .loader = invalidate_and_get_own_key)), LED, "beaten");
    CHECK_CACHED("a", "v1");
}

static oneflight_status get_from_other_cache(oneflight_load *load, void *other)
{
    oneflight_result result;
    oneflight_get(other, "a", 1, &result);
    CHECK_VALUE(result, LED, "v1");
    return oneflight_load_set(load, "outer", 5);
}

TEST(deadlock, the_same_key_in_another_cache_is_another_load)
{
    oneflight_cache *other;
    open_cache();
    CHECK_OK(oneflight_new(&options, &other));
    CHECK_VALUE(get_with(REQUEST("a", .loader = get_from_other_cache, .loader_context = other)),
                LED, "outer");
    oneflight_free(other);
}

static oneflight_status wait_for_a_thread_that_gets_own_key(oneflight_load *load, void *call)
{
    start(call, PLAIN, REQUEST("a"));
    CHECK_STATUS(outcome(call), ONEFLIGHT_ELOADTIMEOUT, JOINED);
    return oneflight_load_set(load, "late", 4);
}

TEST(deadlock, a_cycle_through_a_thread_of_the_program_ends_at_load_timeout)
{
    struct call outer, inner;
    open_cache();
    start(&outer, PLAIN,
          REQUEST("a", .loader = wait_for_a_thread_that_gets_own_key, .loader_context = &inner));
    AWAIT(stats().joins == 1);
    advance(options.load_timeout);
    CHECK_STATUS(outcome(&outer), ONEFLIGHT_ELOADTIMEOUT, LED);
}

/* Each key needs the two below it, which is dense with shared waits and has no cycle. */
static oneflight_status get_lower_keys(oneflight_load *load, void *context)
{
    char digit = *oneflight_load_key(load, NULL);
    (void)context;
    if (digit < '2') /* The first loads of the lowest keys last until other threads wait too. */
        AWAIT(stats().joins >= 2);
    for (char lower[2] = {(char)(digit - 2), 0}; lower[0] >= '0' && lower[0] < digit; lower[0]++) {
        sched_yield();
        expiry_of(get(lower));
    }
    return oneflight_load_set(load, "", 0);
}

static void get_upper_keys(size_t thread)
{
    for (size_t i = 0; i < 50; i++) {
        const char key[] = {(char)('3' + (i + thread) % 4), 0};
        expiry_of(get_with(REQUEST(key, .timeout = i % 2 ? HOUR : FOREVER)));
        meet();
    }
}

TEST(deadlock, racing_loads_without_a_cycle_never_see_one)
{
    options.loader = get_lower_keys;
    options.cache_nothing = true;
    options.max_loader_threads = 1;
    open_cache();
    run_threads(4, get_upper_keys);
    CHECK(stats().leads + stats().joins > 200);
}
