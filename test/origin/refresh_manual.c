/* oneflight_refresh starts a background load when the program asks for one. */
#include "support/rig.h"

static void open_with_pending_loads(void)
{
    options.nonblocking_loader = origin.pending = true;
    open_cache();
}

TEST(manual_refresh, replaces_a_fresh_value_that_is_served_meanwhile_and_needs_no_option)
{
    int64_t expires_at = 0;
    count_removals();
    open_with_pending_loads();
    set("a", "old", FOREVER);
    for (int i = 0; i < 5; i++) {
        CHECK_OK(refresh(REQUEST("a")));
        CHECK_VALUE(get("a"), HIT, "old");
    }
    CHECK(oneflight_load_is_refresh(origin.loads[0], &expires_at) && expires_at == FOREVER);
    finish_load(&origin, 0);
    CHECK_CACHED("a", "v1");
    CHECK(origin.calls == 1 && HEARD(REPLACED) == 1);
    CHECK(stats().refreshes == 1 && stats().leads == 0 && stats().joins == 0 && stats().hits == 5);
}

TEST(manual_refresh, loads_a_key_without_a_value_and_a_get_joins_that)
{
    options.nonblocking_loader = origin.pending = true;
    FOR_EACH_WAY (way) {
        struct call call;
        int64_t expires_at = 0;
        CHECK_OK(refresh(REQUEST("a")));
        CHECK(oneflight_load_is_refresh(origin.loads[0], &expires_at) && expires_at == INT64_MIN);
        start(&call, way, REQUEST("a"));
        finish_load(&origin, 0);
        CHECK_VALUE(outcome(&call), JOINED, "v1");
        CHECK_CACHED("a", "v1");
    }
}

TEST(manual_refresh, does_not_wait_for_a_blocking_loader_or_heed_a_timeout)
{
    origin.held = true;
    open_cache();
    CHECK_OK(refresh(REQUEST("a", .timeout = 1)));
    AWAIT(origin.calls == 1);
    advance(SECOND);
    latch_open(&origin.latch);
    settle();
    CHECK_CACHED("a", "v1");
    CHECK_EQ(stats().caller_timeouts, 0);
}

static int retained;

static bool retain(void *input)
{
    return *(char *)input == 'q' && ++retained;
}

static void release(void *input)
{
    (void)input;
    retained--;
}

#define INPUT(text)                                                                                \
    .input = (text), .input_size = 6, .input_retain = retain, .input_release = release

TEST(manual_refresh, uses_the_requests_loader_and_input_and_ttl_and_both_sets_of_tags)
{
    const char *const tags[] = {"of the value", "of the request"};
    for (size_t i = 0; i < COUNT(tags); i++) {
        struct script own = {.pending = true, .value = "own"};
        char input[] = "query";
        open_with_pending_loads();
        set_with(REQUEST("a", TAGS(tags[0])), "old");
        CHECK_OK(refresh(REQUEST("a", BY(&own), INPUT(input), .ttl = SECOND, TAGS(tags[1]))));
        input[0] = 'x';
        CHECK_TEXT(oneflight_load_input(own.loads[0], NULL), "query");
        CHECK_EQ(retained, 1);
        finish_load(&own, 0);
        CHECK_EQ(retained, 0);
        CHECK_EQ(expiry_of(peek("a")), now() + SECOND);
        invalidate_tag(tags[i]);
        CHECK_ABSENT("a");
    }
}

TEST(manual_refresh, starts_none_beside_a_load_unless_that_was_beaten)
{
    struct held_load held;
    open_with_pending_loads();
    lead(&held, REQUEST("a"));
    CHECK_OK(refresh(REQUEST("a")));
    CHECK(origin.calls == 0 && !oneflight_load_beaten(held.load));
    expire("a");
    CHECK_OK(refresh(REQUEST("a")));
    finish_load(&origin, 0);
    source_of(finish_with(&held, "from before the write"));
    CHECK_CACHED("a", "v1");
}

static void refresh_repeatedly(int count, oneflight_duration step)
{
    for (int i = 0; i < count; i++) {
        CHECK_OK(refresh(REQUEST("a")));
        jump(step);
    }
}

