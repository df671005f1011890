/* Refreshing costs few loads more than plain expiry, fails no get and loses no tag. */
#include "support/rig.h"

enum { SMALL_MULTIPLE = 3 };

/* ---- The number of loads ---- */

/* What cuts a value's life from the default five minutes to a second. */
enum cut { BY_REQUEST, BY_LOADER, BY_DEADLINE, BY_DEADLINE_WITHOUT_TTL, BY_SHARED_DEADLINE, CUTS };

static oneflight_status load_briefly(oneflight_load *load, void *cut)
{
    switch (*(enum cut *)cut) {
    case BY_LOADER:
        oneflight_load_set_ttl(load, SECOND);
        break;
    case BY_DEADLINE_WITHOUT_TTL:
        oneflight_load_set_ttl(load, FOREVER);
        oneflight_load_expire_by(load, now() + SECOND);
        break;
    case BY_DEADLINE:
        oneflight_load_expire_by(load, now() + SECOND);
        break;
    case BY_SHARED_DEADLINE: /* a token, say, which asking again does not prolong */
        oneflight_load_expire_by(load, (now() / SECOND + 1) * SECOND);
        break;
    default:
        break;
    }
    return run_script(load, &origin);
}

/* The loads for ten seconds of a get in every millisecond. */
static int loads_of_a_hot_key(enum cut cut, double refresh_ahead)
{
    options.nonblocking_loader = true;
    options.refresh_ahead = refresh_ahead;
    options.loader = load_briefly;
    options.loader_context = &cut;
    open_cache();
    get_repeatedly(REQUEST("hot", .ttl = cut == BY_REQUEST ? SECOND : 0), 10000, MILLISECOND);
    return origin.calls;
}

static void check_loads_for_each_cut(void)
{
    const double shares[] = {0.01, 0.1, 0.5};
    for (enum cut cut = BY_REQUEST; cut < CUTS; cut++) {
        int plain = loads_of_a_hot_key(cut, 0);
        CHECK(plain >= 10);
        for (size_t i = 0; i < COUNT(shares); i++)
            CHECK_RANGE(loads_of_a_hot_key(cut, shares[i]), 10, SMALL_MULTIPLE * plain);
    }
}

TEST(refreshes, cost_a_small_multiple_of_expiry_whatever_shortened_the_life)
{
    check_loads_for_each_cut();
}

TEST(refreshes, cost_no_more_beside_the_stale_windows)
{
    options.stale_while_revalidate = options.stale_if_error = HOUR;
    check_loads_for_each_cut();
}

TEST(refreshes, cost_at_most_four_times_as_much_whatever_the_ttl_beside_the_deadline)
{
    for (int seconds = 2; seconds <= 12; seconds++) {
        options.default_ttl = seconds * SECOND;
        CHECK_RANGE(loads_of_a_hot_key(BY_DEADLINE, 0.1), 10, 4 * 10 + 1);
    }
}

TEST(refreshes, cost_no_more_when_jitter_takes_most_of_the_life)
{
    options.ttl_jitter = 1; /* so a life is half a second on average */
    CHECK_RANGE(loads_of_a_hot_key(BY_REQUEST, 0.5), 10, SMALL_MULTIPLE * 30);
}

TEST(refreshes, cost_no_more_when_the_share_is_the_whole_life)
{
    CHECK_RANGE(loads_of_a_hot_key(BY_REQUEST, 0.99), 10, 10 * 11);
    CHECK_RANGE(loads_of_a_hot_key(BY_REQUEST, 1), 10, 10 * 11);
    CHECK_RANGE(loads_of_a_hot_key(BY_DEADLINE, 1), 10, 10 * 11);
}

TEST(refreshes, still_spare_the_callers_of_a_value_with_a_deadline)
{
    loads_of_a_hot_key(BY_DEADLINE, 0.1);
    CHECK_EQ(stats().leads, 1);
}

static void load_batch_briefly(oneflight_load *const *loads, size_t count, void *cut)
{
    for (size_t i = 0; i < count; i++)
        oneflight_load_finish(loads[i], load_briefly(loads[i], cut));
}

TEST(refreshes, cost_no_more_in_batches)
{
    const oneflight_request requests[] = {REQUEST("a"), REQUEST("b")};
    enum cut cut = BY_DEADLINE;
    options.nonblocking_loader = true;
    options.refresh_ahead = 0.1;
    options.batch_loader = load_batch_briefly;
    options.loader_context = &cut;
    open_cache();
    for (int i = 0; i < 5000; i++) {
        oneflight_result results[COUNT(requests)];
        CHECK_OK(oneflight_get_many(cache, requests, COUNT(requests), results));
        source_of(results[0]);
        source_of(results[1]);
        jump(MILLISECOND);
    }
    CHECK_RANGE(origin.calls, 2 * 5, SMALL_MULTIPLE * 2 * 5);
}

/* ---- Deadlines ---- */

static struct script other;

/* "hot" has a second to live, and its refresh is queued behind the load of another key. */
static void queue_a_refresh(struct call *blocker)
{
    other = (struct script){.pending = true};
    options.nonblocking_loader = origin.pending = true;
    options.refresh_ahead = 0.5;
    options.max_loads = 1;
    open_cache();
    set("hot", "old", 10 * SECOND);
    jump(9 * SECOND);
    start(blocker, ASYNC, REQUEST("other", BY(&other)));
    CHECK_VALUE(get("hot"), HIT, "old");
    CHECK_EQ(origin.calls, 0);
}

