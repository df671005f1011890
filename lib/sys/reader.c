/* Gives each thread its record, and scans the pins of all records. */
#include "sys/reader.h"

enum { BLOCK_READERS = 512 };

/* This is far longer than any processor keeps a store to itself. */
#define STORES_DRAINED (20 * ONEFLIGHT_MILLISECOND)

/* A scan reads the bitmap, and so costs a bit for each record that is not in use. */
struct of_reader_block {
    _Atomic(struct of_reader_block *) next;
    _Atomic(struct of_reader *) readers[BLOCK_READERS];
    ck_bitmap_t *in_use; /* changed under the process lock */
    _Alignas(ck_bitmap_t) char bitmap[sizeof(ck_bitmap_t) + BLOCK_READERS / CHAR_BIT];
};

OF_THREAD_LOCAL struct of_reader *of_own_reader;
_Atomic bool of_readers_fence;

static struct of_reader_block first_block;
static _Atomic size_t readers_in_use; /* the bits that are set */
static _Atomic bool fences_suffice;   /* every reader is known to heed of_readers_fence */
static pthread_key_t exit_key;

static struct of_reader_block *last_block OF_GUARDED_BY(of_process_lock);
static unsigned last_block_readers OF_GUARDED_BY(of_process_lock);
static struct of_reader *free_readers OF_GUARDED_BY(of_process_lock);

struct of_reader *of_readers_next(struct of_reader_cursor *cursor)
{
    for (unsigned index;;) {
        if (cursor->block && ck_bitmap_next(cursor->block->in_use, &cursor->bits, &index)) {
            ck_pr_fence_load(); /* pairs with the fence in start_scanning */
            /* This acquires from add_free_reader. */
            return of_atomic_load(&cursor->block->readers[index], acquire);
        }
        /* This acquires from append_block. */
        cursor->block =
            cursor->block ? of_atomic_load(&cursor->block->next, acquire) : &first_block;
        if (!cursor->block)
            return NULL;
        ck_bitmap_iterator_init(&cursor->bits, cursor->block->in_use);
    }
}

/* ---- Threads that come and go ---- */

static void start_scanning(struct of_reader *reader) OF_REQUIRES(of_process_lock)
{
    if (ck_bitmap_test(reader->block->in_use, reader->index))
        return;
    of_atomic_fetch_add(&readers_in_use, 1, relaxed);
    ck_pr_fence_store(); /* pairs with the fence in of_readers_next */
    ck_bitmap_set(reader->block->in_use, reader->index);
    /* This pairs with the fence in of_pins_synchronize. A collector that misses the count or the
     * bit has made its objects unfindable before this thread's first lookup. */
    ck_pr_fence_memory();
}

static void stop_scanning_if_unused(struct of_reader *reader) OF_REQUIRES(of_process_lock)
{
    if (atomic_load_explicit(&reader->taken, memory_order_relaxed) ||
        !ck_bitmap_test(reader->block->in_use, reader->index))
        return;
    /* These loads acquire from of_pin_clear. */
    for (int i = 0; i < OF_ALL_PINS; i++)
        if (atomic_load_explicit(&reader->pins[i], memory_order_acquire))
            return;
    /* A scan that passes over the record does not acquire its pins. So this release and the fence
     * carry their order on, to of_pins_synchronize and to the end of of_pins_read. */
    of_atomic_fetch_sub(&readers_in_use, 1, release);
    ck_pr_fence_store();
    ck_bitmap_reset(reader->block->in_use, reader->index);
}

static void give_back(struct of_reader *reader) OF_REQUIRES(of_process_lock)
{
    if (reader->on_exit)
        reader->on_exit(reader);
    atomic_store_explicit(&reader->taken, false, memory_order_relaxed);
    reader->next_free = free_readers;
    free_readers = reader;
    stop_scanning_if_unused(reader);
}

static void at_thread_exit(void *reader)
{
    of_own_reader = NULL; /* a later destructor of this thread may still call the library */
    of_lock_process();
    give_back(reader);
    of_unlock_process();
}

static void give_back_others(struct of_fork_watch *watch) OF_REQUIRES(of_process_lock)
{
    (void)watch;
    struct of_reader_cursor cursor = {0};
    for (struct of_reader *reader; (reader = of_readers_next(&cursor));) {
        if (reader == of_own_reader || !atomic_load_explicit(&reader->taken, memory_order_relaxed))
            continue;
        of_pin_clear(&reader->pins[OF_TABLE_PIN]);
        of_pin_clear(&reader->pins[OF_SPARE_PIN]);
        give_back(reader);
    }
}

