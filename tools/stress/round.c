/* One cache from new to free. The workers use it while the main thread keeps its world moving. */
#include "stress.h"

#include <stdlib.h>
#include <time.h>

round_state stress;

enum { MAX_DEPTH = 3, PAUSE_NANOSECONDS = 50000 };

static const char *const stranded = "a caller was left waiting";

typedef struct team {
    pthread_barrier_t start;
    counter claimed, finished, dismissed;
    uint64_t close_at; /* the operation that closes the cache; 0 for none */
} team;

typedef struct worker {
    team *team;
    uint64_t random;
    pthread_t thread;
} worker;

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void work_begin(void)
{
    counter_add(&stress.open_work, 1);
}

/* Only audit_open_work acquires what this releases, so the workers stay unordered. */
void work_end(void)
{
    atomic_fetch_sub_explicit(&stress.open_work, 1, memory_order_release);
}

static const char *audit_open_work(void)
{
    return atomic_load_explicit(&stress.open_work, memory_order_acquire) ? stranded : NULL;
}

bool reentry_begin(unsigned odds)
{
    if (!stress.plan.nesting || self.depth == MAX_DEPTH || !one_in(odds))
        return false;
    /* Either the main thread sees this work, or this thread sees that the round is ending. */
    work_begin();
    if (counter_read(&stress.winding_down)) {
        work_end();
        return false;
    }
    self.depth++;
    return true;
}

void reentry_end(void)
{
    self.depth--;
    work_end();
}

void task_post(task *job)
{
    _Atomic(task *) *list = &stress.tasks[below(TASK_LISTS)];
    job->next = atomic_load_explicit(list, memory_order_relaxed);
    while (!atomic_compare_exchange_weak_explicit(list, &job->next, job, memory_order_release,
                                                  memory_order_relaxed))
        continue;
}

void tasks_run(unsigned list)
{
    task *job = atomic_exchange_explicit(&stress.tasks[list], NULL, memory_order_acquire);
    for (task *next; job; job = next) {
        next = job->next;
        job->run(job);
    }
}

static void all_tasks_run(void)
{
    for (unsigned list = 0; list < TASK_LISTS; list++)
        tasks_run(list);
}

void queue_run(oneflight_queue *queue)
{
    self.queue = queue;
    oneflight_queue_run(queue);
    self.queue = NULL;
}

oneflight_fake_db *any_replica(void)
{
    return stress.replicas[below(REPLICAS)];
}

static void pause_briefly(void)
{
    nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
}

/* After a close this finishes no more loads. Their gets have to end regardless, and oneflight_free
 * has to wait for them. */
static void turn_world(void)
{
    for (unsigned i = 0; i < REPLICAS && !counter_read(&stress.close_ended); i++)
        oneflight_fake_db_step(stress.replicas[i]);
    for (unsigned i = 0; i < TASK_LISTS / 2; i++)
        tasks_run(below(TASK_LISTS));
    queue_run(stress.queue);
    oneflight_maintain(stress.cache);
}

static void *work(void *argument)
{
    worker *me = argument;
    team *all = me->team;
    self = (thread_state){.random = me->random, .must_survive = true};
    results_keep();
    pthread_barrier_wait(&all->start);
    while (!counter_read(&all->dismissed) && !records_run_low()) {
        uint64_t number = counter_add(&all->claimed, 1);
        if (number > stress.plan.operations)
            break;
        if (number == all->close_at)
            close_cache();
        else
            operate();
        counter_add(&stress.tally.operations, 1);
        progress(stranded);
    }
    results_pass_on();
    counter_add(&all->finished, 1);
    return NULL;
}

