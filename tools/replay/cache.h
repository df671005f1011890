/* The library as this program uses it: on one thread, and any failure ends the program. */
#ifndef REPLAY_CACHE_H
#define REPLAY_CACHE_H

#include <oneflight/oneflight.h>

void check(oneflight_status status);

/* As reallocarray. */
void *resize(void *array, size_t count, size_t size);

/* Returns the array with room for `count` elements, and keeps *room up to date. */
void *grow(void *array, size_t *room, size_t count, size_t size);

/* Options for a cache without limits or expiry. */
oneflight_options cache_options(oneflight_loader *loader, void *context);

/* A cache that numbers keys from 0 in the order in which it meets them, and counts in *count. */
oneflight_cache *numbers_new(size_t *count);
size_t number_of(oneflight_cache *numbers, const void *key, size_t size);

#endif
