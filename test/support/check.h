/*
 * The checks, for C and C++. A failure ends the test. Unlike Criterion's own assertions, these may
 * also fail on any thread and in a forked child.
 */
#ifndef TEST_SUPPORT_CHECK_H
#define TEST_SUPPORT_CHECK_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HERE __FILE__, __LINE__
#define CHECK(...) ((__VA_ARGS__) ? (void)0 : fail_at(HERE, "false: %s", #__VA_ARGS__))
#define CHECK_EQ(actual, expected)                                                                 \
    check_equal(HERE, #actual, (int64_t)(actual), (int64_t)(expected))
/* The range includes both of its ends. */
#define CHECK_RANGE(actual, low, high)                                                             \
    check_range(HERE, #actual, (int64_t)(actual), (int64_t)(low), (int64_t)(high))
#define CHECK_TEXT(actual, expected) check_text(HERE, #actual, actual, expected)

/* Waits until other threads have made the condition true, and fails if that takes 30 seconds. */
#define AWAIT(condition)                                                                           \
    for (int64_t awaited_since = 0; !(condition);)                                                 \
    keep_awaiting(HERE, #condition, &awaited_since)

/* Every later failure ends with this text, which says which round of a loop has failed. */
void describe_round(const char *text);

void fail_at(const char *file, int line, const char *format, ...)
    __attribute__((noreturn, format(printf, 3, 4)));
void check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected);
void check_range(const char *file, int line, const char *what, int64_t actual, int64_t low,
                 int64_t high);
void check_text(const char *file, int line, const char *what, const char *actual,
                const char *expected);
void keep_awaiting(const char *file, int line, const char *what, int64_t *since);

#ifdef __cplusplus
}
#endif

#endif
