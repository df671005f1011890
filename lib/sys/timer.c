/* The timer's threads, which ring the alarms of all caches. */
#include "sys/timer.h"

/* A ring that has taken this long no longer keeps other alarms from a thread of their own. */
#define SLOW_RING (5 * ONEFLIGHT_MILLISECOND)

/* Many slow rings in a row would add up without end, so no alarm waits for them longer than this.
 */
#define LONGEST_WAIT (100 * ONEFLIGHT_MILLISECOND)

/* One thread rings the next alarm, and one stands by in case that ring is slow. */
enum { MOST_IDLE_THREADS = 2 };

static struct timer {
    bool set_up;
    struct of_cond changed;
    struct of_heap urgent, patient; /* the alarms that are set and not ringing */
    size_t started;                 /* the number of alarms */
    size_t threads, idle;
    struct of_scheduling scheduling; /* that of the first alarm */
    /* The ring that began last, while it lasts. */
    const struct of_alarm *latest;
    int64_t latest_began;
    /* Each thread that exits joins the one before it, so only the last is left to join. */
    struct of_thread exited;
    bool has_exited;
} timer OF_GUARDED_BY(of_process_lock);

static void *run(void *unused);

static void reset(void) OF_REQUIRES(of_process_lock)
{
    timer = (struct timer){.set_up = true};
    of_cond_init(&timer.changed);
}

static void reset_in_child(struct of_fork_watch *watch) OF_REQUIRES(of_process_lock)
{
    (void)watch;
    reset();
}

OF_UNCHECKED_LOCKING void of_alarm_init(struct of_alarm *alarm, const struct of_clock *clock,
                                        const struct of_scheduling *scheduling,
                                        int64_t (*ring)(struct of_alarm *))
{
    *alarm = (struct of_alarm){.planned = ONEFLIGHT_FOREVER,
                               .ready = !ring,
                               .clock = clock,
                               .scheduling = scheduling,
                               .ring = ring,
                               .wake_at = ONEFLIGHT_FOREVER};
}

static struct of_heap *heap_of(const struct of_alarm *alarm) OF_REQUIRES(of_process_lock)
{
    return alarm->urgent ? &timer.urgent : &timer.patient;
}

/* While an alarm is set, some thread has to be watching for it. If none can be started, a thread
 * that is ringing will find the alarm afterwards. */
static void ensure_idle_thread(void) OF_REQUIRES(of_process_lock)
{
    struct of_thread thread;
    if (!timer.idle && (timer.urgent.first || timer.patient.first) &&
        of_background_spawn(&thread, run, NULL, 0)) {
        timer.threads++;
        timer.idle++;
    }
}

static void enqueue(struct of_alarm *alarm) OF_REQUIRES(of_process_lock)
{
    of_heap_remove(heap_of(alarm), &alarm->node);
    if (alarm->wake_at == ONEFLIGHT_FOREVER)
        return;
    of_heap_add(heap_of(alarm), &alarm->node, alarm->wake_at);
    if (heap_of(alarm)->first == &alarm->node)
        of_cond_broadcast(&timer.changed);
    ensure_idle_thread();
}

/* This reads the alarm's clock, which may be the program's, so the lock must not be held. */
static int64_t real_time_of(const struct of_alarm *alarm, int64_t time)
{
    if (!alarm->clock->read || time == ONEFLIGHT_FOREVER)
        return time;
    int64_t real_now = of_monotonic_now();
    oneflight_duration left = of_time_until(time, of_now(alarm->clock));
    return of_time_add(real_now, left ? of_sleep_for(alarm->clock, left) : 0);
}

static void plan(struct of_alarm *alarm, int64_t time, int64_t real_time)
    OF_REQUIRES(of_process_lock)
{
    if (time < of_atomic_load(&alarm->planned, seq_cst))
        of_atomic_store(&alarm->planned, time, seq_cst);
    alarm->wake_at = of_earlier(alarm->wake_at, real_time);
}

void of_alarm_bring_forward(struct of_alarm *alarm, int64_t time)
{
    int64_t real_time = real_time_of(alarm, time);
    of_lock_process();
    plan(alarm, time, real_time);
    if (alarm->started && !alarm->ringing)
        enqueue(alarm);
    of_unlock_process();
}

