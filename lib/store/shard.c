/* Makes and frees shards, and rebuilds and publishes their tables. */
#include "store/shard.h"

#include "store/lifetime.h"

#include <assert.h>

#define BLOCK_SIZE (sizeof(struct of_shard) + OF_CACHE_LINE)

OF_UNCHECKED_LOCKING struct of_shard *of_shard_new(struct of_store *store, unsigned first_slot)
{
    void *block = of_allocate(&store->allocator, BLOCK_SIZE);
    if (!block)
        return NULL;
    struct of_shard *shard = of_first_line(block);
    *shard = (struct of_shard){.first_slot = first_slot, .block = block};
    of_mutex_init(&shard->lock);
    of_table_init(&shard->table);
    of_flight_table_init(&shard->flights);
    of_policy_init(&shard->policy, &store->allocator, store->options.eviction, &store->use_mark);
    shard->next = of_newest_shard(store);
    while (!of_atomic_compare_exchange(&store->newest_shard, &shard->next, shard)) {
    }
    return shard;
}

OF_UNCHECKED_LOCKING void of_shard_free(struct of_store *store, struct of_shard *shard)
{
    assert(!shard->table.block && of_list_empty(&shard->flights.listed));
    of_policy_destroy(&shard->policy);
    of_write_log_destroy(&shard->writes, &store->allocator);
    of_mutex_destroy(&shard->lock);
    of_deallocate(&store->allocator, shard->block, BLOCK_SIZE);
}

void of_copy_entries(struct of_store *store, struct of_table *to, const struct of_table *from,
                     unsigned first_slot, unsigned slots)
{
    struct of_table_walk walk = {0};
    for (struct of_entry *entry; (entry = of_table_next(from, &walk));)
        if (slots == OF_SLOTS ||
            of_slot_of(of_entry_key(entry), entry->key_size) - first_slot < slots)
            of_table_insert(to, entry, of_entry_hash(entry, store->seed), of_dead_at(store, entry));
}

void of_shard_set_table(struct of_store *store, struct of_shard *shard,
                        const struct of_table *table, struct of_retired *retired)
{
    for (unsigned slot = shard->first_slot; slot < of_shard_end(shard); slot++)
        of_atomic_store(&store->roots[slot], table->root, release); /* to a lookup */
    struct of_entry *block = shard->table.block;
    if (block)
        of_retired_add(retired, block, of_entry_charge(block), shard->table.root);
    shard->table = *table;
    atomic_store_explicit(&shard->entries, table->count, memory_order_relaxed);
    of_shard_announce_death(store, shard);
}

OF_NOINLINE void of_shard_rebuild(struct of_store *store, struct of_shard *shard, size_t count,
                                  struct of_retired *retired)
{
    struct of_table table;
    if (!of_table_new(&table, count < shard->table.fewest ? 2 * count : count, &store->allocator))
        return;
    of_copy_entries(store, &table, &shard->table, 0, OF_SLOTS);
    of_shard_set_table(store, shard, &table, retired);
}
