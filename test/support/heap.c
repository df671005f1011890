/* The allocator keeps each block's size in front of it. Its counters are relaxed, because any
 * order that they imposed on threads would hide races from ThreadSanitizer. */
#include "heap.h"

#include "check.h"
#include "races.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_HEADER = alignof(max_align_t), LARGEST_BLOCK = 1 << 30 };

#define LOAD(counter) atomic_load_explicit(&(counter), memory_order_relaxed)

struct heap heap;
static _Thread_local size_t latest_size;

/* Returns the new sum. */
static size_t add(atomic_size_t *counter, size_t amount)
{
    return atomic_fetch_add_explicit(counter, amount, memory_order_relaxed) + amount;
}

static void subtract(atomic_size_t *counter, size_t amount)
{
    atomic_fetch_sub_explicit(counter, amount, memory_order_relaxed);
}

/* Returns the room that glibc takes for a block of this size. */
static size_t with_overhead(size_t size)
{
    return size <= 24 ? 32 : (size + 8 + 15) / 16 * 16;
}

static bool refuses(struct heap *from, size_t size)
{
    size_t number = add(&from->requests, 1), every = LOAD(from->refuse_every);
    return LOAD(from->refuse) || number == LOAD(from->refuse_at) ||
           (every && number % every == 0) || size > LARGEST_BLOCK;
}

static void *allocate(size_t size, void *context)
{
    struct heap *from = context;
    latest_size = size;
    reach_moment(ALLOCATION);
    char *block = refuses(from, size) ? NULL : malloc(BLOCK_HEADER + size);
    if (!block)
        return NULL;
    memcpy(block, &size, sizeof size);
    add(&from->allocations, 1);
    add(&from->traffic, size);
    add(&from->footprint, with_overhead(size));
    size_t live = add(&from->live, size), peak = LOAD(from->peak);
    while (peak < live && !atomic_compare_exchange_weak_explicit(
                              &from->peak, &peak, live, memory_order_relaxed, memory_order_relaxed))
        continue;
    return memset(block + BLOCK_HEADER, 0xa5, size);
}

static void deallocate(void *data, size_t size, void *context)
{
    struct heap *from = context;
    CHECK(data);
    char *block = (char *)data - BLOCK_HEADER;
    size_t allocated;
    memcpy(&allocated, block, sizeof allocated);
    CHECK_EQ(size, allocated);
    explicit_bzero(data, size);
    add(&from->traffic, size);
    subtract(&from->footprint, with_overhead(size));
    subtract(&from->live, size);
    free(block);
    reach_moment(DEALLOCATION);
}

const oneflight_allocator heap_allocator = {allocate, deallocate, &heap};

size_t live_bytes(void)
{
    return heap.live;
}

void fail_allocation(long number)
{
    heap.refuse_at = number < 0 ? 0 : heap.requests + (size_t)number + 1;
}

bool allocation_has_failed(void)
{
    return heap.refuse_at && heap.requests >= heap.refuse_at;
}

size_t take_peak_bytes(void)
{
    static size_t base;
    size_t extra = heap.peak - base;
    heap.peak = base = heap.live;
    return extra;
}

size_t requested_size(void)
{
    return latest_size;
}

oneflight_allocator allocator_of(struct heap *other)
{
    return (oneflight_allocator){allocate, deallocate, other};
}
