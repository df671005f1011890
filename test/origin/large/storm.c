/* The simulation behind storm.h. */
#include "storm.h"

#include "support/rig.h"

#include <math.h>

enum { MOST_PROCESSES = 64, MOST_KEYS = 50, DEAR = 50, SEED = 1 };

struct query {
    oneflight_cache *cache;
    double work;
    bool on_cores, fails, answered;
    struct query *older, *next_waiting;
    size_t count;
    oneflight_load *loads[];
};

struct event {
    double at;
    struct query *query;
};

/* A binary heap, with the earliest event at index 1. */
struct agenda {
    struct event *events;
    size_t count, room;
};

struct key {
    uint64_t number;
    uint32_t dear, bad;
};

static struct {
    struct storm storm;
    double now, begins, ends, recovered;
    uint64_t random, keys;
    oneflight_origin *origins[MOST_PROCESSES];
    oneflight_cache *caches[MOST_PROCESSES][2];
    /* `service` is the work that a query would have had if it had been on the cores all along. It
     * is the time of the agenda `computed`. */
    double service;
    int on_cores;
    struct agenda computed, answers, deadlines;
    struct query *newest, *first_waiting, *last_waiting;
    struct damage damage;
} world;

static void plan(struct agenda *agenda, double at, struct query *query)
{
    if (++agenda->count >= agenda->room) {
        agenda->room = 4 * agenda->count;
        agenda->events = realloc(agenda->events, agenda->room * sizeof *agenda->events);
        CHECK(agenda->events);
    }
    size_t i = agenda->count;
    for (; i > 1 && agenda->events[i / 2].at > at; i /= 2)
        agenda->events[i] = agenda->events[i / 2];
    agenda->events[i] = (struct event){at, query};
}

static double first_time(const struct agenda *agenda)
{
    return agenda->count ? agenda->events[1].at : INFINITY;
}

static struct query *take_first(struct agenda *agenda)
{
    struct event *events = agenda->events, first = events[1], last = events[agenda->count--];
    size_t i = 1;
    for (size_t child = 2; child <= agenda->count; i = child, child *= 2) {
        child += child < agenda->count && events[child + 1].at < events[child].at;
        if (events[child].at >= last.at)
            break;
        events[i] = events[child];
    }
    events[i] = last;
    return first.query;
}

/* Above 0 and below 1. */
static double chance(void)
{
    world.random = world.random * 6364136223846793005u + 1442695040888963407u;
    return ((double)(world.random >> 12) + 0.5) / 0x1p52;
}

static bool is_stormy(void)
{
    return world.now >= world.begins && world.now < world.ends;
}

static int64_t read_clock(void *unused)
{
    (void)unused;
    return START_TIME + (int64_t)(world.now * MILLISECOND);
}

/* ---- The database ---- */

static void send_answer(struct query *query)
{
    double farther = is_stormy() ? world.storm.farther : 1;
    plan(&world.answers, world.now + world.storm.wire * farther, query);
}

static void enter_cores(struct query *query)
{
    query->on_cores = true;
    world.on_cores++;
    plan(&world.computed, world.service + query->work, query);
}

static void leave_cores(struct query *query)
{
    query->on_cores = false;
    world.on_cores--;
    while (world.first_waiting && world.on_cores < world.storm.pool) {
        struct query *next = world.first_waiting;
        world.first_waiting = next->next_waiting;
        if (!next->answered)
            enter_cores(next);
    }
}

static void wait_for_connection(struct query *query)
{
    *(world.first_waiting ? &world.last_waiting->next_waiting : &world.first_waiting) = query;
    world.last_waiting = query;
}

/* The work that each query on the cores gets in a unit of time. */
static double speed(void)
{
    const struct storm *storm = &world.storm;
    double beyond = world.on_cores > storm->cores ? world.on_cores - storm->cores : 0;
    return storm->cores / (storm->cores + beyond) / (1 + storm->contention * beyond) /
           (is_stormy() ? storm->slower : 1);
}

static struct key key_of(oneflight_load *load)
{
    struct key key;
    memcpy(&key, oneflight_load_key(load, NULL), sizeof key);
    return key;
}

