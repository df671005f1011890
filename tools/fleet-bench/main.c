/* Measures the Redis tier against a bare round trip, and its hits against a plain cache's. */
#include "relay.h"

#include <oneflight/redis.h>

#include <err.h>
#include <hiredis.h>
#include <inttypes.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SAMPLES = 1000, VALUE_SIZE = 1000, DELAY_US = 200, HIT_ROUNDS = 41, HITS = 1000000 };
enum { FLEET = 1000, FLEET_ROUNDS = 10, IDLE_SECONDS = 3, MANY_KEYS = 10000, BURST = 500 };

static const char value[VALUE_SIZE];

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int compare(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double percentile(double *samples, size_t count, size_t percent)
{
    qsort(samples, count, sizeof *samples, compare);
    return samples[count * percent / 100];
}

static oneflight_status load_at_once(oneflight_load *load, void *context)
{
    (void)context;
    return oneflight_load_set(load, value, sizeof value);
}

static oneflight_options options_with(oneflight_loader *loader, void *context)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = loader;
    options.loader_context = context;
    return options;
}

static oneflight_redis_stats stats_of(oneflight_redis *tier)
{
    oneflight_redis_stats stats = ONEFLIGHT_REDIS_STATS_INIT;
    oneflight_redis_get_stats(tier, &stats);
    if (!stats.connected || stats.fallbacks || stats.disconnects)
        errx(1, "the tier is not using Redis: %s", stats.last_error);
    return stats;
}

static oneflight_redis *join_within(oneflight_duration timeout, const char *url,
                                    oneflight_options options)
{
    oneflight_redis_options shared = ONEFLIGHT_REDIS_OPTIONS_INIT;
    shared.url = url;
    shared.prefix = "fleet-bench";
    shared.timeout = timeout;
    shared.lease = ONEFLIGHT_MINUTE;
    oneflight_redis *tier;
    if (oneflight_redis_new(&shared, &options, &tier) != ONEFLIGHT_OK)
        errx(1, "%s", oneflight_redis_error());
    stats_of(tier);
    return tier;
}

static oneflight_redis *join(const char *url, oneflight_options options)
{
    return join_within(ONEFLIGHT_MINUTE, url, options);
}

static void leave(oneflight_redis *tier)
{
    stats_of(tier);
    oneflight_redis_clear(tier);
    oneflight_redis_free(tier);
}

static void get(oneflight_cache *cache, int key)
{
    oneflight_result result;
    if (oneflight_get(cache, &key, sizeof key, &result) != ONEFLIGHT_OK)
        errx(1, "a get failed: %s", oneflight_strerror(result.status));
    oneflight_release(&result);
}

static redisReply *command(redisContext *redis, const char *text)
{
    redisReply *reply = redis && !redis->err ? redisCommand(redis, text) : NULL;
    if (!reply || reply->type == REDIS_REPLY_ERROR)
        errx(1, "%s failed: %s", text, reply ? reply->str : redis ? redis->errstr : "no memory");
    return reply;
}

static double info_field(const redisReply *info, const char *name)
{
    const char *field = strstr(info->str, name);
    if (!field)
        errx(1, "INFO has no %s", name);
    return strtod(field + strlen(name), NULL);
}

/* The processor time that the server has used so far, its socket I/O included. */
static double server_us(redisContext *redis)
{
    redisReply *info = command(redis, "INFO cpu");
    double seconds = info_field(info, "used_cpu_sys:") + info_field(info, "used_cpu_user:");
    freeReplyObject(info);
    return seconds * 1e6;
}

/* ---- From a loader's return in one process to a waiting thread in another ---- */

struct handover {
    sem_t may_load, loading, waiting, answered;
    double returned_at;
};

static struct handover *new_handover(void)
{
    struct handover *handover =
        mmap(NULL, sizeof *handover, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (handover == MAP_FAILED)
        err(1, "mmap");
    sem_init(&handover->may_load, 1, 0);
    sem_init(&handover->loading, 1, 0);
    sem_init(&handover->waiting, 1, 0);
    sem_init(&handover->answered, 1, 0);
    return handover;
}

static oneflight_status load_when_awaited(oneflight_load *load, void *context)
{
    struct handover *handover = context;
    sem_post(&handover->loading);
    sem_wait(&handover->waiting);
    usleep(500); /* by which time the waiter is asleep, as it is behind a real query */
    handover->returned_at = now_us();
    return load_at_once(load, NULL);
}

static void run_holder(const char *url, struct handover *handover)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    oneflight_redis *tier = join(url, options_with(load_when_awaited, handover));
    for (int key = 0; key < SAMPLES; key++) {
        sem_wait(&handover->may_load);
        get(oneflight_redis_cache(tier), key);
    }
    oneflight_redis_free(tier);
    _exit(0);
}

static void on_answer(oneflight_result *result, void *answered)
{
    if (result->status != ONEFLIGHT_OK)
        errx(1, "the waiter got: %s", oneflight_strerror(result->status));
    oneflight_release(result);
    sem_post(answered);
}

