/*
 * A ring buffer in which events wait, already encoded, for the recorder's thread. One thread at a
 * time appends to a buffer while another drains it, and neither ever waits for the other.
 */
#ifndef OF_RECORD_BUFFER_H
#define OF_RECORD_BUFFER_H

#include "record/format.h"
#include "sys/alloc.h"
#include "sys/atomic.h"

enum { OF_BUFFER_SIZE = OF_RECORDING_BLOCK_SIZE };

/* To make an empty buffer, zero it and then set `bytes` and `time`. */
struct of_buffer {
    /* The appending thread writes these. `appended` and `drained` count bytes, and wrap around. */
    _Alignas(OF_CACHE_LINE) _Atomic uint32_t appended;
    uint32_t limit; /* up to here there is known to be room, all in one piece */
    unsigned char *bytes;
    int64_t time;          /* of the latest record */
    _Atomic uint64_t lost; /* events for which there was no room */

    _Alignas(OF_CACHE_LINE) _Atomic uint32_t drained;
};

/* These two return whether the buffer has filled up by so much that it should be drained soon. */
bool of_buffer_append(struct of_buffer *buffer, const struct of_event *event);
bool of_buffer_append_hit(struct of_buffer *buffer, int64_t time, const void *key, size_t key_size,
                          unsigned flags);

/* Returns the oldest whole records that lie in one piece, and their size, which may be 0. */
const void *of_buffer_peek(struct of_buffer *buffer, uint32_t *size);
void of_buffer_consume(struct of_buffer *buffer, uint32_t size);

#endif
