/*
 * Changing a shard's entries. A change has three steps, so that neither a second shard's lock nor
 * the program's code is reached under a shard's lock:
 *
 *   1. the functions here change one shard, and note in an of_change what is left to do;
 *   2. of_change_complete restores the cache's limits and retires what was removed (change.h);
 *   3. of_change_reclaim tells the listener and frees.
 */
#ifndef OF_STORE_STORE_H
#define OF_STORE_STORE_H

#include "store/lifetime.h"
#include "store/limits.h"

/* What one call has done to the store and has yet to do. All zeros is no change. */
struct of_change {
    struct of_removed removed;
    /* The room that it has claimed and not given back. While the cache is over a limit to which
     * this has added, step 2 evicts. */
    struct of_usage excess;
    const struct of_key *added; /* the key that it has stored, if that broke a limit; else NULL */
    int64_t now;
    struct of_shard *to_regroup; /* a shard that is to split or merge, or NULL */
    bool added_negative;         /* what it stored for `added` is no value */
    bool unfinished;             /* there is something to do in step 2 */
    uint8_t vain_searches;       /* how many groups it has searched without finding a dead entry */
    struct of_reclaim_work work;
};

/* Sets only what is read of a change that has done nothing. A compiler would clear the whole struct
 * with a string instruction, which is slow to start. */
OF_INLINE void of_change_init(struct of_change *change)
{
    change->removed = (struct of_removed){0};
    change->added = NULL;
    change->to_regroup = NULL;
    change->added_negative = change->unfinished = false;
    change->vain_searches = 0;
    change->work.stripe = NULL;
}

/* The expiry index may be outdated for any number of groups at once, as when values were replaced
 * after a soft expiry. A store gives up its search for a dead entry after this many, and evicts. */
enum { OF_MOST_VAIN_SEARCHES = 64 };

/* Has the change retire the entries that the shard has removed so far. */
void of_store_hand_over(struct of_shard *shard, struct of_change *change)
    OF_REQUIRES(of_shard_lock);

/* Splits or merges the shard for which the change has found that due. No shard's lock may be held.
 */
void of_change_regroup(struct of_store *store, struct of_change *change);

/* The options must be valid. False without memory. */
bool of_store_init(struct of_store *store, const oneflight_options *options, uint64_t seed);
/* The store must be empty. */
void of_store_destroy(struct of_store *store);

enum of_put { OF_PUT_STORED, OF_PUT_TOO_LARGE, OF_PUT_NO_MEMORY, OF_PUT_OUTDATED };

/* Stores a live entry in place of the key's `old` one (or NULL), and takes over the caller's
 * reference. The entry becomes the owner and a holder of `tags` (or NULL), which may be those of
 * `old`. If it is not stored, nothing has changed. The key must last until the change is complete.
 */
enum of_put of_store_put(struct of_store *store, struct of_shard *shard, const struct of_key *key,
                         struct of_entry *entry, struct of_entry *old, struct of_tagset *tags,
                         int64_t now, struct of_change *change) OF_REQUIRES(of_shard_lock);

/* The same for a key that has no entry, and without tags. */
enum of_put of_store_put_new(struct of_store *store, struct of_shard *shard,
                             const struct of_key *key, struct of_entry *entry, int64_t now,
                             struct of_change *change) OF_REQUIRES(of_shard_lock);

/* The same, for whatever the key has, and with tags that are yet to be made into a set. It is
 * outdated if one of them may have been written to since of_tags_writes was `tag_writes`, which
 * UINT64_MAX rules out. */
enum of_put of_store_put_named(struct of_store *store, struct of_shard *shard,
                               const struct of_key *key, struct of_entry *entry,
                               const struct of_tag_sources *tags, uint64_t tag_writes, int64_t now,
                               struct of_change *change) OF_REQUIRES(of_shard_lock);

/* The entry must be in the table, here and below. */
void of_store_remove(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                     oneflight_removal why, struct of_change *change) OF_REQUIRES(of_shard_lock);

/* After a change that may have the entry die sooner. */
void of_store_reschedule(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                         struct of_change *change) OF_REQUIRES(of_shard_lock);

/* Has a value remember a failure (or none), of which it takes a reference, in place of an earlier
 * one. The value becomes the owner and a holder of `tags` (or NULL). */
void of_store_set_failure(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                          struct of_entry *failure, struct of_tagset *tags)
    OF_REQUIRES(of_shard_lock);

void of_store_clear(struct of_store *store, struct of_shard *shard, struct of_change *change)
    OF_REQUIRES(of_shard_lock);

/* These have a value expire at `now` unless it has, with its reload due, and remove remembered
 * outcomes. */
void of_store_expire(struct of_store *store, struct of_shard *shard, struct of_entry *entry,
                     int64_t now, struct of_change *change) OF_REQUIRES(of_shard_lock);
void of_store_expire_all(struct of_store *store, struct of_shard *shard, int64_t now,
                         struct of_change *change) OF_REQUIRES(of_shard_lock);

/* The next two give back all the shard's spare room, and deduct that from the change's excess. */

/* Removes the dead entries of up to so many groups of buckets. Returns how many it looked at. */
size_t of_store_reap(struct of_store *store, struct of_shard *shard, int64_t now,
                     size_t most_groups, struct of_change *change) OF_REQUIRES(of_shard_lock);

/* Evicts one entry other than `spared` (or NULL). False if there is none. */
bool of_store_evict(struct of_store *store, struct of_shard *shard, struct of_entry *spared,
                    int64_t now, struct of_change *change) OF_REQUIRES(of_shard_lock);

/* Whether the shard's negative entries have more than a tenth of its share of a limit, and so are
 * the first to be evicted. `incoming` is an entry that is about to join them, or NULL. */
bool of_has_surplus_negatives(struct of_store *store, struct of_shard *shard,
                              struct of_entry *incoming) OF_REQUIRES(of_shard_lock);

/* After a resize: tells the policy whether sizes matter, and evicts the entries that are over
 * max_bytes on their own. */
void of_store_adopt_max_bytes(struct of_store *store, struct of_shard *shard, int64_t now,
                              struct of_change *change) OF_REQUIRES(of_shard_lock);

#endif
