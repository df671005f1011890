/* The work that time brings, whether the timer or the program does it. */
#ifndef OF_CACHE_MAINTAIN_H
#define OF_CACHE_MAINTAIN_H

#include "sys/timer.h"

/* The rings of the cache's two alarms. */
int64_t of_cache_ring(struct of_alarm *alarm);
int64_t of_cache_ring_for_deadlines(struct of_alarm *alarm);

#endif