static void append_block(struct of_reader_block *block) OF_REQUIRES(of_process_lock)
{
    block->in_use = (void *)block->bitmap;
    ck_bitmap_init(block->in_use, BLOCK_READERS, false);
    if (last_block)
        of_atomic_store(&last_block->next, block, release); /* to of_readers_next */
    last_block = block;
    last_block_readers = 0;
}

bool of_readers_setup(void)
{
    static struct of_fork_watch watch = {.in_child = give_back_others};
    of_lock_process();
    if (!last_block && pthread_key_create(&exit_key, at_thread_exit) == 0) {
        bool fence = !of_membarrier_register();
        atomic_store(&of_readers_fence, fence);
        atomic_store(&fences_suffice, fence);
        append_block(&first_block);
        of_fork_watch(&watch);
    }
    bool set_up = last_block != NULL;
    of_unlock_process();
    return set_up;
}

static void add_free_reader(void) OF_REQUIRES(of_process_lock)
{
    if (last_block_readers == BLOCK_READERS) {
        struct of_reader_block *block = calloc(1, sizeof *block);
        if (!block)
            return;
        append_block(block);
    }
    struct of_reader *reader = aligned_alloc(_Alignof(struct of_reader), sizeof *reader);
    if (!reader)
        return;
    *reader = (struct of_reader){.block = last_block, .index = last_block_readers++};
    of_atomic_store(&last_block->readers[reader->index], reader, release); /* to of_readers_next */
    free_readers = reader;
}

struct of_reader *of_reader_adopt(void)
{
    of_lock_process();
    if (!free_readers)
        add_free_reader();
    struct of_reader *reader = free_readers;
    if (reader && pthread_setspecific(exit_key, reader) == 0) {
        free_readers = reader->next_free;
        atomic_store_explicit(&reader->taken, true, memory_order_relaxed);
        start_scanning(reader);
        of_own_reader = reader;
    }
    of_unlock_process();
    return of_own_reader;
}

#ifdef OF_EXPLORE
OF_UNCHECKED_LOCKING bool of_readers_free(void)
{
    bool unused = true;
    for (unsigned i = 0; i < last_block_readers; i++) {
        struct of_reader *reader = first_block.readers[i];
        unused &= !reader->taken;
        for (int pin = 0; pin < OF_ALL_PINS; pin++)
            unused &= !reader->pins[pin];
        free(reader);
    }
    return unused;
}
#endif

/* ---- Scanning ---- */

void of_pins_synchronize(void)
{
    ck_pr_fence_memory(); /* pairs with those in start_scanning and of_pin_publish */
    /* This acquires from stop_scanning_if_unused. */
    bool alone = of_atomic_load(&readers_in_use, acquire) == (of_own_reader != NULL);
    if (alone || atomic_load(&fences_suffice) || of_membarrier())
        return;
    /* The program may have entered a sandbox since the setup. A reader that has yet to see the flag
     * has already issued the store to its pin, so this once it is enough to let that arrive. */
    atomic_store(&of_readers_fence, true);
    of_sleep(STORES_DRAINED);
    atomic_store(&fences_suffice, true);
}

/* Returns whether the record has any pin set. */
static bool read_pins_of(struct of_reader *reader, struct of_pinned *pinned)
{
    size_t before = pinned->count;
    for (int p = 0; p < OF_ALL_PINS; p++) {
        /* This acquires from of_pin_set and of_pin_clear. */
        const void *object = of_atomic_load(&reader->pins[p], acquire);
        if (!object)
            continue;
        unsigned bit = of_pinned_bit(object);
        pinned->filter[bit / 64] |= UINT64_C(1) << bit % 64;
        pinned->objects[pinned->count++] = object;
    }
    return pinned->count > before;
}

bool of_pins_read(struct of_reader_cursor *cursor, struct of_pinned *pinned)
{
    pinned->count = 0;
    memset(pinned->filter, 0, sizeof pinned->filter);
    for (struct of_reader *reader; (reader = of_readers_next(cursor));) {
        if (!read_pins_of(reader, pinned) &&
            !atomic_load_explicit(&reader->taken, memory_order_relaxed)) {
            of_lock_process();
            stop_scanning_if_unused(reader);
            of_unlock_process();
        }
        if (pinned->count >= OF_PINNED_AT_ONCE)
            return true;
    }
    /* The fence and the load pair with those in stop_scanning_if_unused. */
    ck_pr_fence_load();
    (void)of_atomic_load(&readers_in_use, acquire);
    return false;
}
