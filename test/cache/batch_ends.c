/* With ONEFLIGHT_BATCH_DONE_ON_RETURN, the keys that a batch loader leaves out are missing. */
#include "support/rig.h"

static atomic_int batches;

/* Like `WHERE id IN (...)`, this answers the keys that have a row, which are those in lower case.
 */
static void load_rows_that_exist(oneflight_load *const *loads, size_t count, void *context)
{
    batches++;
    for (size_t i = 0; i < count; i++) {
        if (*oneflight_load_key(loads[i], NULL) >= 'a')
            oneflight_load_finish(loads[i], run_script(loads[i], context));
    }
}

static void open_for_batches(void)
{
    options.flags = ONEFLIGHT_BATCH_DONE_ON_RETURN;
    options.batch_loader = load_rows_that_exist;
    origin.value = "row";
    batches = 0;
    open_cache();
}

static void get_two_rows_and_two_gaps(oneflight_source source)
{
    const oneflight_request requests[] = {REQUEST("A"), REQUEST("b"), REQUEST("c"), REQUEST("D")};
    oneflight_result results[COUNT(requests)];
    CHECK_OK(oneflight_get_many(cache, requests, COUNT(requests), results));
    CHECK_STATUS(results[0], ONEFLIGHT_NOT_FOUND, source);
    CHECK_VALUE(results[1], source, "row");
    CHECK_VALUE(results[2], source, "row");
    CHECK_STATUS(results[3], ONEFLIGHT_NOT_FOUND, source);
    settle();
}

TEST(batch_ends, the_keys_left_out_are_not_found_and_remembered_as_such)
{
    options.not_found_ttl = HOUR;
    for (int variant = 0; variant < 4; variant++) {
        options.nonblocking_loader = variant & 1;
        options.max_loads = variant & 2 ? 1 : 0;
        open_for_batches();
        get_two_rows_and_two_gaps(LED);
        get_two_rows_and_two_gaps(HIT);
        CHECK_EQ(batches, options.max_loads ? 4 : 1);
        CHECK(stats().not_found == 2 && stats().load_errors == 0);
    }
}

static void *get_the_rows(void *unused)
{
    get_two_rows_and_two_gaps(LED);
    return unused;
}

TEST(batch_ends, a_get_that_joined_one_hears_when_the_loader_returns_and_not_before)
{
    origin.held = true;
    for (enum way way = PLAIN; way < WAYS; way++) {
        struct call joiner;
        open_for_batches();
        pthread_t leader = spawn(get_the_rows, NULL);
        AWAIT(origin.calls == 1);
        start(&joiner, way, REQUEST("A"));
        CHECK(!joiner.done);
        latch_open(&origin.latch);
        CHECK_STATUS(outcome(&joiner), ONEFLIGHT_NOT_FOUND, JOINED);
        join(leader);
    }
}

TEST(batch_ends, a_refresh_that_is_left_out_drops_the_value)
{
    options.stale_while_revalidate = HOUR;
    open_for_batches();
    set("A", "old", 0);
    expire("A");
    CHECK_VALUE(get_by(BATCHED, REQUEST("A")), STALE, "old");
    settle();
    CHECK(stats().entries == 0 && batches == 1);
}

static void set_without_finishing(oneflight_load *const *loads, size_t count, void *context)
{
    (void)context;
    CHECK_EQ(count, 3);
    CHECK_OK(oneflight_load_set(loads[0], "row", 3));
    oneflight_load_fail(loads[1], 42, "bad row");
}

TEST(batch_ends, a_value_or_failure_that_was_set_needs_no_finish)
{
    const oneflight_request requests[] = {REQUEST("a"), REQUEST("b"), REQUEST("c")};
    oneflight_result results[COUNT(requests)];
    options.flags = ONEFLIGHT_BATCH_DONE_ON_RETURN;
    options.batch_loader = set_without_finishing;
    open_cache();
    CHECK_OK(oneflight_get_many(cache, requests, COUNT(requests), results));
    CHECK_VALUE(results[0], LED, "row");
    CHECK_TEXT(results[1].error_message, "bad row");
    CHECK_STATUS(results[1], ONEFLIGHT_ELOAD, LED);
    CHECK_STATUS(results[2], ONEFLIGHT_NOT_FOUND, LED);
}

static oneflight_load *_Atomic hooked[4];
static atomic_int hooks;

static void postpone(oneflight_load *load, oneflight_status status, void *context)
{
    (void)context;
    CHECK_EQ(status, oneflight_load_value(load, NULL) ? ONEFLIGHT_OK : ONEFLIGHT_NOT_FOUND);
    hooked[hooks] = load;
    hooks++;
}

static void intercept(oneflight_load *const *loads, size_t count, void *context)
{
    for (size_t i = 0; i < count; i++)
        CHECK_OK(oneflight_load_on_finish(loads[i], postpone, context));
    oneflight_load_proceed(loads, count);
}

TEST(batch_ends, a_wrapping_loaders_hooks_run_once_each_and_may_still_take_their_time)
{
    options.interceptor = intercept;
    open_for_batches();
    pthread_t leader = spawn(get_the_rows, NULL);
    AWAIT(hooks == 4);
    CHECK_EQ(stats().unfinished, 4);
    for (size_t i = 0; i < COUNT(hooked); i++) {
        bool found = oneflight_load_value(hooked[i], NULL);
        oneflight_load_finish(hooked[i], found ? ONEFLIGHT_OK : ONEFLIGHT_NOT_FOUND);
    }
    join(leader);
    CHECK_EQ(hooks, 4);
}

static void leave_pending(oneflight_load *const *loads, size_t count, void *context)
{
    CHECK_EQ(count, 1);
    CHECK_EQ(run_script(loads[0], context), ONEFLIGHT_PENDING);
}

TEST(batch_ends, single_loaders_and_interceptors_and_batches_without_the_flag_may_finish_later)
{
    enum { SINGLE, INTERCEPTOR, UNFLAGGED };
    options.nonblocking_loader = origin.pending = true;
    options.interceptor_context = &origin;
    for (int kind = SINGLE; kind <= UNFLAGGED; kind++) {
        struct call call;
        options.flags = kind == UNFLAGGED ? 0 : ONEFLIGHT_BATCH_DONE_ON_RETURN;
        options.batch_loader = leave_pending;
        options.interceptor = kind == INTERCEPTOR ? leave_pending : NULL;
        open_cache();
        if (kind == SINGLE)
            start(&call, BATCHED, REQUEST("a", BY(&origin)));
        else
            start(&call, BATCHED, REQUEST("a"));
        finish_load(&origin, 0);
        CHECK_VALUE(outcome(&call), LED, "v1");
    }
}

static void exit_thread(oneflight_load *const *loads, size_t count, void *context)
{
    (void)loads, (void)count;
    pthread_exit(context);
}

TEST(batch_ends, a_loader_that_never_returned_has_failed_and_found_nothing_missing)
{
    options.flags = ONEFLIGHT_BATCH_DONE_ON_RETURN;
    options.batch_loader = exit_thread;
    open_cache();
    CHECK_STATUS(get_by(BATCHED, REQUEST("a")), ONEFLIGHT_ELOAD, LED);
}

TEST(batch_ends, an_unknown_flag_or_policy_is_refused)
{
    CHECK_OPTION_REFUSED(eviction, ONEFLIGHT_EVICTION_RECENCY + 1);
    CHECK_OPTION_REFUSED(flags, UINT64_C(1) << 63);
}
