/* Calls in bulk, for tests that count what many of them cost. */
#ifndef TEST_SUPPORT_TRAFFIC_H
#define TEST_SUPPORT_TRAFFIC_H

#include "calls.h"

/* Returns "k" and the number in seven digits. The text is valid until this thread's next call. */
const char *numbered(size_t number);
/* Returns the number in such a key. */
size_t number_of(const char *key);

/* These work on `count` numbered keys, from `first` on. The value is "v". */
void set_range(size_t first, size_t count, oneflight_duration ttl);
size_t cached_in_range(size_t first, size_t count);

/* Sets a value of `size` zero bytes, which may be up to 2 MiB. */
void set_zeros(const char *key, size_t size, oneflight_duration ttl);

/* Makes the get `count` times, and moves the clock by `step` before each. All must give a value. */
void get_repeatedly(oneflight_request request, int count, oneflight_duration step);

/* Returns a number below `limit`, from a sequence that depends on the first `state` alone. */
size_t next_below(uint64_t *state, size_t limit);

/* Gives the next cache a listener that counts removals by their reason, and zeroes the counts. */
void count_removals(void);
extern atomic_int heard[ONEFLIGHT_REMOVAL_INVALIDATED + 1];
#define HEARD(why) (heard[ONEFLIGHT_REMOVAL_##why])
int heard_in_all(void);

#endif
