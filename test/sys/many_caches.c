/* A cache for each tenant is cheap, and no tenant holds up another. */
#include "support/rig.h"

enum { CACHES = 200, FEW_THREADS = 6 };

static oneflight_cache *caches[CACHES];

/* The fixture's calls go to the last of them, or to whichever the test puts in `cache`. */
static void open_caches(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        CHECK_OK(oneflight_new(&options, &caches[i]));
        cache = caches[i];
        set("a", "v", 0);
    }
}

static void free_caches(void)
{
    for (size_t i = 0; i < CACHES; i++)
        oneflight_free(caches[i]);
    cache = NULL;
}

static void *do_nothing(void *unused)
{
    return unused;
}

TEST(many_caches, share_a_few_threads_that_serve_them_all_and_end_with_the_last)
{
    join(spawn(do_nothing, NULL)); /* a sanitizer starts a thread of its own with the first */
    int before = thread_count();
    use_real_time();
    count_removals();
    open_caches(CACHES);
    CHECK_RANGE(thread_count(), before, before + FEW_THREADS);
    for (size_t i = 0; i < CACHES; i++) {
        cache = caches[i];
        set("brief", "v", 50 * MILLISECOND);
    }
    AWAIT(HEARD(EXPIRED) == CACHES);
    CHECK_RANGE(thread_count(), before, before + CACHES / 10);
    free_caches();
    AWAIT(thread_count() <= before);
}

TEST(many_caches, are_small_while_they_hold_little)
{
    const size_t limits[] = {0, 10, 1000000};
    for (size_t i = 0; i < COUNT(limits); i++) {
        options.max_entries = limits[i];
        open_caches(CACHES);
        CHECK_RANGE(heap.live / CACHES, 1, (limits[i] == 10 ? 16 : 64) * KIB);
        free_caches();
    }
}

/* ---- One cache's code that does not return ---- */

static struct latch unstuck;
static atomic_int stuck;

static void stick(void *unused)
{
    (void)unused;
    stuck++;
    latch_wait(&unstuck);
}

static void stick_in_listener(const void *key, size_t key_size, const void *data, size_t size,
                              oneflight_removal why, void *context)
{
    (void)key, (void)key_size, (void)data, (void)size, (void)why;
    stick(context);
}

static void stick_in_callback(oneflight_result *result, void *context)
{
    oneflight_release(result);
    stick(context);
}

/* Once `count` caches are stuck, a new one has to time out a get, reap a value and be freed. */
static void check_another_cache_goes_on(int count)
{
    struct script never = {.pending = true};
    struct call call;
    AWAIT(stuck == count);
    cache = NULL;
    count_removals();
    CHECK_OK(oneflight_new(&options, &cache));
    start(&call, ASYNC, REQUEST("slow", BY(&never), .timeout = MILLISECOND));
    CHECK_STATUS(outcome(&call), ONEFLIGHT_ETIMEDOUT, LED);
    set("brief", "v", MILLISECOND);
    AWAIT(HEARD(EXPIRED) == 1);
    finish_load(&never, 0);
    oneflight_free(cache);
    latch_open(&unstuck);
}

static void open_busy_caches(size_t count)
{
    use_real_time();
    options.nonblocking_loader = true;
    options.cleanup_interval = MILLISECOND;
    open_caches(count);
}

TEST(many_caches, stuck_listeners_delay_no_other_cache)
{
    enum { STUCK = 12 };
    options.on_remove = stick_in_listener;
    open_busy_caches(STUCK);
    for (size_t i = 0; i < STUCK; i++) {
        cache = caches[i];
        set("brief", "v", 200 * MILLISECOND);
    }
    check_another_cache_goes_on(STUCK);
    free_caches();
}

TEST(many_caches, a_stuck_destructor_delays_no_other_cache)
{
    open_busy_caches(1);
    CHECK_OK(oneflight_set_object(cache, "brief", 5, &stuck, 0, stick, 200 * MILLISECOND));
    check_another_cache_goes_on(1);
    free_caches();
}

TEST(many_caches, a_stuck_callback_delays_no_other_cache)
{
    const oneflight_request request = REQUEST("slow", .timeout = 200 * MILLISECOND);
    oneflight_result result;
    origin.pending = true;
    open_busy_caches(1);
    CHECK_EQ(oneflight_get_async(cache, &request, &result, stick_in_callback, NULL),
             ONEFLIGHT_PENDING);
    check_another_cache_goes_on(1);
    finish_load(&origin, 0);
    free_caches();
}
