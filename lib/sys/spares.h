/*
 * A thread's spares: small blocks of the arenas that it has freed, kept by size for its next
 * allocations. A miss frees about what it allocates, so most misses never lock an arena.
 *
 * A trim takes away the spares of all threads, since each would keep a page resident. The two sides
 * exclude each other as readers and collectors do (reader.h): the thread sets `busy` and then reads
 * `open`, the trim clears `open` and then reads `busy`, and a membarrier stands for both fences.
 */
#ifndef OF_SYS_SPARES_H
#define OF_SYS_SPARES_H

#include "sys/arena.h"
#include "sys/fork.h"

#include <stdatomic.h>

enum {
    OF_SPARE_SIZES = 64,
    OF_LARGEST_SPARE = OF_SPARE_SIZES * OF_ARENA_GRANULE - OF_ARENA_HEADER,
    OF_SPARE_BYTES = 128 * 1024, /* the most that a thread keeps */
};

struct of_spares {
    /* All but the flags and the link belong to whichever side has excluded the other. */
    struct of_spare *first[OF_SPARE_SIZES];
    _Atomic bool busy, open;
    size_t room; /* how many more granules it may keep */
    /* For each size, the next refill takes 2 to this power. A rare size thus gets no stock. */
    uint8_t refill_bits[OF_SPARE_SIZES];
    unsigned next_to_spill;
    struct of_link link OF_GUARDED_BY(of_process_lock);
};

/* NULL until the thread first allocates a small block. */
extern OF_THREAD_LOCAL struct of_spares *of_own_spares;

/* A block of class c takes c + 1 granules. */
OF_INLINE size_t of_spare_class(size_t size)
{
    return (size + OF_ARENA_HEADER - 1) / OF_ARENA_GRANULE;
}

/* Returns whether the thread may use its spares. Either way it has to call of_spares_leave. */
OF_INLINE bool of_spares_enter(struct of_spares *spares)
{
    atomic_store_explicit(&spares->busy, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst); /* pairs with the membarrier in of_spares_drain */
    return atomic_load_explicit(&spares->open, memory_order_acquire); /* from of_spares_drain */
}

OF_INLINE void of_spares_leave(struct of_spares *spares)
{
    atomic_store_explicit(&spares->busy, false, memory_order_release); /* to of_spares_drain */
}

/* Returns NULL if the thread has no spare of that size. */
OF_INLINE void *of_spare_take(size_t size)
{
    struct of_spares *spares = of_own_spares;
    if (of_unlikely(size > OF_LARGEST_SPARE || !spares))
        return NULL;
    size_t size_class = of_spare_class(size);
    struct of_spare *spare = of_likely(of_spares_enter(spares)) ? spares->first[size_class] : NULL;
    if (of_likely(spare)) {
        spares->first[size_class] = spare->next;
        spares->room += size_class + 1;
    }
    of_spares_leave(spares);
    return spare;
}

/* Returns false if the thread cannot keep the block. */
OF_INLINE bool of_spare_keep(void *block, size_t size)
{
    struct of_spares *spares = of_own_spares;
    if (of_unlikely(size > OF_LARGEST_SPARE || !spares))
        return false;
    size_t size_class = of_spare_class(size);
    if (of_unlikely(!of_spares_enter(spares) || spares->room <= size_class)) {
        of_spares_leave(spares);
        return false;
    }
    struct of_spare *spare = block;
    spare->next = spares->first[size_class];
    spares->first[size_class] = spare;
    spares->room -= size_class + 1;
    of_spares_leave(spares);
    return true;
}

/* Runs once, before the functions below. Returns false without memory. */
bool of_spares_setup(void);

/* These go to the arenas when the two above have failed, and restock the spares or spill some of
 * them on the way. A thread's first refill takes the process lock. */
void *of_spares_refill(size_t size);
void of_spares_spill(void *block, size_t size);

/* Frees the spares of every thread that is not using them at this moment. */
void of_spares_drain(void);

#endif
