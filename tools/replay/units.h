/* Sizes and durations as the program prints them. */
#ifndef REPLAY_UNITS_H
#define REPLAY_UNITS_H

#include <oneflight/oneflight.h>

struct text {
    char chars[48];
};

__attribute__((format(printf, 1, 2))) struct text text_of_format(const char *format, ...);
struct text bytes_text(size_t bytes);
struct text seconds_text(double seconds);
struct text duration_text(oneflight_duration duration);

#endif
