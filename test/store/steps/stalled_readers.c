/* A reader that is stopped at any step of a hit delays no store, and keeps little memory alive. */
#include "support/steps.h"

enum { VALUE_SIZE = 64 * 1024, STORES = 100, NEW_KEYS = 300 };

static oneflight_cache *read_cache;
static struct latch stopped, resumed;
static atomic_bool ran_through;

static void stop(void)
{
    latch_open(&stopped);
    latch_wait(&resumed);
}

static void hit(void)
{
    oneflight_result result;
    CHECK_OK(oneflight_get(read_cache, "hot", 3, &result));
    CHECK_VALUE(result, HIT, "value");
}

static void *hit_with_a_stop(void *step)
{
    hit(); /* a thread's first may take a lock */
    interrupt_at(STEP, *(int *)step - 1, stop);
    hit();
    ran_through = !end_interruption();
    if (ran_through)
        latch_open(&stopped);
    return NULL;
}

/* Replaces what the reader is after, makes tables grow, and removes far more than may wait. */
static void store_past_the_reader(void)
{
    static struct object objects[2];
    long before = sleeps();
    heap.peak = 0;
    set("hot", "value", 0);
    set_range(0, NEW_KEYS, 0);
    for (int i = 0; i < STORES; i++)
        set_zeros("large", VALUE_SIZE, 0);
    for (size_t i = 0; i < COUNT(objects); i++) {
        objects[i].destroyed = 0;
        set_object("object", &objects[i], 0);
    }
    oneflight_maintain(cache);
    CHECK_EQ(objects[0].destroyed, 1);
    CHECK_RANGE(sleeps() - before, 0, 5); /* the kernel has reasons of its own for a few */
    CHECK_RANGE(heap.peak, VALUE_SIZE, 3 * MIB);
}

static void stop_a_reader_at_each_step(bool same_cache)
{
    oneflight_cache *other;
    int step = 0;
    while (!ran_through) {
        step++;
        stopped = resumed = (struct latch){0};
        open_cache();
        CHECK_OK(oneflight_new(&options, &other));
        read_cache = same_cache ? cache : other;
        CHECK_OK(oneflight_set(read_cache, "hot", 3, "value", 5, 0));
        pthread_t reader = spawn(hit_with_a_stop, &step);
        latch_wait(&stopped);
        store_past_the_reader();
        latch_open(&resumed);
        join(reader);
        oneflight_free(other);
    }
    CHECK(step > 10);
}

TEST(stalled_readers, hold_up_no_store_to_their_cache)
{
    stop_a_reader_at_each_step(true);
}

TEST(stalled_readers, hold_up_no_store_to_another)
{
    stop_a_reader_at_each_step(false);
}
