/* One call of the batch loader or the interceptor with several loads. */
#ifndef OF_FLIGHT_BATCH_H
#define OF_FLIGHT_BATCH_H

#include "origin/ticket.h"
#include "sys/alloc.h"

struct of_batch {
    /* The thread that makes the call has one, and so has each flight that points here. */
    _Atomic size_t references;
    /* The loads that the batch loader has not finished. Each one's release goes to the last one's
     * acquire. */
    _Atomic size_t unfinished;
    _Atomic bool succeeded; /* for any of its loads */
    struct of_grant grant;  /* the origin's permit, which lasts until all its loads have finished */
    size_t count;           /* the first so many of the loads have started */
    size_t capacity;
    oneflight_load *loads[];
};

static inline size_t of_batch_size(size_t capacity)
{
    return sizeof(struct of_batch) + capacity * sizeof(oneflight_load *);
}

/* NULL is ignored. */
static inline void of_batch_release(const oneflight_allocator *allocator, struct of_batch *batch)
{
    /* Every holder's release goes to the last one's acquire. */
    if (batch && of_atomic_fetch_sub(&batch->references, 1, acq_rel) == 1)
        of_deallocate(allocator, batch, of_batch_size(batch->capacity));
}

#endif
