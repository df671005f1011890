/* oneflight-bench: one measurement of one cache in one process. tools/bench runs and compares. */
#include "bench.h"

#include <stdio.h>

static const char usage[] =
    "Usage: oneflight-bench COMMAND\n"
    "\n"
    "  throughput CACHE WORKLOAD    fills the cache, then makes one run for each line of\n"
    "                               'THREADS MILLISECONDS' on standard input\n"
    "  footprint CACHE ENTRIES      time to load and to hit; bytes beyond key and value\n"
    "  growth-stall CACHE ENTRIES   the slowest get while the cache fills\n"
    "  sweep-stall ENTRIES          the slowest get while that many expired entries go\n"
    "  idle-stall MILLISECONDS      the longest gap between two readings of the clock\n"
    "  wake WAITERS ROUNDS          the time to wake a load's waiters, and a bare broadcast's\n"
    "  hits CACHE COUNT             that many hits, in a function called counted_gets\n"
    "  misses CACHE COUNT           likewise, misses that each evict\n"
    "  hand-over MISSES ROUNDS      processor time of a miss with a timeout, and of a bare\n"
    "                               hand-over to a thread and back\n"
    "  burst THREADS                processor time of a set before and after that many threads\n"
    "  set-stall THREADS MILLIS     the slowest set while that many threads spin on hits\n"
    "  resident THREADS MIB         the peak resident size over max_bytes, with mixed sizes\n"
    "  visits ENTRIES               for_each and invalidate_matching, beside a thread that sets\n"
    "  neighbour MILLISECONDS       sets of 16 KiB beside a thread that hits another cache, and\n"
    "                               beside one that only spins\n"
    "  caches                       the names that this build has for CACHE\n"
    "  stream WORKLOAD              the number of keys, the bound and the ids of the stream, as\n"
    "                               native 32-bit integers\n"
    "\n"
    "Workloads: hot, zipf, uniform, churn\n";

static const struct contender *const contenders[] = {
    &oneflight_contender,   &shielded_contender,
    &origin_contender,      &idle_contender,
    &cost_contender,        &objects_contender,
    &request_contender,     &mixed_contender,
    &many_8_contender,      &many_32_contender,
    &many_1000_contender,   &ttl_lru_contender,
    &mutex_lru_contender,
#ifdef BENCH_PEERS
    &cpp_contender,         &tbb_contender,
#endif
#ifdef BENCH_ROCKSDB
    &hyper_clock_contender, &hyper_clock_mixed_contender,
    &rocksdb_lru_contender,
#endif
};

static const struct contender *contender_named(const char *name)
{
    for (size_t i = 0; i < sizeof contenders / sizeof *contenders; i++)
        if (strcmp(name, contenders[i]->name) == 0)
            return contenders[i];
    errx(EXIT_FAILURE, "this build has no cache called '%s'", name);
}

static size_t count_from(const char *text)
{
    char *end;
    long long count = strtoll(text, &end, 10);
    if (*end || count < 1 || count > INT32_MAX)
        errx(EXIT_FAILURE, "'%s' is not a number from 1 to %d", text, INT32_MAX);
    return (size_t)count;
}

static void write_stream(const struct workload *workload)
{
    uint32_t header[] = {workload->keys, (uint32_t)workload->max_entries};
    uint32_t *ids = stream_new(workload);
    fwrite(header, sizeof header, 1, stdout);
    fwrite(ids, sizeof *ids, workload->stream_length, stdout);
    free(ids);
}

int main(int argc, char **argv)
{
    const char *command = argc > 1 ? argv[1] : "";
    if (argc == 3 && strcmp(command, "stream") == 0) {
        write_stream(workload_named(argv[2]));
    } else if (argc == 4 && strcmp(command, "throughput") == 0) {
        setvbuf(stdout, NULL, _IOLBF, 0); /* the driver waits for each line */
        measure_throughput(contender_named(argv[2]), workload_named(argv[3]));
    } else if (argc == 4 && strcmp(command, "footprint") == 0) {
        measure_footprint(contender_named(argv[2]), count_from(argv[3]));
    } else if (argc == 4 && strcmp(command, "growth-stall") == 0) {
        measure_growth_stall(contender_named(argv[2]), count_from(argv[3]));
    } else if (argc == 3 && strcmp(command, "sweep-stall") == 0) {
        measure_sweep_stall(count_from(argv[2]));
    } else if (argc == 3 && strcmp(command, "idle-stall") == 0) {
        measure_idle_stall(count_from(argv[2]));
    } else if (argc == 4 && strcmp(command, "wake") == 0) {
        measure_wake(count_from(argv[2]), count_from(argv[3]));
    } else if (argc == 4 && strcmp(command, "hits") == 0) {
        measure_counts(contender_named(argv[2]), false, count_from(argv[3]));
    } else if (argc == 4 && strcmp(command, "misses") == 0) {
        measure_counts(contender_named(argv[2]), true, count_from(argv[3]));
    } else if (argc == 4 && strcmp(command, "hand-over") == 0) {
        measure_hand_over(count_from(argv[2]), count_from(argv[3]));
    } else if (argc == 3 && strcmp(command, "burst") == 0) {
        measure_burst(count_from(argv[2]));
    } else if (argc == 4 && strcmp(command, "set-stall") == 0) {
        measure_set_stall(count_from(argv[2]), count_from(argv[3]));
    } else if (argc == 4 && strcmp(command, "resident") == 0) {
        measure_resident(count_from(argv[2]), count_from(argv[3]));
    } else if (argc == 3 && strcmp(command, "visits") == 0) {
        measure_visits(count_from(argv[2]));
    } else if (argc == 3 && strcmp(command, "neighbour") == 0) {
        measure_neighbour(count_from(argv[2]));
    } else if (argc == 2 && strcmp(command, "caches") == 0) {
        for (size_t i = 0; i < sizeof contenders / sizeof *contenders; i++)
            puts(contenders[i]->name);
    } else if (argc == 2 && strcmp(command, "--help") == 0) {
        fputs(usage, stdout);
    } else {
        fputs(usage, stderr);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
