/* A small FIFO in front of a CLOCK, and a ghost that lets returning keys skip the FIFO. */
#include "store/policy.h"

#include "sys/hash.h"

enum { SMALL = 1, MAIN = 2, MAX_MOVES = 32 };

void of_policy_init(struct of_policy *policy, const oneflight_allocator *allocator, uint64_t seed)
{
    *policy = (struct of_policy){.allocator = allocator, .seed = seed};
    of_list_init(&policy->small);
    of_list_init(&policy->main);
}

void of_policy_destroy(struct of_policy *policy)
{
    of_ghost_resize(&policy->ghost, 0);
    while (of_ghost_settle(&policy->ghost, policy->allocator))
        continue;
}

static void enqueue(struct of_policy *policy, struct of_entry *entry, bool to_main)
{
    entry->policy = to_main ? MAIN : SMALL;
    of_list_append(to_main ? &policy->main : &policy->small, &entry->link);
    policy->small_count += !to_main;
    policy->count++;
}

void of_policy_add(struct of_policy *policy, struct of_entry *entry, uint64_t hash,
                   unsigned standing)
{
    enqueue(policy, entry,
            standing == MAIN || !policy->sized_for ||
                of_ghost_take(&policy->ghost, hash) != OF_GHOST_NONE);
}

unsigned of_policy_remove(struct of_policy *policy, struct of_entry *entry)
{
    unsigned standing = entry->policy;
    of_unlink(&entry->link);
    entry->policy = 0;
    policy->small_count -= standing == SMALL;
    policy->count--;
    return standing;
}

struct of_entry *of_policy_evict(struct of_policy *policy, int64_t dead_by, uint64_t *hash)
{
    if (policy->count > policy->sized_for * 2 || policy->count < policy->sized_for / 2) {
        policy->sized_for = policy->count;
        of_ghost_resize(&policy->ghost, policy->count);
    }
    of_ghost_settle(&policy->ghost, policy->allocator);
    for (int moves = 0;; moves++) {
        struct of_link *queue =
            policy->small_count > policy->count / 16 ? &policy->small : &policy->main;
        struct of_entry *entry = OF_CONTAINER(queue->next, struct of_entry, link);
        of_policy_remove(policy, entry);
        if (moves == MAX_MOVES || entry->expires_at <= dead_by ||
            !atomic_load_explicit(&entry->visited, memory_order_relaxed)) {
            *hash = of_hash(policy->seed, of_entry_key(entry), entry->key_size);
            of_ghost_put(&policy->ghost, *hash, 0);
            return entry;
        }
        atomic_store_explicit(&entry->visited, 0, memory_order_relaxed);
        enqueue(policy, entry, true);
    }
}
