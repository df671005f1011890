/*
 * One process of the drill's fleet. It gets, writes and invalidates at a steady rate, and is
 * steered by lines on its standard input:
 *
 *   db-down, db-up   its queries fail, or work again
 *   rest             no more writes
 *   warm             it gets every key
 *   finish           it prints its findings and ends
 *
 * The database is a file of counters, one for each key, that all the processes have mapped. The
 * output is a line "query SECONDS" or "write SECONDS KEYS" for each, on CLOCK_MONOTONIC, and
 * totals.
 */
#include <oneflight/redis.h>

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { KEYS = 500, KEYS_PER_TAG = 5, GETS_A_SECOND = 1000, QUERY_US = 10000, BY_TAG_EVERY = 3 };

enum { STAGGER = 63 }; /* so that eight cold processes share the loading of all keys */

static _Atomic uint32_t *rows;
static oneflight_redis *tier;
static unsigned seed;
static atomic_bool db_down, writing = true, getting = true;
static atomic_uint failed_gets, unanswered;

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * ONEFLIGHT_SECOND + time.tv_nsec;
}

static void sleep_until(int64_t time)
{
    struct timespec until = {(time_t)(time / ONEFLIGHT_SECOND), (long)(time % ONEFLIGHT_SECOND)};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

static oneflight_status query(oneflight_load *load, void *context)
{
    (void)context;
    uint32_t version = rows[strtol(oneflight_load_key(load, NULL), NULL, 10)];
    printf("query %.4f\n", (double)now() / 1e9);
    usleep(QUERY_US);
    return db_down ? oneflight_load_fail(load, 0, "the database is down")
                   : oneflight_load_set(load, &version, sizeof version);
}

struct names {
    char key[24], tag[24];
    const char *tags[1];
};

static oneflight_request request_for(long row, struct names *names)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = names->key;
    request.key_size = (size_t)snprintf(names->key, sizeof names->key, "%ld", row);
    snprintf(names->tag, sizeof names->tag, "%ld", row / KEYS_PER_TAG);
    names->tags[0] = names->tag;
    request.tags = names->tags;
    request.tag_count = 1;
    return request;
}

static void on_result(oneflight_result *result, void *context)
{
    (void)context;
    failed_gets += result->status != ONEFLIGHT_OK;
    oneflight_release(result);
    unanswered--;
}

/* The gets keep coming however long the earlier ones take, as a server's requests do. */
static void *keep_getting(void *unused)
{
    unsigned short random[3] = {1, 0, (unsigned short)seed};
    for (int64_t time = now(); getting; sleep_until(time += ONEFLIGHT_SECOND / GETS_A_SECOND)) {
        struct names names;
        oneflight_request request = request_for(nrand48(random) % KEYS, &names);
        oneflight_result result;
        unanswered++;
        if (oneflight_get_async(oneflight_redis_cache(tier), &request, &result, on_result, NULL) !=
            ONEFLIGHT_PENDING)
            on_result(&result, NULL);
    }
    return unused;
}

/* Once a second, and whatever the invalidation returns, it is not called again. */
static void *keep_writing(void *unused)
{
    unsigned short random[3] = {2, 0, (unsigned short)seed};
    int64_t time = now() + (int64_t)(erand48(random) * 1e9);
    for (unsigned turn = seed; sleep_until(time), writing; turn++, time += ONEFLIGHT_SECOND) {
        long row = nrand48(random) % KEYS, count = turn % BY_TAG_EVERY ? 1 : KEYS_PER_TAG;
        struct names names;
        oneflight_request request = request_for(row, &names);
        for (long i = 0; i < count; i++)
            rows[row / count * count + i]++;
        printf("write %.4f %ld\n", (double)now() / 1e9, count);
        if (count == 1)
            oneflight_redis_invalidate(tier, request.key, request.key_size);
        else
            oneflight_redis_invalidate_tag(tier, names.tag);
    }
    return unused;
}

/* By a get, so that an old value in Redis counts too. */
static unsigned count_old_copies(void)
{
    unsigned old = 0;
    for (unsigned i = 0; i < KEYS; i++) {
        long row = (long)((i + seed * STAGGER) % KEYS);
        struct names names;
        oneflight_request request = request_for(row, &names);
        oneflight_result result;
        if (oneflight_get_with(oneflight_redis_cache(tier), &request, &result) != ONEFLIGHT_OK)
            failed_gets++;
        else
            old += *(const uint32_t *)result.data != rows[row];
        oneflight_release(&result);
    }
    return old;
}

static void join(const char *url, long grace_ms)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = query;
    options.stale_if_error = ONEFLIGHT_HOUR;
    oneflight_redis_options shared = ONEFLIGHT_REDIS_OPTIONS_INIT;
    shared.url = url;
    shared.prefix = "drill";
    shared.grace_period = grace_ms * ONEFLIGHT_MILLISECOND;
    if (oneflight_redis_new(&shared, &options, &tier) != ONEFLIGHT_OK)
        errx(1, "%s", oneflight_redis_error());
}

int main(int argc, char **argv)
{
    if (argc != 5) {
        fputs("Usage: oneflight-fleet-member URL DATABASE_FILE SEED GRACE_MS\n"
              "tools/fleet-bench/run drill starts a fleet of these.\n",
              stderr);
        return 2;
    }
    size_t size = KEYS * sizeof *rows;
    int fd = open(argv[2], O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, (off_t)size) != 0 ||
        (rows = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED)
        err(1, "%s", argv[2]);
    seed = (unsigned)strtoul(argv[3], NULL, 10);
    join(argv[1], strtol(argv[4], NULL, 10));
    count_old_copies(); /* to warm the cache */
    puts("ready");
    fflush(stdout);

    pthread_t getter, writer;
    if (pthread_create(&getter, NULL, keep_getting, NULL) != 0 ||
        pthread_create(&writer, NULL, keep_writing, NULL) != 0)
        errx(1, "cannot start a thread");
    for (char line[16]; fgets(line, sizeof line, stdin) && strcmp(line, "finish\n") != 0;) {
        if (strcmp(line, "rest\n") == 0)
            writing = false;
        else if (strcmp(line, "warm\n") == 0)
            count_old_copies();
        else
            db_down = strcmp(line, "db-down\n") == 0;
    }
    writing = getting = false;
    pthread_join(getter, NULL);
    pthread_join(writer, NULL);
    while (unanswered)
        usleep(1000);

    oneflight_redis_stats stats = ONEFLIGHT_REDIS_STATS_INIT;
    oneflight_redis_get_stats(tier, &stats);
    unsigned old = count_old_copies();
    printf("old %u\nfailed %u\nconnected %" PRIu64 "\n", old, failed_gets, stats.connected);
    oneflight_redis_free(tier);
    return 0;
}
