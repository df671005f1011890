/* What the parts of the client share during one run. */
#ifndef EXPLORE_CLIENT_STATE_H
#define EXPLORE_CLIENT_STATE_H

#include "history.h"

#include <oneflight/oneflight.h>

extern struct client {
    const struct program *program;
    struct history *history;
    oneflight_cache *cache; /* NULL once freed */
    oneflight_cancel *tokens[TOKENS + 1];
    oneflight_queue *queue;
    oneflight_origin *origin;
    bool narrate;
    size_t bytes, blocks;
    int inputs[MAX_OPS]; /* how often each request's input is retained */
    uint64_t warm_ups;
    int fillers;            /* keys of no interest that `fill` has stored */
    int fillers_throughout; /* the fewest since the last rest */
    /* Sets of operations. */
    uint64_t objects, reported[REASONS];
    struct loader_call {
        uint64_t loads, not_done;
    } calls[MAX_OPS];
    int call_count, key_count; /* the calls so far, and the loads in them */
    /* Sets of threads. */
    uint32_t own_threads, hooked_threads;
    int names[MAX_OPS];                   /* names[i] is i: the bytes of a value or an input */
    const oneflight_load *plain[MAX_OPS]; /* the loads that have no input to name their leader */
    oneflight_load *pending[MAX_OPS];
    struct held {
        oneflight_result result;
        bool present;
        int users; /* conditional writes that are looking at it */
    } held[MAX_OPS];
} client;

static inline uint64_t bit(int index)
{
    return UINT64_C(1) << index;
}

static inline int16_t seconds(int64_t time)
{
    return (int16_t)(time == ONEFLIGHT_FOREVER ? NEVER : time / ONEFLIGHT_SECOND);
}

static inline oneflight_duration duration(int count)
{
    return count == NEVER ? ONEFLIGHT_FOREVER : count * ONEFLIGHT_SECOND;
}

static inline size_t weight(void)
{
    return (size_t)client.program->settings.weight * 1024;
}

/* Returns bytes enough for that many values with their keys and tags, but not for one more. */
static inline size_t bytes_for(size_t entries)
{
    return entries * (weight() + 1024);
}

#endif
