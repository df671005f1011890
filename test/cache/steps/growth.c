/* The work of a call depends on what it is asked to do, and not on the size of the cache. */
#include "support/steps.h"

enum { MOST = 10000 };

/* ---- Many gets at once ---- */

static size_t keys[MOST];
static oneflight_request requests[MOST];
static oneflight_result results[MOST];

static void make_requests(size_t count, bool distinct)
{
    for (size_t i = 0; i < count; i++) {
        keys[i] = distinct ? i : 0;
        requests[i] = REQUEST(&keys[i], .key_size = sizeof keys[i]);
    }
}

static oneflight_status load_at_once(oneflight_load *load, void *context)
{
    (void)context;
    return oneflight_load_set(load, "v", 1);
}

static oneflight_status load_with_a_nested_get(oneflight_load *load, void *context)
{
    const char *inner = numbered(*(const size_t *)oneflight_load_input(load, NULL));
    source_of(get_with(REQUEST(inner, .loader = load_at_once)));
    return load_at_once(load, context);
}

static void load_each(oneflight_load *const *loads, size_t count, void *context)
{
    for (size_t i = 0; i < count; i++)
        oneflight_load_finish(loads[i], options.loader(loads[i], context));
}

static uint64_t cost_of_a_batch(size_t count)
{
    open_cache();
    make_requests(count, true);
    for (size_t i = 0; i < count; i++) {
        requests[i].input = &keys[i];
        requests[i].input_size = sizeof keys[i];
        requests[i].timeout = i % 2 ? FOREVER : HOUR - (oneflight_duration)i;
    }
    uint64_t before = steps();
    CHECK_OK(oneflight_get_many(cache, requests, count, results));
    for (size_t i = 0; i < count; i++)
        source_of(results[i]);
    settle();
    return (steps() - before) / count;
}

static void proceed_together(oneflight_load *const *loads, size_t count, void *context)
{
    (void)context;
    oneflight_load_proceed(loads, count);
}

static void proceed_singly_from_the_last(oneflight_load *const *loads, size_t count, void *context)
{
    (void)context;
    while (count-- > 0)
        oneflight_load_proceed(&loads[count], 1);
}

static void use_batches(oneflight_loader *loader)
{
    options.loader = loader;
    options.batch_loader = load_each;
    options.max_loader_threads = 1;
}

TEST(growth, a_batch_is_linear)
{
    use_batches(load_at_once);
    CHECK_FLAT(cost_of_a_batch, 500);
    options.max_loads = 16;
    CHECK_FLAT(cost_of_a_batch, 500);
    options.batch_loader = NULL;
    CHECK_FLAT(cost_of_a_batch, 500);
    options.nonblocking_loader = true;
    CHECK_FLAT(cost_of_a_batch, 500);
}

TEST(growth, a_batch_is_linear_with_an_interceptor)
{
    use_batches(load_at_once);
    options.interceptor = proceed_together;
    CHECK_FLAT(cost_of_a_batch, 500);
    options.interceptor = proceed_singly_from_the_last;
    CHECK_FLAT(cost_of_a_batch, 500);
}

TEST(growth, a_batch_is_linear_with_nested_gets)
{
    use_batches(load_with_a_nested_get);
    CHECK_FLAT(cost_of_a_batch, 500);
}

static oneflight_load *pending[MOST];
static size_t started, answered;

static oneflight_status stay_pending(oneflight_load *load, void *context)
{
    (void)context;
    pending[started++] = load;
    return ONEFLIGHT_PENDING;
}

static void count_answer(oneflight_result *result, void *context)
{
    (void)context;
    oneflight_release(result);
    answered++;
}

static enum { LOADED, TIMED_OUT, CANCELLED, CLOSED } ending;
static bool distinct_keys;

static uint64_t cost_of_async_gets(size_t count)
{
    oneflight_cancel *token = oneflight_cancel_new();
    uint64_t random = 1;
    open_cache();
    make_requests(count, distinct_keys);
    started = answered = 0;
    uint64_t before = steps();
    for (size_t i = 0; i < count; i++) {
        requests[i].timeout = 1 + (oneflight_duration)next_below(&random, count);
        requests[i].cancel = token;
        oneflight_get_async(cache, &requests[i], &results[i], count_answer, NULL);
    }
    for (size_t i = 0; ending == TIMED_OUT && i < count; i++)
        advance(1);
    if (ending == CANCELLED)
        oneflight_cancel_trigger(token);
    if (ending == CLOSED)
        oneflight_close(cache);
    for (size_t i = 0; i < started; i++)
        oneflight_load_finish(pending[i], load_at_once(pending[i], NULL));
    CHECK_EQ(answered, count);
    oneflight_cancel_free(token);
    return (steps() - before) / count;
}

TEST(growth, waiters_are_linear_however_they_end)
{
    options.loader = stay_pending;
    options.nonblocking_loader = true;
    for (int variant = 0; variant < 3; variant++) {
        distinct_keys = variant > 0;
        options.max_loads = variant == 2 ? 10 : 0;
        for (ending = LOADED; ending <= CLOSED; ending++)
            CHECK_FLAT(cost_of_async_gets, 500);
    }
}

/* ---- Threads and caches ---- */

static void hit_and_wait_for_the_others(size_t thread)
{
    (void)thread;
    source_of(get("shared"));
    meet();
}

static uint64_t cost_of_everyday_calls(void)
{
    uint64_t before = steps();
    for (size_t i = 0; i < 500; i++) {
        set_zeros(numbered(i % 10), 16 * KIB, 0);
        CHECK_OK(oneflight_set_object(cache, "object", 6, &before, 0, NULL, 0));
        oneflight_maintain(cache);
        stats();
    }
    return steps() - before;
}

