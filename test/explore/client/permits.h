/* Counts the calls of the loaders, and checks that no permit is exceeded or leaked. */
#ifndef EXPLORE_CLIENT_PERMITS_H
#define EXPLORE_CLIENT_PERMITS_H

#include <stdbool.h>
#include <stdint.h>

/* A call has begun with this set of loads. It fails if that is more than the limits allow. */
void count_call(uint64_t loads);
void count_load_done(int index);

bool is_loading(int index);
int running_calls(void);

/* No thread may be able to run for these two. The first also serves once the cache is freed. */
void check_origin_at_rest(void);
void check_permits_at_rest(uint64_t unfinished_loads);

#endif
