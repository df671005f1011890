/*
 * In a small cache, an object that nobody holds is destroyed by the call that removed it. One that
 * a result held then goes, once released, with the next such object or maintenance. In a large
 * cache, a sixteenth of the entries may wait for that.
 */
#include "support/rig.h"

static atomic_int alive;

static void count_destruction(void *object)
{
    (void)object;
    alive--;
}

static oneflight_status load_an_object(oneflight_load *load, void *context)
{
    alive++;
    return oneflight_load_set_object(load, &alive, context != NULL, count_destruction);
}

static void remove_another_or_maintain(bool remove)
{
    if (remove) {
        struct object other = {0};
        set_object("unrelated", &other, 0);
        invalidate("unrelated");
        CHECK_EQ(other.destroyed, 1);
    } else {
        oneflight_maintain(cache);
    }
}

static void check_churn_keeps_few_alive(size_t capacity)
{
    options.loader = load_an_object;
    options.max_entries = capacity;
    open_cache();
    for (size_t i = 0; i < capacity + 500; i++) {
        source_of(get(numbered(i)));
        source_of(get(numbered(i)));
        CHECK_RANGE(alive, 1, capacity + (capacity < 128 ? 0 : capacity / 16));
    }
    CHECK_OK(oneflight_clear(cache));
    if (capacity >= 128)
        advance(SECOND);
    CHECK_EQ(alive, 0);
}

TEST(prompt_objects, hardly_more_are_alive_than_the_cache_may_hold)
{
    check_churn_keeps_few_alive(1);
    check_churn_keeps_few_alive(16);
    check_churn_keeps_few_alive(127);
    check_churn_keeps_few_alive(4000);
}

static void *load_and_remove_objects(void *unused)
{
    for (int i = 0; i < 10; i++) {
        source_of(get("object"));
        invalidate("object");
        CHECK_RANGE(alive, 0, 1024);
    }
    return unused;
}

TEST(prompt_objects, at_most_1024_wait_however_large_the_cache_and_however_many_threads_remove)
{
    options.loader = load_an_object;
    open_cache();
    set_range(0, 40000, 0);
    /* Each new thread takes the next stripe of the reclaimer, so all stripes fill together. */
    for (size_t thread = 0; thread < 160; thread++)
        join(spawn(load_and_remove_objects, NULL));
}

enum removal { INVALIDATE, BY_TAG, CLEAR, REPLACE, RESIZE, EXPIRE, REMOVALS };

static void remove_a(enum removal how)
{
    switch (how) {
    case INVALIDATE:
        invalidate("a");
        break;
    case BY_TAG:
        CHECK_OK(oneflight_invalidate_tag(cache, "tag"));
        break;
    case CLEAR:
        CHECK_OK(oneflight_clear(cache));
        break;
    case REPLACE:
        set("a", "v", 0);
        break;
    case RESIZE:
        CHECK_OK(oneflight_resize(cache, 0, 1000));
        break;
    default:
        advance(HOUR);
        break;
    }
}

TEST(prompt_objects, however_they_leave_and_whether_or_not_a_result_outlasts_that)
{
    for (enum removal how = INVALIDATE; how < REMOVALS; how++) {
        for (int variant = 0; variant < 4; variant++) {
            bool outlasts = variant & 1, by_removal = variant & 2;
            struct object object = {0};
            struct script script = {.object = &object, .size = 1000};
            open_cache();
            oneflight_result result = get_with(REQUEST("a", BY(&script), TAGS("tag")));
            if (!outlasts)
                oneflight_release(&result);
            remove_a(how);
            if (outlasts) {
                remove_another_or_maintain(by_removal);
                CHECK_EQ(object.destroyed, 0);
                oneflight_release(&result);
                remove_another_or_maintain(by_removal);
            }
            CHECK_EQ(object.destroyed, 1);
        }
    }
}

TEST(prompt_objects, the_timer_sees_to_those_that_wait_if_no_other_call_comes)
{
    struct object held = {0}, in_a_large_cache = {0};
    use_real_time();
    options.cleanup_interval = options.default_ttl = HOUR;
    open_cache();
    set_object("a", &held, 0);
    oneflight_result result = get("a");
    invalidate("a");
    oneflight_release(&result);
    AWAIT(held.destroyed);

    set_range(0, 2000, 0);
    set_object("a", &in_a_large_cache, 0);
    invalidate("a");
    AWAIT(in_a_large_cache.destroyed);
}

enum { HELD = 50 };
static oneflight_result held[HELD];

static void *hold_many(void *unused)
{
    for (size_t i = 0; i < HELD; i++)
        held[i] = get(numbered(i));
    return unused;
}

TEST(prompt_objects, each_goes_with_its_own_result_whichever_thread_got_that)
{
    options.loader = load_an_object;
    for (int variant = 0; variant < 4; variant++) {
        bool hits = variant & 1, by_a_thread_that_exits = variant & 2;
        open_cache();
        for (size_t i = 0; hits && i < HELD; i++)
            source_of(get(numbered(i)));
        if (by_a_thread_that_exits)
            join(spawn(hold_many, NULL));
        else
            hold_many(NULL);
        CHECK_OK(oneflight_clear(cache));
        for (size_t i = 0; i < HELD; i++) {
            oneflight_release(&held[i]);
            remove_another_or_maintain(true);
            CHECK_EQ(alive, HELD - 1 - i);
        }
    }
}

/* A pin is only cleared by its release, whereas the last reference destroys the object at once. */
TEST(prompt_objects, a_thread_pins_its_first_eight_results_and_counts_references_to_further_ones)
{
    enum { PINS = 8 };
    options.loader = load_an_object;
    open_cache();
    for (size_t i = 0; i <= PINS; i++) {
        source_of(get(numbered(i)));
        held[i] = get(numbered(i));
    }
    CHECK_OK(oneflight_clear(cache));
    for (size_t i = 0; i < PINS; i++)
        oneflight_release(&held[i]);
    CHECK_EQ(alive, PINS + 1);
    oneflight_release(&held[PINS]);
    CHECK_EQ(alive, PINS);
}

static struct latch dismissed;
static atomic_int arrived;

static void *use_the_cache_and_stay(void *unused)
{
    source_of(get("shared"));
    arrived++;
    latch_wait(&dismissed);
    return unused;
}

static void gather(pthread_t *threads, int count)
{
    open_cache();
    set("shared", "v", 0);
    for (int i = 0; i < count; i++)
        threads[i] = spawn(use_the_cache_and_stay, NULL);
    AWAIT(arrived == count);
}

static void dismiss(const pthread_t *threads, int count)
{
    latch_open(&dismissed);
    for (int i = 0; i < count; i++)
        join(threads[i]);
}

TEST(prompt_objects, with_63_other_threads_alive)
{
    pthread_t threads[63];
    gather(threads, COUNT(threads));
    check_churn_keeps_few_alive(16);
    dismiss(threads, COUNT(threads));
}

TEST(prompt_objects, after_a_burst_of_threads_has_gone)
{
    pthread_t threads[150];
    gather(threads, COUNT(threads));
    dismiss(threads, COUNT(threads));
    CHECK_EQ(stats().hits, COUNT(threads));
    check_churn_keeps_few_alive(16);
}
