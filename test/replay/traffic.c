/*
 * record-traffic FILE [NAME=NUMBER...] records a cache under synthetic traffic, and prints the hit
 * ratio that its stats show for that time. One get is made in each millisecond of a fake clock,
 * unless `threads` asks for real threads and the real clock.
 */
#include <err.h>
#include <math.h>
#include <oneflight/oneflight.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PENDING = 1024, MOST_THREADS = 8, TAGS = 50 };

static char **arguments;

/* Durations are in milliseconds, and chances in thousandths. */
static int64_t setting(const char *name, int64_t usual)
{
    size_t size = strlen(name);
    for (char **at = arguments; *at; at++)
        if (strncmp(*at, name, size) == 0 && (*at)[size] == '=')
            return strtoll(*at + size + 1, NULL, 10);
    return usual;
}

static struct {
    int64_t keys, gets, threads, latency, scan, drift;
    int64_t sets, invalidations, tag_invalidations, clear_every;
    bool own_ttls, missing_rows, looks_aside;
} plan;

static oneflight_cache *cache;
static int64_t now;
static size_t pending_count;
static struct pending {
    oneflight_load *load;
    int64_t ends_at;
    oneflight_status status;
} pending[MOST_PENDING];

static void check(oneflight_status status)
{
    if (status != ONEFLIGHT_OK)
        errx(EXIT_FAILURE, "%s", oneflight_strerror(status));
}

static int64_t read_clock(void *context)
{
    return *(int64_t *)context;
}

static oneflight_status load_row(oneflight_load *load, void *context)
{
    long number = strtol(oneflight_load_key(load, NULL), NULL, 10);
    char tag[24];
    snprintf(tag, sizeof tag, "tag %ld", number % TAGS);
    if (plan.tag_invalidations)
        check(oneflight_load_add_tag(load, tag));
    check(oneflight_load_set_object(load, context, (size_t)10 << number % 9, NULL));
    if (plan.own_ttls)
        oneflight_load_set_ttl(load, (number % 7 - 1) * ONEFLIGHT_SECOND);
    oneflight_status status =
        plan.missing_rows && number % 5 == 0 ? ONEFLIGHT_NOT_FOUND : ONEFLIGHT_OK;
    if (!plan.latency)
        return status;
    if (pending_count == MOST_PENDING)
        errx(EXIT_FAILURE, "too many loads at once");
    int64_t takes = plan.latency * ONEFLIGHT_MILLISECOND / (number % 4 ? 10 : 1);
    pending[pending_count++] = (struct pending){load, now + takes, status};
    return ONEFLIGHT_PENDING;
}

static void finish_loads(int64_t until)
{
    for (size_t i = pending_count; i--;) {
        struct pending load = pending[i];
        if (load.ends_at > until)
            continue;
        pending[i] = pending[--pending_count];
        oneflight_load_finish(load.load, load.status);
    }
}

static void release(oneflight_result *result, void *context)
{
    (void)context;
    oneflight_release(result);
}

static bool happens(unsigned short *seed, int64_t thousandths)
{
    return thousandths && nrand48(seed) % 1000 < thousandths;
}

/* Keys follow Zipf's law, and the popular ones may drift. A scan goes through other keys in turn.
 */
static void make_request(unsigned short *seed, int64_t step)
{
    int64_t number = (int64_t)pow((double)plan.keys, erand48(seed)) + step * plan.drift / 1000;
    char key[24], tag[24];
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = key;
    request.key_size = (size_t)snprintf(
        key, sizeof key, "%ld", (long)(happens(seed, plan.scan) ? 1000000 + step % 3000 : number));
    snprintf(tag, sizeof tag, "tag %ld", nrand48(seed) % TAGS);
    if (happens(seed, plan.tag_invalidations))
        check((step % 2 ? oneflight_invalidate_tag : oneflight_expire_tag)(cache, tag));
    if (plan.clear_every && step % plan.clear_every == 0)
        check(oneflight_clear(cache));
    oneflight_result result = {0};
    if (happens(seed, plan.invalidations))
        check(oneflight_invalidate(cache, key, request.key_size));
    else if (happens(seed, plan.sets) ||
             (plan.looks_aside && oneflight_get_if_present(cache, key, request.key_size, &result)))
        check(oneflight_set_with(cache, &request, "value", 5));
    else if (plan.threads)
        oneflight_get_with(cache, &request, &result);
    else if (!plan.looks_aside)
        oneflight_get_async(cache, &request, &result, release, NULL);
    oneflight_release(&result);
}

