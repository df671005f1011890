/* A set of counters, spread over the threads' records so that counting shares no cache line. */
#ifndef OF_SYS_COUNTERS_H
#define OF_SYS_COUNTERS_H

#include "sys/reader.h"

struct of_counters {
    size_t row; /* its index in every record */
    struct of_link link;
    struct of_counter_row shared; /* for threads that have no memory for a row */
};

void of_counters_init(struct of_counters *counters);
void of_counters_destroy(struct of_counters *counters);
void of_counters_sum(struct of_counters *counters, uint64_t sums[OF_COUNTERS]);

void of_count_without_row(struct of_counters *counters, int which, uint64_t amount);

OF_INLINE void of_count_in(struct of_counter_row *own_row, int which, uint64_t amount)
{
    _Atomic uint64_t *count = &own_row->counts[which];
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

OF_INLINE void of_count(struct of_counters *counters, int which, uint64_t amount)
{
    struct of_reader *reader = of_own_reader;
    if (of_likely(reader && counters->row < reader->row_count))
        of_count_in(&reader->rows[counters->row], which, amount);
    else
        of_count_without_row(counters, which, amount);
}

#endif
