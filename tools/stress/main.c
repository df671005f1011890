/* oneflight-stress: many threads, every operation, and a check on every outcome. */
#include "stress.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    EXIT_USAGE = 2,
    MAX_THREADS = 1000,
    MAX_KEYS = 20000,
    DEFAULT_SECONDS = 10,
    MAX_PATIENCE = 86400
};

static const char usage[] =
    "Usage: oneflight-stress [OPTION]...\n"
    "Runs random operations on oneflight from many threads, and checks every outcome.\n"
    "Each round has a new cache with random options, on a fake clock and database.\n"
    "\n"
    "  --threads N    worker threads, 1 to 1000 (default 16)\n"
    "  --keys N       keys in each round, 1 to 20000 (default: 1 to 5000, by the seed)\n"
    "  --seed N       seed of the first round (default: from the time)\n"
    "  --seconds S    stop after this long (default 10, or no limit with --ops)\n"
    "  --ops N        stop after this many operations\n"
    "  --patience N   seconds without progress that count as a hang (default 30)\n"
    "  --verbose      print the seed and options of each round\n"
    "  --help         print this text\n"
    "\n"
    "A seed fixes the options of the rounds, but not how the threads interleave: a\n"
    "failure may take several runs to come back.\n"
    "\n"
    "Exit status: 0 passed, 1 a check failed, 2 bad usage, 3 out of memory or threads.\n"
    "A crash or a sanitizer's report ends in a signal. Every failure prints its seed.\n";

typedef struct settings {
    unsigned threads, keys, patience;
    uint64_t seed, operations;
    double seconds;
    bool verbose;
} settings;

static _Noreturn void exit_with_hint(void)
{
    fputs("Try 'oneflight-stress --help'.\n", stderr);
    exit(EXIT_USAGE);
}

static uint64_t parse_count(const char *flag, uint64_t least, uint64_t most)
{
    char *end;
    errno = 0;
    uint64_t value = strtoull(optarg, &end, 10);
    if (isdigit((unsigned char)*optarg) && !*end && !errno && value >= least && value <= most)
        return value;
    fprintf(stderr,
            "oneflight-stress: %s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'\n",
            flag, least, most, optarg);
    exit_with_hint();
}

static double parse_seconds(void)
{
    char *end;
    double value = strtod(optarg, &end);
    if (!*end && isfinite(value) && value > 0)
        return value;
    fprintf(stderr, "oneflight-stress: --seconds takes a positive number, not '%s'\n", optarg);
    exit_with_hint();
}

static settings parse_arguments(int count, char **arguments)
{
    static const struct option flags[] = {{"threads", required_argument, NULL, 't'},
                                          {"seed", required_argument, NULL, 'r'},
                                          {"seconds", required_argument, NULL, 's'},
                                          {"ops", required_argument, NULL, 'o'},
                                          {"patience", required_argument, NULL, 'p'},
                                          {"verbose", no_argument, NULL, 'v'},
                                          {"keys", required_argument, NULL, 'k'},
                                          {"help", no_argument, NULL, 'h'},
                                          {NULL, 0, NULL, 0}};
    settings wanted = {
        .threads = 16, .patience = 30, .seed = (uint64_t)time(NULL) << 22 | (uint64_t)getpid()};
    for (int flag; (flag = getopt_long(count, arguments, "h", flags, NULL)) != -1;) {
        switch (flag) {
        case 't':
            wanted.threads = (unsigned)parse_count("--threads", 1, MAX_THREADS);
            break;
        case 'k':
            wanted.keys = (unsigned)parse_count("--keys", 1, MAX_KEYS);
            break;
        case 'r':
            wanted.seed = parse_count("--seed", 0, UINT64_MAX);
            break;
        case 's':
            wanted.seconds = parse_seconds();
            break;
        case 'o':
            wanted.operations = parse_count("--ops", 1, UINT64_MAX);
            break;
        case 'p':
            wanted.patience = (unsigned)parse_count("--patience", 1, MAX_PATIENCE);
            break;
        case 'v':
            wanted.verbose = true;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        default:
            exit_with_hint();
        }
    }
    if (optind < count) {
        fprintf(stderr, "oneflight-stress: unexpected argument '%s'\n", arguments[optind]);
        exit_with_hint();
    }
    if (!(wanted.seconds > 0))
        wanted.seconds = wanted.operations ? HUGE_VAL : DEFAULT_SECONDS;
    if (!wanted.operations)
        wanted.operations = UINT64_MAX;
    return wanted;
}

static void add_up(tally *total, const tally *part)
{
    total->operations += part->operations;
    total->loads += part->loads;
    total->conflicts += part->conflicts;
    for (size_t i = 0; i < CAUSES; i++)
        total->causes[i] += part->causes[i];
    for (size_t i = 0; i < STATUSES; i++)
        total->statuses[i] += part->statuses[i];
    for (size_t i = 0; i < SOURCES; i++)
        total->sources[i] += part->sources[i];
}

static void print_summary(const tally *total)
{
    static const char *const sources[SOURCES] = {NULL, "hits", "joins", "leads", "stale values"};
    static const char *const causes[CAUSES] = {"with no outcome cached", "after an expiry",
                                               "after a write", "after an eviction"};
    printf("%12" PRIu64 "  loads\n", counter_read(&total->loads));
    for (size_t i = 0; i < CAUSES; i++)
        printf("%12" PRIu64 "    %s\n", counter_read(&total->causes[i]), causes[i]);
    printf("%12" PRIu64 "  conflicts\n", counter_read(&total->conflicts));
    for (size_t i = ONEFLIGHT_SOURCE_HIT; i < SOURCES; i++)
        printf("%12" PRIu64 "  %s\n", counter_read(&total->sources[i]), sources[i]);
    for (int status = ONEFLIGHT_NOT_FOUND; status >= ONEFLIGHT_EUNAVAILABLE; status--) {
        uint64_t gets = counter_read(&total->statuses[status_index(status)]);
        if (gets)
            printf("%12" PRIu64 "  gets: %s\n", gets, oneflight_strerror(status));
    }
}

int main(int count, char **arguments)
{
    settings wanted = parse_arguments(count, arguments);
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("oneflight-stress --threads %u --seed %" PRIu64 "\n", wanted.threads, wanted.seed);
    watchdog_start(wanted.patience);

    tally total = {.operations = 0};
    uint64_t rounds = 0;
    uint64_t seed = wanted.seed;
    double began = seconds_now();
    do {
        plan next = plan_make(seed, wanted.threads, wanted.keys);
        if (next.operations > wanted.operations - total.operations)
            next.operations = wanted.operations - total.operations;
        if (wanted.verbose)
            plan_print(&next, stdout);
        round_run(&next, began + wanted.seconds);
        add_up(&total, &stress.tally);
        rounds++;
        seed = random_next(&(uint64_t){seed});
    } while (total.operations < wanted.operations && seconds_now() < began + wanted.seconds);

    watchdog_stop();
    print_summary(&total);
    printf("passed: %" PRIu64 " operations in %" PRIu64 " round%s, %.1f s\n",
           counter_read(&total.operations), rounds, rounds == 1 ? "" : "s", seconds_now() - began);
    return EXIT_SUCCESS;
}
