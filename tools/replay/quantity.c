/* Parses numbers, sizes and durations. */
#include "quantity.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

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

bool parse_number(const char *text, char point, double *number)
{
    const char *rest = take_number(text, point, number);
    return rest && !*rest;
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

const char *decimal_advice(const char *text, char point)
{
    if (!strchr(text, point == '.' ? ',' : '.'))
        return "";
    return point == '.' ? "; if the comma is the decimal sign, add --decimal-comma"
                        : "; with --decimal-comma a number has no points";
}
