/* stale_if_error, error_ttl and not_found_ttl shield an origin that is down or has no row. */
#include "support/rig.h"

static void check_failure(oneflight_result result, oneflight_status status, oneflight_source source)
{
    CHECK_EQ(result.error_code, 42);
    CHECK_TEXT(result.error_message, "origin down");
    if (source == STALE) {
        CHECK_TEXT(result.data, "old");
        CHECK(result.expires_at <= now());
    }
    CHECK_STATUS(result, status, source);
}

static void set_just_expired(void)
{
    set_with(REQUEST("a", .ttl = SECOND, TAGS("tag")), "old");
    advance(SECOND);
}

TEST(outage, a_failed_load_yields_the_stale_value_with_the_error_to_all_its_callers)
{
    options.stale_if_error = 30 * SECOND;
    options.cleanup_interval = SECOND;
    origin = (struct script){.pending = true, .status = ONEFLIGHT_ELOAD};
    FOR_EACH_WAY (way) {
        struct call leader, joiner;
        set_just_expired();
        start(&leader, way, REQUEST("a"));
        start(&joiner, way, REQUEST("a"));
        advance(30 * SECOND - 1);
        CHECK(!leader.done);
        finish_load(&origin, 0);
        check_failure(outcome(&leader), ONEFLIGHT_OK, STALE);
        check_failure(outcome(&joiner), ONEFLIGHT_OK, STALE);
        CHECK_ABSENT("a");
        CHECK(stats().stale_hits == 2 && stats().hits == 0 && stats().load_errors == 1);
    }
}

TEST(outage, the_stale_window_is_judged_when_the_load_fails)
{
    options.stale_if_error = 30 * SECOND;
    origin = (struct script){.status = ONEFLIGHT_ELOAD, .takes = 30 * SECOND};
    open_cache();
    set_just_expired();
    check_failure(get("a"), ONEFLIGHT_ELOAD, LED);
}

TEST(outage, a_load_that_times_out_yields_the_stale_value_and_so_does_a_caller_that_does)
{
    options.stale_if_error = ONEFLIGHT_HOUR;
    origin.pending = true;
    FOR_EACH_WAY (way) {
        struct call patient, hasty;
        set_just_expired();
        start(&patient, way, REQUEST("a"));
        start(&hasty, way, REQUEST("a", .timeout = SECOND));
        AWAIT(origin.calls == 1);
        advance(SECOND);
        CHECK_VALUE(outcome(&hasty), STALE, "old");
        CHECK(stats().caller_timeouts == 1 && stats().failed_gets == 0);
        advance(options.load_timeout);
        CHECK_VALUE(outcome(&patient), STALE, "old");
        finish_load(&origin, 0);
        CHECK_ABSENT("a");
    }
}

TEST(outage, a_missing_row_is_no_error_and_drops_the_stale_value)
{
    options.stale_if_error = ONEFLIGHT_HOUR;
    open_cache();
    set_just_expired();
    origin.status = ONEFLIGHT_NOT_FOUND;
    CHECK_STATUS(get("a"), ONEFLIGHT_NOT_FOUND, LED);
    origin.status = ONEFLIGHT_ELOAD;
    check_failure(get("a"), ONEFLIGHT_ELOAD, LED);
}

TEST(outage, a_value_invalidated_during_the_load_is_not_served_stale)
{
    struct call call;
    options.stale_if_error = ONEFLIGHT_HOUR;
    origin = (struct script){.pending = true, .status = ONEFLIGHT_ELOAD};
    open_cache();
    set_just_expired();
    start(&call, ASYNC, REQUEST("a"));
    CHECK_OK(oneflight_invalidate_tag(cache, "tag"));
    finish_load(&origin, 0);
    check_failure(outcome(&call), ONEFLIGHT_ELOAD, LED);
}

TEST(outage, a_failure_is_remembered_for_error_ttl_with_its_code_message_and_tags)
{
    options.error_ttl = 10 * SECOND;
    options.refresh_ahead = 0.5;
    options.stale_while_revalidate = options.stale_if_error = ONEFLIGHT_HOUR;
    origin.status = ONEFLIGHT_ELOAD;
    open_cache();
    check_failure(get("a"), ONEFLIGHT_ELOAD, LED);
    jump(10 * SECOND - 1);
    check_failure(get("a"), ONEFLIGHT_ELOAD, HIT);
    CHECK_ABSENT("a");
    CHECK(stats().entries == 1 && stats().refreshes == 0);
    jump(1);
    check_failure(get_with(REQUEST("a", TAGS("tag"))), ONEFLIGHT_ELOAD, LED);
    check_failure(get("a"), ONEFLIGHT_ELOAD, HIT);
    CHECK_OK(oneflight_invalidate_tag(cache, "tag"));
    origin.status = ONEFLIGHT_OK;
    CHECK_VALUE(get("a"), LED, "v3");
}

TEST(outage, the_timeout_of_a_started_load_is_remembered)
{
    struct call call;
    options.error_ttl = 10 * SECOND;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    start(&call, ASYNC, REQUEST("a"));
    advance(options.load_timeout);
    CHECK_STATUS(outcome(&call), ONEFLIGHT_ELOADTIMEOUT, LED);
    finish_load(&origin, 0);
    CHECK_STATUS(get("a"), ONEFLIGHT_ELOADTIMEOUT, HIT);
    jump(10 * SECOND);
    origin.pending = false;
    CHECK_VALUE(get("a"), LED, "v2");
}

