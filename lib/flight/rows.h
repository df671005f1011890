/* The rows that a loader offers for other keys. They wait in the flight until it has succeeded. */
#ifndef OF_FLIGHT_ROWS_H
#define OF_FLIGHT_ROWS_H

#include "flight/flight.h"

/* Gives OK, or ENOMEM, after which an object is still the caller's. */
oneflight_status of_flight_add_row(oneflight_load *flight, const void *key, size_t key_size,
                                   const struct of_value *value);

/* Stores them with the flight's TTL, limits and tags. No lock may be held. */
void of_flight_offer_rows(oneflight_load *flight);

#endif
