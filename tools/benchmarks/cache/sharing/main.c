/*
 * oneflight-sharing: counts what the misses of 64 cores would share, on a machine of any size.
 *
 * 64 threads take turns of one get each. The keys, the clock and the cache's seed are fixed, so a
 * build gives the same counts in every run.
 */
#include "../bench.h"
#include "lines.h"

#include <inttypes.h>
#include <math.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { KEY_BITS = 20, TURNS = 400, LARGEST_VALUE = 64 * 1024, NANOSECONDS_A_GET = 100 };

static const struct scenario {
    const char *name;
    size_t entries;    /* the cache is filled with about this many first */
    size_t value_size; /* 0 for mixed sizes */
    enum { BY_ENTRIES, BY_BYTES, UNLIMITED } limit;
    bool async, tagged;
} scenarios[] = {
    {.name = "equal", .entries = 65536, .value_size = 64},
    {.name = "mixed", .entries = 65536},
    {.name = "max-bytes", .entries = 65536, .limit = BY_BYTES},
    {.name = "growing", .entries = 65536, .value_size = 64, .limit = UNLIMITED},
    {.name = "async", .entries = 65536, .value_size = 64, .async = true},
    {.name = "tag", .entries = 65536, .value_size = 64, .tagged = true},
    {.name = "small", .entries = 1000, .value_size = 64},
    {.name = "large-values", .entries = 1000, .value_size = LARGEST_VALUE},
};

static const struct scenario *scenario;
static oneflight_cache *cache;
static sem_t turn_of[MOST_CORES];
static int64_t time_now = ONEFLIGHT_HOUR;
static uint64_t misses, membarriers;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
int __wrap_getentropy(void *to, size_t size);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
long __wrap_syscall(long number);

int __wrap_getentropy(void *to, size_t size)
{
    memset(to, 1, size);
    return 0;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    *time = (struct timespec){(time_t)(time_now / ONEFLIGHT_SECOND),
                              (long)(time_now % ONEFLIGHT_SECOND)};
    return 0;
}

long __wrap_syscall(long number)
{
    if (number != SYS_membarrier)
        errx(EXIT_FAILURE, "the library made system call %ld, which is not modelled", number);
    membarriers++;
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static oneflight_status load_zeros(oneflight_load *load, void *context)
{
    static char zeros[LARGEST_VALUE];
    (void)context;
    struct key key;
    memcpy(&key, oneflight_load_key(load, NULL), sizeof key);
    misses++;
    return oneflight_load_set(load, zeros,
                              scenario->value_size ? scenario->value_size : mixed_size_of(&key));
}

static void never_called(oneflight_result *result, void *context)
{
    (void)result;
    (void)context;
    errx(EXIT_FAILURE, "a get with a loader that returns at once went pending");
}

static void get(uint64_t id)
{
    static const char *const tags[] = {"table"};
    struct key key = key_of(id);
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = &key;
    request.key_size = sizeof key;
    request.tags = tags;
    request.tag_count = scenario->tagged;
    oneflight_result result;
    time_now += NANOSECONDS_A_GET;
    require_ok(scenario->async ? oneflight_get_async(cache, &request, &result, never_called, NULL)
                               : oneflight_get_with(cache, &request, &result),
               "a get");
    oneflight_release(&result);
}

/* The first TURNS rounds let the cache adapt to its threads, and the next are counted. */
static void *take_turns(void *argument)
{
    static unsigned short seed[3] = {1, 2, 3};
    sem_t *own_turn = argument;
    unsigned core = (unsigned)(own_turn - turn_of);
    lines_run_on(core);
    for (int turn = 0; turn < 2 * TURNS; turn++) {
        sem_wait(own_turn);
        if (turn == TURNS && core == 0) {
            lines_restart_counts();
            misses = membarriers = 0;
        }
        get((uint64_t)exp2(KEY_BITS * erand48(seed))); /* as in Zipf's law */
        if (turn < 2 * TURNS - 1 || core < MOST_CORES - 1)
            sem_post(&turn_of[(core + 1) % MOST_CORES]);
    }
    /* An exit calls into the library, and so has to wait for the end. */
    if (core < MOST_CORES - 1)
        sem_wait(own_turn);
    struct transfers transfers = lines_transfers();
    printf("{\"hottest\": %g, \"transfers\": %g, \"membarriers\": %g, \"code\": %" PRIuPTR "}\n",
           (double)transfers.hottest / (double)misses, (double)transfers.all / (double)misses,
           (double)membarriers / (double)misses, transfers.hottest_at);
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}

static void fill_cache(void)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = load_zeros;
    options.default_ttl = ONEFLIGHT_HOUR;
    options.manual_maintenance = options.nonblocking_loader = true;
    if (scenario->limit == BY_ENTRIES)
        options.max_entries = scenario->entries;
    if (scenario->limit == BY_BYTES)
        options.max_bytes = mixed_bytes_for(scenario->entries);
    require_ok(oneflight_new(&options, &cache), "oneflight_new");
    /* The most popular keys come last, and stay. */
    for (uint64_t id = scenario->entries + scenario->entries / 8; id; id--)
        get(id);
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; i++)
        if (strcmp(argv[1], scenarios[i].name) == 0)
            scenario = &scenarios[i];
    if (!scenario) {
        fputs("Usage: oneflight-sharing SCENARIO\n\nScenarios:", stderr);
        for (size_t i = 0; i < sizeof scenarios / sizeof *scenarios; i++)
            fprintf(stderr, " %s", scenarios[i].name);
        fputc('\n', stderr);
        return EXIT_FAILURE;
    }
    fill_cache();
    for (unsigned core = 0; core < MOST_CORES; core++)
        sem_init(&turn_of[core], 0, 0);
    for (unsigned core = 0; core < MOST_CORES; core++)
        free(team_start(1, take_turns, &turn_of[core]).threads);
    sem_post(&turn_of[0]);
    for (;;)
        pause();
}
