/* What every layer uses: byte ranges, milliseconds, randomness and the report of a failure. */
#ifndef OF_REDIS_BASE_H
#define OF_REDIS_BASE_H

#include "sys/clock.h"
#include "sys/list.h"

#include <oneflight/redis.h>

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OFR_COUNT(array) (sizeof(array) / sizeof *(array))

struct ofr_bytes {
    const char *data;
    size_t size;
};

static inline struct ofr_bytes ofr_text(const char *text)
{
    return (struct ofr_bytes){text, strlen(text)};
}

static inline bool ofr_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* A decimal number from 0 to `max` that is all of the text, or else -1. */
static inline int ofr_parse_number(const char *text, int max)
{
    char *end;
    long long number = strtoll(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && number <= max ? (int)number : -1;
}

/* The tier's deadlines are all in real time, whatever the cache's clock. */
static inline int64_t ofr_now(void)
{
    return of_monotonic_now();
}

/* Rounds up. */
static inline int64_t ofr_to_ms(oneflight_duration duration)
{
    return duration / ONEFLIGHT_MILLISECOND + (duration % ONEFLIGHT_MILLISECOND > 0);
}

static inline oneflight_duration ofr_from_ms(uint64_t ms)
{
    return ms > INT64_MAX / ONEFLIGHT_MILLISECOND ? INT64_MAX : (int64_t)ms * ONEFLIGHT_MILLISECOND;
}

/* The bits come from the kernel, because a generator's state would be the same in every forked
 * child. */
static inline uint64_t ofr_random(void)
{
    uint64_t bits = 0;
    of_random_seed(&bits);
    return bits;
}

struct ofr_problem {
    char text[sizeof((oneflight_redis_stats *)NULL)->last_error];
    /* The options or the server's configuration are at fault, so waiting will not help. */
    bool lasting;
};

__attribute__((format(printf, 2, 3))) static inline struct ofr_problem
ofr_problem(bool lasting, const char *format, ...)
{
    struct ofr_problem problem = {.lasting = lasting};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem.text, sizeof problem.text, format, arguments);
    va_end(arguments);
    return problem;
}

#endif
