/*
 * One process of the drill's fleet. It gets, writes and invalidates at a steady rate, and is
 * steered by lines on its standard input:
 *
 *   db-down, db-up   its queries fail, or work again
 *   rest             no more writes
 *   warm             it gets every key
 *   finish           it prints its findings and ends
 *
 * The database is a file that all the processes have mapped. Times are in seconds on
 * CLOCK_MONOTONIC, and the output has these lines, followed by totals:
 *
 *   query TIME
 *   write TIME KEYS
 *   settled TIME               it is connected, and Redis has confirmed all that it wrote
 *   stale TIME WRITTEN WRITER  a get returned a row that this other process had replaced by then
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

enum { MAX_KEYS = 500, KEYS_PER_TAG = 5, QUERY_US = 10000, WAYS = 3, HISTORY = 256 };

enum { STAGGER = 63 }; /* so that eight cold processes share the loading of all keys */

/* A row is its version. The time of the write that replaced a version is stored last. */
static struct row {
    _Atomic uint32_t version;
    struct replacement {
        _Atomic uint32_t version, writer;
        _Atomic int64_t time;
    } replaced[HISTORY];
} * rows;

/* The least version of each row that this process may read, after its own writes. */
static _Atomic uint32_t floors[MAX_KEYS];

static long keys, gets_a_second, writes_a_second;
static oneflight_redis *tier;
static oneflight_origin *origin;
static unsigned seed;
static atomic_bool db_down, writing = true, getting = true;
static atomic_uint failed_gets, unanswered, own_writes_missed;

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

/* One query for all the keys. */
static void query(oneflight_load *const *loads, size_t count, void *context)
{
    (void)context;
    for (size_t i = 0; i < count; i++) {
        uint32_t version = rows[strtol(oneflight_load_key(loads[i], NULL), NULL, 10)].version;
        oneflight_load_set(loads[i], &version, sizeof version);
    }
    printf("query %.4f\n", (double)now() / 1e9);
    usleep(QUERY_US);
    for (size_t i = 0; i < count; i++)
        oneflight_load_finish(loads[i],
                              db_down ? oneflight_load_fail(loads[i], 0, "the database is down")
                                      : ONEFLIGHT_OK);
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

struct get {
    long row;
    int64_t began;
    uint32_t floor;
};

static void judge(const struct get *get, uint32_t version)
{
    const struct replacement *replacement = &rows[get->row].replaced[version % HISTORY];
    int64_t written = replacement->time;
    own_writes_missed += version < get->floor;
    if (written && written < get->began && replacement->version >= version)
        printf("stale %.4f %.4f %u\n", (double)get->began / 1e9, (double)written / 1e9,
               replacement->writer);
}

static void on_result(oneflight_result *result, void *get)
{
    if (result->status == ONEFLIGHT_OK)
        judge(get, *(const uint32_t *)result->data);
    else
        failed_gets++;
    oneflight_release(result);
    free(get);
    unanswered--;
}

/* The gets keep coming however long the earlier ones take, as a server's requests do. */
static void *keep_getting(void *unused)
{
    unsigned short random[3] = {1, 0, (unsigned short)seed};
    for (int64_t time = now(); getting; sleep_until(time += ONEFLIGHT_SECOND / gets_a_second)) {
        struct get *get = malloc(sizeof *get);
        if (!get)
            err(1, "a get");
        long row = nrand48(random) % keys;
        *get = (struct get){row, now(), floors[row]};
        struct names names;
        oneflight_request request = request_for(row, &names);
        oneflight_result result;
        unanswered++;
        if (oneflight_get_async(oneflight_redis_cache(tier), &request, &result, on_result, get) !=
            ONEFLIGHT_PENDING)
            on_result(&result, get);
    }
    return unused;
}

/* Returns the row's new version. */
static uint32_t commit(struct row *row)
{
    uint32_t old = row->version++;
    struct replacement *replacement = &row->replaced[old % HISTORY];
    replacement->time = 0;
    replacement->version = old;
    replacement->writer = seed;
    replacement->time = now();
    return old + 1;
}

/* Whatever the invalidation returns, it is not called again. */
static void write_rows(long row, unsigned way)
{
    long count = way == 0 ? KEYS_PER_TAG : 1, first = row / count * count;
    uint32_t versions[KEYS_PER_TAG];
    struct names names;
    oneflight_request request = request_for(row, &names);
    for (long i = 0; i < count; i++)
        versions[i] = commit(&rows[first + i]);
    printf("write %.4f %ld\n", (double)now() / 1e9, count);
    if (way == 0)
        oneflight_redis_invalidate_tag(tier, names.tag);
    else if (way == 1)
        oneflight_redis_invalidate(tier, request.key, request.key_size);
    else
        oneflight_invalidate(oneflight_redis_cache(tier), request.key, request.key_size);
    for (long i = 0; i < count; i++)
        floors[first + i] = versions[i];
}

static void *keep_writing(void *unused)
{
    unsigned short random[3] = {2, 0, (unsigned short)seed};
    int64_t interval = ONEFLIGHT_SECOND / writes_a_second;
    int64_t time = now() + (int64_t)(erand48(random) * (double)interval);
    for (unsigned turn = seed; sleep_until(time), getting; turn++, time += interval) {
        oneflight_redis_stats stats = ONEFLIGHT_REDIS_STATS_INIT;
        oneflight_redis_get_stats(tier, &stats);
        if (stats.connected && stats.invalidations_pending == 0)
            printf("settled %.4f\n", (double)now() / 1e9);
        if (writing)
            write_rows(nrand48(random) % keys, turn % WAYS);
    }
    return unused;
}

/* By a get, so that an old value in Redis counts too. */
static unsigned count_old_copies(void)
{
    unsigned old = 0;
    for (long i = 0; i < keys; i++) {
        long row = (i + (long)seed * STAGGER) % keys;
        struct names names;
        oneflight_request request = request_for(row, &names);
        oneflight_result result;
        if (oneflight_get_with(oneflight_redis_cache(tier), &request, &result) != ONEFLIGHT_OK)
            failed_gets++;
        else
            old += *(const uint32_t *)result.data != rows[row].version;
        oneflight_release(&result);
    }
    return old;
}

static void join(const char *url, long grace_ms, long partitions, long max_calls)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    oneflight_origin_options limits = ONEFLIGHT_ORIGIN_OPTIONS_INIT;
    limits.max_calls = (size_t)max_calls;
    if (max_calls > 0) {
        if (oneflight_origin_new(&limits, &origin) != ONEFLIGHT_OK)
            errx(1, "cannot make an origin");
        options.origin = origin;
    }
    options.batch_loader = query;
    options.max_batch_size = max_calls > 0 ? MAX_KEYS : 1;
    options.stale_if_error = ONEFLIGHT_HOUR;
    oneflight_redis_options shared = ONEFLIGHT_REDIS_OPTIONS_INIT;
    shared.url = url;
    shared.prefix = "drill";
    shared.partitions = (size_t)partitions;
    shared.grace_period = grace_ms * ONEFLIGHT_MILLISECOND;
    if (oneflight_redis_new(&shared, &options, &tier) != ONEFLIGHT_OK)
        errx(1, "%s", oneflight_redis_error());
}

