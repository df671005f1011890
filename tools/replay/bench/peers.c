/* Both evict the key of the lowest priority, which for LRU is always a tie. A hit only raises a
 * priority, so the heap learns of it when the key comes to the top. */
#include "peers.h"

#include "cache.h"

#include <stdlib.h>
#include <string.h>

struct node {
    double priority;
    size_t last_use;
    uint32_t key;
};

struct key {
    struct node node; /* as it would be in the heap if that were up to date */
    size_t uses;      /* since it came in; 0 while it is not cached */
    double cost;
};

struct cache {
    const struct trace *trace;
    bool by_size;
    struct key *keys;
    struct node *heap; /* from index 1 */
    size_t count, used;
    double inflation; /* the priority of the latest victim */
};

static bool goes_before(const struct node *a, const struct node *b)
{
    return a->priority != b->priority ? a->priority < b->priority : a->last_use < b->last_use;
}

static void push(struct cache *cache, struct node node)
{
    size_t at = ++cache->count;
    for (; at > 1 && goes_before(&node, &cache->heap[at / 2]); at /= 2)
        cache->heap[at] = cache->heap[at / 2];
    cache->heap[at] = node;
}

static void replace_top(struct cache *cache, struct node node)
{
    size_t at = 1;
    for (size_t child; (child = 2 * at) <= cache->count; at = child) {
        child += child < cache->count && goes_before(&cache->heap[child + 1], &cache->heap[child]);
        if (!goes_before(&cache->heap[child], &node))
            break;
        cache->heap[at] = cache->heap[child];
    }
    cache->heap[at] = node;
}

static size_t charge(const struct cache *cache, uint32_t key)
{
    return cache->by_size ? cache->trace->sizes[key] + ONEFLIGHT_ENTRY_OVERHEAD : 1;
}

static void evict(struct cache *cache)
{
    const struct node *top = &cache->heap[1];
    while (top->last_use != cache->keys[top->key].node.last_use)
        replace_top(cache, cache->keys[top->key].node);
    cache->inflation = top->priority;
    cache->keys[top->key].uses = 0;
    cache->used -= charge(cache, top->key);
    replace_top(cache, cache->heap[cache->count--]);
}

struct outcome simulate(const struct trace *trace, const struct setup *setup, enum peer peer)
{
    struct cache cache = {.trace = trace,
                          .by_size = setup->max_bytes != 0,
                          .keys = resize(NULL, trace->distinct, sizeof *cache.keys),
                          .heap = resize(NULL, trace->distinct + 1, sizeof *cache.heap)};
    memset(cache.keys, 0, trace->distinct * sizeof *cache.keys);
    size_t limit = cache.by_size ? setup->max_bytes : setup->max_entries;
    struct outcome outcome = {0};
    for (size_t i = 0; i < trace->length; i++) {
        uint32_t number = trace->requests[i];
        struct key *key = &cache.keys[number];
        size_t size = charge(&cache, number);
        if (!key->uses) {
            key->cost = trace->costs ? trace->costs[i] : 1;
            outcome.misses++;
            outcome.cost += key->cost;
            if (size > limit)
                continue;
            while (cache.count && cache.used + size > limit)
                evict(&cache);
            cache.used += size;
        }
        double value = (double)++key->uses * key->cost / (double)size;
        key->node = (struct node){peer == GDSF ? cache.inflation + value : 0, i, number};
        if (key->uses == 1)
            push(&cache, key->node);
    }
    free(cache.keys);
    free(cache.heap);
    return outcome;
}
