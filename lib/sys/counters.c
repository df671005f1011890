#include "sys/counters.h"

/* In order of their rows. Guarded by of_process_lock. */
static struct of_link all = {&all, &all};

void of_counters_init(struct of_counters *counters)
{
    memset(counters, 0, sizeof *counters);
    of_lock(&of_process_lock);
    struct of_link *next = all.next;
    while (next != &all && OF_CONTAINER(next, struct of_counters, link)->row == counters->row) {
        counters->row++;
        next = next->next;
    }
    of_list_append(next, &counters->link);
    of_unlock(&of_process_lock);
}

void of_counters_destroy(struct of_counters *counters)
{
    of_lock(&of_process_lock);
    for (struct of_reader *reader = of_readers(); reader; reader = reader->next)
        for (int i = 0; i < OF_COUNTERS && counters->row < reader->row_count; i++)
            atomic_store_explicit(&reader->rows[counters->row].counts[i], 0, memory_order_relaxed);
    of_unlink(&counters->link);
    of_unlock(&of_process_lock);
}

static void add_row(uint64_t *sums, struct of_counter_row *row)
{
    for (int i = 0; i < OF_COUNTERS; i++)
        sums[i] += atomic_load_explicit(&row->counts[i], memory_order_relaxed);
}

void of_counters_sum(struct of_counters *counters, uint64_t sums[OF_COUNTERS])
{
    memset(sums, 0, OF_COUNTERS * sizeof *sums);
    add_row(sums, &counters->shared);
    of_lock(&of_process_lock);
    for (struct of_reader *reader = of_readers(); reader; reader = reader->next)
        if (counters->row < reader->row_count)
            add_row(sums, &reader->rows[counters->row]);
    of_unlock(&of_process_lock);
}

static bool reach_row(struct of_reader *reader, size_t row)
{
    if (row < reader->row_count)
        return true;
    size_t count = 2 * row + 1;
    struct of_counter_row *rows = aligned_alloc(OF_CACHE_LINE, count * sizeof *rows);
    if (!rows)
        return false;
    memset(rows, 0, count * sizeof *rows);
    of_lock(&of_process_lock);
    struct of_counter_row *old = reader->rows;
    of_copy(rows, old, reader->row_count * sizeof *rows);
    reader->rows = rows;
    reader->row_count = count;
    of_unlock(&of_process_lock);
    free(old);
    return true;
}

void of_count_without_row(struct of_counters *counters, int which, uint64_t amount)
{
    struct of_reader *reader = of_reader();
    if (reader && reach_row(reader, counters->row))
        of_count_in(&reader->rows[counters->row], which, amount);
    else
        atomic_fetch_add_explicit(&counters->shared.counts[which], amount, memory_order_relaxed);
}
