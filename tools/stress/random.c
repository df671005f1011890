/* The seeded random numbers of each thread of the stress tool. */
#include "stress.h"

_Thread_local thread_state self;

/* SplitMix64. */
uint64_t random_next(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

unsigned below(unsigned limit)
{
    if (self.random == 0) /* a thread that the library started */
        self.random = stress.plan.seed ^ stamp();
    return (unsigned)(random_next(&self.random) % limit);
}

bool one_in(unsigned odds)
{
    return odds && below(odds) == 0;
}

oneflight_duration milliseconds_up_to(unsigned limit)
{
    return (1 + below(limit)) * ONEFLIGHT_MILLISECOND;
}
