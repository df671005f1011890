/* Reads a log's times, and settles those that can be read in two ways. */
#include "timeline.h"

#include "cache.h"
#include "date.h"
#include "quantity.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Servers log a request when it ends, with the time at which it began. */
#define MAX_DISORDER (10 * ONEFLIGHT_MINUTE)
#define MAX_SECONDS 9e9 /* as nanoseconds it fits 63 bits */
#define NO_TIME (-1.0)

enum {
    DAY = 86400,
    /* A spreadsheet's numbers for 1 January 1990 and 2100. */
    FIRST_SERIAL = 32874,
    LAST_SERIAL = 73051,
    /* Numbers that are further apart than this are not the days of a log. */
    MOST_DAYS = 400,
    /* With this many decimals, a number of days is exact to 5 ms. */
    PRECISE_DECIMALS = 7,
    CONVINCING_ROWS = 3
};

/* ---- One time ---- */

/* A Unix time between 2001 and 2128 shows its unit by its size. */
static double unix_seconds(double number)
{
    double seconds = number;
    if (number < MAX_SECONDS)
        return number;
    while (seconds >= 5e9)
        seconds /= 1000;
    return seconds >= 1e9 && number < 5e18 ? seconds : NO_TIME;
}

static bool is_serial(double number)
{
    return number >= FIRST_SERIAL && number <= LAST_SERIAL;
}

/* Days with many decimals that always fall on a whole second are no coincidence. */
static void weigh_days(struct timeline *timeline, const char *text, double days)
{
    const char *point = strpbrk(text, ".,");
    size_t decimals = point ? strspn(point + 1, "0123456789") : 0;
    while (decimals && point[decimals] == '0')
        decimals--;
    if (decimals > timeline->most_decimals)
        timeline->most_decimals = decimals;
    timeline->precise_rows += decimals >= PRECISE_DECIMALS;
    timeline->off_the_second |= fabs(remainder(days * DAY, 1)) > 0.005;
}

static void read_number(struct timeline *timeline, const char *text, double number,
                        double seconds[READINGS])
{
    enum time_unit unit = timeline->layout->time_unit;
    if (!timeline->count)
        timeline->may_be_days = unit == UNIT_DAYS || (unit == UNIT_UNKNOWN && is_serial(number));
    seconds[0] = seconds[1] = unix_seconds(number);
    if (timeline->starts_with_date && unit != UNIT_SECONDS && is_serial(number))
        seconds[0] = seconds[1] = NO_TIME; /* a spreadsheet has converted only some of the dates */
    if (!timeline->may_be_days)
        return;
    weigh_days(timeline, text, number);
    seconds[1] = unit == UNIT_DAYS || is_serial(number) ? number * DAY : NO_TIME;
    if (unit == UNIT_DAYS)
        seconds[0] = NO_TIME;
}

static void read_date(struct timeline *timeline, const char *text, size_t line,
                      double seconds[READINGS])
{
    enum time_order order = timeline->layout->time_order;
    bool in_doubt = order == ORDER_UNKNOWN && may_depend_on_order(text);
    timeline->starts_with_date |= !timeline->count;
    for (int i = 0; i < (in_doubt ? READINGS : 1); i++) {
        struct date date;
        bool valid = !timeline->may_be_days &&
                     parse_date(text, i || order == ORDER_MDY ? MONTH_FIRST : DAY_FIRST, &date);
        seconds[i] = seconds[1] = valid ? date.seconds : NO_TIME;
        if (valid && !date.has_seconds && !timeline->line_without_seconds)
            timeline->line_without_seconds = line;
    }
}

_Noreturn static void refuse(const struct timeline *timeline, const char *text, size_t line)
{
    const struct reading *readings = timeline->readings;
    const char *advice = "";
    struct date date;
    double number;
    bool is_date = parse_date(text, DAY_FIRST, &date) || parse_date(text, MONTH_FIRST, &date);
    if (is_date
            ? timeline->may_be_days
            : timeline->starts_with_date && parse_number(text, '.', &number) && is_serial(number))
        log_fail(timeline->log, line,
                 "'%.60s' is not like the first time; give the whole column one format", text);
    if (is_date && may_depend_on_order(text) && timeline->layout->time_order != ORDER_UNKNOWN)
        advice = " in the order of --date-order";
    else if (is_date && readings[0].refuted_line != readings[1].refuted_line)
        log_fail(timeline->log, line, "'%.60s' has day and month in another order than line %zu",
                 text, readings[readings[0].refuted_line == line].refuted_line);
    else if (!strchr(text, ':'))
        advice = decimal_advice(text, decimal_point(timeline->layout));
    log_fail(timeline->log, line,
             "'%.60s' is not a time%s, such as 2025-01-31T23:59:59Z or 1738367999.5%s", text,
             is_date ? advice : "", is_date ? "" : advice);
}

/* ---- The column ---- */

