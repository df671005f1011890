/* A loader's own gets borrow its permit. They never deadlock, and never add to the queries. */
#include "service.h"

enum { ROWS = 200, PAGES = 4 };

static atomic_int queries, most_queries, threads_started;

static oneflight_status query_row(oneflight_load *load)
{
    int count = ++queries;
    for (int most = most_queries; count > most;)
        atomic_compare_exchange_weak(&most_queries, &most, count);
    sched_yield();
    queries--;
    return oneflight_load_set(load, "row", 3);
}

/* A key that begins with 'p' is a page, which needs rows of its own from the cache in `context`. */
static oneflight_status load_page_or_row(oneflight_load *load, void *context)
{
    const char *key = oneflight_load_key(load, NULL);
    if (*key != 'p')
        return query_row(load);
    char keys[ROWS][16];
    oneflight_request requests[ROWS];
    oneflight_result results[ROWS];
    for (int i = 0; i < ROWS; i++) {
        (void)snprintf(keys[i], sizeof keys[i], "r%c%d", key[1], i);
        requests[i] = REQUEST(keys[i]);
    }
    CHECK_OK(oneflight_get_many(*(oneflight_cache **)context, requests, ROWS, results));
    for (int i = 0; i < ROWS; i++)
        CHECK_VALUE(results[i], LED, "row");
    return oneflight_load_set(load, "page", 4);
}

static void count_thread(void *context)
{
    (void)context;
    threads_started++;
}

static void get_a_page(size_t thread)
{
    const char key[] = {'p', (char)('0' + thread), 0};
    CHECK_VALUE(get_by(thread % 2 ? TIMED : PLAIN, REQUEST(key)), LED, "page");
}

TEST(nested, pages_that_hold_every_permit_get_their_rows_within_the_limit)
{
    options.loader = load_page_or_row;
    options.loader_context = &cache;
    options.max_queued_loads = PAGES;
    for (size_t limit = 1; limit <= PAGES; limit *= 2) {
        options.max_loads = options.max_loader_threads = limit;
        most_queries = 0;
        open_cache();
        run_threads(PAGES, get_a_page);
        CHECK_RANGE(most_queries, 1, limit);
    }
}

TEST(nested, a_page_on_a_loader_thread_adds_one_thread)
{
    options.loader = load_page_or_row;
    options.loader_context = &cache;
    options.max_loader_threads = 4;
    options.on_thread_start = count_thread;
    open_cache();
    get_a_page(1);
    CHECK_RANGE(threads_started, 2, 5);
}

TEST(nested, the_rows_may_come_from_another_cache_of_the_same_origin)
{
    oneflight_cache *rows;
    options.loader = load_page_or_row;
    options.loader_context = &rows;
    use_origin(2, 2, 0);
    open_cache();
    CHECK_OK(oneflight_new(&options, &rows));
    run_threads(PAGES, get_a_page);
    CHECK_RANGE(most_queries, 1, 2);
    oneflight_free(rows);
    close_service();
}

static oneflight_status ask_for_rows(oneflight_load *load, void *handle)
{
    *(oneflight_load **)handle = load;
    ask_range(0, 10);
    return ONEFLIGHT_PENDING;
}

TEST(nested, the_async_gets_of_a_pending_loader_run_on_its_permit_one_by_one)
{
    oneflight_load *page;
    use_service();
    options.max_loads = 1;
    open_cache();
    ask(REQUEST("page", .loader = ask_for_rows, .loader_context = &page));
    ask(REQUEST("outsider"));
    for (size_t i = 0; i < 10; i++) {
        CHECK_EQ(calls_open(), 1);
        CHECK_TEXT(keys_of_call(i), numbered(i));
        answer_oldest(ONEFLIGHT_OK);
    }
    CHECK_EQ(calls_open(), 0);
    oneflight_load_finish(page, oneflight_load_set(page, "page", 4));
    CHECK_TEXT(keys_of_call(10), "outsider");
    close_service();
}

