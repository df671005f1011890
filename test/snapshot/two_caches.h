/* Adds a second cache to the rig. The fixture's `cache` saves, and `restorer` restores. */
#ifndef TEST_SNAPSHOT_TWO_CACHES_H
#define TEST_SNAPSHOT_TWO_CACHES_H

#include "scratch.h"
#include "support/rig.h"

#define PATH "cache"

/* More real time than a test takes. Lifetimes shrink by that between a save and a restore. */
#define SLACK (5 * ONEFLIGHT_MINUTE)

/* Defines a test that begins with both caches open, in a scratch folder. */
#define SNAPSHOT_TEST(group, name)                                                                 \
    static void with_two_caches_##name(void);                                                      \
    Test(group, name, .init = enter_scratch, .fini = leave_scratch, .timeout = 200)                \
    {                                                                                              \
        run_with_two_caches(with_two_caches_##name);                                               \
    }                                                                                              \
    static void with_two_caches_##name(void)

void run_with_two_caches(void (*body)(void));

extern oneflight_cache *restorer;

/* Replaces *target with a cache made from `options`. */
void renew(oneflight_cache **target);

void set_in(oneflight_cache *target, const char *key, const char *value, oneflight_duration ttl);
void set_tagged(oneflight_cache *target, const char *key, const char *value, const char *tag);
/* Sets the first `count` numbered keys, each with itself as its value. */
void fill(oneflight_cache *target, size_t count);

/* These loaders give the value "new", a missing row, and a failure. */
oneflight_loader load_new, load_nothing, load_failure;
/* This one leaves its load in `pending`, for the test to finish. */
oneflight_loader load_later;
extern oneflight_load *pending;

/* Makes a get with this loader, which may be NULL, and returns its source. */
oneflight_source get_in(oneflight_cache *target, const char *key, oneflight_loader *loader);

/* Tells whether the key has this value, or has none if `value` is NULL. */
bool has(oneflight_cache *target, const char *key, const char *value);
/* Returns how long the key's value stays fresh, or 0 if it has none. */
oneflight_duration time_left(oneflight_cache *target, const char *key);
oneflight_stats stats_of(oneflight_cache *target);

/* Both must succeed, and return their counts. */
size_t save(void);
size_t restore(oneflight_duration max_ttl);

/* Makes the snapshot look older. */
void backdate(oneflight_duration age);

#endif
