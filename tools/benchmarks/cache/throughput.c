/* Measures the gets a second of one contender, on any number of threads. */
#include "bench.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdio.h>

enum { GETS_BETWEEN_STOP_CHECKS = CLAIM / 2, SETTLING_GETS = 1 << 20, MAX_THREADS = 1024 };

/*
 * The threads share one stream and claim it piece by piece. If each walked it alone, one would soon
 * trail another and hit whatever that one had just loaded, and the hit ratio would depend on the
 * number of threads.
 */
struct race {
    alignas(128) atomic_size_t cursor;
    alignas(128) atomic_bool stop;
    const struct contender *contender;
    void *cache;
    struct key *stream;
    size_t length;
    pthread_barrier_t start;
    atomic_size_t gets, loads;
};

static void *get_until_stopped(void *argument)
{
    struct race *race = argument;
    size_t gets = 0, loads = 0;
    const struct key *piece = race->stream;
    pthread_barrier_wait(&race->start);
    do {
        if (gets % CLAIM == 0)
            piece = race->stream + atomic_fetch_add(&race->cursor, CLAIM) % race->length;
        loads += get_checked(race->contender, race->cache, piece + gets % CLAIM,
                             GETS_BETWEEN_STOP_CHECKS);
        gets += GETS_BETWEEN_STOP_CHECKS;
    } while (!atomic_load_explicit(&race->stop, memory_order_relaxed));
    race->gets += gets;
    race->loads += loads;
    return NULL;
}

static void run_race(struct race *race, unsigned threads, oneflight_duration duration)
{
    race->stop = false;
    race->gets = 0;
    race->loads = 0;
    pthread_barrier_init(&race->start, NULL, threads + 1);
    struct team team = team_start(threads, get_until_stopped, race);
    int64_t start = now(); /* first, for this thread may be the last to get a core again */
    pthread_barrier_wait(&race->start);
    pause_for(duration);
    race->stop = true;
    team_join(team);
    double gets = (double)race->gets, microseconds = (double)(now() - start) / 1e3;
    pthread_barrier_destroy(&race->start);
    printf("{\"mops\": %g, \"hit_percent\": %g}\n", gets / microseconds,
           100 * (1 - (double)race->loads / gets));
}

void measure_throughput(const struct contender *contender, const struct workload *workload)
{
    static struct race race;
    race.contender = contender;
    race.length = workload->stream_length;
    race.stream = checked(calloc(race.length, sizeof *race.stream));
    uint32_t *ids = stream_new(workload);
    for (size_t i = 0; i < race.length; i++)
        race.stream[i] = key_of(ids[i]);
    free(ids);

    race.cache = contender->create(workload->max_entries);
    if (workload->keys <= workload->max_entries) {
        for (uint32_t id = 0; id < workload->keys; id++)
            get_one(contender, race.cache, id);
    } else {
        /* By count and not by time, so that a slow cache's policy settles as well. */
        race.cursor = SETTLING_GETS;
        get_checked(contender, race.cache, race.stream, SETTLING_GETS);
    }
    puts("{}");

    for (char line[64]; fgets(line, sizeof line, stdin);) {
        char *rest;
        long threads = strtol(line, &rest, 10), milliseconds = strtol(rest, NULL, 10);
        if (threads < 1 || threads > MAX_THREADS || milliseconds < 1 || milliseconds > INT32_MAX)
            errx(EXIT_FAILURE, "a line must be THREADS (1 to %d) and MILLISECONDS", MAX_THREADS);
        run_race(&race, (unsigned)threads, milliseconds * ONEFLIGHT_MILLISECOND);
    }
}
