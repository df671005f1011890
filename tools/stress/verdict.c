/* The ways in which a run ends badly: a broken promise, a stall, a crash, a want of resources. */
#include "stress.h"

#include <errno.h>
#include <inttypes.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { EXIT_VIOLATION = 1, EXIT_RESOURCES = 3, STACK_SIZE = 512 * 1024 };

/* A sanitizer's report ends in abort, so that the seed follows it. With gcc 12, ASan itself crashes
 * on pthread_cancel unless locals live on its fake stack. */
#define SANITIZER_OPTIONS(name, more)                                                              \
    const char *name(void);                                                                        \
    const char *name(void)                                                                         \
    {                                                                                              \
        return "halt_on_error=1:abort_on_error=1:" more;                                           \
    }
SANITIZER_OPTIONS(__tsan_default_options, "second_deadlock_stack=1")
SANITIZER_OPTIONS(__asan_default_options, "detect_stack_use_after_return=1")
SANITIZER_OPTIONS(__ubsan_default_options, "print_stacktrace=1")

/* This is written between rounds, so that a signal handler has nothing to format. */
static char round_text[2048];
static size_t round_text_size;

static counter heartbeats;
static _Atomic(const char *) awaited_now;
static unsigned patience;
static sem_t watchdog_dismissed;
static pthread_t watchdog;

void announce_round(const plan *next)
{
    FILE *out = need(fmemopen(round_text, sizeof round_text, "w"));
    plan_print(next, out);
    fprintf(out, "To start with this round: oneflight-stress --threads %u --seed %" PRIu64,
            next->threads, next->seed);
    if (next->keys_wanted)
        fprintf(out, " --keys %u", next->keys_wanted);
    fputc('\n', out);
    fclose(out);
    round_text_size = strlen(round_text);
}

/* TSan's _exit would go on to report the threads that are left behind, and change the status. */
static _Noreturn void quit(int status)
{
    for (;;)
        syscall(SYS_exit_group, status);
}

static void write_round(void)
{
    if (write(STDERR_FILENO, round_text, round_text_size) < 0)
        quit(EXIT_VIOLATION);
}

static void on_crash(int number)
{
    write_round();
    signal(number, SIG_DFL);
    raise(number);
}

void violation(const char *format, ...)
{
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &(int){0});
    flockfile(stderr); /* never unlocked: the first report is the only one */
    fputs("oneflight-stress: FAILED: ", stderr);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    write_round();
    quit(EXIT_VIOLATION);
}

static _Noreturn void lack(const char *what, int error)
{
    fprintf(stderr, "oneflight-stress: cannot %s: %s\n", what, strerror(error));
    quit(EXIT_RESOURCES);
}

void *need(void *block)
{
    if (!block)
        lack("allocate", errno);
    return block;
}

pthread_t thread_start(void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_t thread;
    int error = pthread_create(&thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    if (error)
        lack("start a thread (try fewer --threads)", error);
    return thread;
}

void awaiting(const char *awaited)
{
    atomic_store_explicit(&awaited_now, awaited, memory_order_relaxed);
}

void progress(const char *awaited)
{
    awaiting(awaited);
    counter_add(&heartbeats, 1);
}

/* It counts its own wake-ups and not the time, so a process that was suspended has not stalled. */
static void *watch(void *unused)
{
    uint64_t heard = 0;
    for (unsigned silent = 0; silent < patience;) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec++;
        if (sem_timedwait(&watchdog_dismissed, &until) == 0)
            return unused;
        uint64_t beats = counter_read(&heartbeats);
        silent = beats == heard ? silent + 1 : 0;
        heard = beats;
    }
    violation("%s (for %u s)", atomic_load_explicit(&awaited_now, memory_order_relaxed), patience);
}

void watchdog_start(unsigned patience_seconds)
{
    static const int crashes[] = {SIGABRT, SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    for (size_t i = 0; i < sizeof crashes / sizeof *crashes; i++) {
        struct sigaction present;
        sigaction(crashes[i], NULL, &present);
        if (present.sa_handler == SIG_DFL) /* a sanitizer's handler has more to say */
            sigaction(crashes[i], &(struct sigaction){.sa_handler = on_crash}, NULL);
    }
    patience = patience_seconds;
    progress("the first round has not begun");
    sem_init(&watchdog_dismissed, 0, 0);
    watchdog = thread_start(watch, NULL);
}

void watchdog_stop(void)
{
    sem_post(&watchdog_dismissed);
    pthread_join(watchdog, NULL);
    sem_destroy(&watchdog_dismissed);
}
