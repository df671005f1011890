/* What the end of a flight does to the key's entry. */
#ifndef OF_FLIGHT_RECORD_H
#define OF_FLIGHT_RECORD_H

#include "flight/flight.h"
#include "flight/outcome.h"

struct of_ending {
    struct of_outcome outcome;
    int64_t time;
    oneflight_duration ttl;
    int64_t expire_by;
};

/* For a flight that no write has beaten. Stores or remembers the outcome, and sets its expiry if
 * so. A failure becomes the stale value where stale_if_error allows. */
void of_record_locked(oneflight_load *flight, struct of_shard *shard, struct of_ending *ending,
                      struct of_debris *debris) OF_REQUIRES(shard->lock);

/* A negative entry for the flight's key, holding the message; NULL without memory. */
struct of_entry *of_negative_new(const oneflight_load *flight, const char *message);

#endif
