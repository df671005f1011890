/* Parses a date with its time of day. */
#include "date.h"

#include <ctype.h>
#include <stddef.h>
#include <string.h>
#include <time.h>

#define DIGITS "0123456789"

/* Returns what follows the first of the formats that fits, or NULL. The list ends with NULL. */
static const char *take_any(const char *text, const char *const *formats, struct tm *parts)
{
    for (; *formats; formats++) {
        struct tm tried = *parts;
        const char *rest = strptime(text, *formats, &tried);
        if (rest) {
            *parts = tried;
            return rest;
        }
    }
    return NULL;
}

bool may_depend_on_order(const char *text)
{
    const char *first = text + strcspn(text, DIGITS);
    size_t digits = strspn(first, DIGITS);
    return digits && digits <= 2 && (first[digits] == '/' || first[digits] == '-') &&
           isdigit((unsigned char)first[digits + 1]);
}

/* Whether the text begins with three numbers of two digits each, as 26-03-14 does. */
static bool has_three_pairs(const char *text)
{
    for (size_t at = 0; at <= 6; at += 3)
        if (strspn(text + at, DIGITS) != 2 || (at < 6 && strspn(text + at + 2, "-/.") != 1))
            return false;
    return true;
}

bool year_seems_first(const char *text, const char *next)
{
    return has_three_pairs(text) && has_three_pairs(next) && strncmp(text, next, 2) == 0 &&
           strncmp(text + 6, next + 6, 2) != 0;
}

static const char *take_day(const char *text, enum date_order order, struct tm *parts)
{
    static const char *const year_first[] = {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", NULL};
    static const char *const certain[] = {"%d/%b/%Y",  "%d.%m.%Y",  "%d %b %Y", "%d-%b-%Y",
                                          "%d. %b %Y", "%b %d, %Y", "%b %d %Y", NULL};
    static const char *const by_order[DATE_ORDERS][3] = {
        [DAY_FIRST] = {"%d/%m/%Y", "%d-%m-%Y"}, [MONTH_FIRST] = {"%m/%d/%Y", "%m-%d-%Y"}};
    if (strspn(text, DIGITS) == 4)
        return take_any(text, year_first, parts);
    const char *rest = take_any(text, may_depend_on_order(text) ? by_order[order] : certain, parts);
    if (!rest || parts->tm_year + 1900 >= 100)
        return rest;
    parts->tm_year += 2000;
    /* A date such as "Mar 14 10:00:01" has no year, and its hour must not be taken for one. */
    const char *year = rest;
    while (year > text && isdigit((unsigned char)year[-1]))
        year--;
    return *rest == ':' && year > text && isspace((unsigned char)year[-1]) ? NULL : rest;
}

static const char *take_time_of_day(const char *text, struct tm *parts, struct date *date)
{
    text = strptime(text, "%H:%M", parts);
    date->has_seconds = text && *text == ':';
    if (date->has_seconds)
        text = strptime(text, ":%S", parts);
    if (!text)
        return NULL;
    if (date->has_seconds && (*text == '.' || *text == ',')) {
        double weight = 1;
        while (isdigit((unsigned char)*++text))
            date->seconds += (*text - '0') * (weight /= 10);
    }
    text += strspn(text, " ");
    bool afternoon = strncasecmp(text, "PM", 2) == 0;
    if (!afternoon && strncasecmp(text, "AM", 2) != 0)
        return text;
    if (parts->tm_hour > 12)
        return NULL;
    parts->tm_hour = parts->tm_hour % 12 + 12 * afternoon;
    return text + 2;
}

static bool take_zone(const char *text, struct tm *parts)
{
    text += strspn(text, " ");
    if (!*text || strcmp(text, "UTC") == 0 || strcmp(text, "GMT") == 0)
        return true;
    text = strptime(text, "%z", parts);
    return text && !*text;
}

bool parse_date(const char *text, enum date_order order, struct date *date)
{
    struct tm parts = {0};
    *date = (struct date){0};
    const char *after_weekday = isalpha((unsigned char)*text) ? strptime(text, "%a", &parts) : NULL;
    if (after_weekday)
        text = after_weekday + strspn(after_weekday, ", ");
    text = take_day(text, order, &parts);
    size_t gap = text ? strspn(text, "T:, ") : 0;
    if (!gap)
        return false;
    text = take_time_of_day(text + gap, &parts, date);
    if (!text || !take_zone(text, &parts))
        return false;
    /* timegm would take 31 February for a day in March, and a leap second for the next day. */
    int day = parts.tm_mday;
    date->seconds += (double)(parts.tm_sec - parts.tm_gmtoff);
    parts.tm_sec = 0;
    date->seconds += (double)timegm(&parts);
    return parts.tm_mday == day;
}
