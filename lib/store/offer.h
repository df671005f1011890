/* Rows that a load has read for keys other than its own. No flight stands for those keys, so no
 * write can beat one. The load therefore takes a mark when it is led, and a row is declined if its
 * key may have been written since. */
#ifndef OF_STORE_OFFER_H
#define OF_STORE_OFFER_H

#include "store/shard.h"

struct of_write_mark {
    uint64_t tag_writes; /* of_tags_writes */
    uint64_t epoch;
};

static inline struct of_write_mark of_write_mark(struct of_store *store)
{
    return (struct of_write_mark){of_tags_writes(&store->tags), of_epoch(&store->epochs)};
}

/* What all the rows of one load have in common. */
struct of_offer {
    struct of_write_mark mark;
    struct of_tag_sources tags;     /* names only */
    oneflight_duration ttl;         /* the effective one; nothing is stored unless it is positive */
    int64_t expire_by;              /* FOREVER for none */
    oneflight_duration stale_limit; /* FOREVER for none */
};

/*
 * Stores a value, and evicts for it as a set does. It declines, and returns false, if the key has
 * an unexpired value, a remembered missing row or a load; if the key or one of the tags may have
 * been written since the mark; or if the store is closed or short of memory.
 *
 * It takes the only reference to `row`, which has at least the store's value_fields. No lock may be
 * held, since the listener may be called.
 */
bool of_store_offer(struct of_store *store, struct of_entry *row, const struct of_offer *offer);

#endif
