/* Which key each request of a run asks for. */
#ifndef STAMPEDE_SCHEDULE_H
#define STAMPEDE_SCHEDULE_H

#include "record.h"
#include "settings.h"

enum trouble {
    /* The hot key starts out cached, and gets its share of the requests. */
    TROUBLE_STAMPEDE,
    /* All keys start out cached, and the database is down for the middle half of the requests. The
     * hot key is left out, for its stampede would hide the outage. */
    TROUBLE_OUTAGE,
    /* No key is cached, and each is asked for once. */
    TROUBLE_COLD_START,
    /* Keys are asked for by Zipf's law, from the hot one down, and the cache has just been made. */
    TROUBLE_RESTART,
    /* Likewise, but without the hot key. Few keys fit, and some of the queries are dear. */
    TROUBLE_EVICTION
};

/* A record with its requests' keys, which are the same for the same arguments, and room for the
 * events. */
struct record *record_new(enum trouble trouble, size_t keys, const struct settings *settings,
                          unsigned short seed);
void record_free(struct record *record);

#endif