static void begin_get(oneflight_redis *tier, int key, sem_t *answered)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = &key;
    request.key_size = sizeof key;
    oneflight_result result;
    if (oneflight_get_async(oneflight_redis_cache(tier), &request, &result, on_answer, answered) !=
        ONEFLIGHT_PENDING)
        errx(1, "a get that had to wait gave: %s", oneflight_strerror(result.status));
}

static void await(sem_t *semaphore)
{
    if (sem_timedwait(semaphore, &(struct timespec){.tv_sec = time(NULL) + 30}) != 0)
        err(1, "waiting for the other process");
}

static void measure_handovers(const char *url, double *samples)
{
    struct handover *handover = new_handover();
    pid_t holder = fork();
    if (holder < 0)
        err(1, "fork");
    if (holder == 0)
        run_holder(url, handover);

    oneflight_redis *tier = join(url, options_with(load_at_once, NULL));
    for (int key = 0; key < SAMPLES; key++) {
        sem_post(&handover->may_load);
        await(&handover->loading);
        begin_get(tier, key, &handover->answered);
        while (stats_of(tier).waits <= (uint64_t)key)
            usleep(50);
        sem_post(&handover->waiting);
        await(&handover->answered);
        samples[key] = now_us() - handover->returned_at;
    }
    if (stats_of(tier).leases != 0)
        errx(1, "the waiter loaded for itself");
    waitpid(holder, NULL, 0);
    leave(tier);
    munmap(handover, sizeof *handover);
}

/* ---- The figures ---- */

static void report(const char *what, double *samples, double round_trip)
{
    double median = percentile(samples, SAMPLES, 50);
    printf("  %-44s %9.0f %9.0f %12.1f\n", what, median, percentile(samples, SAMPLES, 99),
           median / round_trip);
}

/* Returns Redis's time for each miss. */
static double measure_misses(oneflight_redis *tier, redisContext *redis, double *samples)
{
    oneflight_cache *cache = oneflight_redis_cache(tier);
    oneflight_redis_forget_copies(tier);
    double spent = server_us(redis);
    for (int key = 0; key < SAMPLES; key++) {
        double start = now_us();
        get(cache, key);
        samples[key] = now_us() - start;
    }
    return (server_us(redis) - spent) / SAMPLES;
}

static double measure_invalidations(oneflight_redis *tier)
{
    static int numbers[MANY_KEYS];
    static oneflight_key_part keys[MANY_KEYS];
    for (int i = 0; i < MANY_KEYS; i++) {
        numbers[i] = i;
        keys[i] = (oneflight_key_part){&numbers[i], sizeof *numbers};
    }
    double start = now_us();
    if (oneflight_redis_invalidate_many(tier, keys, MANY_KEYS) != ONEFLIGHT_OK)
        errx(1, "%s", oneflight_redis_error());
    return now_us() - start;
}

static void measure_latency(const char *title, const char *url, redisContext *redis)
{
    static double samples[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        double start = now_us();
        freeReplyObject(command(redis, "PING"));
        samples[i] = now_us() - start;
    }
    double round_trip = percentile(samples, SAMPLES, 50);
    printf("\n%-46s %9s %9s %12s\n", title, "median us", "p99 us", "round trips");
    report("PING", samples, round_trip);

    oneflight_redis *tier = join(url, options_with(load_at_once, NULL));
    double loading = measure_misses(tier, redis, samples);
    report("a miss that loads and publishes", samples, round_trip);
    double sharing = measure_misses(tier, redis, samples);
    report("a miss that finds the shared value", samples, round_trip);
    double many = measure_invalidations(tier);
    leave(tier);

    measure_handovers(url, samples);
    report("loader's return to another process's waiter", samples, round_trip);
    printf("  %d keys invalidated in one call: %.1f ms\n", MANY_KEYS, many / 1e3);
    printf("  Redis's CPU: %.0f us for a load, %.0f us for a shared value\n", loading, sharing);
}

static oneflight_status load_megabyte(oneflight_load *load, void *context)
{
    static char megabyte[1 << 20];
    (void)context;
    return oneflight_load_set(load, megabyte, sizeof megabyte);
}

/* With the default timeout. One disconnect ends the benchmark. */
static void measure_burst(const char *url)
{
    oneflight_redis *tier = join_within(ONEFLIGHT_SECOND, url, options_with(load_megabyte, NULL));
    sem_t answered;
    sem_init(&answered, 0, 0);
    printf("\n%d values of 1 MiB at once\n", BURST);
    for (int round = 0; round < 2; round++) {
        oneflight_redis_forget_copies(tier);
        double start = now_us();
        for (int key = 0; key < BURST; key++)
            begin_get(tier, key, &answered);
        for (int key = 0; key < BURST; key++)
            await(&answered);
        printf("  %s: %.2f s, with %" PRIu64 " taken from Redis\n", round ? "fetched" : "published",
               (now_us() - start) / 1e6, stats_of(tier).shared_hits);
    }
    leave(tier);
}

