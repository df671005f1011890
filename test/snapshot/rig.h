/* Two caches on clocks that the test moves: one saves, and the other restores. */
#ifndef TEST_SNAPSHOT_RIG_H
#define TEST_SNAPSHOT_RIG_H

#include "scratch.h"

#include <criterion/criterion.h>
#include <oneflight/testing.h>

#define PATH "cache"
#define HOUR ONEFLIGHT_HOUR
#define NEVER ONEFLIGHT_FOREVER

/* More real time than a test takes. Lifetimes shrink by that between a save and a restore. */
#define SLACK (5 * ONEFLIGHT_MINUTE)

extern struct rig {
    oneflight_options options; /* for the next cache_new */
    oneflight_fake_clock *clock;
    oneflight_cache *saver, *restorer;
} rig;

void rig_begin(void);
void rig_end(void);

/* Replaces *cache with one that has rig.options. */
void renew(oneflight_cache **cache);

void set(oneflight_cache *cache, const char *key, const char *value, oneflight_duration ttl);
void set_tagged(oneflight_cache *cache, const char *key, const char *value, const char *tag);
/* The keys "key-0" and on, each with itself as its value. */
void fill(oneflight_cache *cache, size_t count);
const char *numbered(size_t number); /* valid until this thread's next call */

/* These loaders give the value "new", a missing row, and a failure. */
oneflight_loader load_new, load_nothing, load_failure;
/* This one leaves its load in `pending`, for the test to finish. */
oneflight_loader load_later;
extern oneflight_load *pending;

/* The outcome of a get with this loader, which may be NULL. */
oneflight_source get(oneflight_cache *cache, const char *key, oneflight_loader *loader);

/* A NULL value stands for none. */
bool has(oneflight_cache *cache, const char *key, const char *value);
/* 0 without a value. */
oneflight_duration time_left(oneflight_cache *cache, const char *key);
oneflight_stats stats_of(oneflight_cache *cache);

/* Both must succeed, and return their counts. */
size_t save(void);
size_t restore(oneflight_duration max_ttl);

/* Makes the snapshot look older. */
void backdate(oneflight_duration age);

#endif
