/* Dates with a time of day, as servers log them and as people and spreadsheets save them. */
#ifndef REPLAY_DATE_H
#define REPLAY_DATE_H

#include <stdbool.h>

enum date_order { DAY_FIRST, MONTH_FIRST, DATE_ORDERS };

struct date {
    double seconds; /* since 1970; a date without a zone is taken as UTC */
    bool has_seconds;
};

/* False unless the whole text is a date that exists. `order` is for dates such as 01/02/2025. */
bool parse_date(const char *text, enum date_order order, struct date *date);

/* False for a text that parse_date reads in the same way whatever the order. */
bool may_depend_on_order(const char *text);

/* Whether the times of two neighbouring rows, such as 26-03-14 and 26-03-15, show that their first
 * number is the year. parse_date takes the last for the year, and would put them a year apart. */
bool year_seems_first(const char *text, const char *next);

#endif