TEST(outage, the_origin_sees_one_attempt_in_each_error_ttl_and_callers_the_stale_value)
{
    options.error_ttl = 10 * SECOND;
    options.stale_if_error = 95 * SECOND;
    options.cleanup_interval = SECOND;
    origin.status = ONEFLIGHT_ELOAD;
    open_cache();
    set_just_expired();
    for (int second = 0; second < 120; second++) {
        if (second < 95)
            check_failure(get("a"), ONEFLIGHT_OK, STALE);
        else
            check_failure(get("a"), ONEFLIGHT_ELOAD, second % 10 ? HIT : LED);
        CHECK_EQ(origin.calls, second / 10 + 1);
        CHECK_ABSENT("a");
        advance(SECOND);
    }
    origin.status = ONEFLIGHT_OK;
    CHECK_VALUE(get("a"), LED, "v13");
}

TEST(outage, error_ttl_also_spaces_the_reloads_of_a_stale_value)
{
    options.error_ttl = 10 * SECOND;
    options.stale_while_revalidate = 100 * SECOND;
    options.nonblocking_loader = true;
    origin.status = ONEFLIGHT_ELOAD;
    open_cache();
    set_just_expired();
    for (int second = 0; second < 100; second++) {
        CHECK_VALUE(get("a"), STALE, "old");
        CHECK_RANGE(origin.calls, 1, second / 10 + 1);
        advance(SECOND);
    }
    CHECK(origin.calls >= 3);
}

TEST(outage, a_missing_row_is_remembered_for_not_found_ttl)
{
    options.not_found_ttl = 10 * SECOND;
    options.stale_while_revalidate = options.stale_if_error = ONEFLIGHT_HOUR;
    origin.status = ONEFLIGHT_NOT_FOUND;
    open_cache();
    CHECK_STATUS(get_with(REQUEST("a", .ttl = ONEFLIGHT_HOUR)), ONEFLIGHT_NOT_FOUND, LED);
    jump(10 * SECOND - 1);
    oneflight_result result = get("a");
    CHECK_EQ(result.expires_at, now() + 1);
    CHECK_STATUS(result, ONEFLIGHT_NOT_FOUND, HIT);
    CHECK(!is_cached("a"));
    CHECK(stats().not_found == 1 && stats().hits == 1 && stats().entries == 1);
    jump(1);
    CHECK_STATUS(get("a"), ONEFLIGHT_NOT_FOUND, LED);
    set("a", "inserted", 0);
    CHECK_VALUE(get("a"), HIT, "inserted");
}

TEST(outage, each_option_remembers_its_own_kind_of_outcome_only)
{
    options.not_found_ttl = SECOND;
    origin.status = ONEFLIGHT_ELOAD;
    open_cache();
    CHECK_STATUS(get("a"), ONEFLIGHT_ELOAD, LED);
    CHECK_EQ(stats().entries, 0);
    options.not_found_ttl = 0;
    options.error_ttl = SECOND;
    open_cache();
    origin.status = ONEFLIGHT_NOT_FOUND;
    CHECK_STATUS(get("a"), ONEFLIGHT_NOT_FOUND, LED);
    origin.status = ONEFLIGHT_ENOMEM;
    CHECK_STATUS(get("a"), ONEFLIGHT_ENOMEM, LED);
    CHECK_EQ(stats().entries, 0);
}

static struct call late;
static struct rival rival;

static void get_a_second_later(void)
{
    jump(SECOND);
    start(&late, ASYNC, REQUEST("a"));
}

static void let_a_get_join(void)
{
    start_rival(&rival, get_a_second_later);
    let_rival_run(&rival);
}

/* The value expires, and the get joins, after the failing load has read the clock. */
TEST(outage, a_get_that_joins_while_a_refresh_is_failing_is_judged_by_its_own_time)
{
    options.refresh_ahead = 0.5;
    options.nonblocking_loader = true;
    origin = (struct script){.pending = true, .status = ONEFLIGHT_ELOAD};
    open_cache();
    set("a", "old", 10 * SECOND);
    jump(9 * SECOND);
    CHECK_VALUE(get("a"), HIT, "old");

    interrupt_at(CLOCK_READING, 0, let_a_get_join);
    finish_load(&origin, 0);
    check_interrupted();
    join_rival(&rival);
    check_failure(outcome(&late), ONEFLIGHT_ELOAD, JOINED);
}

TEST(outage, a_token_that_fires_after_an_unnoticed_load_timeout_does_not_cost_the_stale_value)
{
    oneflight_cancel *token = oneflight_cancel_new();
    struct call call;
    options.stale_if_error = ONEFLIGHT_HOUR;
    options.nonblocking_loader = origin.pending = true;
    open_cache();
    set_just_expired();
    start(&call, ASYNC, REQUEST("a", .cancel = token));
    jump(options.load_timeout);
    oneflight_cancel_trigger(token);
    CHECK_VALUE(outcome(&call), STALE, "old");
    finish_load(&origin, 0);
    oneflight_cancel_free(token);
}
