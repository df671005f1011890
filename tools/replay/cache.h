/* The library as this program uses it: on one thread, and any failure ends the program. */
#ifndef REPLAY_CACHE_H
#define REPLAY_CACHE_H

#include <oneflight/oneflight.h>

void check(oneflight_status status);

/* As reallocarray. */
void *resize(void *array, size_t count, size_t size);

/* Options for a cache without limits or expiry. */
oneflight_options cache_options(oneflight_loader *loader, void *context);

#endif
