/*
 * A set of counters that threads add to without sharing a cache line. Each thread has a row for
 * each set, in pages that it allocates as it meets them. When it exits, its counts pass to the
 * sets.
 */
#ifndef OF_SYS_COUNTERS_H
#define OF_SYS_COUNTERS_H

#include "sys/reader.h"

enum { OF_ROW_COUNTERS = 4, OF_PAGE_ROWS = 16 };

struct of_counter_row {
    _Atomic uint64_t counts[OF_ROW_COUNTERS];
};

struct of_counters {
    size_t page, row; /* its place in every thread's record */
    struct of_counter_row *shared;
};

/* `shared` takes the counts of threads that have no row. Returns false without memory. */
bool of_counters_init(struct of_counters *counters, struct of_counter_row *shared);
void of_counters_destroy(struct of_counters *counters);
void of_counters_sum(struct of_counters *counters, uint64_t sums[OF_ROW_COUNTERS]);

/* This is for a path on which one shared write does not matter. */
static inline void of_count_shared(struct of_counters *counters, int which)
{
    atomic_fetch_add_explicit(&counters->shared->counts[which], 1, memory_order_relaxed);
}

void of_count_without_row(struct of_counters *counters, int which);

/* Returns NULL if the reader has no row for these counters. */
OF_INLINE struct of_counter_row *of_counter_row(const struct of_counters *counters,
                                                const struct of_reader *reader)
{
    if (of_unlikely(counters->page >= reader->page_count || !reader->pages[counters->page]))
        return NULL;
    return &reader->pages[counters->page][counters->row];
}

OF_INLINE void of_count_in(struct of_counter_row *own_row, int which)
{
    _Atomic uint64_t *count = &own_row->counts[which];
    atomic_store_explicit(count, atomic_load_explicit(count, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* `reader` is this thread's, or NULL. */
OF_INLINE void of_count(struct of_counters *counters, const struct of_reader *reader, int which)
{
    struct of_counter_row *row = of_likely(reader) ? of_counter_row(counters, reader) : NULL;
    if (of_likely(row))
        of_count_in(row, which);
    else
        of_count_without_row(counters, which);
}

#endif
