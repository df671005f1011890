/* oneflight_get_many gives its misses to batch_loader together. Each key here is one letter. */
#include "support/rig.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char batches[128]; /* such as "{ab}{c}" */

/* Notes the batch, and then passes each load to the script. */
static void load_batch(oneflight_load *const *loads, size_t count, void *script)
{
    pthread_mutex_lock(&mutex);
    char *end = batches + strlen(batches);
    CHECK(count > 0 && end + count + 3 <= batches + sizeof batches);
    *end++ = '{';
    for (size_t i = 0; i < count; i++)
        *end++ = *oneflight_load_key(loads[i], NULL);
    memcpy(end, "}", 2);
    pthread_mutex_unlock(&mutex);
    for (size_t i = 0; i < count; i++) {
        oneflight_status status = run_script(loads[i], script);
        if (status != ONEFLIGHT_PENDING)
            oneflight_load_finish(loads[i], status);
    }
}

struct batch {
    oneflight_request requests[8];
    oneflight_result results[8];
    size_t count;
    oneflight_status status;
    pthread_t thread;
};

static struct batch batch_of(const char *letters)
{
    struct batch batch = {.count = strlen(letters)};
    for (size_t i = 0; i < batch.count; i++)
        batch.requests[i] = REQUEST(&letters[i], .key_size = 1);
    return batch;
}

static void *get_batch(void *context)
{
    struct batch *batch = context;
    batch->status = oneflight_get_many(cache, batch->requests, batch->count, batch->results);
    return NULL;
}

static void open_with_batch_loader(void)
{
    options.batch_loader = load_batch;
    batches[0] = '\0';
    open_cache();
}

TEST(batches, the_misses_go_to_the_batch_loader_in_one_call_and_a_repeated_key_joins)
{
    struct script own = {.value = "own"};
    struct batch batch = batch_of("abcade");
    batch.requests[4] = REQUEST("d", BY(&own));
    batch.requests[5].ttl = SECOND;
    open_with_batch_loader();
    set("b", "cached", 0);
    get_batch(&batch);
    CHECK_OK(batch.status);
    CHECK_TEXT(batches, "{ace}");
    CHECK(!pthread_equal(origin.threads[0], pthread_self()));
    CHECK_VALUE(batch.results[0], LED, "v1");
    CHECK_VALUE(batch.results[1], HIT, "cached");
    CHECK_VALUE(batch.results[2], LED, "v2");
    CHECK_VALUE(batch.results[3], JOINED, "v1");
    CHECK_VALUE(batch.results[4], LED, "own");
    CHECK_EQ(expiry_of(batch.results[5]), now() + SECOND);
    CHECK(stats().leads == 4 && stats().joins == 1 && stats().hits == 1);
}

TEST(batches, overlapping_batches_and_a_single_get_coalesce_key_by_key)
{
    struct batch first = batch_of("ab"), second = batch_of("bc");
    struct call single;
    origin.pending = true;
    open_with_batch_loader();
    first.thread = spawn(get_batch, &first);
    AWAIT(origin.calls == 2);
    second.thread = spawn(get_batch, &second);
    AWAIT(origin.calls == 3);
    start(&single, PLAIN, REQUEST("a"));
    finish_load(&origin, 0);
    CHECK_VALUE(outcome(&single), JOINED, "v1");
    finish_load(&origin, 2);
    finish_load(&origin, 1);
    join(first.thread);
    join(second.thread);
    CHECK_TEXT(batches, "{ab}{c}");
    CHECK_VALUE(first.results[0], LED, "v1");
    CHECK_VALUE(first.results[1], LED, "v2");
    CHECK_VALUE(second.results[0], JOINED, "v2");
    CHECK_VALUE(second.results[1], LED, "v3");
}

TEST(batches, without_a_batch_loader_the_loads_run_side_by_side)
{
    struct batch batch = batch_of("abcd");
    origin.held = true;
    open_cache();
    batch.thread = spawn(get_batch, &batch);
    AWAIT(origin.calls == 4);
    latch_open(&origin.latch);
    join(batch.thread);
    for (size_t i = 0; i < batch.count; i++)
        CHECK_STATUS(batch.results[i], ONEFLIGHT_OK, LED);
}

