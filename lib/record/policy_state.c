/* Reads the state of a cache's eviction policy, and gives it to another cache. */
#include "record/policy_state.h"

#include "cache/cache.h"

struct of_lessons of_cache_lessons(oneflight_cache *cache)
{
    int64_t share = 0, trust = 0, credit_sum = 0;
    for (unsigned slot = 0; slot < OF_SLOTS;) {
        struct of_shard *shard = of_lock_slot(&cache->store, slot);
        struct of_lessons lessons = of_policy_lessons(&shard->policy);
        int64_t slots = of_shard_end(shard) - slot;
        slot = of_shard_end(shard);
        of_unlock_shard(shard);
        share += slots * lessons.share;
        trust += slots * lessons.trust;
        credit_sum += slots * lessons.credit_sum;
    }
    return (struct of_lessons){share / OF_SLOTS, trust / OF_SLOTS, credit_sum / OF_SLOTS};
}

void of_cache_teach(oneflight_cache *cache, const struct of_lessons *lessons)
{
    for (unsigned slot = 0; slot < OF_SLOTS;) {
        struct of_shard *shard = of_lock_slot(&cache->store, slot);
        of_policy_teach(&shard->policy, lessons);
        slot = of_shard_end(shard);
        of_unlock_shard(shard);
    }
}

uint32_t of_cache_place(oneflight_cache *cache, const void *data, size_t size)
{
    struct of_key key = of_store_key(&cache->store, data, size);
    struct of_shard *shard = of_lock_slot(&cache->store, key.slot);
    struct of_entry *entry = of_shard_find(shard, &key);
    uint32_t place = of_is_value(entry) ? of_policy_place(&shard->policy, entry) : 0;
    of_unlock_shard(shard);
    return place;
}

void of_cache_move(oneflight_cache *cache, const void *data, size_t size, uint32_t place)
{
    struct of_key key = of_store_key(&cache->store, data, size);
    struct of_shard *shard = of_lock_slot(&cache->store, key.slot);
    struct of_entry *entry = of_shard_find(shard, &key);
    if (of_is_value(entry))
        of_policy_move(&shard->policy, entry, place);
    of_unlock_shard(shard);
}
