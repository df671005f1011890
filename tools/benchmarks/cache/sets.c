/* What other threads cost a thread that stores values. */
#include "bench.h"

#include <stdatomic.h>
#include <stdio.h>

enum { KEYS = 100, BURST_VALUE_SIZE = 16384, BURST_SETS = 5000, STALL_VALUE_SIZE = 300000 };

struct readers {
    oneflight_cache *cache;
    pthread_barrier_t all_started;
    atomic_bool stop;
};

static void set(oneflight_cache *cache, size_t turn, size_t size)
{
    static char value[STALL_VALUE_SIZE];
    struct key key = key_of(1 + turn % KEYS);
    require_ok(oneflight_set(cache, &key, sizeof key, value, size, 0), "a set");
}

static double microseconds_a_set(oneflight_cache *cache)
{
    int64_t start = clock_now(CLOCK_THREAD_CPUTIME_ID);
    for (size_t turn = 0; turn < BURST_SETS; turn++)
        set(cache, turn, BURST_VALUE_SIZE);
    return microseconds_each(clock_now(CLOCK_THREAD_CPUTIME_ID) - start, BURST_SETS);
}

static void *hit_once(void *argument)
{
    struct readers *readers = argument;
    get_one(&oneflight_contender, readers->cache, 0);
    pthread_barrier_wait(&readers->all_started);
    return NULL;
}

void measure_burst(size_t threads)
{
    oneflight_options options = bench_options(0);
    struct readers readers = {.cache = bench_cache_new(&options)};
    get_one(&oneflight_contender, readers.cache, 0);
    microseconds_a_set(readers.cache); /* takes the page faults */
    double before = microseconds_a_set(readers.cache);

    pthread_barrier_init(&readers.all_started, NULL, (unsigned)threads);
    team_join(team_start(threads, hit_once, &readers));
    pthread_barrier_destroy(&readers.all_started);

    printf("{\"before_us\": %g, \"after_us\": %g}\n", before, microseconds_a_set(readers.cache));
    oneflight_free(readers.cache);
}

/* Without a cache it only competes for the processor. */
static void *spin(void *argument)
{
    struct readers *readers = argument;
    pthread_barrier_wait(&readers->all_started);
    while (!readers->stop)
        if (readers->cache)
            get_one(&oneflight_contender, readers->cache, 0);
    return NULL;
}

static struct team start_spinning(struct readers *readers, size_t threads)
{
    pthread_barrier_init(&readers->all_started, NULL, (unsigned)threads + 1);
    struct team team = team_start(threads, spin, readers);
    pthread_barrier_wait(&readers->all_started);
    return team;
}

static void stop_spinning(struct readers *readers, struct team team)
{
    readers->stop = true;
    team_join(team);
    pthread_barrier_destroy(&readers->all_started);
}

static double sets_a_microsecond(oneflight_cache *written, oneflight_cache *read,
                                 oneflight_duration duration)
{
    struct readers readers = {.cache = read};
    struct team team = start_spinning(&readers, 1);
    size_t turn = 0;
    int64_t start = now(), end = start;
    for (; end < start + duration; end = now())
        for (int i = 0; i < KEYS; i++)
            set(written, turn++, BURST_VALUE_SIZE);
    stop_spinning(&readers, team);
    return 1 / microseconds_each(end - start, turn);
}

void measure_neighbour(size_t milliseconds)
{
    oneflight_options options = bench_options(0);
    oneflight_cache *written = bench_cache_new(&options), *read = bench_cache_new(&options);
    oneflight_duration duration = (int64_t)milliseconds * ONEFLIGHT_MILLISECOND;
    microseconds_a_set(written); /* takes the page faults */
    double beside_spinner = sets_a_microsecond(written, NULL, duration);
    printf("{\"mops\": %g, \"control_mops\": %g}\n", sets_a_microsecond(written, read, duration),
           beside_spinner);
    oneflight_free(read);
    oneflight_free(written);
}

static double slowest_set(oneflight_cache *written, oneflight_cache *read, size_t threads,
                          oneflight_duration duration)
{
    struct readers readers = {.cache = read};
    struct team team = start_spinning(&readers, threads);
    oneflight_duration slowest = 0;
    int64_t end = now() + duration;
    for (size_t turn = 0; now() < end; turn++) {
        int64_t start = now();
        set(written, turn, STALL_VALUE_SIZE);
        oneflight_duration taken = now() - start;
        slowest = taken > slowest ? taken : slowest;
        pause_for(5 * ONEFLIGHT_MILLISECOND);
    }
    stop_spinning(&readers, team);
    return microseconds_each(slowest, 1);
}

void measure_set_stall(size_t threads, size_t milliseconds)
{
    oneflight_options options = bench_options(0);
    oneflight_cache *cache = bench_cache_new(&options);
    for (size_t turn = 0; turn < KEYS; turn++)
        set(cache, turn, STALL_VALUE_SIZE);
    oneflight_duration duration = (int64_t)milliseconds * ONEFLIGHT_MILLISECOND;
    double beside_spinners = slowest_set(cache, NULL, threads, duration);
    printf("{\"slowest_us\": %g, \"control_us\": %g}\n",
           slowest_set(cache, cache, threads, duration), beside_spinners);
    oneflight_free(cache);
}
