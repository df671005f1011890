/*
 * How long a cache's loads have lately taken, which tells the queue whether one can still finish.
 *
 * It is a moving mean and mean deviation, as TCP keeps for round trips. Threads update it without
 * a lock. One may overwrite another's sample, which does an estimate no harm.
 */
#ifndef OF_ORIGIN_PACE_H
#define OF_ORIGIN_PACE_H

#include "sys/atomic.h"
#include "sys/clock.h"

/* All zeros knows nothing. */
struct of_pace {
    _Atomic int64_t mean, deviation;
    _Atomic int samples; /* counted up to OF_PACE_WINDOW */
};

enum {
    OF_PACE_WINDOW = 8,
    /* One or two slow loads may be accidents, and are no reason to give up on others. */
    OF_PACE_FEWEST = 3
};

static inline void of_pace_observe(struct of_pace *pace, oneflight_duration duration)
{
    int samples = atomic_load_explicit(&pace->samples, memory_order_relaxed);
    int64_t mean = atomic_load_explicit(&pace->mean, memory_order_relaxed);
    int64_t deviation = atomic_load_explicit(&pace->deviation, memory_order_relaxed);
    int64_t error = of_earlier(duration, ONEFLIGHT_FOREVER / 8) - mean;
    int64_t swing = (error < 0 ? -error : error) - deviation;
    if (of_likely(samples == OF_PACE_WINDOW)) {
        mean += error / OF_PACE_WINDOW;
        deviation += swing / OF_PACE_WINDOW;
    } else {
        mean += error / (samples + 1);
        deviation += samples ? swing / (samples + 1) : 0;
        atomic_store_explicit(&pace->samples, samples + 1, memory_order_relaxed);
    }
    atomic_store_explicit(&pace->mean, mean, memory_order_relaxed);
    atomic_store_explicit(&pace->deviation, deviation, memory_order_relaxed);
}

/* 0 while too little is known. */
static inline oneflight_duration of_pace_mean(struct of_pace *pace)
{
    bool known = atomic_load_explicit(&pace->samples, memory_order_relaxed) >= OF_PACE_FEWEST;
    return known ? atomic_load_explicit(&pace->mean, memory_order_relaxed) : 0;
}

/* The time that a load should have left when it starts, or 0 while too little is known. It stays
 * below load_timeout, so that some loads always start and the estimate can recover. */
static inline oneflight_duration of_pace_needed(struct of_pace *pace,
                                                oneflight_duration load_timeout)
{
    oneflight_duration mean = of_pace_mean(pace);
    oneflight_duration deviation = atomic_load_explicit(&pace->deviation, memory_order_relaxed);
    return mean ? of_earlier(mean + mean / 4 + 4 * deviation, load_timeout - load_timeout / 10) : 0;
}

#endif
