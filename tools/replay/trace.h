/* A log held in memory. Failure to read it ends the program. */
#ifndef REPLAY_TRACE_H
#define REPLAY_TRACE_H

#include "layout.h"
#include "log.h"

#include <stdint.h>

struct trace {
    size_t length; /* at least 1 */
    size_t distinct;
    uint32_t *requests; /* the keys, numbered in order of first appearance */

    /* NULL where the log has none. */
    size_t *sizes;  /* by key: its length and the largest size that the log gives its value */
    float *costs;   /* by request, in the log's unit */
    int64_t *times; /* by request: nanoseconds since the first, never falling */
};

struct trace trace_read(struct input input, const struct layout *layout);
void trace_free(struct trace *trace);

/* The max_bytes that holds every key. The trace must have sizes. */
size_t trace_bytes(const struct trace *trace);

#endif
