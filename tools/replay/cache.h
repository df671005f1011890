/* This program uses the library on one thread, and ends at any failure. These calls do that. */
#ifndef REPLAY_CACHE_H
#define REPLAY_CACHE_H

#include <oneflight/oneflight.h>

void check(oneflight_status status);

/* Does what reallocarray does, but never fails. */
void *resize(void *array, size_t count, size_t size);

/* Returns the array with room for `count` elements, and keeps *room up to date. */
void *grow(void *array, size_t *room, size_t count, size_t size);

/* Returns the options for a cache without limits or expiry. */
oneflight_options cache_options(oneflight_loader *loader, void *context);

/* Returns a cache that numbers keys from 0 as it meets them, and counts them in *count. */
oneflight_cache *numbers_new(size_t *count);
size_t number_of(oneflight_cache *numbers, const void *key, size_t size);

#endif
