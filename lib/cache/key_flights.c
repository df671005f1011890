/* Sorts out the flights of a key, for a get or a refresh that has locked its shard. */
#include "cache/key_flights.h"

#include "flight/finish.h"

static struct of_key_flights find_key_flights(struct of_shard *shard, const struct of_key *key)
    OF_REQUIRES(of_shard_lock)
{
    struct of_key_flights flights = {NULL, false};
    for (struct of_listing *listing = NULL;
         (listing = of_flight_table_next(&shard->flights, key, listing));) {
        flights.any = true;
        if (of_is_joinable(listing))
            return (struct of_key_flights){of_listed_flight(listing), true};
        if ((of_listing_state(listing) & (OF_WAITING | OF_ENDED)) == OF_WAITING)
            flights.current = of_listed_flight(listing);
    }
    return flights;
}

struct of_shard *of_sort_out_flights(struct of_store *store, struct of_shard *shard,
                                     const struct of_key *key, int64_t now,
                                     struct of_key_flights *flights)
{
    for (;; shard = of_lock_slot(store, key->slot)) {
        *flights = find_key_flights(shard, key);
        oneflight_load *current = flights->current;
        if (!current || now < of_flight_deadline(current))
            return shard;
        of_flight_hold(current);
        of_unlock_shard(shard);
        of_flight_enforce_deadlines(current, now);
        of_flight_release(current);
    }
}
