/* The waits and the progress line that all kinds of run share. */
#include "pace.h"

#include "util.h"

#include <string.h>

oneflight_duration due_after(const struct settings *settings, size_t request)
{
    return (int64_t)request * ONEFLIGHT_SECOND / settings->rate;
}

void sleep_until(int64_t time)
{
    struct timespec until = to_timespec(time);
    while (now() < time)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

void progress_show(const char *label, size_t done, size_t count, oneflight_duration behind)
{
    enum { WIDTH = 30 };
    char bar[WIDTH + 1] = "";
    memset(bar, '#', done * WIDTH / count);
    fprintf(stderr, "\r%-14s [%-*s] %3zu%%", label, WIDTH, bar, done * 100 / count);
    if (behind > 50 * ONEFLIGHT_MILLISECOND)
        fprintf(stderr, "  %.0f ms behind", to_milliseconds(behind));
    fputs("\033[K", stderr);
}

void progress_erase(void)
{
    fputs("\r\033[K", stderr);
}

void await_loads(oneflight_cache *cache)
{
    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    while (oneflight_get_stats(cache, &stats) == ONEFLIGHT_OK && stats.unfinished > 0)
        sleep_until(now() + ONEFLIGHT_MILLISECOND);
}