TEST(manual_refresh, a_failure_leaves_the_value_and_backs_off_until_it_is_expired)
{
    options.nonblocking_loader = true;
    options.stale_while_revalidate = HOUR;
    origin.status = ONEFLIGHT_ELOAD;
    open_cache();
    set("a", "old", HOUR);
    refresh_repeatedly(1000, 10 * MILLISECOND);
    CHECK_RANGE(origin.calls, 2, 5);
    CHECK_VALUE(get("a"), HIT, "old");
    origin.status = ONEFLIGHT_OK;
    expire("a");
    refresh_repeatedly(1, 0);
    CHECK(is_cached("a"));
}

TEST(manual_refresh, starts_none_during_error_ttl)
{
    options.nonblocking_loader = true;
    options.error_ttl = MINUTE;
    origin.status = ONEFLIGHT_ELOAD;
    for (int has_value = 0; has_value < 2; has_value++) {
        open_cache();
        if (has_value)
            set("a", "old", HOUR);
        refresh_repeatedly(60, SECOND);
        CHECK_EQ(origin.calls, 1);
        refresh_repeatedly(2, SECOND);
        CHECK_EQ(origin.calls, 2);
    }
}

TEST(manual_refresh, finds_that_a_row_has_gone_or_has_come)
{
    options.nonblocking_loader = true;
    options.not_found_ttl = HOUR;
    open_cache();
    set("a", "old", 0);
    origin.status = ONEFLIGHT_NOT_FOUND;
    CHECK_OK(refresh(REQUEST("a")));
    CHECK_STATUS(get("a"), ONEFLIGHT_NOT_FOUND, HIT);
    origin.status = ONEFLIGHT_OK;
    CHECK_OK(refresh(REQUEST("a")));
    CHECK_VALUE(get("a"), HIT, "v2");
}

TEST(manual_refresh, queues_for_max_loads_and_is_refused_by_a_full_queue)
{
    options.max_loads = options.max_queued_loads = 1;
    open_with_pending_loads();
    CHECK_OK(refresh(REQUEST("running")));
    CHECK_OK(refresh(REQUEST("queued")));
    CHECK_EQ(refresh(REQUEST("refused")), ONEFLIGHT_EBUSY);
    CHECK_OK(refresh(REQUEST("queued")));
    finish_load(&origin, 0);
    finish_load(&origin, 1);
    CHECK(is_cached("running") && is_cached("queued") && origin.calls == 2);
    CHECK_EQ(stats().failed_gets, 0);
}

TEST(manual_refresh, stores_its_value_although_the_old_one_was_evicted_meanwhile)
{
    options.max_entries = 1;
    open_with_pending_loads();
    set("a", "old", 0);
    CHECK_OK(refresh(REQUEST("a")));
    set("b", "v", 0);
    finish_load(&origin, 0);
    CHECK_CACHED("a", "v1");
    CHECK_EQ(stats().entries, 1);
}

TEST(manual_refresh, one_that_cannot_start_says_why_and_changes_nothing)
{
    const oneflight_request good = REQUEST("a", BY(&origin));
    options.loader = NULL;
    open_with_pending_loads();
    set("a", "old", 0);
    CHECK_EINVAL(refresh(REQUEST("a")));
    CHECK_EINVAL(refresh(REQUEST("a", BY(&origin), .tag_count = 1)));
    CHECK_EINVAL(refresh(REQUEST("a", BY(&origin), .key_size = ONEFLIGHT_MAX_KEY_SIZE + 1)));
    CHECK_EINVAL(oneflight_refresh(cache, NULL));
    CHECK_EINVAL(oneflight_refresh(NULL, &good));
    CHECK_EQ(refresh(REQUEST("a", BY(&origin), INPUT("wrong"))), ONEFLIGHT_ENOMEM);
    heap.refuse = true;
    CHECK_EQ(refresh(REQUEST("b", BY(&origin), TAGS("t"))), ONEFLIGHT_ENOMEM);
    heap.refuse = false;
    CHECK(origin.calls == 0 && stats().unfinished == 0);
    CHECK_CACHED("a", "old");
}
