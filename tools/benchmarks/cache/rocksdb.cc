// RocksDB's two block caches. Neither has a TTL or coalesces loads.
#include "contender.h"

#include <cstdlib>
#include <cstring>
#include <rocksdb/advanced_cache.h>

namespace
{

using Owner = std::shared_ptr<rocksdb::Cache>;

// With metadata left uncharged, the capacity is a number of entries, as it is for the others.
constexpr size_t charge = sizeof(value);
constexpr int shard_bits = 6; // the most that RocksDB chooses by itself

// Told the mean charge, it uses a table of fixed size, which is its fastest.
template <size_t mean_charge> void *create_hyper_clock(size_t max_entries)
{
    rocksdb::HyperClockCacheOptions options(max_entries * mean_charge, mean_charge, shard_bits);
    options.metadata_charge_policy = rocksdb::kDontChargeCacheMetadata;
    return new Owner(options.MakeSharedCache());
}

void *create_lru(size_t max_entries)
{
    rocksdb::LRUCacheOptions options;
    options.capacity = max_entries * charge;
    options.num_shard_bits = shard_bits;
    options.metadata_charge_policy = rocksdb::kDontChargeCacheMetadata;
    return new Owner(rocksdb::NewLRUCache(options));
}

void free_value(void *loaded, rocksdb::MemoryAllocator *)
{
    std::free(loaded);
}

template <bool mixed> tally get_each(void *owner, const key *keys, size_t count)
{
    rocksdb::Cache &cache = **static_cast<Owner *>(owner);
    static const rocksdb::Cache::CacheItemHelper helper(rocksdb::CacheEntryRole::kMisc, free_value);
    tally result{};
    for (const key *wanted = keys; wanted < keys + count; wanted++) {
        rocksdb::Slice slice(reinterpret_cast<const char *>(wanted), sizeof *wanted);
        if (rocksdb::Cache::Handle *handle = cache.Lookup(slice)) {
            result.wrong += is_wrong(cache.Value(handle), wanted);
            cache.Release(handle);
        } else {
            // The value is read first, which spares the insert a handle and its release.
            size_t size = mixed ? mixed_size_of(wanted) : charge;
            void *loaded = std::malloc(size);
            if (!loaded)
                std::abort();
            *static_cast<value *>(loaded) = value_of(wanted);
            std::memset(static_cast<value *>(loaded) + 1, 0, size - sizeof(value));
            result.wrong += is_wrong(loaded, wanted);
            result.wrong += !cache.Insert(slice, loaded, &helper, size).ok();
            result.loads++;
        }
    }
    return result;
}

} // namespace

const contender hyper_clock_contender = {"hyperclock", create_hyper_clock<charge>, get_each<false>};
const contender hyper_clock_mixed_contender = {"hyperclock-mixed",
                                               create_hyper_clock<MEAN_MIXED_SIZE>, get_each<true>};
const contender rocksdb_lru_contender = {"rocksdb-lru", create_lru, get_each<false>};
