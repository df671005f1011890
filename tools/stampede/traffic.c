/* Warms a run's cache as its scenario asks, and serves the requests on a pool of threads. */
#include "traffic.h"

#include "pace.h"
#include "util.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

struct run {
    const struct traffic *traffic;
    oneflight_cache *cache;
    struct record *record;
    pthread_barrier_t barrier;
    int64_t start, deadline;
    atomic_size_t next_request;
};

/* ---- The two ways to serve a request ---- */

static oneflight_status load_from_database(oneflight_load *load, void *database)
{
    uint32_t key;
    memcpy(&key, oneflight_load_key(load, NULL), sizeof key);
    struct answer answer;
    oneflight_status status = database_query(database, key, &answer)
                                  ? oneflight_load_set(load, answer.text, answer.size)
                                  : oneflight_load_fail(load, 0, answer.error);
    free(answer.text);
    return status;
}

static bool serve_coalesced(const struct run *run, struct request *request)
{
    oneflight_result result;
    oneflight_status status =
        oneflight_get(run->cache, &request->key, sizeof request->key, &result);
    request->waited =
        result.source == ONEFLIGHT_SOURCE_LED || result.source == ONEFLIGHT_SOURCE_JOINED;
    oneflight_release(&result);
    return status == ONEFLIGHT_OK;
}

/* The same table serves as the plain cache, so the runs differ in nothing but who loads. */
static bool serve_plain(const struct run *run, struct request *request)
{
    const uint32_t *key = &request->key;
    oneflight_result result;
    request->waited = oneflight_peek(run->cache, key, sizeof *key, &result) != ONEFLIGHT_OK;
    oneflight_release(&result);
    if (!request->waited)
        return true;

    struct answer answer;
    bool answered = database_query(run->traffic->database, *key, &answer);
    if (answered)
        oneflight_set(run->cache, key, sizeof *key, answer.text, answer.size, 0);
    free(answer.text);
    return answered;
}

static bool serve(const struct run *run, struct request *request)
{
    return run->traffic->plain ? serve_plain(run, request) : serve_coalesced(run, request);
}

/* ---- The schedule ---- */

/* The phase goes by the request and not by the time, so even a stalled machine has its outage. */
static enum outage_phase outage_phase_of(size_t request, size_t count)
{
    size_t quarter = 4 * request / count;
    return quarter == 0 ? OUTAGE_AHEAD : quarter == 3 ? OUTAGE_OVER : OUTAGE_NOW;
}

/* Requests fall due whether or not a thread is free, and the wait for one counts as latency. */
static void *serve_requests(void *argument)
{
    struct run *run = argument;
    size_t count = run->record->request_count, threads = (size_t)run->traffic->settings->threads;
    prctl(PR_SET_TIMERSLACK, 1UL);       /* or every sleep would be up to 50 us too long */
    pthread_barrier_wait(&run->barrier); /* all the threads exist */
    pthread_barrier_wait(&run->barrier); /* the cache is warm, and the start is set */

    for (size_t i; (i = atomic_fetch_add(&run->next_request, 1)) < count;) {
        struct request *request = &run->record->requests[i];
        int64_t due = run->start + due_after(run->traffic->settings, i);
        request->queued = i >= threads && now() > due;
        sleep_until(due);
        if (run->traffic->trouble == TROUBLE_OUTAGE)
            database_advance_outage(run->traffic->database, outage_phase_of(i, count));
        bool served = now() < run->deadline && serve(run, request);
        int64_t end = now();
        request->latency = end - due;
        request->outcome = served                ? REQUEST_SERVED
                           : end < run->deadline ? REQUEST_FAILED
                                                 : REQUEST_ABANDONED;
    }
    return NULL;
}

/* ---- The run ---- */

static void preload(const struct run *run, uint32_t key, int64_t deadline)
{
    if (serve(run, &(struct request){.key = key}))
        return;
    if (now() >= deadline)
        errx(EXIT_FAILURE, "filling the cache takes longer than a whole run; "
                           "lower --keys or raise --duration");
    errx(EXIT_FAILURE, "the query failed: %s", database_first_error(run->traffic->database));
}

