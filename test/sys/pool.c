/* Loads wait in line for a limited number of loader threads, and nested gets still get through. */
#include "support/rig.h"

TEST(pool, loads_beyond_the_limit_wait_in_line)
{
    struct script scripts[5] = {{0}};
    struct call calls[5];
    options.max_loader_threads = 2;
    open_cache();
    for (size_t i = 0; i < 5; i++) {
        scripts[i].held = true;
        start(&calls[i], ASYNC, REQUEST(numbered(i), BY(&scripts[i])));
    }
    CHECK_EQ(stats().unfinished, 5);
    AWAIT(scripts[0].calls);
    for (size_t i = 1; i < 5; i++) {
        AWAIT(scripts[i].calls);
        CHECK(pthread_equal(scripts[i].threads[0], scripts[1].threads[0]));
        CHECK(i == 4 || scripts[i + 1].calls == 0);
        latch_open(&scripts[i].latch);
        CHECK_VALUE(outcome(&calls[i]), LED, "v1");
    }
    latch_open(&scripts[0].latch);
    CHECK_VALUE(outcome(&calls[0]), LED, "v1");
}

TEST(pool, below_the_limit_no_load_waits_for_another)
{
    struct call calls[40];
    origin.held = true;
    open_cache();
    /* The pool must not count on one idle thread to take several loads. */
    CHECK_VALUE(get_with(REQUEST("warm", BY(&(struct script){0}), .timeout = SECOND)), LED, "v1");
    for (size_t i = 0; i < COUNT(calls); i++)
        start(&calls[i], ASYNC, REQUEST(numbered(i)));
    AWAIT(origin.calls == COUNT(calls));
    latch_open(&origin.latch);
    for (size_t i = 0; i < COUNT(calls); i++)
        CHECK_STATUS(outcome(&calls[i]), ONEFLIGHT_OK, LED);
}

/* Occupies the only loader thread until origin.latch opens. */
static void fill_pool_of_one(struct call *call)
{
    options.max_loader_threads = 1;
    origin.held = true;
    open_cache();
    start(call, ASYNC, REQUEST("blocker"));
    AWAIT(origin.calls == 1);
}

TEST(pool, a_leader_that_loads_for_itself_needs_no_thread)
{
    struct script quick = {0};
    struct call blocker;
    fill_pool_of_one(&blocker);
    CHECK_VALUE(get_with(REQUEST("a", BY(&quick))), LED, "v1");
    latch_open(&origin.latch);
    CHECK_VALUE(outcome(&blocker), LED, "v1");
}

TEST(pool, a_load_that_times_out_in_line_never_starts)
{
    for (int noticed = 0; noticed < 2; noticed++) {
        struct script never = {0};
        struct call blocker, queued;
        options.error_ttl = ONEFLIGHT_HOUR;
        fill_pool_of_one(&blocker);
        start(&queued, ASYNC, REQUEST("a", BY(&never)));
        (noticed ? advance : jump)(options.load_timeout);
        latch_open(&origin.latch);
        CHECK_STATUS(outcome(&blocker), ONEFLIGHT_ELOADTIMEOUT, LED);
        CHECK_STATUS(outcome(&queued), ONEFLIGHT_ELOADTIMEOUT, LED);
        settle();
        CHECK_EQ(never.calls, 0);
        /* The origin was never asked, so there is no failure to remember. */
        CHECK_VALUE(get("a"), LED, "v2");
    }
}

TEST(pool, a_pending_load_gives_its_thread_back)
{
    struct call calls[3];
    options.max_loader_threads = 1;
    origin.pending = true;
    open_cache();
    for (size_t i = 0; i < 3; i++)
        start(&calls[i], ASYNC, REQUEST(numbered(i)));
    for (int i = 3; i-- > 0;) {
        finish_load(&origin, i);
        CHECK_STATUS(outcome(&calls[i]), ONEFLIGHT_OK, LED);
    }
}

/* The value of "aaa" is that of "aa", and so on down to "". */
static oneflight_status get_shorter_key(oneflight_load *load, void *way)
{
    const char *key = oneflight_load_key(load, NULL);
    if (!*key)
        return oneflight_load_set(load, "bottom", 6);
    CHECK_VALUE(get_by(*(enum way *)way, REQUEST(key + 1)), LED, "bottom");
    return oneflight_load_set(load, "bottom", 6);
}

TEST(pool, nested_gets_work_with_one_thread_and_one_load)
{
    static enum way nested;
    options.loader = get_shorter_key;
    options.loader_context = &nested;
    options.max_loader_threads = options.max_loads = options.max_queued_loads = 1;
    FOR_EACH_WAY (way) {
        for (nested = PLAIN; nested < WAYS; nested++) {
            struct call call;
            start(&call, way, REQUEST("aaaaa"));
            CHECK_VALUE(outcome(&call), LED, "bottom");
            CHECK_EQ(stats().entries, 6);
            settle();
            CHECK_OK(oneflight_clear(cache));
        }
    }
}

static oneflight_status join_a_queued_load(oneflight_load *load, void *latch)
{
    latch_wait(latch);
    CHECK_VALUE(get("inner"), JOINED, "v1");
    return oneflight_load_set(load, "outer", 5);
}

TEST(pool, a_loader_that_joins_a_queued_load_starts_it)
{
    for (int by_max_loads = 0; by_max_loads < 2; by_max_loads++) {
        struct latch latch = {0};
        struct call outer, inner;
        options.max_loader_threads = 1;
        options.max_loads = (size_t)by_max_loads;
        open_cache();
        start(&outer, ASYNC,
              REQUEST("outer", .loader = join_a_queued_load, .loader_context = &latch));
        start(&inner, ASYNC, REQUEST("inner"));
        CHECK_EQ(origin.calls, 0);
        latch_open(&latch);
        CHECK_VALUE(outcome(&inner), LED, "v1");
        CHECK_VALUE(outcome(&outer), LED, "outer");
        free_cache();
        CHECK_EQ(origin.calls, 1);
    }
}

static atomic_bool listener_has_value;

static void get_from_listener(const void *key, size_t key_size, const void *data, size_t size,
                              oneflight_removal why, void *context)
{
    (void)key, (void)key_size, (void)data, (void)size, (void)why, (void)context;
    CHECK_VALUE(get_with(REQUEST("b", .timeout = SECOND, .ttl = ONEFLIGHT_NO_CACHE)), LED, "v2");
    listener_has_value = true;
}

TEST(pool, a_listener_on_the_only_loader_thread_may_wait_for_a_load)
{
    struct call call;
    options.max_loader_threads = options.max_loads = options.max_entries = 1;
    options.on_remove = get_from_listener;
    open_cache();
    set("evicted", "v", 0);
    start(&call, ASYNC, REQUEST("a"));
    CHECK_VALUE(outcome(&call), LED, "v1");
    AWAIT(listener_has_value);
}

static void do_nothing(size_t thread)
{
    (void)thread;
}

TEST(pool, no_thread_starts_before_it_is_needed_and_free_ends_them_all)
{
    /* The thread sanitizer starts a thread of its own along with the first. */
    run_threads(1, do_nothing);
    int before = thread_count();
    options.manual_maintenance = false;
    open_cache();
    CHECK_ABSENT("a");
    CHECK(thread_count() <= before);
    CHECK_VALUE(get_with(REQUEST("a", .timeout = SECOND)), LED, "v1");
    free_cache();
    AWAIT(thread_count() <= before);
}
