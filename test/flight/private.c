/* oneflight_load_set_private: an outcome that is for its leader alone. */
#include "support/rig.h"

static oneflight_load *_Atomic loads[16];
static atomic_int load_count;

static oneflight_status stay_pending(oneflight_load *load, void *context)
{
    (void)context;
    loads[load_count++] = load;
    return ONEFLIGHT_PENDING;
}

#define AS(user) REQUEST("page", .input = (user), .input_size = sizeof(user))

/* The page is its user's name. A `remember` that is negative makes it public. */
static void answer_page(int index, oneflight_duration remember)
{
    AWAIT(loads[index]);
    oneflight_load *load = atomic_exchange(&loads[index], NULL);
    const char *user = oneflight_load_input(load, NULL);
    if (remember >= 0)
        oneflight_load_set_private(load, remember);
    oneflight_load_finish(load, oneflight_load_set(load, user, strlen(user)));
}

static void open_for_pages(void)
{
    options.loader = stay_pending;
    load_count = 0;
    open_cache();
}

TEST(private, each_joiner_loads_with_its_own_request_and_all_side_by_side)
{
    for (enum way way = PLAIN; way < WAYS; way++) {
        struct call calls[7];
        const oneflight_request requests[] = {AS("u0"), AS("u1"), AS("u2"), AS("u3"),
                                              AS("u4"), AS("u5"), AS("u6")};
        open_for_pages();
        for (size_t i = 0; i < COUNT(calls); i++)
            start(&calls[i], way, requests[i]);
        answer_page(0, 0);
        AWAIT(load_count == COUNT(calls));
        for (int i = 1; i < (int)COUNT(calls); i++)
            answer_page(i, 0);
        for (size_t i = 0; i < COUNT(calls); i++)
            CHECK_VALUE(outcome(&calls[i]), LED, requests[i].input);
        CHECK(stats().entries == 0 && stats().leads + stats().joins == COUNT(calls));
    }
}

TEST(private, a_failure_or_a_missing_row_is_neither_shared_nor_remembered)
{
    const oneflight_status statuses[] = {ONEFLIGHT_ELOAD, ONEFLIGHT_NOT_FOUND};
    options.error_ttl = options.not_found_ttl = HOUR;
    options.nonblocking_loader = true;
    for (size_t i = 0; i < COUNT(statuses); i++) {
        struct call leader, joiner;
        open_for_pages();
        start(&leader, ASYNC, AS("ada"));
        start(&joiner, ASYNC, AS("bob"));
        oneflight_load_set_private(loads[0], 0);
        oneflight_load_finish(loads[0], statuses[i]);
        answer_page(1, 0);
        CHECK_STATUS(outcome(&leader), statuses[i], LED);
        CHECK_VALUE(outcome(&joiner), LED, "bob");
    }
}

/* Whether two gets that overlap have a load each. Answers them as `remember` says. */
static bool load_side_by_side(oneflight_duration remember)
{
    struct call first, second;
    load_count = 0;
    start(&first, ASYNC, AS("ada"));
    start(&second, ASYNC, AS("bob"));
    bool side_by_side = load_count == 2;
    for (int i = 0; i < load_count; i++)
        answer_page(i, remember);
    CHECK_VALUE(outcome(&first), LED, "ada");
    CHECK_EQ(source_of(outcome(&second)), side_by_side || remember >= 0 ? LED : JOINED);
    return side_by_side;
}

TEST(private, later_gets_do_not_wait_for_each_other_until_the_time_is_up_or_a_load_is_public)
{
    options.nonblocking_loader = true;
    open_for_pages();
    CHECK(!load_side_by_side(MINUTE));
    CHECK_ABSENT("page");
    jump(MINUTE - 1);
    CHECK(load_side_by_side(MINUTE));
    jump(MINUTE);
    CHECK(!load_side_by_side(MINUTE));
    invalidate("page");
    CHECK(!load_side_by_side(MINUTE));
    CHECK(load_side_by_side(-1));
    CHECK_CACHED("page", "ada");
    CHECK_EQ(stats().hits, 0);
}

TEST(private, a_load_beside_the_keys_own_never_undoes_a_write)
{
    struct call first, second;
    options.nonblocking_loader = true;
    open_for_pages();
    load_side_by_side(MINUTE);
    load_count = 0;
    start(&first, ASYNC, AS("ada"));
    start(&second, ASYNC, AS("bob"));
    CHECK(!oneflight_load_is_private(loads[0]) && oneflight_load_is_private(loads[1]));
    set("page", "written", 0);
    answer_page(1, -1);
    answer_page(0, MINUTE);
    CHECK_VALUE(outcome(&first), LED, "ada");
    CHECK_VALUE(outcome(&second), LED, "bob");
    CHECK_CACHED("page", "written");
}

static void answer_each_privately(oneflight_load *const *batch, size_t count, void *context)
{
    (void)context;
    CHECK_EQ(count, 1);
    loads[0] = batch[0];
    answer_page(0, 0);
}

TEST(private, a_key_that_is_twice_in_a_batch_is_loaded_for_each_request)
{
    const oneflight_request requests[] = {AS("u0"), AS("u1"), AS("u2")};
    oneflight_result results[COUNT(requests)];
    options.batch_loader = answer_each_privately;
    options.nonblocking_loader = true;
    open_cache();
    CHECK_OK(oneflight_get_many(cache, requests, COUNT(requests), results));
    for (size_t i = 0; i < COUNT(requests); i++)
        CHECK_VALUE(results[i], LED, requests[i].input);
}

TEST(private, the_old_value_covers_for_the_failure_of_each_joiners_own_load)
{
    struct call calls[3];
    options.nonblocking_loader = true;
    options.stale_if_error = HOUR;
    open_for_pages();
    set("page", "old", SECOND);
    jump(SECOND);
    for (size_t i = 0; i < COUNT(calls); i++)
        start(&calls[i], ASYNC, AS("ada"));
    for (size_t i = 0; i < COUNT(calls); i++) {
        oneflight_load_set_private(loads[i], 0);
        oneflight_load_finish(loads[i], ONEFLIGHT_ELOAD);
        CHECK_VALUE(outcome(&calls[i]), STALE, "old");
    }
}
