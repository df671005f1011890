/*
 * The arenas that hold the memory of all caches that have no allocator.
 *
 * One thread loads a value and another frees it, so malloc's heaps, which are tied to threads, each
 * keep the most that they ever held. Here a block goes into the gap that fits it best in any arena,
 * so that together they waste little more than one heap would. A thread's home arena only decides
 * ties and supplies new pages, which is enough to spread the threads over the locks.
 *
 * An arena's lock comes after all others, and no thread holds two. Fork takes none of them, because
 * the program's own fork handlers may wait for a thread that needs one.
 */
#ifndef OF_SYS_ARENA_H
#define OF_SYS_ARENA_H

#include <stdbool.h>
#include <stddef.h>

enum {
    /* A block takes its size and a header, rounded up to the granule, which is its alignment. */
    OF_ARENA_HEADER = 8,
    OF_ARENA_GRANULE = 16,
    OF_ARENA_LARGEST = 32 * 1024 * 1024,
};

/* Blocks that nobody uses are passed around in chains, linked through their first word. */
struct of_spare {
    struct of_spare *next;
};

/* Runs once, before anything else here. Returns false without memory. */
bool of_arenas_setup(void);

/* Puts from 1 to `most` blocks of `size` bytes in front of *chain, and returns their number. That
 * is 0 if the kernel has no memory. */
size_t of_arenas_allocate(size_t size, size_t most, struct of_spare **chain);
void of_arenas_free(struct of_spare *chain);

/* Changes the size of a block where it lies. Returns false if there is no room behind it. */
bool of_arenas_resize(void *memory, size_t size);

/* Whether so much has been freed since the last trim that another is worth its system calls. */
bool of_arenas_have_surplus(void);

/* Gives the kernel the pages in the gaps. It holds no lock while the kernel frees them, and lets
 * a fork go ahead between two gaps. The caller holds no lock. */
void of_arenas_trim(void);

#endif
