/*
 * These are the atomics that synchronise threads. The schedule explorer may switch threads at each
 * of them, which costs other builds nothing. Atomics that order nothing, such as counters, use
 * <stdatomic.h> directly.
 */
#ifndef OF_SYS_ATOMIC_H
#define OF_SYS_ATOMIC_H

#include <stdatomic.h>
#include <stdint.h>

#ifdef OF_EXPLORE
void of_schedule_point(const volatile void *object);
#else
#define of_schedule_point(object) ((void)0)
#endif

#define of_atomic_load(object, order)                                                              \
    (of_schedule_point(object), atomic_load_explicit(object, memory_order_##order))
#define of_atomic_store(object, value, order)                                                      \
    (of_schedule_point(object), atomic_store_explicit(object, value, memory_order_##order))
#define of_atomic_exchange(object, value, order)                                                   \
    (of_schedule_point(object), atomic_exchange_explicit(object, value, memory_order_##order))
#define of_atomic_fetch_add(object, value, order)                                                  \
    (of_schedule_point(object), atomic_fetch_add_explicit(object, value, memory_order_##order))
#define of_atomic_fetch_sub(object, value, order)                                                  \
    (of_schedule_point(object), atomic_fetch_sub_explicit(object, value, memory_order_##order))
#define of_atomic_fetch_or(object, value, order)                                                   \
    (of_schedule_point(object), atomic_fetch_or_explicit(object, value, memory_order_##order))
#define of_atomic_fetch_and(object, value, order)                                                  \
    (of_schedule_point(object), atomic_fetch_and_explicit(object, value, memory_order_##order))
/* This one is always sequentially consistent. */
#define of_atomic_compare_exchange(object, expected, value)                                        \
    (of_schedule_point(object), atomic_compare_exchange_strong(object, expected, value))

static inline void of_atomic_lower(_Atomic int64_t *object, int64_t value)
{
    int64_t current = of_atomic_load(object, seq_cst);
    while (value < current && !of_atomic_compare_exchange(object, &current, value)) {
    }
}

#endif