static void receive(oneflight_load *const *loads, size_t count, void *own_cache)
{
    const struct storm *storm = &world.storm;
    struct query *query = malloc(sizeof *query + count * sizeof(oneflight_load *));
    CHECK(query);
    *query = (struct query){
        .cache = *(oneflight_cache **)own_cache, .older = world.newest, .count = count};
    world.newest = query;
    world.damage.queries += is_stormy();
    double units = 0.8, time_left = 0;
    for (size_t i = 0; i < count; i++) {
        query->loads[i] = loads[i];
        units += key_of(loads[i]).dear ? DEAR - 0.8 : 0.2;
        time_left = fmax(time_left, (double)oneflight_load_time_left(loads[i]) / MILLISECOND);
    }
    units = storm->flat ? 1 : units;
    double radius = sqrt(-2 * log(chance())), normal = radius * cos(2 * M_PI * chance());
    query->work = storm->work * units * exp(storm->spread * (normal - storm->spread / 2));
    plan(&world.deadlines, world.now + time_left + 1e-5, query);

    enum outage outage = is_stormy() ? storm->outage : NO_OUTAGE;
    bool pool_is_full = storm->pool && world.on_cores >= storm->pool;
    query->fails = outage != NO_OUTAGE || (pool_is_full && storm->refuses);
    if (outage == HANGING)
        return;
    if (query->fails)
        send_answer(query);
    else if (pool_is_full)
        wait_for_connection(query);
    else
        enter_cores(query);
}

static oneflight_status receive_one(oneflight_load *load, void *own_cache)
{
    receive(&load, 1, own_cache);
    return ONEFLIGHT_PENDING;
}

static void answer(struct query *query)
{
    if (query->answered)
        return;
    query->answered = true;
    if (query->on_cores)
        leave_cores(query);
    for (size_t i = 0; i < query->count; i++) {
        oneflight_load *load = query->loads[i];
        bool fails = query->fails || key_of(load).bad;
        oneflight_load_finish(load, fails ? oneflight_load_fail(load, 1, "no")
                                          : oneflight_load_set(load, "", 0));
    }
}

/* A query that hangs is not even answered with a failure. */
static void reach_deadline(struct query *query)
{
    if (query->answered)
        return;
    oneflight_maintain(query->cache);
    if (query->fails && world.storm.outage == HANGING)
        return;
    query->fails = true;
    answer(query);
}

/* ---- The processes ---- */

static void count_outcome(oneflight_result *result, void *failures)
{
    if (failures && result->status != ONEFLIGHT_OK)
        ++*(long *)failures;
    oneflight_release(result);
}

static void send_get(void)
{
    const struct storm *storm = &world.storm;
    struct key key = {.number = world.keys++};
    key.dear = chance() < storm->dear && (is_stormy() || !storm->two_caches);
    key.bad = chance() < storm->bad;
    long *failures = NULL;
    if (!key.bad && is_stormy()) {
        world.damage.gets++;
        failures = &world.damage.failed;
    } else if (!key.bad &&
               (world.now < world.begins - storm->timeout || world.now > world.recovered)) {
        failures = &world.damage.failed_in_calm;
    }
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = &key;
    request.key_size = sizeof key;
    oneflight_result result;
    oneflight_cache **caches = world.caches[(int)(chance() * storm->processes)];
    if (oneflight_get_async(caches[storm->two_caches && key.dear], &request, &result, count_outcome,
                            failures) != ONEFLIGHT_PENDING)
        count_outcome(&result, failures);
}

static void start_process(int process, size_t limit)
{
    oneflight_origin_options bounds = ONEFLIGHT_ORIGIN_OPTIONS_INIT;
    bounds.clock = read_clock;
    if (limit)
        bounds.min_calls = bounds.max_calls = limit;
    CHECK_EQ(oneflight_origin_new(&bounds, &world.origins[process]), ONEFLIGHT_OK);
    for (int i = 0; i <= world.storm.two_caches; i++) {
        oneflight_options own = ONEFLIGHT_OPTIONS_INIT;
        own.origin = world.origins[process];
        own.clock = read_clock;
        own.cache_nothing = own.nonblocking_loader = own.manual_maintenance = true;
        own.load_timeout = (int64_t)(world.storm.timeout * MILLISECOND);
        own.loader = receive_one;
        own.loader_context = &world.caches[process][i];
        own.batch_loader = world.storm.merges ? receive : NULL;
        own.max_batch_size = world.storm.merges ? MOST_KEYS : 0;
        CHECK_EQ(oneflight_new(&own, &world.caches[process][i]), ONEFLIGHT_OK);
    }
}