static void make_room(struct timeline *timeline)
{
    size_t room = timeline->room;
    struct reading *readings = timeline->readings;
    readings[0].times =
        grow(readings[0].times, &timeline->room, timeline->count + 1, sizeof(int64_t));
    if (readings[1].times && room != timeline->room)
        readings[1].times = resize(readings[1].times, timeline->room, sizeof(int64_t));
}

static void split_readings(struct timeline *timeline, const char *text, size_t line)
{
    struct reading *readings = timeline->readings;
    readings[1] = readings[0];
    readings[1].times = memcpy(resize(NULL, timeline->room, sizeof(int64_t)), readings[0].times,
                               timeline->count * sizeof(int64_t));
    timeline->doubt_line = line;
    snprintf(timeline->doubt, sizeof timeline->doubt, "%s", text);
}

static void append(struct reading *reading, size_t row, double seconds, size_t line)
{
    if (!reading->refuted_line && !(seconds >= 0 && seconds < MAX_SECONDS))
        reading->refuted_line = line;
    if (reading->refuted_line) {
        reading->times[row] = 0;
        return;
    }
    /* A double holds a Unix time to a fraction of a microsecond, so round that away. */
    int64_t time = llround(seconds * 1e6) * 1000;
    if (time < reading->latest - MAX_DISORDER && !reading->early_line)
        reading->early_line = line;
    if (time > reading->latest)
        reading->latest = time;
    reading->times[row] = reading->latest;
}

void timeline_add(struct timeline *timeline, const char *text, size_t line)
{
    struct reading *readings = timeline->readings;
    make_room(timeline);
    /* Reading a date takes longer than all the rest of a row, and a busy log repeats each. */
    if (*text && strcmp(text, timeline->previous) == 0) {
        for (int i = 0; i < READINGS && readings[i].times; i++)
            readings[i].times[timeline->count] = readings[i].latest;
        timeline->count++;
        return;
    }
    if (year_seems_first(timeline->previous, text))
        log_fail(timeline->log, line,
                 "'%.60s' seems to begin with its year; save the years with four digits", text);
    snprintf(timeline->previous, sizeof timeline->previous, "%s", text);
    double number, seconds[READINGS];
    if (parse_number(text, decimal_point(timeline->layout), &number))
        read_number(timeline, text, number, seconds);
    else
        read_date(timeline, text, line, seconds);
    if (!readings[1].times && seconds[0] != seconds[1])
        split_readings(timeline, text, line);
    bool readable = false;
    for (int i = 0; i < READINGS && readings[i].times; i++) {
        append(&readings[i], timeline->count, seconds[i], line);
        readable |= !readings[i].refuted_line;
    }
    if (!readable)
        refuse(timeline, text, line);
    timeline->count++;
}

/* ---- Settling the doubt ---- */

static bool readings_agree(const struct timeline *timeline)
{
    const int64_t *first = timeline->readings[0].times, *second = timeline->readings[1].times;
    for (size_t i = 0; i < timeline->count; i++)
        if (first[i] - first[0] != second[i] - second[0])
            return false;
    return true;
}

static int choose_reading(const struct timeline *timeline)
{
    const struct reading *readings = timeline->readings;
    if (!readings[1].times || readings[1].refuted_line)
        return 0;
    if (readings[0].refuted_line)
        return 1;
    if (readings_agree(timeline))
        return 0;
    if (!timeline->may_be_days)
        log_fail(timeline->log, timeline->doubt_line,
                 "'%s' may have the day or the month first, and no date in the log shows which; "
                 "add --date-order dmy or --date-order mdy",
                 timeline->doubt);
    if (readings[0].latest - readings[0].times[0] > MOST_DAYS * ONEFLIGHT_SECOND)
        return 0;
    if (timeline->precise_rows >= CONVINCING_ROWS && !timeline->off_the_second)
        return 1;
    log_fail(timeline->log, timeline->doubt_line,
             "'%s' may be a spreadsheet's date, which counts days, or a number of seconds; add "
             "--time-unit days or --time-unit seconds",
             timeline->doubt);
}

int64_t *timeline_finish(struct timeline *timeline)
{
    int chosen = choose_reading(timeline);
    struct reading *reading = &timeline->readings[chosen];
    free(timeline->readings[!chosen].times);
    /* Days were rounded when they were saved. Rounding them again restores the original times. */
    int64_t step = 1;
    if (chosen && timeline->may_be_days)
        step =
            timeline->most_decimals > PRECISE_DECIMALS ? ONEFLIGHT_MILLISECOND : ONEFLIGHT_SECOND;
    int64_t first = (reading->times[0] + step / 2) / step;
    for (size_t i = 0; i < timeline->count; i++)
        reading->times[i] = ((reading->times[i] + step / 2) / step - first) * step;

    if (reading->early_line)
        log_warn(timeline->log, reading->early_line,
                 "the time goes back by over ten minutes. Such rows are replayed at the latest "
                 "time before them, so sort the log, oldest first.");
    if (timeline->line_without_seconds)
        log_warn(timeline->log, timeline->line_without_seconds,
                 "the time has no seconds, so the figures for short TTLs are rough. Save the "
                 "column in a format that shows them.");
    return reading->times;
}
