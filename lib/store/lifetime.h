/* How the options turn a TTL into the times at which a value is refreshed and expires. */
#ifndef OF_STORE_LIFETIME_H
#define OF_STORE_LIFETIME_H

#include "store/store.h"

/* Resolves 0 to the default. The result is positive, FOREVER or NO_CACHE. */
oneflight_duration of_effective_ttl(const oneflight_options *options, oneflight_duration ttl);

/* A new value, with a shield if the options or its tags call for one; NULL without memory. */
struct of_entry *of_value_entry_new(struct of_store *store, const struct of_key *key,
                                    const struct of_value *value, bool tagged);

/* Dates a value that is not yet stored. `ttl` is effective; it expires by `latest` in any case. */
void of_lifetime_begin(const struct of_store *store, struct of_entry *entry, uint64_t hash,
                       oneflight_duration ttl, int64_t latest, int64_t now);

/* After a refresh that failed or could not start: allows the next, after a pause that doubles. */
void of_lifetime_back_off_locked(const struct of_store *store, struct of_shard *shard,
                                 struct of_entry *entry, int64_t now) OF_REQUIRES(shard->lock);

/* Whether a value may be served at `now`, given a window past its expiry. */
static inline bool of_servable(const struct of_entry *entry, oneflight_duration window, int64_t now)
{
    return !(entry->flags & OF_ENTRY_NEGATIVE) && now < of_time_add(entry->expires_at, window);
}

#endif
