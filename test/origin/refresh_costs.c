/* Refreshing costs only a few loads more than plain expiry, however short a life turns out. */
#include "support/rig.h"

enum { SMALL_MULTIPLE = 3 };

/* These are the ways to cut a value's life from the default five minutes to a second. */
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

/* Returns the number of loads in ten seconds with one get in every millisecond. */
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
