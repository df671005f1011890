/* What the default policy keeps, on workloads whose best hit ratio is known. */
#include "model.h"

#include <criterion/criterion.h>
#include <math.h>

enum { LIMIT = 1000, KEYS = 100 * LIMIT, COLD = KEYS / 2 };

static struct model *model;

/* A full cache that has been evicting for a while. Keys below COLD are unused. */
static void set_up(void)
{
    model = model_new(KEYS, LIMIT, ONEFLIGHT_EVICTION_DEFAULT);
    model_sweep(model, KEYS - 3 * LIMIT, 3 * LIMIT);
}

static void tear_down(void)
{
    model_check(model);
    model_free(model);
}

static void loop(size_t first, size_t count, int rounds)
{
    while (rounds--)
        model_sweep(model, first, count);
}

/* Returns the hit ratio. */
static double zipf(size_t first, size_t keys, int gets)
{
    double hits = 0;
    for (int i = 0; i < gets; i++)
        hits += model_get(model, first + model_zipf(model, keys));
    return hits / gets;
}

static double best_zipf(size_t keys)
{
    return log(LIMIT + 1) / log(keys);
}

/* All but the part that was still young in the small queue, where hits do not count. */
static void assert_working_set_is_cached(void)
{
    size_t cached = 0;
    for (size_t key = 0; key < LIMIT / 2; key++)
        cached += model_has(model, key);
    cr_assert_geq(cached, LIMIT / 2 - LIMIT / 50, "only %zu keys are left", cached);
}

TestSuite(workloads, .init = set_up, .fini = tear_down, .timeout = 60);

Test(workloads, a_scan_leaves_the_working_set_alone)
{
    loop(0, LIMIT / 2, 5);
    model_sweep(model, COLD, 20 * LIMIT);
    assert_working_set_is_cached();
}

Test(workloads, so_does_a_scan_that_reads_each_key_in_a_burst)
{
    loop(0, LIMIT / 2, 5);
    for (size_t key = COLD; key < COLD + 20 * LIMIT; key++)
        loop(key, 1, 3);
    assert_working_set_is_cached();
}

Test(workloads, a_replaced_value_keeps_its_standing)
{
    loop(0, LIMIT / 2, 5);
    for (size_t key = 0; key < LIMIT / 2; key++)
        if (model_has(model, key))
            model_replace(model, key);
    model_sweep(model, COLD, 20 * LIMIT);
    assert_working_set_is_cached();
}

Test(workloads, a_loop_that_does_not_fit_keeps_a_part_cached)
{
    loop(0, 2 * LIMIT, 10);
    cr_assert_gt(model_sweep(model, 0, 2 * LIMIT), 0.9 * LIMIT);
}

Test(workloads, a_loop_takes_up_the_room_that_a_resize_adds)
{
    loop(0, 3 * LIMIT, 10);
    model_resize(model, 3 * LIMIT / 2);
    loop(0, 3 * LIMIT, 10);
    cr_assert_gt(model_sweep(model, 0, 3 * LIMIT), 0.9 * 3 * LIMIT / 2);
}

Test(workloads, a_loop_takes_up_the_room_that_removals_leave)
{
    loop(0, 2 * LIMIT, 30);
    for (size_t key = 0; of_policy_count(&model->policy) > LIMIT * 6 / 10; key++)
        if (model_has(model, key))
            model_remove(model, key);
    loop(0, 2 * LIMIT, 3);
    cr_assert_gt(model_sweep(model, 0, 2 * LIMIT), 0.9 * LIMIT);
}

Test(workloads, skewed_keys_come_close_to_the_best_fixed_choice)
{
    zipf(0, 20 * LIMIT, 50000);
    cr_assert_gt(zipf(0, 20 * LIMIT, 50000), best_zipf(20 * LIMIT) - 0.03);
}

Test(workloads, popular_keys_give_way_when_others_take_over)
{
    zipf(0, 20 * LIMIT, 50000);
    zipf(COLD, 20 * LIMIT, 30000);
    cr_assert_gt(zipf(COLD, 20 * LIMIT, 20000), best_zipf(20 * LIMIT) - 0.04);
}

Test(workloads, the_small_queue_grows_for_recency_and_shrinks_for_frequency)
{
    /* Each key is read once more, up to half a capacity later, and never again. */
    enum { GETS = 20 * LIMIT };
    size_t hits = 0;
    for (size_t key = COLD; key < COLD + GETS; key++) {
        model_get(model, key);
        hits += model_get(model, key - model_random(model, LIMIT / 2));
    }
    cr_assert_gt(hits, 0.9 * GETS);
    cr_assert_gt(model->policy.queues.small_count, LIMIT / 3);

    zipf(0, 20 * LIMIT, 200000);
    cr_assert_lt(model->policy.queues.small_count, LIMIT / 6);
}

Test(workloads, without_memory_it_still_prefers_popular_keys)
{
    of_policy_destroy(&model->policy);
    model->heap.refuse_every = 1;
    zipf(0, 20 * LIMIT, 100000);
    cr_assert_gt(zipf(0, 20 * LIMIT, 50000), best_zipf(20 * LIMIT) - 0.15);
}
