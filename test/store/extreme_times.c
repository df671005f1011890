/*
 * Sums of times saturate. Random calls with extreme options, TTLs and clocks must serve a value
 * just when wider arithmetic says so. Under UBSan an overflow anywhere on their way fails the test
 * too.
 */
#include "support/rig.h"

enum { SEED = 20261231, CACHES = 400, CALLS = 60 };

static uint64_t state = SEED;
static _Atomic int64_t time_now;

static int64_t read_time(void *unused)
{
    (void)unused;
    return time_now;
}

static int64_t saturated_sum(int64_t time, oneflight_duration duration)
{
    int64_t sum;
    return duration == FOREVER || __builtin_add_overflow(time, duration, &sum) ? FOREVER : sum;
}

/* Returns a positive duration, most often one that ends at or near the end of time. */
static oneflight_duration extreme_duration(void)
{
    const oneflight_duration choices[] = {
        1, SECOND, HOUR, FOREVER / 2, FOREVER / 2 + 1, FOREVER - SECOND / 2, FOREVER - 1, FOREVER};
    oneflight_duration duration = choices[next_below(&state, COUNT(choices))];
    return time_now > 0 && duration > time_now && next_below(&state, 2) ? duration - time_now
                                                                        : duration;
}

static oneflight_duration perhaps_extreme(void)
{
    return next_below(&state, 2) ? extreme_duration() : 0;
}

static oneflight_status load_extremely(oneflight_load *load, void *unused)
{
    (void)unused;
    oneflight_load_set_ttl(load, perhaps_extreme());
    oneflight_load_set_cost(load, extreme_duration());
    CHECK(oneflight_load_time_left(load) >= 0);
    if (!next_below(&state, 3))
        oneflight_load_limit_stale(load, perhaps_extreme());
    if (!next_below(&state, 3))
        oneflight_load_expire_by(load, next_below(&state, 4) ? extreme_duration() : INT64_MIN);
    switch (next_below(&state, 5)) {
    case 0:
        return ONEFLIGHT_NOT_FOUND;
    case 1:
        return oneflight_load_fail(load, 1, "down");
    default:
        return oneflight_load_set(load, "v", 1);
    }
}

static void open_extreme_cache(void)
{
    const int64_t starts[] = {INT64_MIN, -FOREVER / 2, -1, 0, FOREVER / 2, FOREVER - HOUR};
    const double shares[] = {0, 0, 0.5, 1};
    time_now = starts[next_below(&state, COUNT(starts))];
    options.clock = read_time;
    options.loader = load_extremely;
    options.nonblocking_loader = true;
    options.max_entries = next_below(&state, 3);
    options.eviction = next_below(&state, 3);
    options.default_ttl = extreme_duration();
    options.load_timeout = extreme_duration();
    options.cleanup_interval = extreme_duration();
    options.refresh_ahead = shares[next_below(&state, COUNT(shares))];
    options.ttl_jitter = shares[next_below(&state, COUNT(shares))];
    options.stale_while_revalidate = perhaps_extreme();
    options.stale_if_error = perhaps_extreme();
    options.not_found_ttl = perhaps_extreme();
    options.error_ttl = perhaps_extreme();
    options.idle_ttl = perhaps_extreme();
    open_cache();
}

static void check_get(const char *key)
{
    oneflight_result result = get_with(REQUEST(key, .ttl = perhaps_extreme()));
    if (result.status == ONEFLIGHT_OK && result.source == HIT)
        CHECK(time_now < result.expires_at);
    if (result.source == STALE)
        CHECK(time_now < saturated_sum(result.expires_at, options.stale_while_revalidate) ||
              time_now < saturated_sum(result.expires_at, options.stale_if_error));
    oneflight_release(&result);
}

/* For a value that has just been given this TTL. */
static void check_life(const char *key, oneflight_duration ttl, bool may_be_shorter)
{
    int64_t end = saturated_sum(time_now, ttl);
    CHECK_RANGE(expiry_of(peek(key)), may_be_shorter || options.ttl_jitter ? time_now + 1 : end,
                end);
}

static void make_a_call(const char *key)
{
    oneflight_duration ttl = extreme_duration();
    switch (next_below(&state, 9)) {
    case 0:
        set(key, "v", ttl);
        check_life(key, ttl, false);
        break;
    case 1:
        if (touch(key, ttl) == ONEFLIGHT_OK)
            check_life(key, ttl, true); /* a loader may have limited its life */
        break;
    case 2:
        expire(key);
        CHECK_ABSENT(key);
        break;
    case 3:
        CHECK(oneflight_maintain(cache) >= 0);
        CHECK_OK(refresh(REQUEST(key)));
        break;
    case 4: /* Time never reaches FOREVER, and the last value needs a nanosecond to live in. */
        if (saturated_sum(time_now, ttl) < FOREVER - 1)
            time_now += ttl;
        break;
    case 5:
        set_with(REQUEST(key, .ttl = ttl, .flags = ONEFLIGHT_KEEP_TTL), "v");
        break;
    default:
        check_get(key);
    }
}

TEST(extreme_times, no_sum_overflows_and_no_value_outlives_its_time)
{
    printf("seed %d\n", SEED);
    for (int i = 0; i < CACHES; i++) {
        open_extreme_cache();
        for (int call = 0; call < CALLS; call++)
            make_a_call(next_below(&state, 2) ? "a" : "b");
    }
}

/* Only the system's clock lets a hit judge by the coarse time and the longest lead of any refresh.
 */
TEST(extreme_times, a_refresh_that_is_due_ages_ahead_makes_no_expired_value_a_hit)
{
    use_real_time();
    options.refresh_ahead = 1;
    options.stale_if_error = HOUR;
    open_cache();
    set("long", "v", FOREVER - oneflight_now(cache) - SECOND / 2);
    set("short", "old", HOUR);
    expire("short");
    CHECK_VALUE(get("short"), LED, "v1");
}