static void end_blocker(struct call *blocker)
{
    finish_load(&other, 0);
    oneflight_result result = outcome(blocker);
    oneflight_release(&result);
}

TEST(refreshes, a_get_that_joins_a_queued_one_has_a_whole_load_timeout)
{
    const oneflight_duration queued_for[] = {SECOND, 30 * SECOND, MINUTE - 1, MINUTE, HOUR};
    for (enum way way = PLAIN; way < WAYS; way++) {
        for (size_t i = 0; i < COUNT(queued_for); i++) {
            struct call blocker, call;
            queue_a_refresh(&blocker);
            advance(queued_for[i]);
            start(&call, way, REQUEST("hot"));
            advance(MINUTE / 2);
            end_blocker(&blocker);
            advance(MINUTE / 2 - 1);
            CHECK(!call.done);
            finish_load(&origin, 0);
            source_of(outcome(&call));
            CHECK_EQ(origin.calls, 1);
        }
    }
}

TEST(refreshes, one_that_started_late_does_not_pass_its_time_in_the_queue_on_to_a_get)
{
    struct call blocker, call;
    queue_a_refresh(&blocker);
    advance(59 * SECOND);
    end_blocker(&blocker);
    start(&call, ASYNC, REQUEST("hot"));
    advance(2 * SECOND);
    CHECK(!call.done);
    finish_load(&origin, 0);
    CHECK_VALUE(outcome(&call), JOINED, "v1");
}

TEST(refreshes, one_that_waits_for_a_loader_thread_passes_no_spent_time_on_either)
{
    struct call blocker, call;
    other.held = origin.pending = true;
    options.refresh_ahead = 0.5;
    options.max_loader_threads = 1;
    open_cache();
    set("hot", "old", 10 * SECOND);
    jump(9 * SECOND);
    start(&blocker, ASYNC, REQUEST("other", BY(&other)));
    AWAIT(other.calls == 1);
    CHECK_VALUE(get("hot"), HIT, "old");
    advance(59 * SECOND);
    start(&call, ASYNC, REQUEST("hot"));
    latch_open(&other.latch);
    source_of(outcome(&blocker));
    advance(2 * SECOND);
    CHECK(!call.done);
    finish_load(&origin, 0);
    source_of(outcome(&call));
}

TEST(refreshes, a_get_that_joins_a_queued_one_still_times_out)
{
    struct call blocker, call;
    queue_a_refresh(&blocker);
    advance(59 * SECOND);
    start(&call, ASYNC, REQUEST("hot"));
    advance(MINUTE);
    CHECK_STATUS(outcome(&call), ONEFLIGHT_ELOADTIMEOUT, JOINED);
    end_blocker(&blocker);
    CHECK_EQ(origin.calls, 0);
}

TEST(refreshes, one_that_never_left_the_queue_is_not_remembered_as_a_failure)
{
    struct call blocker;
    options.error_ttl = 2 * HOUR;
    queue_a_refresh(&blocker);
    advance(HOUR);
    origin.pending = false;
    end_blocker(&blocker);
    source_of(get("hot"));
    CHECK_EQ(origin.calls, 1);
}

/* ---- Tags ---- */

static void open_for_tags(bool once_stale)
{
    options.nonblocking_loader = true;
    options.default_ttl = 10 * SECOND;
    options.refresh_ahead = once_stale ? 0 : 0.5;
    options.stale_while_revalidate = once_stale ? HOUR : 0;
    open_cache();
    set_with(REQUEST("a", TAGS("of the value", "of both")), "old");
    jump(once_stale ? 11 * SECOND : 9 * SECOND);
}

#define TAGGED_GET REQUEST("a", TAGS("of both", "of the get"))
static const char *const all_tags[] = {"of the value", "of both", "of the get"};

TEST(refreshes, carry_the_tags_of_the_value_and_of_the_get)
{
    for (int once_stale = 0; once_stale < 2; once_stale++) {
        for (enum way way = PLAIN; way < WAYS; way++) {
            for (size_t i = 0; i < COUNT(all_tags); i++) {
                struct call call;
                open_for_tags(once_stale);
                start(&call, way, TAGGED_GET);
                source_of(outcome(&call));
                CHECK_CACHED("a", "v1");
                CHECK_OK(oneflight_invalidate_tag(cache, all_tags[i]));
                CHECK_EQ(stats().entries, 0);
            }
        }
    }
}

TEST(refreshes, are_beaten_by_any_of_those_tags)
{
    origin.pending = true;
    for (size_t i = 0; i < COUNT(all_tags); i++) {
        open_for_tags(false);
        source_of(get_with(TAGGED_GET));
        CHECK_OK(oneflight_invalidate_tag(cache, all_tags[i]));
        CHECK(oneflight_load_beaten(origin.loads[0]));
        finish_load(&origin, 0);
        CHECK(!is_cached("a") || i == 2); /* the old value never had the get's tag */
        CHECK_EQ(stats().bytes > 0, is_cached("a"));
    }
}

TEST(refreshes, count_each_tag_once_however_often_it_comes)
{
    size_t bytes = strlen("a") + strlen("v") + ONEFLIGHT_ENTRY_OVERHEAD;
    for (size_t i = 0; i < COUNT(all_tags); i++)
        bytes += strlen(all_tags[i]) + ONEFLIGHT_TAG_OVERHEAD;
    origin.value = "v";
    open_for_tags(false);
    source_of(get_with(TAGGED_GET));
    get_repeatedly(TAGGED_GET, 20, 9 * SECOND);
    CHECK_EQ(stats().refreshes, 21);
    CHECK_EQ(stats().bytes, bytes);
}
