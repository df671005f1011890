/*
 * An origin with its default options, in storms of very different shapes. Each is judged against
 * the best of the fixed limits around the one that just fills the database. The figures are printed
 * with --verbose. The seed is a constant, so every run gives the same ones.
 */
#include "storm.h"

#include "support/rig.h"

#include <math.h>

static double served(struct damage damage)
{
    return 100 * (double)(damage.gets - damage.failed) / (double)damage.gets;
}

static double served_at_best(struct storm storm)
{
    double best = 0;
    size_t tried = 0;
    storm.merges = false;
    for (int i = 0; i < 3 && best < 100; i++) {
        size_t limit = (size_t)ceil(calls_to_fill(storm) * pow(1.3, i));
        if (limit != tried)
            best = fmax(best, served(run_storm(storm, limit)));
        tried = limit;
    }
    return best;
}

/* The origin must serve this many percent of what the best fixed limit does, and in the calm before
 * and after the storm it must fail nothing. */
static void expect(int percent, struct storm storm)
{
    struct damage damage = run_storm(storm, 0);
    double best = served_at_best(storm);
    cr_log_info("%s: served %.1f%% of %ld gets; the best fixed limit %.1f%%; ratio %.1f%%",
                criterion_current_test->name, served(damage), damage.gets, best,
                100 * served(damage) / best);
    CHECK_RANGE(100 * served(damage) / best, percent, 10000);
    CHECK_EQ(damage.failed_in_calm, 0);
}

#define STORM(name, percent, ...)                                                                  \
    TEST(storms, name)                                                                             \
    {                                                                                              \
        expect(percent, (struct storm){__VA_ARGS__});                                              \
    }

/* The size of the database. */
STORM(one_core, 90, .cores = 1, .work = 4, .wire = 0.2, .contention = 0.05, .length = 1000)
STORM(eight_cores, 90, .cores = 8, .work = 3, .wire = 1, .contention = 0.005)
STORM(a_hundred_cores, 90, .cores = 100, .work = 20, .wire = 1, .contention = 0.002, .length = 100)

/* Time. */
STORM(microseconds, 90, .cores = 4, .work = 0.02, .wire = 0.01, .contention = 0.01, .length = 1000)
STORM(seconds, 90, .cores = 8, .work = 3000, .wire = 100, .contention = 0.01)
STORM(a_short_timeout, 90, .cores = 8, .work = 3, .wire = 1, .timeout = 20, .contention = 0.01)
STORM(a_long_timeout, 90, .cores = 8, .work = 3, .wire = 1, .timeout = 1000, .contention = 0.01,
      .length = 1000)

/* Distance. */
STORM(a_distant_database, 90, .cores = 4, .work = 3, .wire = 50, .contention = 0.002, .length = 150)
STORM(a_cold_start_on_a_wide_service, 100, .cores = 10, .work = 1, .wire = 80, .timeout = 1000,
      .calm_load = 0.01, .load = 0.6, .length = 30, .cold = true)
STORM(the_database_moves_away, 98, .cores = 4, .work = 3, .wire = 1, .farther = 100, .load = 0.4,
      .length = 100)

/* The load, and the mix of costs. */
STORM(barely_too_much, 90, .cores = 8, .work = 3, .wire = 1, .contention = 0.01, .load = 1.1,
      .length = 1000)
STORM(twenty_times_too_much, 90, .cores = 4, .work = 3, .wire = 1, .contention = 0.01, .load = 20,
      .length = 200)
STORM(a_cold_start, 90, .cores = 4, .work = 3, .wire = 1, .contention = 0.01, .cold = true,
      .length = 1000)
STORM(ten_times_slower, 90, .cores = 8, .work = 3, .wire = 1, .contention = 0.01, .slower = 10,
      .load = 0.4)
STORM(widely_spread_costs, 90, .cores = 8, .work = 3, .wire = 1, .contention = 0.01, .spread = 1.2,
      .length = 1000)
STORM(a_few_dear_queries, 90, .cores = 8, .work = 1, .wire = 1, .contention = 0.01, .dear = 0.03,
      .timeout = 500, .length = 1000)
STORM(two_caches, 60, .cores = 8, .work = 1, .wire = 1, .contention = 0.01, .dear = 0.3,
      .two_caches = true, .timeout = 1000, .length = 600)
STORM(bad_keys, 90, .cores = 8, .work = 3, .wire = 1, .contention = 0.01, .bad = 0.5, .length = 600)

/* Connection pools. */
STORM(a_pool_that_queues, 90, .cores = 8, .work = 3, .wire = 1, .pool = 8)
STORM(a_pool_that_refuses, 90, .cores = 8, .work = 3, .wire = 1, .pool = 12, .refuses = true,
      .calm_load = 0.2)

/* Processes that know nothing of each other. */
STORM(four_processes, 85, .cores = 16, .work = 3, .wire = 1, .contention = 0.005, .processes = 4)
STORM(sixteen_processes, 85, .cores = 16, .work = 3, .wire = 1, .contention = 0.005,
      .processes = 16, .timeout = 300, .length = 600)
STORM(more_processes_than_cores, 80, .cores = 8, .work = 3, .wire = 1, .contention = 0.002,
      .processes = 64, .timeout = 1000, .length = 1200)
STORM(a_cold_start_of_many, 75, .cores = 8, .work = 3, .wire = 1, .contention = 0.002,
      .processes = 8, .timeout = 500, .cold = true, .length = 1200)
STORM(a_long_siege_by_many, 85, .cores = 4, .work = 3, .wire = 1, .contention = 0.01,
      .processes = 4, .load = 1.3, .length = 6000)

/* Merged loads, against the best fixed limit without them. */
STORM(merging_absorbs_it, 180, .cores = 8, .work = 3, .wire = 1, .contention = 0.01, .merges = true,
      .timeout = 500, .length = 1000)
STORM(merging_when_keys_are_free, 900, .cores = 1, .work = 6, .wire = 0.1, .timeout = 250,
      .merges = true, .flat = true, .load = 12, .length = 300)
STORM(merging_dear_keys, 80, .cores = 8, .work = 1, .wire = 1, .contention = 0.01, .dear = 0.1,
      .merges = true, .timeout = 1000, .length = 600)

static void expect_few_queries(enum outage outage)
{
    struct damage damage = run_storm(
        (struct storm){
            .cores = 4, .work = 3, .wire = 1, .load = 0.4, .length = 2500, .outage = outage},
        0);
    CHECK_EQ(damage.failed, damage.gets);
    CHECK_RANGE(damage.queries, 5 * damage.seconds, 20 * damage.seconds);
    CHECK_EQ(damage.failed_in_calm, 0);
}

TEST(storms, a_database_that_fails_gets_few_queries)
{
    expect_few_queries(FAILING);
}

TEST(storms, a_database_that_hangs_gets_few_queries)
{
    expect_few_queries(HANGING);
}