int main(int argc, char **argv)
{
    long numbers[7] = {0};
    for (int i = 0; argc == 10 && i < 7; i++)
        numbers[i] = strtol(argv[3 + i], NULL, 10);
    seed = (unsigned)numbers[0];
    keys = numbers[4], gets_a_second = numbers[5], writes_a_second = numbers[6];
    if (keys < 1 || keys > MAX_KEYS || gets_a_second < 1 || writes_a_second < 1) {
        fputs("Usage: oneflight-fleet-member URL DATABASE_FILE SEED GRACE_MS PARTITIONS MAX_CALLS "
              "KEYS GETS "
              "WRITES\n"
              "tools/fleet-bench/run drill starts a fleet of these.\n",
              stderr);
        return 2;
    }
    size_t size = MAX_KEYS * sizeof *rows;
    int fd = open(argv[2], O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || ftruncate(fd, (off_t)size) != 0 ||
        (rows = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED)
        err(1, "%s", argv[2]);
    join(argv[1], numbers[1], numbers[2], numbers[3]);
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
    for (int tenths = 0; tenths < 50 && !stats.connected; tenths++, usleep(100000))
        oneflight_redis_get_stats(tier, &stats);
    unsigned old = count_old_copies();
    printf("old %u\nfailed %u\nconnected %" PRIu64 "\n", old, failed_gets, stats.connected);
    printf("missed %u\n", own_writes_missed);
    if (!stats.connected)
        warnx("not connected: %s", stats.last_error);
    oneflight_redis_free(tier);
    oneflight_origin_free(origin);
    return 0;
}
