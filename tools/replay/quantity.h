/* Numbers, sizes and durations as logs and users write them. Each function returns false
 * unless the whole text is one. `point` is the decimal sign. */
#ifndef REPLAY_QUANTITY_H
#define REPLAY_QUANTITY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A count has digits only. */
bool parse_count(const char *text, size_t *count);

/* A number is never negative. */
bool parse_number(const char *text, char point, double *number);

/* A size is a whole number, or any number with K, M, G or T, which are powers of 1024. */
bool parse_bytes(const char *text, char point, size_t *bytes);

/* A duration is never negative. With a unit from ns to d, it is converted to seconds. */
bool parse_duration(const char *text, char point, double *amount, bool *has_unit);

/* What to add to the refusal of a number that has the other decimal sign; otherwise "". */
const char *decimal_advice(const char *text, char point);

#endif