static void *run(void *seed)
{
    for (int64_t i = 0; i < plan.gets; i++) {
        if (!plan.threads) {
            now += ONEFLIGHT_MILLISECOND;
            finish_loads(now);
            if (i % 1000 == 0)
                oneflight_maintain(cache);
        }
        make_request(seed, plan.threads ? i : now / ONEFLIGHT_MILLISECOND);
    }
    return NULL;
}

static oneflight_stats run_all(int64_t gets)
{
    static unsigned short seeds[MOST_THREADS][3];
    pthread_t threads[MOST_THREADS];
    size_t count = plan.threads > 0 && plan.threads <= MOST_THREADS ? (size_t)plan.threads : 1;
    plan.gets = gets / (int64_t)count;
    for (size_t i = 0; i < count; i++) {
        seeds[i][0] += (unsigned short)(i + 1);
        if (pthread_create(&threads[i], NULL, run, seeds[i]) != 0)
            errx(EXIT_FAILURE, "cannot start a thread");
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    check(oneflight_get_stats(cache, &stats));
    return stats;
}

static void open_cache(void)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = load_row;
    options.loader_context = &plan;
    options.nonblocking_loader = options.manual_maintenance = !plan.threads;
    options.clock = plan.threads ? NULL : read_clock;
    options.clock_context = &now;
    options.max_entries = (size_t)setting("max_entries", 0);
    options.max_bytes = (size_t)setting("max_bytes", 0);
    options.eviction = (uint64_t)setting("eviction", 0);
    options.default_ttl = setting("ttl", 0) * ONEFLIGHT_MILLISECOND;
    options.idle_ttl = setting("idle_ttl", 0) * ONEFLIGHT_MILLISECOND;
    options.not_found_ttl = setting("not_found_ttl", 0) * ONEFLIGHT_MILLISECOND;
    options.stale_while_revalidate = setting("stale", 0) * ONEFLIGHT_MILLISECOND;
    options.refresh_ahead = (double)setting("refresh_ahead", 0) / 1000;
    options.ttl_jitter = (double)setting("jitter", 0) / 1000;
    plan.missing_rows = options.not_found_ttl;
    check(oneflight_new(&options, &cache));
}

static double gets_of(const oneflight_stats *stats)
{
    return (double)(stats->hits + stats->joins + stats->leads + stats->not_present);
}

int main(int count, char **words)
{
    if (count < 2)
        errx(EXIT_FAILURE, "usage: record-traffic FILE [NAME=NUMBER...]");
    arguments = words + 2;
    plan.keys = setting("keys", 10000);
    plan.threads = setting("threads", 0);
    plan.latency = setting("latency", 0);
    plan.scan = setting("scan", 0);
    plan.drift = setting("drift", 0);
    plan.sets = setting("sets", 0);
    plan.invalidations = setting("invalidations", 0);
    plan.tag_invalidations = setting("tag_invalidations", 0);
    plan.clear_every = setting("clear_every", 0);
    plan.own_ttls = setting("own_ttls", 0);
    plan.looks_aside = setting("looks_aside", 0);
    open_cache();
    oneflight_stats before = run_all(setting("warm", 0));
    check(oneflight_record(cache, words[1], (size_t)setting("max_size", 1 << 30)));
    oneflight_stats after = run_all(setting("gets", 6000));
    finish_loads(INT64_MAX);
    oneflight_free(cache);
    printf("%f\n", (double)(after.hits - before.hits) / (gets_of(&after) - gets_of(&before)));
    return EXIT_SUCCESS;
}
