/* The operations on the cache as a whole and on its surroundings, and the mix of them all. */
#include "stress.h"

#include <string.h>

enum { OUTAGE_ODDS = 100, QUERIES_IN_OUTAGE = 12 };

/* ---- The whole cache ---- */

static void resize(void)
{
    if (!stress.plan.resizing)
        return;
    /* One at a time, or the audit could not know which limits are in force. */
    if (counter_add(&stress.resizers, 1) == 1) {
        size_t entries = one_in(4) ? 0 : 1 + below(stress.plan.keys);
        size_t bytes = one_in(2) ? 0 : plan_any_max_bytes(&stress.plan);
        oneflight_status status = oneflight_resize(stress.cache, entries, bytes);
        if (status == ONEFLIGHT_OK) {
            atomic_store_explicit(&stress.resized_entries, entries, memory_order_relaxed);
            atomic_store_explicit(&stress.resized_bytes, bytes, memory_order_relaxed);
        } else {
            refusal_check("resize", status, true);
        }
    }
    counter_add(&stress.resizers, -1);
}

void close_cache(void)
{
    counter_add(&stress.close_begun, 1);
    oneflight_close(stress.cache);
    counter_add(&stress.close_ended, 1);
}

/* ---- Watching ---- */

static void check_load(const oneflight_load_info *load, void *unused)
{
    (void)unused;
    const oneflight_options *options = &stress.plan.options;
    key_named(load->key, load->key_size);
    CHECK(load->age >= 0, "a load has a negative age");
    /* A get with no time to wait is not refused, and is listed for a moment. */
    CHECK(!options->max_waiters || stress.plan.impatient ||
              load->waiters <= options->max_waiters + 1,
          "a load has more than max_waiters waiters");
}

static void list_loads(void)
{
    oneflight_status status = oneflight_list_loads(stress.cache, check_load, NULL);
    CHECK(status == ONEFLIGHT_OK || lacked_memory(status), "list_loads gave \"%s\"",
          oneflight_strerror(status));
    CHECK(oneflight_in_flight_count(stress.cache) <= stress.plan.keys,
          "more keys are in flight than there are keys");
}

static void read_stats(void)
{
    uint64_t hits = counter_read(&stress.tally.sources[ONEFLIGHT_SOURCE_HIT]);
    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    CHECK(oneflight_get_stats(stress.cache, &stats) == ONEFLIGHT_OK, "get_stats failed");
    CHECK(stats.hits + restarts_at_most(&stats) >= hits, "the stats have lost hits");
    if (!stress.plan.max_calls || stress.plan.nesting)
        return;
    oneflight_origin_stats origin = ONEFLIGHT_ORIGIN_STATS_INIT;
    oneflight_origin_get_stats(stress.plan.options.origin, &origin);
    CHECK(origin.running <= stress.plan.max_calls, "the origin has given out too many permits");
}

static void format_metrics(void)
{
    char text[16 * 1024];
    size_t size = sizeof text;
    oneflight_named_cache named = {stress.cache, "stress"};
    oneflight_status status = oneflight_format_metrics(&named, 1, text, &size);
    CHECK(status == ONEFLIGHT_OK ? strlen(text) == size : lacked_memory(status),
          "format_metrics gave \"%s\"", oneflight_strerror(status));
}

/* ---- The world around the cache ---- */

static void maintain(void)
{
    CHECK(oneflight_maintain(stress.cache) >= 0, "maintain asked for a negative wait");
}

static void pass_time(void)
{
    int64_t now = oneflight_fake_clock_advance(stress.clock, milliseconds_up_to(3));
    CHECK(oneflight_now(stress.cache) >= now, "the cache's time is behind its clock");
}

static void step_database(void)
{
    oneflight_fake_db_step(any_replica());
}

/* It lasts for enough queries that the origin's breaker can notice it. */
static void begin_outage(void)
{
    for (unsigned i = 0; i < REPLICAS; i++)
        oneflight_fake_db_fail_next(stress.replicas[i], QUERIES_IN_OUTAGE, "the server is down");
}

static void upset_database(void)
{
    if (stress.plan.calm)
        return;
    const key *of = any_key();
    oneflight_fake_db *db = any_replica();
    if (stress.plan.max_calls && one_in(OUTAGE_ODDS))
        begin_outage();
    else if (one_in(2))
        oneflight_fake_db_fail_next(db, 1, "the connection dropped");
    else if (one_in(4))
        oneflight_fake_db_remove(db, of->bytes, of->size);
    else
        oneflight_fake_db_put(db, of->bytes, of->size, of->bytes, of->size);
}

static void run_tasks(void)
{
    tasks_run(below(TASK_LISTS));
}

static void run_shared_queue(void)
{
    queue_run(stress.queue);
}

/* ---- The mix ---- */

/* Only a worker's own loop picks the kinds from WAITS on. */
typedef enum operation_kind { READS, WRITES, WAITS, SERVES } operation_kind;

static const struct {
    void (*run)(void);
    unsigned weight;
    operation_kind kind;
} operations[] = {
    {get_plain, 200, WAITS},
    {get_with, 200, WAITS},
    {get_many, 40, WAITS},
    {get_from_neighbour, 80, WAITS},
    {get_in_event_loop, 15, WAITS},
    {get_and_give_up, 10, WAITS},
    {get_on_doomed_thread, 4, WAITS},
    {peek_in_a_burst, 25, WAITS},
    {set_many, 6, WAITS},
    {get_async, 130, READS},
    {get_if_present, 30, READS},
    {peek, 50, READS},
    {visit_entries, 3, READS},
    {list_loads, 5, READS},
    {read_stats, 5, READS},
    {format_metrics, 1, READS},
    {maintain, 15, READS},
    {resize, 6, READS},
    {set, 80, WRITES},
    {set_if_absent, 20, WRITES},
    {amend, 20, WRITES},
    {write_if_same, 40, WRITES},
    {touch, 30, WRITES},
    {refresh, 30, WRITES},
    {invalidate, 50, WRITES},
    {invalidate_tag, 15, WRITES},
    {invalidate_group, 3, WRITES},
    {clear, 3, WRITES},
    {pass_time, 50, SERVES},
    {step_database, 60, SERVES},
    {upset_database, 30, SERVES},
    {run_tasks, 60, SERVES},
    {run_shared_queue, 15, SERVES},
};

enum { OPERATIONS = sizeof operations / sizeof *operations };

static unsigned weight_of(size_t index, operation_kind last_kind)
{
    if (operations[index].kind > last_kind)
        return 0;
    return operations[index].weight * (operations[index].kind == WRITES ? stress.plan.writes : 100);
}

static void operate_up_to(operation_kind last_kind)
{
    unsigned total = 0;
    for (size_t i = 0; i < OPERATIONS; i++)
        total += weight_of(i, last_kind);
    unsigned ticket = below(total);
    size_t chosen = 0;
    while (ticket >= weight_of(chosen, last_kind))
        ticket -= weight_of(chosen++, last_kind);
    operations[chosen].run();
}

void operate(void)
{
    operate_up_to(SERVES);
}

void operate_without_blocking(void)
{
    operate_up_to(WRITES);
}
