/* Sets up the cache of a run, and checks at its end that nothing is left over. */
#include "client/client.h"

#include "client/loader.h"
#include "client/notes.h"
#include "client/permits.h"
#include "client/values.h"
#include "fail.h"
#include "scheduler.h"
#include "seam.h"
#include "store/key.h"

#include <stdlib.h>
#include <string.h>

static void *allocate(size_t size, void *context)
{
    (void)context;
    client.bytes += size;
    client.blocks++;
    return malloc(size);
}

static void deallocate(void *block, size_t size, void *context)
{
    (void)context;
    require(client.cache, "the allocator runs after oneflight_free has returned");
    client.bytes -= size;
    client.blocks--;
    free(block);
}

static int64_t read_clock(void *context)
{
    (void)context;
    return time_read();
}

static oneflight_options options_for(const struct settings *settings)
{
    static const oneflight_allocator allocator = {allocate, deallocate, NULL};
    oneflight_options options;
    require(oneflight_options_init(&options, sizeof options) == ONEFLIGHT_OK, "no options");
    options.loader = load_one;
    options.allocator = &allocator;
    options.default_ttl = duration(settings->ttl);
    options.load_timeout = duration(settings->load_timeout);
    options.cleanup_interval = duration(settings->cleanup_interval);
    options.cache_nothing = settings->cache_nothing;
    options.nonblocking_loader = settings->nonblocking;
    options.manual_maintenance = settings->manual;
    options.max_loader_threads = (size_t)settings->max_threads;
    options.clock = settings->custom_clock ? read_clock : NULL;
    if (settings->by_bytes)
        options.max_bytes = bytes_for((size_t)settings->max_entries);
    else
        options.max_entries = (size_t)settings->max_entries;
    options.on_remove = settings->listener ? listen_to_removal : NULL;
    options.refresh_ahead = settings->refresh ? 0.5 : 0;
    options.stale_while_revalidate = duration(settings->stale_while_revalidate);
    options.stale_if_error = duration(settings->stale_if_error);
    options.stale_if_slow = duration(settings->stale_if_slow);
    if (settings->idle_ttl)
        options.idle_ttl = duration(settings->idle_ttl) - ONEFLIGHT_SECOND / 2;
    options.not_found_ttl = duration(settings->not_found_ttl);
    options.error_ttl = duration(settings->error_ttl);
    options.max_loads = (size_t)settings->max_loads;
    options.max_queued_loads = (size_t)settings->max_queued;
    options.max_waiters = (size_t)settings->max_waiters;
    options.origin = client.origin;
    options.max_batch_size = (size_t)settings->merge;
    options.batch_delay = duration(settings->batch_delay);
    options.batch_loader = settings->batch ? load_batch : NULL;
    options.eviction = (uint64_t)settings->eviction;
    options.flags = settings->batch_returns ? ONEFLIGHT_BATCH_DONE_ON_RETURN : 0;
    options.on_thread_start = settings->thread_hooks ? start_loader_thread : NULL;
    options.on_thread_stop = settings->thread_hooks ? stop_loader_thread : NULL;
    options.interceptor = settings->intercept ? intercept : NULL;
    return options;
}

static void make_origin(const struct settings *settings)
{
    oneflight_origin_options options = ONEFLIGHT_ORIGIN_OPTIONS_INIT;
    options.min_calls = options.max_calls = (size_t)settings->origin;
    options.clock = settings->custom_clock ? read_clock : NULL;
    require(oneflight_origin_new(&options, &client.origin) == ONEFLIGHT_OK, "no origin");
}

/* Once shards split, a and c share the lower half of the slots, and b has the upper. */
static void choose_keys(bool collide)
{
    static const unsigned slots[KEYS] = {0, OF_SLOTS / 2, 1};
    seam_hash_mask = UINT64_MAX;
    for (int key = 0; key < KEYS; key++) {
        char *name = key_names[key];
        while (!*name || of_slot_of(name, 1) != slots[key])
            ++*name;
    }
    seam_hash_mask = collide ? 0 : UINT64_MAX;
}

void client_begin(const struct program *program, struct history *history, bool narrate)
{
    client = (struct client){.program = program, .history = history, .narrate = narrate};
    history->event_count = history->rest_count = history->time_count = 0;
    memset(history->records, 0, sizeof history->records);
    for (int i = 0; i < program->op_count; i++) {
        const struct op *op = &program->ops[i];
        client.names[i] = i;
        history->records[i].previous = history->records[i].seen = NOBODY;
        if (op->token && !client.tokens[op->token])
            client.tokens[op->token] = oneflight_cancel_new();
        if (op->queued && !client.queue)
            client.queue = oneflight_queue_new();
    }
    choose_keys(program->settings.collide);
    seam_shard_entries = (unsigned)program->settings.split;
    if (program->settings.origin)
        make_origin(&program->settings);
    oneflight_options options = options_for(&program->settings);
    require(oneflight_new(&options, &client.cache) == ONEFLIGHT_OK, "scenario: %s",
            oneflight_options_check(&options));
}

void client_free_cache(void)
{
    release_held_results();
    oneflight_free(client.cache);
    client.cache = NULL;
    require(!client.blocks && !client.bytes, "oneflight_free leaves memory behind");
    require(!client.objects, "an object is never destroyed");
    for (int i = 0; i < client.program->op_count; i++)
        require(!client.inputs[i], "input_retain and input_release do not pair up");
    check_origin_at_rest();
    require(!client.hooked_threads, "oneflight_free returns ahead of an on_thread_stop");
    require(!threads_unjoined(), "oneflight_free leaves a thread behind");
}

void client_end(void)
{
    for (int i = 0; i < client.program->op_count; i++)
        require(client.history->records[i].called == client.history->records[i].answered,
                "#%d never gets its callback", i);
    oneflight_origin_free(client.origin);
    oneflight_queue_free(client.queue);
    for (int i = 0; i <= TOKENS; i++)
        oneflight_cancel_free(client.tokens[i]);
}
