/* Shares the scenarios out among child processes, so that a crash is one failure among others. */
#include "fail.h"
#include "generate.h"
#include "image.h"
#include "scenarios.h"
#include "scheduler.h"
#include "search.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static const char usage[] =
    "Usage: tools/explore [--seconds N | --ci | --deep] [OPTION]... [SCENARIO]...\n"
    "       tools/explore --replay SCHEDULE\n"
    "\n"
    "Searches the thread interleavings of the scenarios, or of all of them.\n"
    "\n"
    "  --seconds N   search for N seconds (the default is 10)\n"
    "  --ci          a fixed search, which fails with fewer than 100,000 distinct schedules,\n"
    "                or if a scenario not marked large is incomplete at 2 preemptions\n"
    "  --deep        a fixed search with higher preemption bounds\n"
    "  --seed N      for the random searches (the default is 1)\n"
    "  --jobs N      processes to run at once (the default is one for each processor)\n"
    "  --list        print the scenarios\n"
    "  --replay S    run the schedule that a failure printed, and print its events\n";

enum { CI_SCHEDULES = 100000, USAGE_ERROR = 2 };

enum effort { CI, DEEP, TIMED };

static const struct {
    uint64_t exhaustive_runs, random_runs; /* for each written scenario, at most */
    uint64_t generated;                    /* scenarios for each generator */
} efforts[] = {[CI] = {200000, 1000, 4000},
               [DEEP] = {1750000, 10000, 40000},
               [TIMED] = {UINT64_MAX, UINT64_MAX, UINT64_MAX}};

/* Its scenarios are called NAME-SEED. */
static const struct generator {
    const char *name;
    unsigned max_threads;
    uint64_t runs; /* of each scenario */
} generators[] = {{"sequence", 1, 1}, {"pairs", 2, 4}, {"crowd", 4, 4}};

#define GENERATORS (sizeof generators / sizeof *generators)
#define JOBS (GENERATORS + scenario_count)

static struct {
    enum effort effort;
    uint64_t seconds, seed, processes;
} options = {.effort = TIMED, .seconds = 10, .seed = 1};

struct job {
    bool wanted;
    pid_t process;
    struct progress progress;
};

static _Noreturn void refuse(const char *problem, const char *text)
{
    fprintf(stderr, "explore: %s '%s'; see --help\n", problem, text);
    exit(USAGE_ERROR);
}

static uint64_t parse_number(const char *text, uint64_t least, uint64_t most)
{
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno || number < least || number > most)
        refuse("not a number in range:", text);
    return number;
}

static const char *job_name(size_t job)
{
    return job < GENERATORS ? generators[job].name : scenarios[job - GENERATORS].name;
}

/* The caller frees it. */
static char *scenario_text(const char *name)
{
    for (size_t i = 0; i < scenario_count; i++)
        if (strcmp(name, scenarios[i].name) == 0)
            return strdup(scenarios[i].text);
    for (size_t i = 0; i < GENERATORS; i++) {
        size_t length = strlen(generators[i].name);
        if (strncmp(name, generators[i].name, length) == 0 && name[length] == '-')
            return generate_scenario(parse_number(name + length + 1, 0, UINT64_MAX),
                                     generators[i].max_threads);
    }
    refuse("no scenario is called", name);
}

static void begin(struct progress *progress, const char *name)
{
    char *text = scenario_text(name);
    search_begin(progress, name, text);
    free(text);
}

/* ---- In a child ---- */

static void search_generated(const struct generator *generator, struct progress *progress)
{
    for (uint64_t i = 0; i < efforts[options.effort].generated && search_has_time(); i++) {
        uint64_t seed = options.seed * 1000000000 + i;
        char name[MAX_NAME];
        snprintf(name, sizeof name, "%s-%" PRIu64, generator->name, seed);
        begin(progress, name);
        search_randomly(seed, generator->runs);
    }
}

static void work(size_t job, struct progress *progress, double seconds)
{
    double start = search_clock();
    bool timed = options.effort == TIMED;
    if (timed)
        search_until(start + (job < GENERATORS ? seconds : seconds / 2));
    if (job < GENERATORS) {
        search_generated(&generators[job], progress);
        return;
    }
    begin(progress, job_name(job));
    /* A large scenario gets further with random schedules. */
    bool large = !timed && scenario_is_large(job_name(job));
    search_exhaustively(efforts[options.effort].exhaustive_runs / (large ? 10 : 1));
    if (timed)
        search_until(start + seconds);
    search_randomly(options.seed, efforts[options.effort].random_runs * (large ? 4 : 1));
}

/* ---- In the parent ---- */

static void print_failure(const struct progress *progress, int status)
{
    if (WIFSIGNALED(status))
        printf("failure: %s\n", WTERMSIG(status) == SIGALRM ? "hang" : strsignal(WTERMSIG(status)));
    char *text = scenario_text(progress->scenario);
    printf("FAILED %s (%s)\n  tools/explore --replay %s", progress->scenario, text,
           progress->scenario);
    for (int i = 0; i < progress->schedule.turn_count; i++)
        printf(",%u:%d", progress->schedule.turns[i].point, progress->schedule.turns[i].thread);
    printf("\n");
    free(text);
}

static double in_seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

