/*
 * Remembers a few bits about recently evicted keys. It is lossy: old notes make way for new ones,
 * a key may be taken for another, and without memory it remembers nothing.
 */
#ifndef OF_STORE_GHOST_H
#define OF_STORE_GHOST_H

#include "sys/alloc.h"

enum { OF_GHOST_NOTE_BITS = 7, OF_GHOST_NONE = -1 };

/* A bit of the hash that a caller may flip to mark a key. One that marks none is mistaken half as
 * often. */
enum { OF_GHOST_MARK = 1 << OF_GHOST_NOTE_BITS };

/* All zeros is a ghost of no size. */
struct of_ghost {
    uint64_t **pages;
    uint32_t buckets;    /* how many the hashes are spread over */
    uint32_t mask;       /* the next power of two from `buckets`, less one */
    uint32_t page_count; /* follows `buckets` a page at a time */
    uint32_t page_room;  /* the length of `pages` */
};

/* Sets the number of notes to keep, at two bytes each. A small change loses few of them. */
void of_ghost_resize(struct of_ghost *ghost, size_t notes);

/* Allocates or frees at most one page on the way to that size. False if there is no more to do. */
bool of_ghost_settle(struct of_ghost *ghost, const oneflight_allocator *allocator);

bool of_ghost_is_settled(const struct of_ghost *ghost);

/* Starts fetching the memory for this hash. */
void of_ghost_expect(const struct of_ghost *ghost, uint64_t hash);

void of_ghost_put(struct of_ghost *ghost, uint64_t hash, unsigned note);

/* Returns and forgets the key's note, or gives OF_GHOST_NONE. `either` is 0, or OF_GHOST_MARK to
 * find it however it was marked; the result then has that bit if it was marked the other way. */
int of_ghost_take(struct of_ghost *ghost, uint64_t hash, unsigned either);

#endif
