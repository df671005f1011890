/*
 * The tags of a load. One that the loader adds enters the index at once, so that later writes beat
 * the load as they would by any tag. The history of tags tells of the writes before that.
 */
#ifndef OF_FLIGHT_LOAD_TAGS_H
#define OF_FLIGHT_LOAD_TAGS_H

#include "flight/flight.h"

/* The declared tags by index, then the added ones, and then NULL. */
const char *of_flight_tag(const oneflight_load *load, size_t index);

/* The tag must be valid. Gives OK or ENOMEM. */
oneflight_status of_flight_add_tag(oneflight_load *load, const char *tag);

/* For a load that keeps its previous value. A tag that is lost keeps that out of the cache, but not
 * from the callers. */
void of_flight_add_previous_tags(oneflight_load *load);

#endif
