/*
 * A service for the tests of the line. Its loader and batch loader leave every call pending until
 * the test answers it, and its clients are async gets whose outcomes are counted.
 */
#ifndef TEST_ORIGIN_SERVICE_H
#define TEST_ORIGIN_SERVICE_H

#include "support/rig.h"

/* Gives the next cache the service's loaders, which run on the test's thread. */
void use_service(void);

/* Gives the next cache a new origin with these bounds, and frees the one before with its cache. */
void use_origin(size_t min_calls, size_t max_calls, size_t flags);
/* Ends the cache's calls, and frees the cache and any origin. */
void close_service(void);
oneflight_origin_stats origin_stats(void);

/* The calls so far, and those of them that are not yet answered. */
size_t calls_made(void);
size_t calls_open(void);
/* These describe a call by its number, counted from 0. The keys are joined by spaces. */
size_t size_of_call(size_t call);
const char *keys_of_call(size_t call);
oneflight_load *load_of_call(size_t call, size_t index);

/* Finishes the loads of a call one by one. With OK, the value of each is its key. */
void answer_call(size_t call, oneflight_status status);
void answer_load(size_t call, size_t index, oneflight_status status);
/* Answers the oldest open call. */
void answer_oldest(oneflight_status status);

/* Has the line learn that a call takes this long. */
void teach_pace(oneflight_duration duration);

/* Makes an async get, on the fixture's cache or on another, whose outcome `answers` counts. */
void ask(oneflight_request request);
void ask_of(oneflight_cache *other, oneflight_request request);
void ask_range(size_t first, size_t count);

struct answers {
    size_t values, stale, busy, unavailable, timed_out, other;
};

extern struct answers answers;

#endif
