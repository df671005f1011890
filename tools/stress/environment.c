/* The allocator, clock, listener and hooks that the cache is given. The first two run in the
 * library's critical sections, so a yield in them opens windows that few cores would seldom hit. */
#include "stress.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

typedef union block_header {
    size_t size;
    max_align_t alignment;
} block_header;

static void called_by_cache(void)
{
    CHECK(!counter_read(&stress.freed), "the cache called the program after oneflight_free");
    if (!self.hurried && one_in(stress.plan.yields))
        sched_yield();
}

static void *allocate(size_t size, void *unused)
{
    (void)unused;
    called_by_cache();
    if (one_in(stress.plan.faults)) {
        counter_add(&stress.refusals, 1);
        return NULL;
    }
    block_header *header = need(malloc(sizeof *header + size));
    header->size = size;
    counter_add(&stress.blocks, 1);
    return header + 1;
}

static void deallocate(void *block, size_t size, void *unused)
{
    (void)unused;
    called_by_cache();
    block_header *header = (block_header *)block - 1;
    CHECK(header->size == size, "a block was freed twice, or with the wrong size");
    /* The block is wiped, so that a later use shows without a sanitizer too. */
    explicit_bzero(header, sizeof *header + size);
    free(header);
    counter_add(&stress.blocks, -1);
}

static int64_t read_clock(void *unused)
{
    (void)unused;
    int64_t now = oneflight_fake_clock_now(stress.clock);
    called_by_cache();
    return now;
}

static void on_remove(const void *name, size_t name_size, const void *data, size_t size,
                      oneflight_removal why, void *unused)
{
    (void)unused;
    called_by_cache();
    const plan *chosen = &stress.plan;
    key *of = key_named(name, name_size);
    record *value = value_check(of, data, size);
    CHECK(counter_add(&value->removals, 1) == 1, "the listener heard of a value twice");
    counter_raise(&value->removed_at, stamp());
    CHECK((unsigned)why <= ONEFLIGHT_REMOVAL_INVALIDATED, "a removal has no known reason");
    CHECK(why != ONEFLIGHT_REMOVAL_EVICTED || plan_may_evict(chosen),
          "a cache without limits evicted a value");
    CHECK(why != ONEFLIGHT_REMOVAL_EXPIRED || counter_read(&value->ttl) != ONEFLIGHT_FOREVER ||
              value->deadline != ONEFLIGHT_FOREVER || chosen->jobs,
          "a value without a TTL expired");
    if (why == ONEFLIGHT_REMOVAL_EVICTED)
        counter_add(&of->evictions, 1);
    counter_add(&stress.tally.removals[why], 1);
    if (reentry_begin(16)) {
        operate_without_blocking();
        reentry_end();
    }
}

static void on_thread_start(void *context)
{
    called_by_cache();
    CHECK(context == &stress && !self.hooked && !self.must_survive,
          "on_thread_start ran twice, or on a caller's thread");
    self.hooked = true;
    counter_add(&stress.loader_threads, 1);
}

static void on_thread_stop(void *context)
{
    called_by_cache();
    CHECK(context == &stress && self.hooked, "on_thread_stop ran twice, or without a start");
    self.hooked = false;
    counter_add(&stress.loader_threads, -1);
}

void environment_install(oneflight_options *options)
{
    static const oneflight_allocator allocator = {allocate, deallocate, NULL};
    options->allocator = &allocator;
    options->clock = read_clock;
    if (!one_in(3))
        options->on_remove = on_remove;
    if (one_in(2)) {
        options->on_thread_start = on_thread_start;
        options->on_thread_stop = on_thread_stop;
        options->thread_context = &stress;
        options->thread_stack_size = (size_t)(1 + below(4)) << 20;
    }
}