static oneflight_cache *cache_for(const struct traffic *traffic)
{
    oneflight_options options = traffic->options;
    options.loader = load_from_database;
    options.loader_context = traffic->database;
    options.load_timeout = ONEFLIGHT_FOREVER; /* the database has the deadline */
    return cache_new(&options);
}

/* Another cache serves as many requests, without pauses, and hands its values on in a snapshot. */
static void restore_earlier_cache(const struct run *run, int64_t deadline)
{
    const struct traffic *traffic = run->traffic;
    const struct run earlier = {
        .traffic = traffic,
        .cache = cache_for(traffic),
        .record = record_new(traffic->trouble, traffic->keys, traffic->settings, EARLIER_SEED)};
    for (size_t i = 0; i < earlier.record->request_count && now() < deadline; i++)
        serve(&earlier, &earlier.record->requests[i]);

    char *path = temporary_file_new("the snapshot");
    oneflight_status status = oneflight_save(earlier.cache, path, NULL);
    if (status == ONEFLIGHT_OK)
        status = oneflight_restore(run->cache, path, ONEFLIGHT_FOREVER, &run->record->restored);
    const char *cause = status == ONEFLIGHT_EIO ? strerror(errno) : oneflight_strerror(status);
    unlink(path);
    if (status != ONEFLIGHT_OK)
        errx(EXIT_FAILURE, "%s: %s", path, cause);
    free(path);
    oneflight_free(earlier.cache);
    record_free(earlier.record);
}

static void warm_up(const struct run *run, int64_t deadline)
{
    const struct traffic *traffic = run->traffic;
    database_reset(traffic->database, NULL, 0, deadline);
    database_mix_costs(traffic->database, traffic->trouble == TROUBLE_EVICTION);
    if (traffic->warm)
        restore_earlier_cache(run, deadline);
    if (traffic->trouble == TROUBLE_STAMPEDE)
        preload(run, HOT_KEY, deadline);
    if (traffic->trouble == TROUBLE_OUTAGE)
        for (uint32_t key = HOT_KEY + 1; key <= traffic->keys; key++)
            preload(run, key, deadline);
}

static void show_progress(struct run *run)
{
    const struct traffic *traffic = run->traffic;
    size_t count = run->record->request_count;
    for (size_t taken; (taken = atomic_load(&run->next_request)) < count;) {
        progress_show(traffic->label, taken, count,
                      now() - run->start - due_after(traffic->settings, taken));
        sleep_until(now() + 100 * ONEFLIGHT_MILLISECOND);
    }
    progress_erase();
}

struct record *traffic_run(const struct traffic *traffic)
{
    const struct settings *settings = traffic->settings;
    struct run run = {.traffic = traffic,
                      .cache = cache_for(traffic),
                      .record = record_new(traffic->trouble, traffic->keys, settings, SEED)};

    pthread_t *threads = array_new((size_t)settings->threads, sizeof *threads);
    pthread_barrier_init(&run.barrier, NULL, (unsigned)settings->threads + 1);
    for (int i = 0; i < settings->threads; i++) {
        int error = pthread_create(&threads[i], NULL, serve_requests, &run);
        if (error)
            errx(EXIT_FAILURE, "cannot start thread %d: %s; lower --threads", i + 1,
                 strerror(error));
    }
    pthread_barrier_wait(&run.barrier);

    /* A cold start lasts as long as its keys take, which can be more than the duration. */
    oneflight_duration limit = due_after(settings, run.record->request_count);
    if (limit < from_seconds(settings->duration))
        limit = from_seconds(settings->duration);
    limit += from_seconds(settings->drain);
    warm_up(&run, now() + limit);
    run.start = now();
    run.deadline = run.start + limit;
    database_reset(traffic->database, run.record, run.start, run.deadline);
    pthread_barrier_wait(&run.barrier);

    if (isatty(STDERR_FILENO))
        show_progress(&run);
    for (int i = 0; i < settings->threads; i++)
        pthread_join(threads[i], NULL);
    await_loads(run.cache);
    oneflight_free(run.cache);
    run.record->elapsed = now() - run.start;
    pthread_barrier_destroy(&run.barrier);
    free(threads);
    return run.record;
}