TEST(growth, threads_that_have_gone_cost_nothing)
{
    enum { THREADS = 500 };
    open_cache();
    set("shared", "v", 0);
    source_of(get("shared"));
    uint64_t before = cost_of_everyday_calls();
    run_threads(THREADS, hit_and_wait_for_the_others);
    cost_of_everyday_calls(); /* these may tidy up */
    CHECK_RANGE(cost_of_everyday_calls(), 1, before + before / 4);
}

static uint64_t cost_of_caches(size_t count)
{
    static oneflight_cache *caches[MOST];
    uint64_t before = steps();
    for (size_t i = 0; i < count; i++) {
        CHECK_OK(oneflight_new(&options, &caches[i]));
        cache = caches[i];
        set("a", "v", 0);
        source_of(get("a"));
    }
    for (size_t i = 0; i < count; i++)
        oneflight_free(caches[i]);
    cache = NULL;
    return (steps() - before) / count;
}

TEST(growth, making_and_using_and_freeing_a_cache_does_not_depend_on_the_others)
{
    CHECK_FLAT(cost_of_caches, 300);
    options.manual_maintenance = false;
    CHECK_FLAT(cost_of_caches, 100);
}

/* ---- Entries ---- */

static uint64_t cost_of_reaping_a_hundred_among(size_t count)
{
    open_cache();
    set_range(0, count, 10 * HOUR);
    set_range(count, 100, SECOND);
    oneflight_maintain(cache);
    uint64_t before = steps();
    advance(HOUR);
    CHECK_EQ(stats().expirations, 100);
    return (steps() - before) / 100;
}

TEST(growth, reaping_costs_the_dead_and_not_the_live)
{
    CHECK_FLAT(cost_of_reaping_a_hundred_among, 10000);
}

TEST(growth, maintenance_with_nothing_dead_does_not_look_at_the_entries)
{
    enum { ENTRIES = 50000 };
    open_cache();
    set_range(0, ENTRIES, 10 * HOUR);
    oneflight_maintain(cache);
    uint64_t before = steps();
    for (int i = 0; i < 100; i++)
        advance(MINUTE);
    CHECK_RANGE((steps() - before) / 100, 1, ENTRIES / 50);
}

static uint64_t cost_of_churn_with_expiry(size_t count)
{
    uint64_t random = 1;
    options.max_entries = count;
    open_cache();
    uint64_t before = steps();
    for (size_t i = 0; i < 4 * count; i++) {
        jump(MILLISECOND);
        set(numbered(i), "v",
            (oneflight_duration)(1 + next_below(&random, 3 * count)) * MILLISECOND);
    }
    CHECK(stats().evictions > 0 && stats().expirations > 0);
    return (steps() - before) / (4 * count);
}

TEST(growth, a_store_that_evicts_or_reaps_does_not_depend_on_the_size_of_the_cache)
{
    CHECK_FLAT(cost_of_churn_with_expiry, 4000);
}

static bool visit_on(const oneflight_entry_info *entry, void *context)
{
    return entry != context;
}

static bool is_odd(const char *key, size_t key_size, void *context)
{
    (void)context;
    return key[key_size - 1] % 2;
}

static enum { FOR_EACH, MATCHING, EXPIRE_ALL, EXPIRE_TAG, CLEAR, BULK_CALLS } bulk_call;

static uint64_t cost_of_a_bulk_call(size_t count)
{
    open_cache();
    for (size_t i = 0; i < count; i++)
        set_with(REQUEST(numbered(i), TAGS("t")), "v");
    longest_lock();
    uint64_t before = steps();
    CHECK_OK(bulk_call == FOR_EACH     ? oneflight_for_each(cache, visit_on, NULL)
             : bulk_call == MATCHING   ? oneflight_invalidate_matching(cache, is_odd, NULL)
             : bulk_call == EXPIRE_ALL ? oneflight_expire_all(cache)
             : bulk_call == EXPIRE_TAG ? oneflight_expire_tag(cache, "t")
                                       : oneflight_clear(cache));
    uint64_t cost = steps() - before;
    CHECK_RANGE(longest_lock(), 0, cost / count * 2500); /* the work of that many entries */
    return cost / count;
}

TEST(growth, calls_on_all_entries_are_linear_and_hold_no_lock_for_long)
{
    options.stale_if_error = HOUR;
    for (bulk_call = FOR_EACH; bulk_call < BULK_CALLS; bulk_call++)
        CHECK_FLAT(cost_of_a_bulk_call, 3000);
}

static uint64_t cost_of_adding_tags(size_t count)
{
    open_cache();
    started = 0;
    make_requests(1, true);
    oneflight_get_async(cache, requests, results, count_answer, NULL);
    uint64_t before = steps();
    for (size_t i = 0; i < count; i++)
        CHECK_OK(oneflight_load_add_tag(pending[0], numbered(i)));
    oneflight_load_finish(pending[0], load_at_once(pending[0], NULL));
    CHECK_OK(oneflight_expire_all(cache));
    oneflight_get_async(cache, requests, results, count_answer, NULL);
    CHECK_OK(oneflight_load_keep(pending[1]));
    for (size_t i = 0; i < count; i++)
        CHECK(oneflight_load_tag(pending[1], i));
    oneflight_load_finish(pending[1], ONEFLIGHT_OK);
    return (steps() - before) / count;
}

TEST(growth, a_page_that_depends_on_thousands_of_rows_is_linear_to_tag_and_to_keep)
{
    options.loader = stay_pending;
    options.nonblocking_loader = true;
    options.stale_if_error = HOUR;
    CHECK_FLAT(cost_of_adding_tags, 300);
}