static void maintain_all(void)
{
    for (int process = 0; process < world.storm.processes; process++)
        for (int i = 0; i <= world.storm.two_caches; i++)
            oneflight_maintain(world.caches[process][i]);
}

static void tear_down(void)
{
    for (struct query *query = world.newest; query; query = query->older)
        answer(query);
    for (int process = 0; process < world.storm.processes; process++) {
        for (int i = 0; i <= world.storm.two_caches; i++)
            oneflight_free(world.caches[process][i]);
        oneflight_origin_free(world.origins[process]);
    }
    for (struct query *query = world.newest, *older; query; query = older) {
        older = query->older;
        free(query);
    }
    free(world.computed.events);
    free(world.answers.events);
    free(world.deadlines.events);
}

/* ---- A run ---- */

static double or_default(double value, double otherwise)
{
    return value > 0 ? value : otherwise;
}

static double mean_work(const struct storm *storm)
{
    return storm->work * (1 + storm->dear * (DEAR - 1));
}

static double stormy_duration(const struct storm *storm)
{
    return mean_work(storm) * storm->slower + storm->wire * storm->farther;
}

static struct storm with_defaults(struct storm storm)
{
    storm.processes = storm.processes ? storm.processes : 1;
    storm.spread = or_default(storm.spread, 0.3);
    storm.calm_load = or_default(storm.calm_load, 0.4);
    storm.load = or_default(storm.load, 2);
    storm.length = or_default(storm.length, 300);
    storm.slower = or_default(storm.slower, 1);
    storm.farther = or_default(storm.farther, 1);
    storm.timeout = or_default(storm.timeout, 30 * stormy_duration(&storm));
    return storm;
}

double calls_to_fill(struct storm storm)
{
    storm = with_defaults(storm);
    return storm.cores * stormy_duration(&storm) / (mean_work(&storm) * storm.slower) /
           storm.processes;
}

/* Moves to the database's next event and handles it, unless `until` comes first. */
static bool step(double until)
{
    double pace = speed();
    double computed = world.now + (first_time(&world.computed) - world.service) / pace;
    double answered = first_time(&world.answers), due = first_time(&world.deadlines);
    double next = fmin(fmin(computed, answered), fmin(due, until));
    world.service += (next - world.now) * pace;
    world.now = next;
    if (next >= until)
        return false;
    if (next >= answered) {
        answer(take_first(&world.answers));
    } else if (next >= due) {
        reach_deadline(take_first(&world.deadlines));
    } else {
        struct query *query = take_first(&world.computed);
        if (query->on_cores) {
            leave_cores(query);
            send_answer(query);
        }
    }
    return true;
}

struct damage run_storm(struct storm given, size_t limit)
{
    memset(&world, 0, sizeof world);
    world.storm = with_defaults(given);
    world.random = SEED;
    const struct storm *storm = &world.storm;
    double duration = mean_work(storm) + storm->wire;
    world.begins = storm->cold ? 0 : 150 * duration + storm->timeout;
    world.ends = world.begins + storm->length * stormy_duration(storm);
    world.recovered = world.ends + 3 * storm->timeout + (storm->outage ? 200 : 0);
    double last_get = world.recovered + 30 * duration;
    for (int process = 0; process < storm->processes; process++)
        start_process(process, limit);

    double next_get = 0, next_round = 0;
    while (world.now < last_get + 2 * storm->timeout) {
        while (step(fmin(next_get, next_round))) {
        }
        if (next_round <= next_get) {
            maintain_all();
            next_round += storm->timeout / 4;
            continue;
        }
        send_get();
        double load = is_stormy() ? storm->load : storm->calm_load;
        next_get -= log(chance()) * mean_work(storm) / storm->cores / load;
        next_get = next_get < last_get ? next_get : INFINITY;
    }
    tear_down();
    world.damage.seconds = (world.ends - world.begins) / 1000;
    return world.damage;
}
