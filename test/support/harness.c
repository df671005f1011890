/* Linked into every Criterion executable, so that its exit status can be trusted. */
#include <criterion/criterion.h>
#include <criterion/hooks.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#if defined(__SANITIZE_THREAD__)
#define UNDER_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define UNDER_TSAN
#endif
#endif

/* Criterion takes no notice of a sanitizer's report or exit code, only of a signal. */
#define ABORT_ON_REPORT "halt_on_error=1:abort_on_error=1"

const char *__tsan_default_options(void);
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);

const char *__tsan_default_options(void)
{
    return ABORT_ON_REPORT ":second_deadlock_stack=1";
}

/* With gcc 12, ASan itself crashes on pthread_cancel unless locals live on its fake stack. */
const char *__asan_default_options(void)
{
    return ABORT_ON_REPORT ":detect_stack_use_after_return=1";
}

const char *__ubsan_default_options(void)
{
    return ABORT_ON_REPORT ":print_stacktrace=1";
}

#if defined(UNDER_TSAN) && defined(__x86_64__)
/* Criterion's sandbox maps its arena at an address drawn from rand_r, and most such addresses are
 * outside the ranges that TSan allows a program. These are inside. Tests must not use rand_r. */
__attribute__((visibility("default"), no_sanitize("thread"))) int rand_r(unsigned *seed)
{
    return (int)(0x350000 + (++*seed & 0xfff));
}
#endif

/* Criterion calls a run a success when its filter has matched nothing. */
ReportHook(POST_ALL)(struct criterion_global_stats *stats)
{
    if (stats->tests_passed + stats->tests_failed == 0) {
        fputs("error: no test ran\n", stderr);
        _exit(EXIT_FAILURE);
    }
}
