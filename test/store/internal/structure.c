/* What must hold whatever the workload: sound queues, bounded work and bounded memory. */
#include "model.h"

#include <criterion/criterion.h>

enum { PAGE = 1024, DIRECTORY = 8192, LARGE = 200000, POLICIES = ONEFLIGHT_EVICTION_RECENCY + 1 };

TestSuite(structure, .timeout = 60);

static void do_something(struct model *model, size_t max_limit)
{
    size_t key = model_random(model, model->keys), choice = model_random(model, 1000);
    if (choice < 2) {
        model_resize(model, 1 + model_random(model, max_limit));
    } else if (choice < 3) {
        for (key = 0; key < model->keys; key++)
            if (model_has(model, key))
                model_remove(model, key);
    } else if (choice < 700 || !model_has(model, key)) {
        model_get(model, key);
    } else if (choice < 800) {
        model_replace(model, key);
    } else if (choice < 820) {
        model_regroup(model);
    } else {
        model_remove(model, key);
    }
}

/* From unknown to the longest duration. */
static oneflight_duration any_cost(struct model *model, size_t key)
{
    return INT64_MAX >> (model_random(model, 4) ? key * 7 % 64 : model_random(model, 64));
}

Test(structure, stays_sound_under_random_calls_and_failing_allocations)
{
    static const size_t limits[] = {1, 2, 3, 10, 100};
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
        for (size_t round = 0; round < 4 * POLICIES; round++) {
            struct model *model = model_new(2 * limits[i] + 1, limits[i], round % POLICIES);
            model->heap.refuse_every = round / POLICIES;
            model->random = round << 20;
            model->cost_of = any_cost;
            for (int step = 0; step < 3000; step++) {
                do_something(model, limits[i]);
                model_check(model);
            }
            model_free(model);
        }
    }
}

/* Returns how many entries one miss changes. */
static size_t touched_by_miss(struct model *model, size_t key)
{
    size_t size = model->keys * sizeof(struct item), touched = 0;
    char *before = memcpy(malloc(size), model->items, size), *after = (char *)model->items;
    model_get(model, key);
    for (size_t at = 0; at < size; at += sizeof(struct item))
        touched += memcmp(before + at, after + at, sizeof(struct item)) != 0;
    free(before);
    return touched;
}

static void use_all(struct model *model)
{
    for (size_t key = 0; key < model->keys; key++)
        if (model_has(model, key))
            model_get(model, key);
}

Test(structure, a_miss_touches_few_entries_though_all_are_hot)
{
    enum { LIMIT = 5000 };
    struct model *model = model_new(2 * LIMIT + 2, LIMIT, ONEFLIGHT_EVICTION_DEFAULT);
    model_sweep(model, 0, LIMIT);
    use_all(model);
    cr_assert_lt(touched_by_miss(model, 2 * LIMIT), 40, "in the main queue");

    model_sweep(model, LIMIT, LIMIT);
    use_all(model);
    cr_assert_gt(model->policy.queues.small_count, 64);
    cr_assert_lt(touched_by_miss(model, 2 * LIMIT + 1), 40, "in the small queue");

    for (size_t key = 2 * LIMIT - 200; key < 2 * LIMIT; key++) {
        use_all(model);
        if (!model_has(model, key) && key % 10 == 0)
            cr_assert_lt(touched_by_miss(model, key), 80, "for a key that the ghost knows");
    }
    model_free(model);
}

Test(structure, eviction_by_cost_bounds_a_miss_too)
{
    enum { LIMIT = 2000 };
    struct model *model = model_new(2 * LIMIT, LIMIT, ONEFLIGHT_EVICTION_COST);
    model->cost_of = any_cost;
    for (int i = 0; i < 10 * LIMIT; i++)
        model_get(model, model_random(model, model->keys));
    for (size_t key = 0; key < 200; key++) {
        use_all(model);
        cr_assert_lt(touched_by_miss(model, key), 110);
    }
    model_free(model);
}

