/*
 * oneflight-recording-bench FILE measures how much a recording slows two threads that do nothing
 * but get. It records to FILE for short rounds, in turn with rounds that are not recorded, and
 * removes the file after each. The figures are the medians of the rounds.
 */
#include "cache.h"
#include "recording/decoder.h"

#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREADS = 2, ROUNDS = 7, GETS = 2000000, ENTRIES = 1 << 14 };

struct traffic {
    const char *name;
    uint64_t hot_keys;   /* a power of two */
    unsigned miss_share; /* in 256ths */
};

struct worker {
    pthread_t thread;
    oneflight_cache *cache;
    uint64_t state;
    struct traffic traffic;
};

static oneflight_status load_value(oneflight_load *load, void *context)
{
    (void)context;
    static const char value[64];
    return oneflight_load_set(load, value, sizeof value);
}

static void *work(void *argument)
{
    const struct worker *worker = argument;
    uint64_t state = worker->state;
    for (int i = 0; i < GETS; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        bool misses = state >> 56 < worker->traffic.miss_share;
        uint64_t key[2] = {misses ? state : state >> 32 & (worker->traffic.hot_keys - 1)};
        oneflight_result result;
        check(oneflight_get(worker->cache, key, sizeof key, &result));
        oneflight_release(&result);
    }
    return NULL;
}

/* Returns millions of gets a second. */
static double run_round(oneflight_cache *cache, struct traffic traffic)
{
    static uint64_t seed;
    struct worker workers[THREADS];
    int64_t start = oneflight_now(cache);
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (struct worker){.cache = cache, .state = ++seed, .traffic = traffic};
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
            check(ONEFLIGHT_ENOMEM);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    return 1e3 * THREADS * GETS / (double)(oneflight_now(cache) - start);
}

static void count_get(const struct decoded *record, void *count)
{
    *(double *)count += record->event.kind == OF_EVENT_GET;
}

/* Returns the share of the round's gets that are in the file. */
static double take_file(const char *path)
{
    double gets = 0;
    FILE *file = fopen(path, "rb");
    if (!file || decode(file, count_get, &gets) != ENDING_STOPPED || fclose(file) || unlink(path))
        errx(EXIT_FAILURE, "%s cannot be read back", path);
    return gets / (THREADS * GETS);
}

static int compare(const void *left, const void *right)
{
    const double *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

static double median(double values[ROUNDS])
{
    qsort(values, ROUNDS, sizeof *values, compare);
    return values[ROUNDS / 2];
}

static void measure(const char *path, struct traffic traffic)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = load_value;
    options.max_entries = ENTRIES;
    oneflight_cache *cache;
    check(oneflight_new(&options, &cache));
    double plain[ROUNDS], recorded[ROUNDS], kept[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) {
        plain[i] = run_round(cache, traffic);
        if (oneflight_record(cache, path, SIZE_MAX) != ONEFLIGHT_OK)
            err(EXIT_FAILURE, "%s", path);
        recorded[i] = run_round(cache, traffic);
        check(oneflight_record_stop(cache));
        kept[i] = take_file(path);
    }
    oneflight_free(cache);
    printf("%-20s %12.1f %12.1f %7.0f%% %9.1f%%\n", traffic.name, median(plain), median(recorded),
           100 * median(recorded) / median(plain), 100 * median(kept));
}

int main(int argc, char **argv)
{
    if (argc != 2 || *argv[1] == '-')
        errx(2, "usage: oneflight-recording-bench FILE, which must not exist");
    printf("%-20s %12s %12s %8s %10s\n", "gets", "M/s, plain", "recorded", "speed", "gets kept");
    measure(argv[1], (struct traffic){"10% misses", ENTRIES / 2, 26});
    measure(argv[1], (struct traffic){"hits on 8,192 keys", ENTRIES / 2, 0});
    measure(argv[1], (struct traffic){"hits on 16 keys", 16, 0});
    return EXIT_SUCCESS;
}
