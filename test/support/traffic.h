/* Calls in bulk, for tests that count what many of them cost. */
#ifndef TEST_CACHE_TRAFFIC_H
#define TEST_CACHE_TRAFFIC_H

#include "fixture.h"

#define MILLISECOND ONEFLIGHT_MILLISECOND
#define MINUTE ONEFLIGHT_MINUTE
#define HOUR ONEFLIGHT_HOUR
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* Checks for a value, releases the result and returns its source. */
oneflight_source source_of(oneflight_result result);

/* The inverse of `numbered`. */
size_t number_of(const char *key);

/* These take the `count` numbered keys from `first` on. The value is "v". */
void set_range(size_t first, size_t count, oneflight_duration ttl);
size_t cached_in_range(size_t first, size_t count);

/* Sets that many zero bytes, up to 2 MiB. */
void set_zeros(const char *key, size_t size, oneflight_duration ttl);

/* Makes the get `count` times, and moves the clock by `step` before each. All must give a value. */
void get_repeatedly(oneflight_request request, int count, oneflight_duration step);

/* A number below `limit`, from a sequence that is the same in every run. */
size_t next_below(uint64_t *state, size_t limit);

/* What the listener has heard, by reason. */
extern atomic_int heard[ONEFLIGHT_REMOVAL_INVALIDATED + 1];
#define HEARD(why) (heard[ONEFLIGHT_REMOVAL_##why])
int heard_in_all(void);
/* Installs that listener for the next open_cache, and zeroes its counts. */
void count_removals(void);

#endif