Test(structure, eviction_by_recency_passes_2048_entries_at_most)
{
    enum { LIMIT = 10000 };
    struct model *model = model_new(LIMIT + 1, LIMIT, ONEFLIGHT_EVICTION_RECENCY);
    model_sweep(model, 0, LIMIT);
    use_all(model);
    cr_assert_leq(touched_by_miss(model, LIMIT), 2048 + 2); /* and the new entry's neighbours */
    model_free(model);
}

Test(structure, regrouping_keeps_each_entrys_rank)
{
    enum { LIMIT = 500, KEYS = 10 * LIMIT };
    struct model *model = model_new(KEYS, LIMIT, ONEFLIGHT_EVICTION_COST);
    model->cost_of = any_cost;
    for (int i = 0; i < 20 * LIMIT; i++)
        model_get(model, model_zipf(model, KEYS));
    unsigned ranks[KEYS], seen = 0;
    for (size_t key = 0; key < KEYS; key++)
        ranks[key] =
            model_has(model, key) ? of_policy_rank(&model->policy, &model->items[key].entry) : 0;
    model_regroup(model);
    for (size_t key = 0; key < KEYS; key++) {
        if (model_has(model, key) &&
            of_policy_rank(&model->policy, &model->items[key].entry) != ranks[key])
            cr_assert_fail("key %zu has another rank", key);
        seen |= 1U << ranks[key];
    }
    cr_assert_eq(seen >> (OF_RANKS - 1), 1, "the highest rank is not %d", OF_RANKS - 1);
    model_free(model);
}

Test(structure, takes_no_memory_before_the_first_eviction)
{
    struct model *model = model_new(1000, 1000, ONEFLIGHT_EVICTION_DEFAULT);
    model_sweep(model, 0, 1000);
    model_replace(model, 1);
    model_remove(model, 2);
    cr_assert_eq(model->heap.requests, 0);
    model_free(model);
}

Test(structure, memory_follows_the_count_a_page_at_a_time)
{
    struct model *model = model_new(LARGE + 2000, LARGE, ONEFLIGHT_EVICTION_DEFAULT);
    struct heap *used = &model->heap;
    model_sweep(model, 0, LARGE);
    for (size_t key = LARGE; key < model->keys; key++) {
        used->traffic = 0;
        model_get(model, key);
        cr_assert_leq(used->traffic, DIRECTORY);
    }
    cr_assert_geq(used->live, 5 * LARGE);
    cr_assert_leq(used->live, 5 * LARGE + PAGE + DIRECTORY);

    model_resize(model, LARGE / 4);
    cr_assert_leq(used->live, 6 * LARGE / 4);

    for (size_t key = 0; key < model->keys; key++) {
        used->traffic = 0;
        if (model_has(model, key))
            model_remove(model, key);
        if (used->traffic > 2 * DIRECTORY ||
            used->live > 10 * of_policy_count(&model->policy) + 4 * PAGE)
            cr_assert_fail("moved %zu bytes, and holds %zu", used->traffic, used->live);
    }
    cr_assert_eq(used->live, 0);
    model_free(model);
}

Test(structure, the_ghost_appears_once_there_is_memory)
{
    struct model *model = model_new(2000, 100, ONEFLIGHT_EVICTION_DEFAULT);
    model->heap.refuse_every = 1;
    model_sweep(model, 0, 1000);
    cr_assert_eq(model->heap.live, 0);
    model->heap.refuse_every = 0;
    model_sweep(model, 1000, 1000);
    cr_assert_geq(model->heap.live, PAGE);
    model_free(model);
}

Test(structure, an_entry_used_often_outlasts_those_used_once_since)
{
    static const size_t uses[] = {0, 0, 0, 1, 2};
    struct model *model = model_new(3, 3, ONEFLIGHT_EVICTION_DEFAULT);
    model_sweep(model, 0, 3);
    for (size_t i = 0; i < sizeof uses / sizeof *uses; i++) {
        model_get(model, uses[i]);
        model_replace(model, uses[i]); /* turns the use into credit */
    }
    cr_assert_eq(model_evict(model), 1);
    cr_assert_eq(model_evict(model), 2);
    model_free(model);
}
