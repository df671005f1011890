/*
 * The tests' allocator. It counts what it hands out, refuses requests on demand, and checks that
 * each block comes back with its size. It fills new blocks with garbage and wipes freed ones, so
 * that a read of either shows without a sanitizer too.
 */
#ifndef TEST_SUPPORT_HEAP_H
#define TEST_SUPPORT_HEAP_H

#include <oneflight/oneflight.h>

#ifdef __cplusplus
extern "C" {
struct heap; /* Its counters are atomics of C, so C++ has only the functions below. */
#else
#include <stdatomic.h>

struct heap {
    atomic_size_t live;        /* the bytes that are out now */
    atomic_size_t peak;        /* the most that `live` has been since a test last set this */
    atomic_size_t footprint;   /* `live` with the headers and padding that glibc would add */
    atomic_size_t traffic;     /* the bytes ever allocated, plus those ever freed */
    atomic_size_t requests;    /* the calls to allocate */
    atomic_size_t allocations; /* the requests that were granted */

    atomic_bool refuse;         /* refuses every request */
    atomic_size_t refuse_every; /* refuses each request whose number is a multiple of this */
    atomic_size_t refuse_at;    /* refuses the request that brings `requests` to this number */

    size_t may_lose; /* the bytes that free_cache allows to stay out */
};

extern struct heap heap;
#endif

/* This allocator uses `heap`, and the fixture's cache has it. */
extern const oneflight_allocator heap_allocator;
size_t live_bytes(void);

/* Makes `heap` refuse its request with this number, counted from 0, or none if that is negative. */
void fail_allocation(long number);
bool allocation_has_failed(void);

/* Returns the most bytes that `heap` has had out since the last call, beyond those out then. */
size_t take_peak_bytes(void);

/* Returns the size of this thread's latest request, which tells an interruption where it is. */
size_t requested_size(void);

/* Returns an allocator for a further heap, which starts out zeroed. */
oneflight_allocator allocator_of(struct heap *other);

#ifdef __cplusplus
}
#endif

#endif
