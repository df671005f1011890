#include "quantity.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define DIGITS "0123456789"
#define NANOSECONDS 1e9
#define MAX_SECONDS 9e9 /* as nanoseconds it fits 63 bits */

bool parse_count(const char *text, size_t *count)
{
    char *end;
    errno = 0;
    *count = strtoul(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && !errno;
}

/* Returns what follows the number and any spaces, or NULL. Unlike strtod it takes no sign, no
 * hexadecimal and no infinity. */
static const char *take_number(const char *text, char point, double *number)
{
    const char allowed[] = {point, '0', '1', '2', '3', '4', '5', '6',
                            '7',   '8', '9', 'e', 'E', '+', '-', '\0'};
    char copy[64], *end;
    size_t size = strspn(text, allowed);
    if (size >= sizeof copy || !(isdigit((unsigned char)*text) || *text == point))
        return NULL;
    memcpy(copy, text, size);
    copy[size] = '\0';
    char *sign = strchr(copy, point);
    if (sign)
        *sign = '.';
    *number = strtod(copy, &end);
    if (end == copy || !isfinite(*number))
        return NULL;
    text += end - copy;
    return text + strspn(text, " ");
}

bool parse_bytes(const char *text, char point, size_t *bytes)
{
    static const char prefixes[] = "KMGT";
    double number;
    const char *unit = take_number(text, point, &number);
    if (!unit)
        return false;
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        number = round(ldexp(number, 10 * (int)(prefix - prefixes + 1)));
        unit += unit[1] == 'i' ? 2 : 1;
    } else {
        /* 12.000 may be twelve thousand. */
        const char *fraction = strchr(text, point);
        if (number != floor(number) || (fraction && strspn(fraction + 1, DIGITS) == 3))
            return false;
    }
    if ((*unit && strcasecmp(unit, "B") != 0) || number >= (double)(SIZE_MAX / 2))
        return false;
    *bytes = (size_t)number;
    return true;
}

bool parse_duration(const char *text, char point, double *amount, bool *has_unit)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1},  {"ns", 1e-9}, {"us", 1e-6}, {"\xc2\xb5s", 1e-6}, {"ms", 1e-3},
                 {"s", 1}, {"m", 60},    {"min", 60},  {"h", 3600},         {"d", 86400}};
    const char *unit = take_number(text, point, amount);
    for (size_t i = 0; unit && i < sizeof units / sizeof *units; i++) {
        if (strcmp(unit, units[i].name) == 0) {
            *amount *= units[i].seconds;
            *has_unit = *unit;
            return true;
        }
    }
    return false;
}

/* A Unix time between 2001 and 2128 shows its unit by its size. */
static bool to_seconds(double number, double *seconds)
{
    *seconds = number;
    if (number < MAX_SECONDS)
        return true;
    while (*seconds >= 5e9)
        *seconds /= 1000;
    return *seconds >= 1e9 && number < 5e18;
}

static bool parse_date(const char *text, double *seconds)
{
    static const char *const formats[] = {"%d/%b/%Y:%T", "%Y-%m-%dT%T", "%Y-%m-%d %T",
                                          "%Y/%m/%d %T"};
    struct tm date = {0};
    const char *rest = NULL;
    for (size_t i = 0; !rest && i < sizeof formats / sizeof *formats; i++)
        rest = strptime(text, formats[i], &date);
    double fraction = 0;
    if (rest && (*rest == '.' || *rest == ',')) {
        double weight = 1;
        while (isdigit((unsigned char)*++rest))
            fraction += (*rest - '0') * (weight /= 10);
    }
    if (!rest)
        return false;
    rest += strspn(rest, " ");
    if (*rest && strcmp(rest, "UTC") != 0 && strcmp(rest, "GMT") != 0) {
        rest = strptime(rest, "%z", &date);
        if (!rest || *rest)
            return false;
    }
    long offset = date.tm_gmtoff;
    *seconds = (double)timegm(&date) - (double)offset + fraction;
    return *seconds >= 0 && *seconds < MAX_SECONDS;
}

bool parse_time(const char *text, char point, int64_t *nanoseconds)
{
    double number, seconds = 0;
    const char *rest = take_number(text, point, &number);
    if (!(rest && !*rest ? to_seconds(number, &seconds) : parse_date(text, &seconds)))
        return false;
    /* A double holds a Unix time to a fraction of a microsecond, so round that away. */
    *nanoseconds = llround(seconds * (NANOSECONDS / 1000)) * 1000;
    return true;
}
