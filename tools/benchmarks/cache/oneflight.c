/* oneflight as a contender of the benchmark, plain and with its options. */
#include "bench.h"

static oneflight_status load_value(oneflight_load *load, void *context)
{
    (void)context;
    struct key key;
    memcpy(&key, oneflight_load_key(load, NULL), sizeof key);
    struct value value = value_of(&key);
    return oneflight_load_set(load, &value, sizeof value);
}

static oneflight_status load_object(oneflight_load *load, void *context)
{
    (void)context;
    struct key key;
    memcpy(&key, oneflight_load_key(load, NULL), sizeof key);
    struct value *value = checked(malloc(sizeof *value));
    *value = value_of(&key);
    return oneflight_load_set_object(load, value, sizeof *value, free);
}

static oneflight_status load_mixed(oneflight_load *load, void *context)
{
    (void)context;
    static _Thread_local char bytes[LARGEST_MIXED_SIZE];
    struct key key;
    memcpy(&key, oneflight_load_key(load, NULL), sizeof key);
    memcpy(bytes, key.words, sizeof *key.words);
    return oneflight_load_set(load, bytes, mixed_size_of(&key));
}

oneflight_options bench_options(size_t max_entries)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = load_value;
    options.default_ttl = ONEFLIGHT_HOUR;
    options.max_entries = max_entries;
    return options;
}

oneflight_cache *bench_cache_new(const oneflight_options *options)
{
    oneflight_cache *cache;
    require_ok(oneflight_new(options, &cache), "oneflight_new");
    return cache;
}

static void *create(size_t max_entries)
{
    oneflight_options options = bench_options(max_entries);
    return bench_cache_new(&options);
}

static void *create_shielded(size_t max_entries)
{
    oneflight_options options = bench_options(max_entries);
    options.refresh_ahead = 0.2;
    options.ttl_jitter = 0.1;
    options.stale_while_revalidate = ONEFLIGHT_MINUTE;
    options.stale_if_error = ONEFLIGHT_HOUR;
    options.not_found_ttl = ONEFLIGHT_MINUTE;
    options.error_ttl = ONEFLIGHT_SECOND;
    options.max_loads = 1024;
    options.max_queued_loads = 1024;
    options.max_waiters = 1024;
    return bench_cache_new(&options);
}

static void *create_with_origin(size_t max_entries)
{
    oneflight_options options = bench_options(max_entries);
    require_ok(oneflight_origin_new(NULL, &options.origin), "oneflight_origin_new");
    return bench_cache_new(&options);
}

static void *create_idle(size_t max_entries)
{
    oneflight_options options = bench_options(max_entries);
    options.idle_ttl = 30 * ONEFLIGHT_MINUTE;
    return bench_cache_new(&options);
}

static void *create_by_cost(size_t max_entries)
{
    oneflight_options options = bench_options(max_entries);
    options.eviction = ONEFLIGHT_EVICTION_COST;
    return bench_cache_new(&options);
}

static void *create_for_objects(size_t max_entries)
{
    oneflight_options options = bench_options(max_entries);
    options.loader = load_object;
    return bench_cache_new(&options);
}

static void *create_for_mixed_sizes(size_t entries)
{
    oneflight_options options = bench_options(0);
    options.max_bytes = mixed_bytes_for(entries);
    options.loader = load_mixed;
    return bench_cache_new(&options);
}

static inline void consume(struct tally *tally, oneflight_result *result, const struct key *key)
{
    tally->loads += result->source == ONEFLIGHT_SOURCE_LED;
    tally->wrong += is_wrong(result->data, key);
    oneflight_release(result);
}

static struct tally get_each(void *cache, const struct key *keys, size_t count)
{
    struct tally tally = {0};
    for (const struct key *key = keys; key < keys + count; key++) {
        oneflight_result result;
        require_ok(oneflight_get(cache, key, sizeof *key, &result), "a get");
        consume(&tally, &result, key);
    }
    return tally;
}

static struct tally get_each_by_request(void *cache, const struct key *keys, size_t count)
{
    struct tally tally = {0};
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key_size = sizeof *keys;
    for (const struct key *key = keys; key < keys + count; key++) {
        oneflight_result result;
        request.key = key;
        require_ok(oneflight_get_with(cache, &request, &result), "a get");
        consume(&tally, &result, key);
    }
    return tally;
}

enum { LARGEST_BATCH = 1000 };

static struct tally get_in_batches(void *cache, const struct key *keys, size_t count, size_t batch)
{
    oneflight_request requests[LARGEST_BATCH];
    oneflight_result results[LARGEST_BATCH];
    for (size_t i = 0; i < batch && i < count; i++) {
        requests[i] = (oneflight_request)ONEFLIGHT_REQUEST_INIT;
        requests[i].key_size = sizeof *keys;
    }
    struct tally tally = {0};
    for (size_t done = 0; done < count; done += batch) {
        size_t size = count - done < batch ? count - done : batch;
        for (size_t i = 0; i < size; i++)
            requests[i].key = &keys[done + i];
        require_ok(oneflight_get_many(cache, requests, size, results), "a batch");
        for (size_t i = 0; i < size; i++) {
            require_ok(results[i].status, "a get in a batch");
            consume(&tally, &results[i], &keys[done + i]);
        }
    }
    return tally;
}

/* Filling the cache key by key must not start a thread for each load. */
static void *create_for_batches(size_t max_entries)
{
    oneflight_options options = bench_options(max_entries);
    options.nonblocking_loader = true;
    return bench_cache_new(&options);
}

static struct tally get_by_8(void *cache, const struct key *keys, size_t count)
{
    return get_in_batches(cache, keys, count, 8);
}

static struct tally get_by_32(void *cache, const struct key *keys, size_t count)
{
    return get_in_batches(cache, keys, count, 32);
}

static struct tally get_by_1000(void *cache, const struct key *keys, size_t count)
{
    return get_in_batches(cache, keys, count, LARGEST_BATCH);
}

const struct contender oneflight_contender = {"oneflight", create, get_each};
const struct contender shielded_contender = {"shielded", create_shielded, get_each};
const struct contender origin_contender = {"origin", create_with_origin, get_each};
const struct contender idle_contender = {"idle", create_idle, get_each};
const struct contender cost_contender = {"cost", create_by_cost, get_each};
const struct contender objects_contender = {"objects", create_for_objects, get_each};
const struct contender request_contender = {"request", create, get_each_by_request};
const struct contender mixed_contender = {"mixed", create_for_mixed_sizes, get_each};
const struct contender many_8_contender = {"many-8", create_for_batches, get_by_8};
const struct contender many_32_contender = {"many-32", create_for_batches, get_by_32};
const struct contender many_1000_contender = {"many-1000", create_for_batches, get_by_1000};