static void run_workers(double deadline)
{
    const plan *chosen = &stress.plan;
    team all = {.close_at = 0};
    if (chosen->closing)
        all.close_at = chosen->operations - below(1 + (unsigned)chosen->operations / 8);
    pthread_barrier_init(&all.start, NULL, chosen->threads + 1);
    worker *workers = need(calloc(chosen->threads, sizeof *workers));
    for (unsigned i = 0; i < chosen->threads; i++) {
        workers[i] = (worker){.team = &all, .random = random_next(&self.random)};
        workers[i].thread = thread_start(work, &workers[i]);
        progress(stranded);
    }
    pthread_barrier_wait(&all.start);

    while (counter_read(&all.finished) < chosen->threads) {
        if (seconds_now() >= deadline)
            counter_raise(&all.dismissed, 1);
        oneflight_fake_clock_advance(stress.clock, ONEFLIGHT_MILLISECOND);
        turn_world();
        pause_briefly();
    }
    for (unsigned i = 0; i < chosen->threads; i++)
        pthread_join(workers[i].thread, NULL);
    free(workers);
    pthread_barrier_destroy(&all.start);
}

/* The clock stands still, so no timeout can hide a caller or a load that was forgotten. Only loads
 * that wait for others to share their call need it to move. */
static void settle(const char *(*audit)(void))
{
    progress("maintenance or an audit does not return");
    for (;;) {
        turn_world();
        const char *complaint = audit();
        if (!complaint)
            return;
        if (stress.plan.options.max_batch_size)
            oneflight_fake_clock_advance(stress.clock, ONEFLIGHT_MILLISECOND);
        awaiting(complaint);
        pause_briefly();
    }
}

static void *free_cache(void *unused)
{
    oneflight_free(stress.cache);
    audit_freed();
    counter_add(&stress.freed, 1);
    return unused;
}

static void free_with_loads_in_flight(void)
{
    progress("oneflight_free does not return");
    queue_run(stress.queue);
    pthread_t thread = thread_start(free_cache, NULL);
    while (!counter_read(&stress.freed)) {
        pause_briefly();
        all_tasks_run();
        for (unsigned i = 0; i < REPLICAS; i++)
            oneflight_fake_db_drain(stress.replicas[i]);
    }
    pthread_join(thread, NULL);
    all_tasks_run();
}

static void set_up(const plan *chosen)
{
    stress = (round_state){.plan = *chosen,
                           .resized_entries = chosen->options.max_entries,
                           .resized_bytes = chosen->options.max_bytes};
    self.must_survive = true;
    records_open();
    stress.clock = need(oneflight_fake_clock_new(below(1000) * ONEFLIGHT_HOUR));
    stress.queue = need(oneflight_queue_new());
    for (unsigned i = 0; i < REPLICAS; i++) {
        oneflight_fake_db *db = stress.replicas[i] = need(oneflight_fake_db_new(i ? below(3) : 0));
        for (const key *of = stress.keys; of < stress.keys + chosen->keys; of++) {
            if ((chosen->calm || !one_in(12)) &&
                oneflight_fake_db_put(db, of->bytes, of->size, of->bytes, of->size) != ONEFLIGHT_OK)
                need(NULL);
        }
    }

    origin_open();
    const oneflight_options *options = &stress.plan.options;
    const char *refusal = oneflight_options_check(options);
    CHECK(!refusal, "valid options were refused: %s", refusal);
    oneflight_status status;
    while ((status = oneflight_new(options, &stress.cache)) != ONEFLIGHT_OK) {
        CHECK(status == ONEFLIGHT_ENOMEM && chosen->faults, "oneflight_new gave \"%s\"",
              oneflight_strerror(status));
        audit_freed();
    }
}

static void tear_down(void)
{
    origin_close();
    oneflight_queue_free(stress.queue);
    for (unsigned i = 0; i < REPLICAS; i++)
        oneflight_fake_db_free(stress.replicas[i]);
    oneflight_fake_clock_free(stress.clock);
    records_close();
}

void round_run(const plan *chosen, double deadline)
{
    announce_round(chosen);
    progress("oneflight_new does not return");
    set_up(chosen);
    for (unsigned i = 0; i < SET_MANY_SHARE; i++)
        set_many();
    run_workers(deadline);

    counter_add(&stress.winding_down, 1);
    if (chosen->closing)
        close_cache();
    settle(audit_open_work);
    neighbour_free();
    if (!chosen->closing) {
        settle(audit_at_rest);
        oneflight_clear(stress.cache);
        settle(audit_cleared);
    }
    free_with_loads_in_flight();
    tear_down();
}
