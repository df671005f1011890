/* Keeps each thread's freed blocks for its next allocations. */
#include "sys/spares.h"

#include <stdlib.h>

enum { ALL_ROOM = OF_SPARE_BYTES / OF_ARENA_GRANULE, MOST_REFILL_BITS = 5 };

OF_THREAD_LOCAL struct of_spares *of_own_spares;

static pthread_key_t exit_key;

/* In a forked child this also has the spares of the threads that stayed behind. A drain takes
 * them like those of any thread that sleeps. */
static struct of_link all_spares OF_GUARDED_BY(of_process_lock) = {&all_spares, &all_spares};

/* Frees spares until there is that much room. The sizes take turns, so that none which has gone out
 * of use keeps its share for good. A size that loses spares goes back to small refills. Otherwise
 * the stock of many sizes would not fit, and each refill would push out the one before. */
static void make_room(struct of_spares *spares, size_t room)
{
    struct of_spare *chain = NULL;
    while (spares->room < room) {
        unsigned size_class = spares->next_to_spill;
        struct of_spare *spare = spares->first[size_class];
        if (!spare) {
            spares->next_to_spill = (size_class + 1) % OF_SPARE_SIZES;
            continue;
        }
        spares->first[size_class] = spare->next;
        spares->room += size_class + 1;
        spares->refill_bits[size_class] = 0;
        spare->next = chain;
        chain = spare;
    }
    of_arenas_free(chain);
}

static void at_thread_exit(void *own)
{
    struct of_spares *spares = own;
    of_own_spares = NULL; /* a later destructor of this thread may still call the library */
    of_lock_process();
    of_unlink(&spares->link);
    of_unlock_process();
    make_room(spares, ALL_ROOM);
    free(spares);
}

bool of_spares_setup(void)
{
    return pthread_key_create(&exit_key, at_thread_exit) == 0;
}

/* Returns NULL for a size that has no spares, and if the thread cannot get any. */
static struct of_spares *spares_for(size_t size)
{
    if (size > OF_LARGEST_SPARE)
        return NULL;
    if (of_own_spares)
        return of_own_spares;
    struct of_spares *spares = calloc(1, sizeof *spares);
    if (!spares || pthread_setspecific(exit_key, spares)) {
        free(spares);
        return NULL;
    }
    spares->room = ALL_ROOM;
    atomic_init(&spares->open, true);
    of_lock_process();
    of_list_append(&all_spares, &spares->link);
    of_unlock_process();
    return of_own_spares = spares;
}

static void restock(struct of_spares *spares, size_t size)
{
    size_t size_class = of_spare_class(size);
    size_t count = (size_t)1 << spares->refill_bits[size_class];
    size_t fitting =
        spares->room / (size_class + 1) / 2; /* half of the room is for what it frees */
    if (spares->refill_bits[size_class] < MOST_REFILL_BITS)
        spares->refill_bits[size_class]++;
    if (fitting)
        spares->room -=
            (size_class + 1) *
            of_arenas_allocate(size, count < fitting ? count : fitting, &spares->first[size_class]);
}

void *of_spares_refill(size_t size)
{
    struct of_spares *spares = spares_for(size);
    if (spares) {
        if (of_spares_enter(spares))
            restock(spares, size);
        of_spares_leave(spares);
    }
    struct of_spare *block = of_spare_take(size);
    if (!block)
        of_arenas_allocate(size, 1, &block);
    return block;
}

void of_spares_spill(void *block, size_t size)
{
    /* A thread that only frees, such as the timer's, would have no use for spares. */
    struct of_spares *spares = size <= OF_LARGEST_SPARE ? of_own_spares : NULL;
    if (spares) {
        if (of_spares_enter(spares))
            make_room(spares, ALL_ROOM / 4);
        of_spares_leave(spares);
    }
    if (of_spare_keep(block, size))
        return;
    struct of_spare *alone = block;
    alone->next = NULL;
    of_arenas_free(alone);
}

void of_spares_drain(void)
{
    bool any_other = false;
    of_lock_process();
    OF_LIST_EACH (link, &all_spares) {
        struct of_spares *spares = OF_CONTAINER(link, struct of_spares, link);
        atomic_store_explicit(&spares->open, false, memory_order_relaxed);
        any_other |= spares != of_own_spares;
    }
    /* Where the kernel refuses, the other threads keep their spares. */
    bool fenced = any_other && of_membarrier();
    OF_LIST_EACH (link, &all_spares) {
        struct of_spares *spares = OF_CONTAINER(link, struct of_spares, link);
        if ((fenced || spares == of_own_spares) &&
            !atomic_load_explicit(&spares->busy, memory_order_acquire)) /* from of_spares_leave */
            make_room(spares, ALL_ROOM);
        atomic_store_explicit(&spares->open, true, memory_order_release); /* to of_spares_enter */
    }
    of_unlock_process();
}
