/* The measurements. Each prints its figures as JSON objects, one to a line. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "contender.h"

#include <err.h>
#include <oneflight/oneflight.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct workload {
    const char *name;
    uint32_t keys;
    size_t max_entries;
    double zipf_exponent;
    size_t stream_length; /* a power of two, and at least CLAIM */
};

/* How much of the stream a thread takes at a time. */
enum { CLAIM = 4096 };

const struct workload *workload_named(const char *name);
/* The ids of the keys that are asked for, in order. Always the same for a workload. */
uint32_t *stream_new(const struct workload *workload);

void measure_throughput(const struct contender *contender, const struct workload *workload);
void measure_footprint(const struct contender *contender, size_t entries);
void measure_growth_stall(const struct contender *contender, size_t entries);
void measure_sweep_stall(size_t entries);
void measure_idle_stall(size_t milliseconds);
void measure_wake(size_t waiters, size_t rounds);
void measure_counts(const struct contender *contender, bool misses, size_t count);
void measure_hand_over(size_t misses, size_t rounds);
void measure_visits(size_t entries);
void measure_burst(size_t threads);
void measure_neighbour(size_t milliseconds);
void measure_resident(size_t threads, size_t mebibytes);
void measure_set_stall(size_t threads, size_t milliseconds);

/* With the TTL, the bound and the trivial loader. */
oneflight_options bench_options(size_t max_entries);
oneflight_cache *bench_cache_new(const oneflight_options *options);

/* The max_bytes that has room for about that many values of mixed sizes. */
static inline size_t mixed_bytes_for(size_t entries)
{
    return entries * (ONEFLIGHT_ENTRY_OVERHEAD + sizeof(struct key) + MEAN_MIXED_SIZE);
}

/* Like get_each, but returns the number of loads, and ends the program over a wrong value. */
static inline size_t get_checked(const struct contender *contender, void *cache,
                                 const struct key *keys, size_t count)
{
    struct tally tally = contender->get_each(cache, keys, count);
    if (tally.wrong)
        errx(EXIT_FAILURE, "%s returned a wrong value", contender->name);
    return tally.loads;
}

static inline size_t get_one(const struct contender *contender, void *cache, uint64_t id)
{
    struct key key = key_of(id);
    return get_checked(contender, cache, &key, 1);
}

static inline void require_ok(oneflight_status status, const char *what)
{
    if (status != ONEFLIGHT_OK)
        errx(EXIT_FAILURE, "%s failed: %s", what, oneflight_strerror(status));
}

static inline int64_t clock_now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * ONEFLIGHT_SECOND + time.tv_nsec;
}

static inline int64_t now(void)
{
    return clock_now(CLOCK_MONOTONIC);
}

static inline double microseconds_each(oneflight_duration total, size_t count)
{
    return (double)total / 1e3 / (double)count;
}

static inline void pause_for(oneflight_duration duration)
{
    struct timespec time = {.tv_sec = (time_t)(duration / ONEFLIGHT_SECOND),
                            .tv_nsec = (long)(duration % ONEFLIGHT_SECOND)};
    nanosleep(&time, NULL);
}

static inline void *checked(void *memory)
{
    if (!memory)
        errx(EXIT_FAILURE, "out of memory");
    return memory;
}

struct team {
    pthread_t *threads;
    size_t size;
};

static inline struct team team_start(size_t size, void *(*work)(void *), void *argument)
{
    struct team team = {checked(calloc(size, sizeof *team.threads)), size};
    for (size_t i = 0; i < size; i++) {
        int error = pthread_create(&team.threads[i], NULL, work, argument);
        if (error)
            errx(EXIT_FAILURE, "cannot start a thread: %s", strerror(error));
    }
    return team;
}

static inline void team_join(struct team team)
{
    for (size_t i = 0; i < team.size; i++)
        pthread_join(team.threads[i], NULL);
    free(team.threads);
}

#endif
