/*
 * The lock-free half of a get. The usual hit is inline here, and writes only to the thread's own
 * record and to the result.
 */
#ifndef OF_CACHE_HIT_H
#define OF_CACHE_HIT_H

#include "flight/result.h"
#include "store/lifetime.h"

/* The one test that a get makes of the cache's state. If it fails, the cache is observed, closed or
 * inherited, or the thread has no record, and the get takes a path of its own. */
OF_INLINE bool of_is_ordinary(struct of_store *store, struct of_reader *reader)
{
    return of_likely(reader && of_atomic_load(&store->state, acquire) == OF_OPEN);
}

/* A lookup in any state of the cache. Its miss is only a hint: of_decide looks again under the
 * lock. */
OF_INLINE struct of_found of_first_look(struct of_store *store, struct of_reader *reader,
                                        const struct of_key *key)
{
    if (of_unlikely(!reader || of_atomic_load(&store->state, acquire) & ~OF_OBSERVED))
        return (struct of_found){NULL, NULL};
    return of_lookup(store, reader, key);
}

/* Whether the coarse clock shows that `horizon`, which is at most the value's expiry, is far off,
 * and so is its refresh. */
OF_INLINE bool of_surely_fresh(struct of_store *store, struct of_entry *entry, int64_t horizon)
{
    if (horizon == ONEFLIGHT_FOREVER)
        return true;
    if (of_unlikely(store->clock.read))
        return false;
    int64_t bound = of_time_bound();
    /* Most hits can tell without the entry's optional fields, which may be in another cache line.
     * Neither term of the sum is negative, so it cannot overflow as an unsigned number. */
    int64_t ahead = atomic_load_explicit(&store->longest_refresh_ahead, memory_order_relaxed);
    return of_likely(bound < horizon) &&
           (of_likely((uint64_t)bound + (uint64_t)ahead < (uint64_t)horizon) ||
            bound < of_entry_time(entry, OF_REFRESH_AT));
}

/* Answers the usual case: a pinned value that needs nothing done about it. Otherwise it may leave
 * anything in `result`, which the caller has to fill anew. */
OF_INLINE bool of_hit_quickly(struct of_store *store, struct of_reader *reader,
                              struct of_found found, oneflight_result *result)
{
    if (of_unlikely(!found.pin))
        return false;
    struct of_entry *entry = found.entry;
    int64_t expires_at = of_expiry(entry);
    of_result_pinned(result, ONEFLIGHT_SOURCE_HIT, of_entry_bytes(entry), entry->byte_count,
                     expires_at, found.pin, &store->allocator);
    if (of_unlikely(entry->flags & (OF_BOXED | OF_NEGATIVE | OF_IDLE_AT))) {
        if (entry->flags & OF_NEGATIVE)
            return false;
        result->data = of_entry_data(entry);
        result->size = of_entry_size(entry);
        if (entry->flags & OF_IDLE_AT) { /* until then, its last use as recorded is recent enough */
            int64_t recent_until =
                of_time_add(of_entry_time(entry, OF_IDLE_AT), -store->options.idle_ttl);
            expires_at = of_earlier(expires_at, recent_until);
        }
    }
    if (of_unlikely(!of_surely_fresh(store, entry, expires_at)))
        return false;
    of_mark_used(store, entry);
    of_count(&store->counters, reader, OF_HITS);
    return true;
}

/* An entry's expiry, and the time by which to judge it. A touch or an expire may change the expiry
 * at any moment, so a get reads it once and judges the entry by that reading alone. */
struct of_judgement {
    int64_t expires_at;
    int64_t now; /* or a time long past, if that is as good */
};

static inline struct of_judgement of_read_expiry(struct of_store *store, struct of_entry *entry)
{
    int64_t expires_at = of_expiry(entry);
    if (!(entry->flags & OF_IDLE_AT) && of_surely_fresh(store, entry, expires_at))
        return (struct of_judgement){expires_at, INT64_MIN};
    /* The clock comes first, so that a value which is touched in time never seems expired. */
    int64_t now = of_now(&store->clock);
    return (struct of_judgement){of_expiry(entry), now};
}

/* Whether the entry is a hit, fresh or within stale_while_revalidate. If so, it has been used, and
 * `outcome` describes it, without a reference. */
bool of_is_hit(struct of_store *store, struct of_entry *entry, struct of_judgement reading,
               struct of_outcome *outcome);

/* Gives the outcome to the result as of_result_fill does. `counts`: the get is not yet in the
 * stats. */
void of_deliver_hit(struct of_store *store, const struct of_outcome *outcome, of_pin *pin,
                    bool counts, oneflight_result *result);

#endif