TEST(batches, a_cache_may_have_a_batch_loader_alone)
{
    struct batch batch = batch_of("a");
    options.loader = NULL;
    open_with_batch_loader();
    get_batch(&batch);
    CHECK_VALUE(batch.results[0], LED, "v1");
    CHECK_STATUS(get("b"), ONEFLIGHT_EINVAL, NONE);
}

TEST(batches, the_refreshes_that_a_batch_sets_off_are_another_batch)
{
    struct batch batch = batch_of("ab");
    options.loader = NULL;
    options.refresh_ahead = 0.5;
    open_with_batch_loader();
    set("a", "old", 10);
    set("b", "old", 10);
    jump(9);
    get_batch(&batch);
    CHECK_VALUE(batch.results[0], HIT, "old");
    CHECK_VALUE(batch.results[1], HIT, "old");
    settle();
    CHECK_TEXT(batches, "{ab}");
    CHECK_EQ(expiry_of(peek("a")), now() + options.default_ttl);
    CHECK_EQ(expiry_of(peek("b")), now() + options.default_ttl);
}

TEST(batches, each_get_has_its_own_outcome_timeout_and_token)
{
    oneflight_cancel *token = oneflight_cancel_new();
    struct batch batch = batch_of("abcdef");
    batch.requests[0].timeout = SECOND;
    batch.requests[1].cancel = token;
    batch.requests[2].timeout = 0;
    origin.pending = true;
    open_with_batch_loader();
    batch.thread = spawn(get_batch, &batch);
    AWAIT(origin.calls == 6);
    oneflight_cancel_trigger(token);
    advance(SECOND);
    oneflight_load_finish(origin.loads[3], ONEFLIGHT_NOT_FOUND);
    oneflight_load_finish(origin.loads[4], ONEFLIGHT_ELOAD);
    finish_load(&origin, 5);
    join(batch.thread);
    CHECK_OK(batch.status);
    CHECK_STATUS(batch.results[0], ONEFLIGHT_ETIMEDOUT, LED);
    CHECK_STATUS(batch.results[1], ONEFLIGHT_ECANCELED, LED);
    CHECK_STATUS(batch.results[2], ONEFLIGHT_ETIMEDOUT, LED);
    CHECK_STATUS(batch.results[3], ONEFLIGHT_NOT_FOUND, LED);
    CHECK_STATUS(batch.results[4], ONEFLIGHT_ELOAD, LED);
    CHECK_VALUE(batch.results[5], LED, "v6");
    oneflight_cancel_free(token);
    for (int i = 0; i < 3; i++)
        finish_load(&origin, i);
    CHECK_EQ(stats().entries, 4);
}

TEST(batches, each_load_counts_toward_max_loads_and_the_queued_ones_come_later)
{
    options.max_loads = 2;
    options.max_queued_loads = 3;
    origin.pending = true;
    for (int nonblocking = 0; nonblocking < 2; nonblocking++) {
        struct batch batch = batch_of("abcdef");
        options.nonblocking_loader = nonblocking;
        open_with_batch_loader();
        batch.thread = spawn(get_batch, &batch);
        for (int i = 0; i < 5; i++) {
            AWAIT(origin.calls == (i < 3 ? i + 2 : 5));
            finish_load(&origin, i);
        }
        join(batch.thread);
        CHECK_TEXT(batches, "{ab}{c}{d}{e}");
        for (size_t i = 0; i < 5; i++)
            CHECK_STATUS(batch.results[i], ONEFLIGHT_OK, LED);
        CHECK_STATUS(batch.results[5], ONEFLIGHT_EBUSY, NONE);
    }
}