/* Waits for a child to end. True if it failed. */
static bool reap(struct job *jobs)
{
    int status;
    struct rusage used;
    pid_t process = wait4(-1, &status, 0, &used);
    size_t job = 0;
    while (job < JOBS && jobs[job].process != process)
        job++;
    require(job < JOBS, "wait: %s", strerror(errno));
    const struct progress *progress = &jobs[job].progress;
    if (status) {
        print_failure(progress, status);
        return true;
    }
    printf("%-24s %9" PRIu64 " schedules %7" PRIu64 " histories %6.1f s", job_name(job),
           progress->schedules, progress->histories,
           in_seconds(used.ru_utime) + in_seconds(used.ru_stime));
    if (progress->bound != NOBODY)
        printf("   complete to bound %d", progress->bound);
    if (progress->undecided)
        printf("   %" PRIu64 " too large for the model", progress->undecided);
    bool large = scenario_is_large(job_name(job));
    printf("%s\n", large ? " (large)" : "");
    if (progress->undecided > (job < GENERATORS || large ? 1 + progress->histories / 1000 : 0)) {
        printf("failure: the model has left too many histories of %s undecided\n", job_name(job));
        return true;
    }
    if (options.effort == TIMED || job < GENERATORS || large || progress->bound >= LEAST_BOUND)
        return false;
    printf("failure: %s is not complete to bound %d; make it smaller, or mark it large\n",
           job_name(job), LEAST_BOUND);
    return true;
}

/* In a timed search, a generator's time against that of a written scenario. */
static double share_of(size_t job)
{
    return job < GENERATORS ? 8 : 1;
}

static void start(struct job *jobs, size_t job, double end)
{
    double shares = 0;
    for (size_t i = 0; i < JOBS; i++)
        shares += jobs[i].wanted ? share_of(i) : 0;
    double part = share_of(job) * (double)options.processes / shares;
    double seconds = part * (double)options.seconds;
    if (seconds > end - search_clock())
        seconds = end - search_clock();
    pid_t process = fork();
    require(process >= 0, "fork: %s", strerror(errno));
    if (!process) {
        work(job, &jobs[job].progress, seconds);
        exit(0);
    }
    jobs[job].process = process;
}

static int search(struct job *jobs, bool all)
{
    double end = search_clock() + (double)options.seconds;
    unsigned failures = 0;
    uint64_t running = 0;
    for (size_t job = 0; job < JOBS; job++) {
        if (!jobs[job].wanted)
            continue;
        start(jobs, job, end);
        if (++running == options.processes) {
            failures += reap(jobs);
            running--;
        }
    }
    for (; running; running--)
        failures += reap(jobs);
    uint64_t schedules = 0;
    uint64_t histories = 0;
    for (size_t job = 0; job < JOBS; job++) {
        schedules += jobs[job].progress.schedules;
        histories += jobs[job].progress.histories;
    }
    if (all && options.effort == CI && !failures && schedules < CI_SCHEDULES) {
        printf("failure: fewer than %d distinct schedules\n", CI_SCHEDULES);
        failures++;
    }
    printf("%" PRIu64 " schedules, %u failures, %" PRIu64 " distinct histories\n", schedules,
           failures, histories);
    return failures != 0;
}

static int replay(char *text)
{
    static struct progress progress;
    static struct schedule schedule;
    const char *name = strsep(&text, ",");
    for (char *turn; (turn = strsep(&text, ","));) {
        const char *point = strsep(&turn, ":");
        if (!turn || schedule.turn_count == MAX_TURNS)
            refuse("not a part of a schedule:", point);
        schedule.turns[schedule.turn_count++] =
            (struct turn){(unsigned)parse_number(point, 0, UINT32_MAX),
                          (int)parse_number(turn, 0, MAX_THREADS - 1)};
    }
    begin(&progress, name);
    search_replay(&schedule);
    printf("1 schedules, 0 failures\n");
    return 0;
}

static int search_named(char *const *names, int count)
{
    struct job *jobs =
        mmap(NULL, JOBS * sizeof *jobs, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(jobs != MAP_FAILED, "out of memory");
    for (size_t job = 0; job < JOBS; job++)
        jobs[job].wanted = !count;
    for (int i = 0; i < count; i++) {
        size_t job = 0;
        while (job < JOBS && strcmp(job_name(job), names[i]) != 0)
            job++;
        if (job == JOBS)
            refuse("no scenario is called", names[i]);
        jobs[job].wanted = true;
    }
    return search(jobs, !count);
}

static uint64_t processors(void)
{
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? (uint64_t)CPU_COUNT(&set) : 1;
}

int main(int argc, char **argv)
{
    static const struct option known[] = {{"seconds", required_argument, NULL, 's'},
                                          {"ci", no_argument, NULL, CI},
                                          {"deep", no_argument, NULL, DEEP},
                                          {"seed", required_argument, NULL, 'S'},
                                          {"jobs", required_argument, NULL, 'j'},
                                          {"list", no_argument, NULL, 'l'},
                                          {"replay", required_argument, NULL, 'r'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    setvbuf(stdout, NULL, _IOLBF, 0);
    image_capture();
    options.processes = processors();
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 's':
            options.effort = TIMED;
            options.seconds = parse_number(optarg, 1, UINT32_MAX);
            break;
        case 'S':
            options.seed = parse_number(optarg, 0, UINT32_MAX);
            break;
        case 'j':
            options.processes = parse_number(optarg, 1, CPU_SETSIZE);
            break;
        case 'l':
            for (size_t job = 0; job < JOBS; job++)
                printf("%-24s %s\n", job_name(job),
                       job < GENERATORS ? "(random)" : scenarios[job - GENERATORS].text);
            return 0;
        case 'r':
            return replay(optarg);
        case 'h':
            fputs(usage, stdout);
            return 0;
        case '?':
            return USAGE_ERROR;
        default:
            options.effort = (enum effort)option;
        }
    }
    return search_named(argv + optind, argc - optind);
}