bool of_alarm_start_now(struct of_alarm *alarm)
{
    static struct of_fork_watch watch = {.in_child = reset_in_child};
    of_lock_process();
    if (!timer.set_up) {
        reset();
        of_fork_watch(&watch);
    }
    bool ready = atomic_load_explicit(&alarm->ready, memory_order_relaxed);
    if (!ready) {
        if (!timer.started)
            timer.scheduling = *alarm->scheduling;
        plan(alarm, INT64_MIN, INT64_MIN);
        enqueue(alarm);
        ready = alarm->started = timer.threads > 0;
        timer.started += ready;
        of_cond_broadcast(&of_process_changed); /* for a stop that waits for the threads to end */
        if (!ready)
            of_heap_remove(heap_of(alarm), &alarm->node);
        atomic_store_explicit(&alarm->ready, ready, memory_order_relaxed);
    }
    of_unlock_process();
    return ready;
}

/* Returns when the alarm is next due. A custom clock may not have kept up with real time. */
static int64_t ring_if_due(struct of_alarm *alarm)
{
    int64_t planned = of_atomic_load(&alarm->planned, seq_cst);
    if (alarm->clock->read && of_now(alarm->clock) < planned)
        return planned;
    of_atomic_store(&alarm->planned, ONEFLIGHT_FOREVER, seq_cst);
    return alarm->ring(alarm);
}

/* The lock is let go for the ring. */
static void ring_first(struct of_heap *heap, int64_t real_now) OF_REQUIRES(of_process_lock)
{
    struct of_alarm *alarm = OF_CONTAINER(heap->first, struct of_alarm, node);
    of_heap_remove(heap_of(alarm), &alarm->node);
    alarm->ringing = true;
    alarm->wake_at = ONEFLIGHT_FOREVER;
    timer.latest = alarm;
    timer.latest_began = real_now;
    timer.idle--;
    ensure_idle_thread();
    of_unlock_process();

    of_background_begin();
    int64_t next = ring_if_due(alarm);
    int64_t real_next = real_time_of(alarm, next);
    of_background_end();

    of_lock_process();
    timer.idle++;
    if (timer.latest == alarm)
        timer.latest = NULL;
    alarm->ringing = false;
    plan(alarm, next, real_next);
    if (alarm->started)
        enqueue(alarm);
    else
        of_cond_broadcast(&of_process_changed);
}

/* A patient alarm first gives the latest ring some time to end, and so saves a thread. */
static int64_t next_patient_ring(void) OF_REQUIRES(of_process_lock)
{
    int64_t due = of_heap_earliest(&timer.patient);
    if (!timer.latest)
        return due;
    return of_later(due,
                    of_earlier(timer.latest_began + SLOW_RING, of_time_add(due, LONGEST_WAIT)));
}

static void *run(void *unused)
{
    of_lock_process();
    struct of_scheduling scheduling = timer.scheduling;
    of_unlock_process();
    of_thread_configure("oneflight-timer", &scheduling);
    of_background_end(); /* starting up counted as active */

    of_lock_process();
    while (timer.started && timer.idle <= MOST_IDLE_THREADS) {
        int64_t real_now = of_monotonic_now();
        int64_t urgent = of_heap_earliest(&timer.urgent), patient = next_patient_ring();
        if (urgent <= real_now)
            ring_first(&timer.urgent, real_now);
        else if (patient <= real_now)
            ring_first(&timer.patient, real_now);
        else
            of_cond_wait(&timer.changed, &of_process_mutex,
                         of_time_until(of_earlier(urgent, patient), real_now));
    }
    struct of_thread previous = timer.exited;
    bool has_previous = timer.has_exited;
    timer.exited = of_thread_self();
    timer.has_exited = true;
    timer.idle--;
    timer.threads--;
    of_cond_broadcast(&timer.changed); /* the others may have been leaving an alarm to this one */
    of_cond_broadcast(&of_process_changed);
    of_unlock_process();
    if (has_previous)
        of_thread_join(previous);
    return unused;
}

void of_alarm_stop(struct of_alarm *alarm)
{
    of_lock_process();
    atomic_store_explicit(&alarm->ready, true, memory_order_relaxed);
    if (!alarm->started) {
        of_unlock_process();
        return;
    }
    alarm->started = false;
    of_heap_remove(heap_of(alarm), &alarm->node);
    while (alarm->ringing)
        of_cond_wait(&of_process_changed, &of_process_mutex, ONEFLIGHT_FOREVER);
    if (--timer.started == 0)
        of_cond_broadcast(&timer.changed);
    while (!timer.started && timer.threads)
        of_cond_wait(&of_process_changed, &of_process_mutex, ONEFLIGHT_FOREVER);
    struct of_thread last = timer.exited;
    bool joins = !timer.threads && timer.has_exited;
    timer.has_exited &= !joins;
    of_unlock_process();
    if (joins)
        of_thread_join(last);
}
