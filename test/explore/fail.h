/* How a check ends the search when it fails. */
#ifndef EXPLORE_FAIL_H
#define EXPLORE_FAIL_H

/* Prints the reason and ends the search's process. Its parent prints the schedule. */
__attribute__((format(printf, 1, 2))) _Noreturn void fail(const char *format, ...);

#define require(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))

#endif
