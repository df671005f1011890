/* Stores a row that a load has offered for another key, unless a write may have beaten it. */
#include "store/offer.h"

#include "store/change.h"
#include "store/observe.h"

/* A missing row may have been found missing after the offered one was read, so it stays too. */
static bool outranks_an_offer(struct of_entry *entry, int64_t now)
{
    if (!entry || of_is_value(entry))
        return of_servable(entry, 0, now);
    return now < of_expiry(entry) && of_entry_negative(entry)->status == ONEFLIGHT_NOT_FOUND;
}

static bool accepts(struct of_store *store, struct of_shard *shard, const struct of_key *key,
                    const struct of_offer *offer, int64_t now) OF_REQUIRES(of_shard_lock)
{
    return !of_store_closed(store) && !of_flight_table_find(&shard->flights, key) &&
           !outranks_an_offer(of_shard_find(shard, key), now) &&
           !of_write_log_has(&shard->writes, &store->epochs, key->hash, offer->mark.epoch,
                             &store->allocator);
}

static bool put_row(struct of_store *store, struct of_entry *row, const struct of_offer *offer)
{
    struct of_key key = of_store_key(store, of_entry_key(row), row->key_size);
    int64_t now = of_now(&store->clock);
    of_entry_set_time(row, OF_EXPIRE_BY, offer->expire_by);
    of_entry_set_time(row, OF_STALE_LIMIT, offer->stale_limit);
    of_life_begin(store, row, key.hash, &(struct of_life){now, offer->ttl, INT64_MIN});
    of_idle_begin(store, row, now);
    if (now >= of_expiry(row))
        return false;

    struct of_change change = {0};
    struct of_shard *shard = of_lock_slot(store, key.slot);
    bool stored = accepts(store, shard, &key, offer, now) &&
                  of_store_put_named(store, shard, &key, row, &offer->tags, offer->mark.tag_writes,
                                     now, &change) == OF_PUT_STORED;
    /* The store gets a reference of its own, because the change still reads the row's key. */
    if (stored)
        of_entry_retain(row);
    of_unlock_shard(shard);
    of_change_finish(store, &change);
    if (stored && of_observed(store))
        of_report_stored(store, row, offer->tags.names, offer->tags.name_count, now);
    return stored;
}

bool of_store_offer(struct of_store *store, struct of_entry *row, const struct of_offer *offer)
{
    /* Otherwise the next load could be refused a row for the same earlier write as this one. */
    if (of_epoch(&store->epochs) == offer->mark.epoch)
        of_epoch_advance(&store->epochs);
    unsigned fields = (offer->tags.name_count ? OF_TAGS : 0U) |
                      (offer->expire_by != ONEFLIGHT_FOREVER ? OF_EXPIRE_BY : 0U) |
                      (offer->stale_limit != ONEFLIGHT_FOREVER ? OF_STALE_LIMIT : 0U);
    bool stored = offer->ttl > 0 && of_entry_add_fields(&store->allocator, &row, fields) &&
                  put_row(store, row, offer);
    of_entry_release(&store->allocator, row);
    return stored;
}
