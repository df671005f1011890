/* Formats sizes and durations. */
#include "units.h"

#include <stdarg.h>
#include <stdio.h>

struct text text_of_format(const char *format, ...)
{
    struct text text;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text.chars, sizeof text.chars, format, arguments);
    va_end(arguments);
    return text;
}

struct text bytes_text(size_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    double amount = (double)bytes;
    for (; amount >= 1024 && unit + 1 < sizeof units / sizeof *units; unit++)
        amount /= 1024;
    return text_of_format("%.4g %s", amount, units[unit]);
}

struct text seconds_text(double seconds)
{
    /* The smaller units end at 999.5, which three digits would show as 1e+03. */
    static const struct {
        double from, size;
        const char *name;
    } units[] = {{86400, 86400, "d"}, {3600, 3600, "h"},       {60, 60, "m"},
                 {0.9995, 1, "s"},    {0.9995e-3, 1e-3, "ms"}, {0, 1e-6, "us"}};
    size_t unit = 0;
    while (seconds < units[unit].from && unit + 1 < sizeof units / sizeof *units)
        unit++;
    if (seconds == 0)
        return text_of_format("0s");
    return text_of_format("%.3g%s", seconds / units[unit].size, units[unit].name);
}

struct text duration_text(oneflight_duration duration)
{
    return seconds_text((double)duration / ONEFLIGHT_SECOND);
}
