/* Drives the policy as a cache would, and checks its queues against its entries. */
#include "model.h"

#include "sys/hash.h"

#include <criterion/criterion.h>
#include <math.h>

enum { SEED = 1 };

struct model *model_new(size_t keys, size_t limit, uint64_t eviction)
{
    struct model *model = malloc(sizeof *model);
    *model = (struct model){
        .items = calloc(keys, sizeof(struct item)), .keys = keys, .limit = limit, .use_mark = 1};
    model->allocator = allocator_of(&model->heap);
    of_policy_init(&model->policy, &model->allocator, eviction, &model->use_mark);
    return model;
}

void model_free(struct model *model)
{
    of_policy_destroy(&model->policy);
    cr_assert_eq(model->heap.live, 0);
    free(model->items);
    free(model);
}

static uint64_t hash_of(uint64_t key)
{
    return of_hash(SEED, &key, sizeof key);
}

static void add(struct model *model, size_t key, unsigned standing)
{
    struct item *item = &model->items[key];
    *item = (struct item){.entry.key_size = sizeof item->key, .key = key};
    oneflight_duration cost = model->cost_of ? model->cost_of(model, key) : 0;
    *of_entry_cost(&item->entry) = cost ? of_cost_encode(cost) : 0;
    of_policy_add(&model->policy, &item->entry, of_entry_hash(&item->entry, 0), standing);
}

bool model_has(const struct model *model, size_t key)
{
    return model->items[key].entry.policy != 0;
}

bool model_get(struct model *model, size_t key)
{
    if (model_has(model, key)) {
        of_entry_mark_used(&model->items[key].entry, model->use_mark);
        return true;
    }
    while (of_policy_count(&model->policy) >= model->limit)
        model_evict(model);
    add(model, key, 0);
    return false;
}

size_t model_sweep(struct model *model, size_t first, size_t count)
{
    size_t hits = 0;
    for (size_t key = first; key < first + count; key++)
        hits += model_get(model, key);
    return hits;
}

void model_replace(struct model *model, size_t key)
{
    add(model, key, of_policy_remove(&model->policy, &model->items[key].entry));
}

void model_remove(struct model *model, size_t key)
{
    of_policy_remove(&model->policy, &model->items[key].entry);
}

size_t model_evict(struct model *model)
{
    struct of_entry *victim = of_policy_evict(&model->policy);
    size_t key = OF_CONTAINER(victim, struct item, entry)->key;
    /* Even an assertion that holds is slow, so the hot paths test first. */
    if (model_has(model, key))
        cr_assert_fail("victim %zu is still marked as queued", key);
    return key;
}

void model_resize(struct model *model, size_t limit)
{
    model->limit = limit;
    while (of_policy_count(&model->policy) > limit)
        model_evict(model);
}

size_t model_random(struct model *model, size_t below)
{
    return hash_of(~model->random++) % below;
}

size_t model_zipf(struct model *model, size_t below)
{
    return (size_t)pow(below, model_random(model, 1 << 30) / (double)(1 << 30)) - 1;
}

static bool is_odd(struct of_entry *entry, const void *context)
{
    (void)context;
    return OF_CONTAINER(entry, struct item, entry)->key % 2;
}

void model_regroup(struct model *model)
{
    struct of_policy half;
    of_policy_init(&half, &model->allocator, model->policy.eviction, &model->use_mark);
    of_policy_split(&model->policy, &half, is_odd, NULL);
    of_policy_merge(&model->policy, &half);
}

/* The number of links from `first` up to `end`, or around the ring if they are the same. */
static size_t walk(const struct model *model, struct of_link *first, const struct of_link *end)
{
    if (!first)
        return 0;
    size_t length = 0;
    struct of_link *link = first;
    do {
        if (link->next->prev != link || !OF_CONTAINER(link, struct of_entry, link)->policy ||
            ++length > model->keys)
            cr_assert_fail("a ring is broken after %zu links", length);
        link = link->next;
    } while (link != end);
    return length;
}

void model_check(struct model *model)
{
    const struct of_queues *queues = &model->policy.queues;
    size_t queued = 0;
    for (size_t key = 0; key < model->keys; key++)
        queued += model_has(model, key);
    size_t small = walk(model, queues->oldest, queues->oldest);
    size_t young = walk(model, queues->halfway, queues->oldest);
    size_t in_main = walk(model, queues->hand, queues->hand);
    if (queued != queues->count || small + in_main != queued || small != queues->small_count ||
        young != queues->young_count)
        cr_assert_fail("%zu entries, %zu in main, %zu small, %zu young; counted %zu, %zu, %zu",
                       queued, in_main, small, young, queues->count, queues->small_count,
                       queues->young_count);
}
