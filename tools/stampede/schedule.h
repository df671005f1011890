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
    /* Keys follow Zipf's law without the hot one. Few of them fit, and some queries are costly. */
    TROUBLE_EVICTION,
    /* All keys are equally popular and start out cached, and then the cache is cleared. */
    TROUBLE_OVERLOAD
};

/* Every run of a scenario has SEED, and so the same keys in the same order. The process that comes
 * before a warm restart has EARLIER_SEED. */
enum { SEED = 1, EARLIER_SEED = 2 };

/* Returns a record that has the keys of its requests, and room for the events. */
struct record *record_new(enum trouble trouble, size_t keys, const struct settings *settings,
                          unsigned short seed);
void record_free(struct record *record);

#endif