TEST(batches, one_bad_request_fails_them_all_and_an_empty_batch_is_ok)
{
    struct batch batch = batch_of("abc");
    batch.requests[2].key = NULL;
    open_with_batch_loader();
    set("a", "cached", 0);
    get_batch(&batch);
    CHECK_EQ(batch.status, ONEFLIGHT_EINVAL);
    for (size_t i = 0; i < batch.count; i++)
        CHECK_STATUS(batch.results[i], ONEFLIGHT_EINVAL, NONE);
    CHECK_OK(oneflight_get_many(cache, NULL, 0, NULL));
    CHECK_EQ(stats().leads + stats().hits, 0);
}

TEST(batches, the_stride_is_the_first_struct_size)
{
    const size_t strides[] = {offsetof(oneflight_request, tags), sizeof(oneflight_request) + 24};
    for (size_t i = 0; i < COUNT(strides); i++) {
        struct batch batch = batch_of("abc");
        char *packed = calloc(3, strides[i]);
        CHECK(packed);
        for (size_t j = 0; j < 3; j++) {
            batch.requests[j].struct_size = strides[i];
            memcpy(packed + j * strides[i], &batch.requests[j],
                   i ? sizeof(oneflight_request) : strides[i]);
        }
        open_with_batch_loader();
        CHECK_OK(oneflight_get_many(cache, (const void *)packed, 3, batch.results));
        CHECK_TEXT(batches, "{abc}");
        for (size_t j = 0; j < 3; j++)
            CHECK_STATUS(batch.results[j], ONEFLIGHT_OK, LED);
        free(packed);
    }
}

static void echo_keys(oneflight_load *const *loads, size_t count, void *calls)
{
    ++*(atomic_int *)calls;
    for (size_t i = 0; i < count; i++) {
        size_t size;
        const char *key = oneflight_load_key(loads[i], &size);
        oneflight_load_finish(loads[i], oneflight_load_set(loads[i], key, size));
    }
}

TEST(batches, a_large_batch_is_still_one_call)
{
    enum { KEYS = 3000 };
    static char keys[KEYS][9];
    static oneflight_request requests[KEYS];
    static oneflight_result results[KEYS];
    options.batch_loader = echo_keys;
    options.loader_context = &origin.calls;
    open_cache();
    for (size_t i = 0; i < KEYS; i++)
        requests[i] = REQUEST(memcpy(keys[i], numbered(i), sizeof keys[i]));
    for (int pass = 0; pass < 2; pass++) {
        CHECK_OK(oneflight_get_many(cache, requests, KEYS, results));
        for (size_t i = 0; i < KEYS; i++)
            CHECK_VALUE(results[i], pass ? HIT : LED, keys[i]);
    }
    CHECK_EQ(origin.calls, 1);
}

static void get_in_opposite_orders(size_t thread)
{
    for (int round = 0; round < 100; round++) {
        if (round % 5 == 0)
            meet();
        struct batch batch = batch_of(thread % 2 ? "abcd" : "dcba");
        get_batch(&batch);
        for (size_t i = 0; i < batch.count; i++) {
            CHECK_OK(batch.results[i].status);
            CHECK_EQ(*(const char *)batch.results[i].data, *(const char *)batch.requests[i].key);
            oneflight_release(&batch.results[i]);
        }
    }
}

TEST(batches, in_opposite_orders_do_not_block_each_other)
{
    options.batch_loader = echo_keys;
    options.loader_context = &origin.calls;
    options.cache_nothing = true;
    options.max_loader_threads = 1;
    options.max_loads = 3;
    open_cache();
    run_threads(4, get_in_opposite_orders);
}

static void get_a_key_of_the_batch(oneflight_load *const *loads, size_t count, void *context)
{
    oneflight_result result = get("b");
    CHECK_STATUS(result, ONEFLIGHT_EDEADLK, result.source);
    load_batch(loads, count, context);
}

TEST(batches, a_batch_loader_that_gets_one_of_its_own_keys_sees_edeadlk)
{
    struct batch batch = batch_of("ab");
    options.batch_loader = get_a_key_of_the_batch;
    open_cache();
    get_batch(&batch);
    CHECK_VALUE(batch.results[0], LED, "v1");
    CHECK_VALUE(batch.results[1], LED, "v2");
}
