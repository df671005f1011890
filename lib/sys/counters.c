/* Gives each thread its rows of counters, and adds them up. */
#include "sys/counters.h"

#define PAGE_SIZE_IN_BYTES (OF_PAGE_ROWS * sizeof(struct of_counter_row))

/* A place is a page and a row, as one number. The free ones form a list. */
struct place {
    struct of_counter_row *shared; /* NULL while it is free */
    size_t next_free;
};

static struct {
    struct place *places;
    size_t capacity, used;
    size_t first_free; /* `capacity` if there is none */
} sets OF_GUARDED_BY(of_process_lock);

static bool add_places(void) OF_REQUIRES(of_process_lock)
{
    size_t capacity = sets.capacity ? 2 * sets.capacity : OF_PAGE_ROWS;
    struct place *places = realloc(sets.places, capacity * sizeof *places);
    if (!places)
        return false;
    for (size_t i = sets.capacity; i < capacity; i++)
        places[i] = (struct place){.next_free = i + 1};
    sets.places = places;
    sets.capacity = capacity;
    return true;
}

bool of_counters_init(struct of_counters *counters, struct of_counter_row *shared)
{
    of_lock_process();
    size_t place = sets.first_free;
    bool found = place < sets.capacity || add_places();
    if (found) {
        sets.first_free = sets.places[place].next_free;
        sets.places[place].shared = shared;
        sets.used++;
    }
    of_unlock_process();
    *counters = (struct of_counters){place / OF_PAGE_ROWS, place % OF_PAGE_ROWS, shared};
    return found;
}

void of_counters_destroy(struct of_counters *counters)
{
    of_lock_process();
    struct of_reader_cursor cursor = {0};
    for (struct of_reader *reader; (reader = of_readers_next(&cursor));) {
        struct of_counter_row *row = of_counter_row(counters, reader);
        for (int i = 0; row && i < OF_ROW_COUNTERS; i++)
            atomic_store_explicit(&row->counts[i], 0, memory_order_relaxed);
    }
    size_t place = counters->page * OF_PAGE_ROWS + counters->row;
    sets.places[place] = (struct place){.next_free = sets.first_free};
    sets.first_free = place;
    if (--sets.used == 0) {
        free(sets.places);
        sets.places = NULL;
        sets.capacity = sets.first_free = 0;
    }
    of_unlock_process();
}

static uint64_t count_of(struct of_counter_row *row, int which)
{
    return atomic_load_explicit(&row->counts[which], memory_order_relaxed);
}

void of_counters_sum(struct of_counters *counters, uint64_t sums[OF_ROW_COUNTERS])
{
    of_lock_process();
    for (int i = 0; i < OF_ROW_COUNTERS; i++)
        sums[i] = count_of(counters->shared, i);
    struct of_reader_cursor cursor = {0};
    for (struct of_reader *reader; (reader = of_readers_next(&cursor));) {
        struct of_counter_row *row = of_counter_row(counters, reader);
        for (int i = 0; row && i < OF_ROW_COUNTERS; i++)
            sums[i] += count_of(row, i);
    }
    of_unlock_process();
}

/* A row whose set is gone is all zeros. */
static void pass_on(struct of_counter_row *row, size_t place) OF_REQUIRES(of_process_lock)
{
    for (int i = 0; i < OF_ROW_COUNTERS; i++)
        if (count_of(row, i))
            atomic_fetch_add_explicit(&sets.places[place].shared->counts[i], count_of(row, i),
                                      memory_order_relaxed);
}

static void free_pages(struct of_reader *reader) OF_REQUIRES(of_process_lock)
{
    for (size_t page = 0; page < reader->page_count; page++) {
        for (size_t row = 0; reader->pages[page] && row < OF_PAGE_ROWS; row++)
            pass_on(&reader->pages[page][row], page * OF_PAGE_ROWS + row);
        free(reader->pages[page]);
    }
    free(reader->pages);
    reader->pages = NULL;
    reader->page_count = 0;
}

static void add_page(struct of_reader *reader, size_t page) OF_REQUIRES(of_process_lock)
{
    if (page >= reader->page_count) {
        size_t count = 2 * page + 1;
        struct of_counter_row **pages = realloc(reader->pages, count * sizeof(void *));
        if (!pages)
            return;
        while (reader->page_count < count)
            pages[reader->page_count++] = NULL;
        reader->pages = pages;
        reader->on_exit = free_pages;
    }
    reader->pages[page] = aligned_alloc(OF_CACHE_LINE, PAGE_SIZE_IN_BYTES);
    if (reader->pages[page])
        memset(reader->pages[page], 0, PAGE_SIZE_IN_BYTES);
}

void of_count_without_row(struct of_counters *counters, int which)
{
    struct of_reader *reader = of_reader();
    if (reader && !of_counter_row(counters, reader)) {
        of_lock_process();
        add_page(reader, counters->page);
        of_unlock_process();
    }
    struct of_counter_row *row = reader ? of_counter_row(counters, reader) : NULL;
    if (row)
        of_count_in(row, which);
    else
        of_count_shared(counters, which);
}
