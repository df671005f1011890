/* What a get or a refresh finds of its key's flights when it locks the shard. */
#ifndef OF_CACHE_KEY_FLIGHTS_H
#define OF_CACHE_KEY_FLIGHTS_H

#include "flight/flight.h"

struct of_key_flights {
    /* The flight that is joinable, or that is beaten and can be revived; or NULL. */
    oneflight_load *current;
    bool any; /* of any state */
};

/* The part of of_lock_key for a key that has flights. It may unlock the shard and lock it again,
 * and returns the one that is locked. */
struct of_shard *of_sort_out_flights(struct of_store *store, struct of_shard *shard,
                                     const struct of_key *key, int64_t now,
                                     struct of_key_flights *flights) OF_REQUIRES(of_shard_lock);

/* Locks the key's shard, once a current flight that is overdue at `now` has been timed out. */
OF_INLINE struct of_shard *of_lock_key(struct of_store *store, const struct of_key *key,
                                       int64_t now, struct of_key_flights *flights)
    OF_ACQUIRES(of_shard_lock)
{
    struct of_shard *shard = of_lock_slot(store, key->slot);
    *flights = (struct of_key_flights){NULL, false};
    if (of_likely(!of_flight_table_next(&shard->flights, key, NULL)))
        return shard;
    return of_sort_out_flights(store, shard, key, now, flights);
}

#endif
