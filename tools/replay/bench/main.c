/* oneflight-eviction-bench: the program behind tools/replay/compare-policies. */
#include "peers.h"
#include "quantity.h"
#include "workload.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

static const char usage[] =
    "Usage: oneflight-eviction-bench WORKLOAD SEED POLICY,... CAPACITY... < KEYS\n"
    "WORKLOAD  equal, tiered or log-normal, with any of +noise and +sizes\n"
    "POLICY    default, grown, shrunk, cost, recency, lru or gdsf";

static const struct contender {
    const char *name;
    uint64_t eviction;
    size_t resized_from;
    bool is_peer;
    enum peer peer;
} contenders[] = {
    {.name = "default"},
    {.name = "grown", .resized_from = 1},
    {.name = "shrunk", .resized_from = 10000000},
    {.name = "cost", .eviction = ONEFLIGHT_EVICTION_COST},
    {.name = "recency", .eviction = ONEFLIGHT_EVICTION_RECENCY},
    {.name = "lru", .is_peer = true, .peer = LRU},
    {.name = "gdsf", .is_peer = true, .peer = GDSF},
};

_Noreturn static void refuse(const char *word)
{
    errx(EXIT_USAGE, "'%s' is not understood\n%s", word, usage);
}

static struct workload parse_workload(char *text)
{
    struct workload workload = {EQUAL, false, false};
    for (const char *word; (word = strsep(&text, "+"));) {
        if (strcmp(word, "tiered") == 0)
            workload.costs = TIERED;
        else if (strcmp(word, "log-normal") == 0)
            workload.costs = LOG_NORMAL;
        else if (strcmp(word, "noise") == 0)
            workload.noisy = true;
        else if (strcmp(word, "sizes") == 0)
            workload.sized = true;
        else if (strcmp(word, "equal") != 0)
            refuse(word);
    }
    return workload;
}

static const struct contender *find_contender(const char *name)
{
    for (size_t i = 0; i < sizeof contenders / sizeof *contenders; i++)
        if (strcmp(name, contenders[i].name) == 0)
            return &contenders[i];
    refuse(name);
}

/* With sizes, the limit is the bytes that `capacity` entries of the mean size take. */
static void measure(const struct trace *trace, const struct contender *contender, size_t capacity)
{
    struct setup setup = {.eviction = contender->eviction, .resized_from = contender->resized_from};
    if (trace->sizes)
        setup.max_bytes = trace_bytes(trace) / trace->distinct * capacity;
    else
        setup.max_entries = capacity;
    struct outcome outcome =
        contender->is_peer ? simulate(trace, &setup, contender->peer) : replay(trace, &setup);
    printf("%s,%zu,%zu,%zu,%.10g\n", contender->name, capacity, trace->length, outcome.misses,
           outcome.cost);
}

int main(int argc, char **argv)
{
    size_t seed, capacity;
    if (argc < 5)
        errx(EXIT_USAGE, "too few arguments\n%s", usage);
    struct workload workload = parse_workload(argv[1]);
    if (!parse_count(argv[2], &seed))
        refuse(argv[2]);
    static struct trace trace; /* so that it is still reachable after a bad argument */
    trace = trace_read(input_open("-"), &(struct layout){0});
    deal(&trace, &workload, seed);
    puts("policy,capacity,requests,misses,cost");
    for (const char *name; (name = strsep(&argv[3], ","));) {
        for (int i = 4; i < argc; i++) {
            if (!parse_count(argv[i], &capacity) || !capacity)
                refuse(argv[i]);
            measure(&trace, find_contender(name), capacity);
        }
    }
    trace_free(&trace);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
