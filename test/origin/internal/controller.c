/*
 * The controller against an origin in closed form, in which all calls at one moment take equally
 * long. The storms of ../large try it with chance, and behind the real queue.
 */
#include "origin/controller.h"
#include "origin/logarithm.h"
#include "support/rig.h"

#include <math.h>

enum { MOST_PROCESSES = 16 };

static struct {
    double duration;     /* of a call that meets no queue, in nanoseconds */
    double capacity;     /* the calls at once from which they slow each other */
    size_t demand;       /* the calls that each process would have at once */
    bool hangs, refuses; /* the latter: calls beyond the capacity fail at once */
    int processes;
    int64_t now;
    struct of_controller controllers[MOST_PROCESSES];
} model;

static void set_up(int processes, double duration, double capacity)
{
    memset(&model, 0, sizeof model);
    model.processes = processes;
    model.duration = duration;
    model.capacity = capacity;
    for (int i = 0; i < processes; i++)
        of_controller_init(&model.controllers[i], 1, 4096);
}

static size_t limit_of(int process)
{
    return of_controller_limit(&model.controllers[process]);
}

static size_t running_in(int process)
{
    return limit_of(process) < model.demand ? limit_of(process) : model.demand;
}

/* Every permit makes one call. Returns how many there were. */
static double take_turn(void)
{
    double total = 0;
    for (int i = 0; i < model.processes; i++)
        total += (double)running_in(i);
    double slowdown = model.hangs ? 100 : model.refuses ? 1 : fmax(1, total / model.capacity);
    struct of_call_report call = {.started_at = model.now, .keys = 1, .full = true};
    call.ended_at = model.now += (int64_t)(model.duration * slowdown);
    call.failed = call.timed_out = model.hangs;
    for (int i = 0; i < model.processes; i++) {
        call.running = running_in(i);
        call.binding = call.running < model.demand;
        for (size_t j = 0; j < call.running; j++) {
            struct of_call_report own = call;
            /* The refused calls are spread among the others. */
            if (model.refuses)
                own.failed = fmod((double)j * model.capacity, total) >= model.capacity;
            if (own.failed && !own.timed_out)
                own.started_at = own.ended_at;
            of_controller_observe(&model.controllers[i], &own);
        }
    }
    return total;
}

/* Returns the mean of the calls at once, in percent of the capacity. */
static double run(size_t demand, int turns)
{
    model.demand = demand;
    double sum = 0;
    for (int i = 0; i < turns; i++)
        sum += take_turn();
    return 100 * sum / turns / model.capacity;
}

TEST(controller, the_logarithms_have_four_digits)
{
    for (int i = -6000; i <= 6000; i++) {
        double x = exp2(i / 97.0);
        CHECK(fabs(of_log2(x) - i / 97.0) < 1e-4);
        CHECK(fabs(of_exp2(i / 97.0) / x - 1) < 1e-4);
    }
    CHECK(of_square_root(0) < 1e-100);
}

TEST(controller, it_finds_the_capacity_at_any_scale)
{
    for (int64_t duration = 100000; duration <= 10 * ONEFLIGHT_SECOND; duration *= 300) {
        for (int capacity = 2; capacity <= 2000; capacity *= 25) {
            set_up(1, (double)duration, capacity);
            run(100000, 150);
            CHECK_RANGE(run(100000, 50), 95, 160);
        }
    }
}

TEST(controller, a_wide_origin_gets_its_calls_within_a_few_durations)
{
    set_up(1, 80e6, 100000);
    run(1000, 3);
    CHECK(limit_of(0) >= 1000);
}

TEST(controller, calm_neither_raises_the_limit_nor_spoils_the_base)
{
    set_up(1, 4e6, 8);
    run(2, 20000);
    CHECK_RANGE(limit_of(0), 3, 8);
    run(1000, 10);
    CHECK_RANGE(run(1000, 100), 100, 150);
}

TEST(controller, processes_do_not_take_each_others_queue_for_distance)
{
    set_up(16, 4e6, 64);
    run(1, 1000);
    run(1000, 5000);
    CHECK_RANGE(run(1000, 1000), 95, 150);
}

TEST(controller, processes_that_start_in_a_storm_find_the_base_together)
{
    set_up(16, 4e6, 32);
    run(1000, 300);
    CHECK_RANGE(run(1000, 1000), 95, 170);
}

TEST(controller, it_follows_an_origin_that_moves_away_and_back)
{
    for (int factor = 2; factor <= 50; factor *= 5) {
        set_up(1, 1e6, 10);
        run(5, 1000);
        model.duration *= factor;
        model.capacity *= factor;
        run(100000, 40);
        CHECK_RANGE(run(100000, 100), 95, 150);
        model.duration /= factor;
        model.capacity /= factor;
        run(100000, 300);
        CHECK_RANGE(run(100000, 100), 95, 150);
    }
}