/* The two caches take turns, so that both see the same machine. */
static void measure_hits(const char *url)
{
    oneflight_options options = options_with(load_at_once, NULL);
    oneflight_redis *tier = join(url, options);
    oneflight_cache *caches[2] = {NULL, oneflight_redis_cache(tier)};
    if (oneflight_new(&options, &caches[0]) != ONEFLIGHT_OK)
        errx(1, "cannot make a cache");
    double ns[2][HIT_ROUNDS];
    for (int round = 0; round < 2 * HIT_ROUNDS; round++) {
        double start = now_us();
        for (int i = 0; i < HITS; i++)
            get(caches[round % 2], i % 256);
        ns[round % 2][round / 2] = (now_us() - start) * 1e3 / HITS;
    }
    double without = percentile(ns[0], HIT_ROUNDS, 50), with = percentile(ns[1], HIT_ROUNDS, 50);
    printf("\nA local hit: %.1f ns without Redis, %.1f ns with it, ratio %.2f\n", without, with,
           with / without);
    oneflight_free(caches[0]);
    leave(tier);
}

/* All tiers miss one key at once, and all but the first wait for it. */
static void stampede(oneflight_redis **tiers, int key, struct handover *handover)
{
    begin_get(tiers[0], key, &handover->answered);
    await(&handover->loading);
    for (int i = 1; i < FLEET; i++)
        begin_get(tiers[i], key, &handover->answered);
    for (int i = 1; i < FLEET; i++)
        while (stats_of(tiers[i]).waits <= (uint64_t)key)
            usleep(50);
    sem_post(&handover->waiting);
    for (int i = 0; i < FLEET; i++)
        await(&handover->answered);
}

/* Redis cannot tell that these tiers share a process. */
static void measure_fleet(const char *url, redisContext *redis)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    static oneflight_redis *tiers[FLEET];
    struct handover *handover = new_handover();
    for (int i = 0; i < FLEET; i++)
        tiers[i] = join(url, options_with(i ? load_at_once : load_when_awaited, handover));
    printf("\nRedis's CPU with %d tiers, heartbeats included\n", FLEET);

    double spent = server_us(redis);
    sleep(IDLE_SECONDS);
    printf("  idle: %.1f ms a second\n", (server_us(redis) - spent) / IDLE_SECONDS / 1e3);

    spent = server_us(redis);
    for (int key = 0; key < FLEET_ROUNDS; key++)
        stampede(tiers, key, handover);
    printf("  a key that all miss at once: %.1f ms\n",
           (server_us(redis) - spent) / FLEET_ROUNDS / 1e3);

    spent = server_us(redis);
    for (int key = 0; key < FLEET_ROUNDS; key++) {
        oneflight_redis_invalidate(tiers[0], &key, sizeof key);
        for (int i = 1; i < FLEET; i++)
            while (stats_of(tiers[i]).invalidations_received <= (uint64_t)key)
                usleep(50);
    }
    printf("  an invalidation: %.1f ms\n", (server_us(redis) - spent) / FLEET_ROUNDS / 1e3);

    uint64_t queries = 0;
    for (int i = 0; i < FLEET; i++) {
        queries += stats_of(tiers[i]).leases;
        oneflight_redis_free(tiers[i]);
    }
    printf("  queries for %d keys: %" PRIu64 "\n", FLEET_ROUNDS, queries);
    munmap(handover, sizeof *handover);
}

/* A round trip is a PING without TLS in both cases. */
static void measure_through_relays(int port, int tls_port)
{
    int plain, secure;
    pid_t relays[] = {relay_start(&plain, port, DELAY_US),
                      relay_start(&secure, tls_port, DELAY_US)};
    redisContext *redis = redisConnect("127.0.0.1", plain);
    char url[64];
    snprintf(url, sizeof url, "redis://127.0.0.1:%d", plain);
    measure_latency("Through a relay that adds 200 us each way", url, redis);
    snprintf(url, sizeof url, "rediss://127.0.0.1:%d", secure);
    measure_latency("The same with TLS", url, redis);
    redisFree(redis);
    for (int i = 0; i < 2; i++) {
        kill(relays[i], SIGKILL);
        waitpid(relays[i], NULL, 0);
    }
}

int main(int argc, char **argv)
{
    if (argc != 4 || argv[1][0] != '/' || strlen(argv[1]) > 96) {
        fputs("Usage: oneflight-fleet-bench /path/of/redis/socket PORT TLS_PORT\n"
              "The path has at most 96 bytes. tools/fleet-bench/run starts a server for it.\n",
              stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    char url[112];
    snprintf(url, sizeof url, "unix://%s", argv[1]);
    redisContext *redis = redisConnectUnix(argv[1]);
    measure_latency("Redis on a Unix socket", url, redis);
    measure_through_relays((int)strtol(argv[2], NULL, 10), (int)strtol(argv[3], NULL, 10));
    measure_hits(url);
    measure_fleet(url, redis);
    measure_burst(url);
    redisFree(redis);
    return 0;
}
