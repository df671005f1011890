/*
 * The state of a cache's eviction policy. The recorder writes it down, and oneflight-replay gives
 * it to its own cache. Without it, a replay would spend a whole recording on learning what the live
 * cache already knew, and could be ten points off where the popular keys keep changing.
 */
#ifndef OF_RECORD_POLICY_STATE_H
#define OF_RECORD_POLICY_STATE_H

#include "store/policy.h"

/* Returns the mean of the shards' lessons. */
struct of_lessons of_cache_lessons(oneflight_cache *cache);
void of_cache_teach(oneflight_cache *cache, const struct of_lessons *lessons);

/* These do for the value of a key what of_policy_place and of_policy_move do. The first gives 0
 * if the key has no value.
 */
uint32_t of_cache_place(oneflight_cache *cache, const void *data, size_t size);
void of_cache_move(oneflight_cache *cache, const void *data, size_t size, uint32_t place);

#endif
