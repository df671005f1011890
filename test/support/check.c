/* Reports a failed check to Criterion, from whichever thread or process has made it. */
#include "check.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <criterion/criterion.h>

static pthread_t test_thread;
static pid_t test_process;
static const char *current_round = "";

/* Criterion starts the program anew for each test, and runs the test on its main thread. */
__attribute__((constructor)) static void note_test_thread(void)
{
    test_thread = pthread_self();
    test_process = getpid();
}

void describe_round(const char *text)
{
    current_round = text;
}

void fail_at(const char *file, int line, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* A Criterion assertion jumps back into the test's own stack, so only that thread may fail. */
    if (getpid() == test_process && pthread_equal(pthread_self(), test_thread))
        cr_assert_fail("%s:%d: %s%s", file, line, message, current_round);
    (void)fprintf(stderr, "%s:%d: %s%s\n", file, line, message, current_round);
    abort();
}

void check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected)
{
    if (actual != expected)
        fail_at(file, line, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
}

void check_range(const char *file, int line, const char *what, int64_t actual, int64_t low,
                 int64_t high)
{
    if (actual < low || actual > high)
        fail_at(file, line, "%s is %" PRId64 ", not %" PRId64 " to %" PRId64, what, actual, low,
                high);
}

void check_text(const char *file, int line, const char *what, const char *actual,
                const char *expected)
{
    if (!actual || strcmp(actual, expected) != 0)
        fail_at(file, line, "%s is \"%s\", not \"%s\"", what, actual ? actual : "(null)", expected);
}

void keep_awaiting(const char *file, int line, const char *what, int64_t *since)
{
    enum { PATIENCE_SECONDS = 30 };
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    if (*since == 0)
        *since = time.tv_sec;
    if (time.tv_sec - *since > PATIENCE_SECONDS)
        fail_at(file, line, "never became true: %s", what);
    /* Yielding instead would cost a whole time slice on a busy machine. */
    nanosleep(&(struct timespec){.tv_nsec = 20000}, NULL);
}