/* ---- Async gets that start over ---- */

static struct script restarted = {.pending = true};

/* The first load is private, so its joiner starts over while this call is still under way. */
static void load_first_privately(oneflight_load *const *loads, size_t count, void *context)
{
    (void)context;
    CHECK_EQ(count, 2);
    oneflight_load_set_private(loads[0], 0);
    oneflight_load_finish(loads[0], ONEFLIGHT_NOT_FOUND);
    CHECK_EQ(restarted.calls, 0);
    oneflight_load_finish(loads[1], ONEFLIGHT_NOT_FOUND);
}

TEST(nested, a_get_that_starts_over_inside_anothers_loader_does_not_borrow_its_permit)
{
    oneflight_origin_options limits = ONEFLIGHT_ORIGIN_OPTIONS_INIT;
    limits.max_calls = 1;
    limits.clock = options.clock;
    limits.clock_context = options.clock_context;
    CHECK_OK(oneflight_origin_new(&limits, &options.origin));
    options.nonblocking_loader = true;
    options.batch_loader = load_first_privately;
    options.max_batch_size = 2;
    options.batch_delay = SECOND;
    open_cache();
    struct call leader, joiner, other;
    start(&leader, ASYNC, REQUEST("a"));
    start(&joiner, ASYNC, REQUEST("a", BY(&restarted)));
    start(&other, ASYNC, REQUEST("b"));
    finish_load(&restarted, 0);
    CHECK_STATUS(outcome(&leader), ONEFLIGHT_NOT_FOUND, LED);
    CHECK_STATUS(outcome(&other), ONEFLIGHT_NOT_FOUND, LED);
    CHECK_VALUE(outcome(&joiner), LED, "v1");
    free_cache();
    oneflight_origin_free(options.origin);
}

static oneflight_status ask_for_row(oneflight_load *load, void *handle)
{
    *(oneflight_load **)handle = load;
    ask(REQUEST("row"));
    return ONEFLIGHT_PENDING;
}

TEST(nested, an_async_get_that_starts_over_still_runs_on_its_loaders_permit)
{
    oneflight_load *page;
    use_service();
    options.max_loads = 2;
    open_cache();
    ask(REQUEST("row"));
    ask(REQUEST("page", .loader = ask_for_row, .loader_context = &page));
    ask(REQUEST("outsider"));
    oneflight_load_set_private(load_of_call(0, 0), 0);
    answer_oldest(ONEFLIGHT_OK);
    CHECK_TEXT(keys_of_call(1), "row");
    oneflight_load_finish(page, ONEFLIGHT_NOT_FOUND);
    close_service();
}

/* This is what a coroutine does that awaits three rows in turn. */
static void get_next_row(oneflight_result *row, void *page)
{
    static size_t rows;
    oneflight_request request = REQUEST(numbered(rows));
    oneflight_result result;
    if (row)
        oneflight_release(row);
    if (rows++ == 3)
        oneflight_load_finish(page, oneflight_load_set(page, "page", 4));
    else
        CHECK_EQ(oneflight_get_async(cache, &request, &result, get_next_row, page),
                 ONEFLIGHT_PENDING);
}

static oneflight_status get_rows_in_turn(oneflight_load *page, void *context)
{
    (void)context;
    get_next_row(NULL, page);
    return ONEFLIGHT_PENDING;
}

TEST(nested, a_pending_loader_may_make_its_next_get_from_the_callback_of_the_last)
{
    use_service();
    use_origin(1, 1, 0);
    open_cache();
    ask(REQUEST("page", .loader = get_rows_in_turn));
    ask(REQUEST("outsider"));
    for (size_t i = 0; i < 3; i++) {
        CHECK(calls_made() == i + 1 && calls_open() == 1);
        CHECK_TEXT(keys_of_call(i), numbered(i));
        answer_oldest(ONEFLIGHT_OK);
    }
    CHECK_CACHED("page", "page");
    CHECK_TEXT(keys_of_call(3), "outsider");
    close_service();
}
