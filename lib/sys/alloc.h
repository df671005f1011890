/*
 * All the memory of a cache comes through these functions. It is the program's allocator's if the
 * cache has one. An allocator whose functions are NULL stands for the thread's spares (spares.h),
 * and behind those the arenas (arena.h).
 */
#ifndef OF_SYS_ALLOC_H
#define OF_SYS_ALLOC_H

#include "sys/spares.h"

#include <oneflight/oneflight.h>
#include <stdlib.h>
#include <string.h>

#define OF_CACHE_LINE 64
#define OF_MALLOC_ALIGN _Alignof(max_align_t)

/* Sizes past this are refused as out of memory, so that adding a header to one cannot wrap. */
#define OF_MAX_BLOCK (SIZE_MAX / 4)

void *of_allocate_without_spare(const oneflight_allocator *allocator, size_t size);
void of_deallocate_without_spare(const oneflight_allocator *allocator, void *block, size_t size);

OF_INLINE void *of_allocate(const oneflight_allocator *allocator, size_t size)
{
    void *spare = of_unlikely(allocator->allocate) ? NULL : of_spare_take(size);
    return of_likely(spare) ? spare : of_allocate_without_spare(allocator, size);
}

static inline void *of_allocate_zeros(const oneflight_allocator *allocator, size_t size)
{
    void *block = of_allocate(allocator, size);
    return block ? memset(block, 0, size) : NULL;
}

/* `size` is exactly what was asked for, and `block` is not NULL. */
OF_INLINE void of_deallocate(const oneflight_allocator *allocator, void *block, size_t size)
{
    if (of_unlikely(allocator->allocate || !of_spare_keep(block, size)))
        of_deallocate_without_spare(allocator, block, size);
}

/* Works as realloc does. Without memory it returns NULL and leaves the block as it was. */
void *of_reallocate(const oneflight_allocator *allocator, void *block, size_t size,
                    size_t new_size);

/* Whether the caches without an allocator have freed enough to be worth giving back. */
bool of_memory_has_surplus(const oneflight_allocator *allocator);

/* Gives any such surplus back to the system. The caller holds no lock. */
void of_memory_trim(const oneflight_allocator *allocator);

static inline size_t of_round_up(size_t size, size_t power_of_two)
{
    return (size + power_of_two - 1) & ~(power_of_two - 1);
}

/* Returns the first cache line that starts within a block. */
static inline void *of_first_line(void *block)
{
    return (char *)block + (-(uintptr_t)block & (OF_CACHE_LINE - 1));
}

/* This is memcpy, but accepts the NULL which callers may pass for no bytes. */
static inline void of_copy(void *to, const void *from, size_t size)
{
    if (size)
        memcpy(to, from, size);
}

#endif
