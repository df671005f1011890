/* Small helpers for times, memory and files. Those that can fail end the program. */
#ifndef STAMPEDE_UTIL_H
#define STAMPEDE_UTIL_H

#include <err.h>
#include <oneflight/oneflight.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { EXIT_USAGE = 2 };

static inline int64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * ONEFLIGHT_SECOND + time.tv_nsec;
}

static inline int64_t now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

static inline struct timespec to_timespec(int64_t time)
{
    return (struct timespec){time / ONEFLIGHT_SECOND, time % ONEFLIGHT_SECOND};
}

static inline oneflight_duration from_seconds(double seconds)
{
    return (oneflight_duration)(seconds * (double)ONEFLIGHT_SECOND);
}

static inline double to_milliseconds(oneflight_duration duration)
{
    return (double)duration / (double)ONEFLIGHT_MILLISECOND;
}

/* The array is zeroed. */
static inline void *array_new(size_t count, size_t size)
{
    void *array = calloc(count ? count : 1, size);
    if (!array)
        errx(EXIT_FAILURE, "out of memory");
    return array;
}

static inline oneflight_cache *cache_new(const oneflight_options *options)
{
    oneflight_cache *cache;
    oneflight_status status = oneflight_new(options, &cache);
    if (status != ONEFLIGHT_OK)
        errx(EXIT_FAILURE, "cannot create the cache: %s", oneflight_strerror(status));
    return cache;
}

/* Returns the path of a new, empty file for `what`. The caller unlinks and frees it. */
static inline char *temporary_file_new(const char *what)
{
    const char *folder = getenv("TMPDIR");
    if (!folder || !*folder)
        folder = P_tmpdir;
    char *path;
    if (asprintf(&path, "%s/oneflight-stampede-XXXXXX", folder) < 0)
        errx(EXIT_FAILURE, "out of memory");
    int file = mkstemp(path);
    if (file < 0)
        err(EXIT_FAILURE, "cannot create %s in %s", what, folder);
    close(file);
    return path;
}

#endif
