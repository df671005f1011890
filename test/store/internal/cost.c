/* What eviction by cost keeps, and what it lets go. */
#include "model.h"

#include <criterion/criterion.h>

enum { LIMIT = 500, KEYS = 20 * LIMIT, CHEAP = 1000, DEAR = 100 * CHEAP, DEAR_EVERY = 20 };

typedef oneflight_duration cost_function(struct model *model, size_t key);

static oneflight_duration few_are_dear(struct model *model, size_t key)
{
    (void)model;
    return key % DEAR_EVERY == DEAR_EVERY - 1 ? DEAR : CHEAP;
}

static oneflight_duration all_alike(struct model *model, size_t key)
{
    (void)model;
    (void)key;
    return CHEAP;
}

static oneflight_duration alike_but_for_stalls(struct model *model, size_t key)
{
    (void)key;
    return model_random(model, 50) ? CHEAP / 2 + model_random(model, CHEAP) : DEAR;
}

static struct model *new_model(uint64_t eviction, cost_function *cost_of)
{
    struct model *model = model_new(10 * KEYS, LIMIT, eviction);
    model->cost_of = cost_of;
    return model;
}

static void finish(struct model *model)
{
    model_check(model);
    model_free(model);
}

/* Skewed gets of KEYS keys from `first` on. Returns what the misses cost, going by `judge`. */
static double spend(struct model *model, size_t first, int gets, cost_function *judge)
{
    double cost = 0;
    while (gets--) {
        size_t key = first + model_zipf(model, KEYS);
        cost += model_get(model, key) ? 0 : judge(model, key);
    }
    return cost;
}

static double against_default(cost_function *measured, cost_function *judge)
{
    double costs[2];
    for (int i = 0; i < 2; i++) {
        struct model *model =
            new_model(i ? ONEFLIGHT_EVICTION_COST : ONEFLIGHT_EVICTION_DEFAULT, measured);
        costs[i] = spend(model, 0, 100000, judge);
        finish(model);
    }
    return costs[1] / costs[0];
}

static size_t count_dear(const struct model *model, size_t first, size_t count)
{
    size_t cached = 0;
    for (size_t key = first + DEAR_EVERY - 1; key < first + count; key += DEAR_EVERY)
        cached += model_has(model, key);
    return cached;
}

TestSuite(cost, .timeout = 60);

Test(cost, spends_far_less_where_a_few_keys_are_dear)
{
    cr_assert_lt(against_default(few_are_dear, few_are_dear), 0.6);
}

Test(cost, is_the_default_where_costs_are_equal_or_unknown)
{
    cr_assert_float_eq(against_default(all_alike, all_alike), 1, 0.01);
    cr_assert_float_eq(against_default(NULL, all_alike), 1, 0.01);
}

Test(cost, is_not_fooled_by_noise_and_stalls)
{
    cr_assert_float_eq(against_default(alike_but_for_stalls, all_alike), 1, 0.015);
}

Test(cost, heeds_costs_again_once_they_mean_something)
{
    struct model *model = new_model(ONEFLIGHT_EVICTION_COST, alike_but_for_stalls);
    spend(model, 0, 50000, all_alike);
    cr_assert_lt(model->policy.costs.trust, 0);
    model->cost_of = few_are_dear;
    spend(model, KEYS, 50000, all_alike);
    cr_assert_gt(count_dear(model, KEYS, KEYS), LIMIT / 2);
    finish(model);
}

Test(cost, keeps_the_dear_part_of_a_loop)
{
    struct model *model = new_model(ONEFLIGHT_EVICTION_COST, few_are_dear);
    for (int round = 0; round < 3; round++)
        model_sweep(model, 0, KEYS / 2);
    cr_assert_gt(count_dear(model, 0, KEYS / 2), 0.95 * KEYS / 2 / DEAR_EVERY);
    finish(model);
}

Test(cost, dear_values_that_nobody_reads_leave)
{
    struct model *model = new_model(ONEFLIGHT_EVICTION_COST, few_are_dear);
    spend(model, 0, 50000, all_alike);
    cr_assert_gt(count_dear(model, 0, KEYS), LIMIT / 2);
    model->cost_of = all_alike;
    spend(model, KEYS, 20000, all_alike);
    cr_assert_gt(count_dear(model, 0, KEYS), 0, "they should outlast a short spell");
    spend(model, KEYS, 600000, all_alike);
    cr_assert_eq(count_dear(model, 0, KEYS), 0);
    finish(model);
}

Test(cost, a_replaced_value_keeps_its_credit)
{
    struct model *model = new_model(ONEFLIGHT_EVICTION_COST, few_are_dear);
    model_sweep(model, 0, LIMIT);
    for (size_t key = 0; key < LIMIT; key++)
        model_replace(model, key);
    model->cost_of = all_alike;
    spend(model, KEYS, 5000, all_alike);
    cr_assert_eq(count_dear(model, 0, LIMIT), LIMIT / DEAR_EVERY);
    finish(model);
}
