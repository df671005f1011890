/* Remembers which keys of a shard have been written lately. */
#include "store/write_log.h"

#define LONG_RING_SIZE (OF_LONG_LOG * sizeof(struct of_logged_write))

void of_epochs_sweep(struct of_epochs *epochs)
{
    uint64_t epoch = of_epoch_advance(epochs);
    uint64_t known = atomic_load(&epochs->swept_before);
    while (known < epoch && !atomic_compare_exchange_weak(&epochs->swept_before, &known, epoch)) {
    }
}

/* The latest write has an age of 0. */
static struct of_logged_write write_of_age(const struct of_write_log *log, uint64_t age)
{
    uint64_t number = log->count - 1 - age;
    return log->long_ring ? log->long_ring[number % OF_LONG_LOG]
                          : log->short_ring[number % OF_SHORT_LOG];
}

/* Restores the upper half of the epoch. The result is too high for a write that is 2^32 epochs old,
 * and never too low. */
static uint64_t epoch_of(struct of_logged_write write, uint64_t current)
{
    return current - (uint32_t)((uint32_t)current - write.epoch);
}

void of_write_log_inherit(struct of_write_log *log, const struct of_write_log *from,
                          struct of_epochs *epochs)
{
    uint64_t after_latest = from->count ? epoch_of(write_of_age(from, 0), of_epoch(epochs)) + 1 : 0;
    if (log->unknown_before < after_latest)
        log->unknown_before = after_latest;
    if (log->unknown_before < from->unknown_before)
        log->unknown_before = from->unknown_before;
}

static void lengthen(struct of_write_log *log, struct of_epochs *epochs,
                     const oneflight_allocator *allocator)
{
    struct of_logged_write *ring = of_allocate(allocator, LONG_RING_SIZE);
    if (!ring)
        return;
    of_write_log_inherit(log, log, epochs); /* the new ring starts empty */
    log->long_ring = ring;
    log->count = 0;
}

bool of_write_log_has(struct of_write_log *log, struct of_epochs *epochs, uint64_t hash,
                      uint64_t since, const oneflight_allocator *allocator)
{
    if (since < log->unknown_before ||
        since < atomic_load_explicit(&epochs->swept_before, memory_order_relaxed))
        return true;
    uint64_t current = of_epoch(epochs);
    uint64_t capacity = log->long_ring ? OF_LONG_LOG : OF_SHORT_LOG;
    for (uint64_t age = 0; age < log->count; age++) {
        if (age == capacity) {
            if (!log->long_ring)
                lengthen(log, epochs, allocator);
            return true;
        }
        struct of_logged_write write = write_of_age(log, age);
        if (epoch_of(write, current) < since)
            return false;
        if (write.hash == (uint32_t)hash)
            return true;
    }
    return false;
}

void of_write_log_destroy(struct of_write_log *log, const oneflight_allocator *allocator)
{
    if (log->long_ring)
        of_deallocate(allocator, log->long_ring, LONG_RING_SIZE);
}