TEST(controller, timeouts_cut_the_limit_and_leave_the_base_alone)
{
    set_up(1, 4e6, 100);
    run(1000, 100);
    model.hangs = true;
    run(1000, 100);
    CHECK_EQ(limit_of(0), 1);
    model.hangs = false;
    run(1000, 60);
    CHECK_RANGE(run(1000, 50), 95, 150);
}

TEST(controller, silence_raises_the_limit_ever_more_slowly)
{
    set_up(1, 4e6, 100);
    run(1, 10000);
    CHECK_EQ(limit_of(0), 4);
    struct of_controller *controller = &model.controllers[0];
    int64_t began = model.now += HOUR, next = of_controller_wait(controller, began);
    CHECK_EQ(of_controller_wait(controller, next - 1), next);
    CHECK_EQ(limit_of(0), 4);
    next = of_controller_wait(controller, next);
    CHECK_RANGE(limit_of(0), 5, 6);
    while (next < began + MINUTE)
        next = of_controller_wait(controller, next);
    CHECK_RANGE(limit_of(0), 20, 64);
}

TEST(controller, refusals_count_as_a_queue)
{
    set_up(1, 4e6, 50);
    model.refuses = true;
    run(1000, 100);
    CHECK_RANGE(run(1000, 100), 95, 150);
}

TEST(controller, under_a_clock_that_stands_still_the_limit_follows_the_demand)
{
    set_up(1, 0, 1);
    run(500, 20);
    CHECK(limit_of(0) >= 500);
    CHECK_EQ(of_controller_batch_size(&model.controllers[0], SIZE_MAX, 1), SIZE_MAX);
}

TEST(controller, the_bounds_hold)
{
    set_up(1, 4e6, 2);
    of_controller_init(&model.controllers[0], 20, 30);
    for (int i = 0; i < 1000; i++) {
        model.capacity = i < 500 ? 2 : 1000;
        run(1000, 1);
        CHECK_RANGE(limit_of(0), 20, 30);
    }
    CHECK_EQ(limit_of(0), 30);
    of_controller_init(&model.controllers[0], SIZE_MAX, SIZE_MAX);
    CHECK(limit_of(0) == SIZE_MAX);
}

/* A custom clock can jump either way, and by any amount. */
TEST(controller, no_reports_can_push_it_out_of_its_bounds)
{
    static const int64_t steps[] = {0, 1, 1000, 4000000, 5000000, HOUR, -HOUR, INT64_MAX / 4};
    struct of_controller *controller = &model.controllers[0];
    uint64_t random = 1;
    for (int trial = 0; trial < 300; trial++) {
        of_controller_init(controller, 2, 1000);
        for (int i = 0; i < 500; i++) {
            random = random * 6364136223846793005u + 1442695040888963407u;
            uint64_t bits = random >> 24, kinds = 1 + (uint64_t)trial % COUNT(steps);
            struct of_call_report call = {.started_at = steps[bits % kinds] * (i % 3 - 1) + i,
                                          .keys = 1 + (bits >> 8) % (1 + (uint64_t)trial),
                                          .running = of_controller_limit(controller),
                                          .failed = (bits >> 16) % 8 == 0,
                                          .timed_out = (bits >> 16) % 16 == 0,
                                          .binding = (bits >> 20) % 64 > (uint64_t)trial % 70,
                                          .full = trial % 3 != 0};
            call.ended_at = call.started_at + steps[(bits >> 28) % kinds];
            of_controller_observe(controller, &call);
            of_controller_wait(controller, call.ended_at);
            CHECK(controller->limit >= 2 && controller->limit <= 1000);
            CHECK_RANGE(of_controller_batch_size(controller, 100, SECOND), 1, 100);
        }
    }
}

/* The size at which batches settle, with a timeout of a second and at most 1,000 keys. */
static size_t settled_batch_size(int64_t fixed, int64_t for_each_key)
{
    struct of_controller *controller = &model.controllers[0];
    set_up(1, 0, 0);
    struct of_call_report call = {.keys = 1, .running = 1};
    for (int i = 0; i < 600; i++) {
        call.started_at = call.ended_at;
        call.ended_at += fixed + for_each_key * (int64_t)call.keys;
        CHECK(call.ended_at - call.started_at < ONEFLIGHT_SECOND * 3 / 4);
        of_controller_observe(controller, &call);
        call.keys = i < 10 ? 1 : of_controller_batch_size(controller, 1000, ONEFLIGHT_SECOND);
        call.binding = call.full = i >= 10;
    }
    return call.keys;
}

TEST(controller, batches_end_well_within_the_timeout)
{
    CHECK_EQ(settled_batch_size(ONEFLIGHT_MILLISECOND, 10000), 1000);
    CHECK_RANGE(settled_batch_size(0, 10 * ONEFLIGHT_MILLISECOND), 10, 45);
    CHECK_RANGE(settled_batch_size(0, 300 * ONEFLIGHT_MILLISECOND), 1, 2);
    /* Distance is no reason for small batches. */
    CHECK_EQ(settled_batch_size(300 * ONEFLIGHT_MILLISECOND, 10000), 1000);
}
