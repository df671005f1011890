/* What a load costs in the line does not depend on how many others wait there. */
#include "support/steps.h"

static oneflight_load *running;
static size_t answered;

static oneflight_status stay_running(oneflight_load *load, void *context)
{
    (void)context;
    running = load;
    return ONEFLIGHT_PENDING;
}

static void count_answer(oneflight_result *result, void *context)
{
    (void)context;
    oneflight_release(result);
    answered++;
}

static void ask_for(size_t key)
{
    const oneflight_request request = REQUEST(numbered(key));
    oneflight_result result;
    CHECK_EQ(oneflight_get_async(cache, &request, &result, count_answer, NULL), ONEFLIGHT_PENDING);
}

/* The loads queue and gain waiters at random. Then a tenth of them run, and the rest are shed. */
static uint64_t cost_of_a_queued_load(size_t count)
{
    uint64_t random = 1;
    options.load_timeout = (oneflight_duration)count / 10 * MILLISECOND;
    open_cache();
    answered = 0;
    uint64_t before = steps();
    for (size_t i = 0; i < count; i++)
        ask_for(i);
    for (size_t i = 0; i < count; i++)
        ask_for(next_below(&random, count));
    for (oneflight_load *load; (load = running);) {
        running = NULL;
        jump(MILLISECOND);
        oneflight_load_finish(load, oneflight_load_set(load, "v", 1));
    }
    CHECK(answered == 2 * count && stats().rejected > count);
    return (steps() - before) / count;
}

TEST(long_lines, queueing_and_promoting_and_shedding_stay_cheap)
{
    options.loader = stay_running;
    options.nonblocking_loader = true;
    options.max_loads = 1;
    CHECK_FLAT(cost_of_a_queued_load, 5000);
}
