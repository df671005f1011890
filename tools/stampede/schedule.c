/* Draws the keys of the requests. */
#include "schedule.h"

#include "util.h"

#include <math.h>

#define ZIPF_EXPONENT 0.9

static uint32_t other_key(double random, size_t choices)
{
    return HOT_KEY + 1 + (uint32_t)(random * (double)choices);
}

/* Returns a rank from 0 to choices - 1. It inverts the integral of x^-ZIPF_EXPONENT from 1 to
 * choices + 1. */
static uint32_t zipf_rank(double random, size_t choices)
{
    double power = 1 - ZIPF_EXPONENT, whole = pow((double)choices + 1, power) - 1;
    return (uint32_t)fmin(pow(1 + random * whole, 1 / power), (double)choices) - 1;
}

static uint32_t key_of(size_t request, enum trouble trouble, size_t keys, double hot_share,
                       unsigned short state[3])
{
    switch (trouble) {
    case TROUBLE_STAMPEDE:
        break;
    case TROUBLE_OUTAGE:
    case TROUBLE_OVERLOAD:
        return other_key(erand48(state), keys);
    case TROUBLE_COLD_START:
        return (uint32_t)request;
    case TROUBLE_RESTART:
        return HOT_KEY + zipf_rank(erand48(state), keys);
    case TROUBLE_EVICTION:
        return HOT_KEY + 1 + zipf_rank(erand48(state), keys);
    }
    return keys > 1 && erand48(state) >= hot_share ? other_key(erand48(state), keys - 1) : HOT_KEY;
}

struct record *record_new(enum trouble trouble, size_t keys, const struct settings *settings,
                          unsigned short seed)
{
    size_t count =
        trouble == TROUBLE_COLD_START ? keys : (size_t)lround(settings->rate * settings->duration);
    struct record *record = array_new(1, sizeof *record);
    record->request_count = count;
    record->requests = array_new(count, sizeof *record->requests);
    record->events = array_new(2 * count, sizeof *record->events);

    unsigned short state[3] = {seed, 2, 3};
    for (size_t i = 0; i < count; i++)
        record->requests[i].key = key_of(i, trouble, keys, settings->hot_share, state);
    return record;
}

void record_free(struct record *record)
{
    free(record->events);
    free(record->requests);
    free(record);
}
