/* The bound on refreshes holds for values that are touched, and for TTLs that vary. */
#include "support/rig.h"

#define STEP_TIME (50 * MILLISECOND)

static const double shares[] = {0.1, 0.5, 0.75, 0.9, 1};
static int loads;
static bool down;

static int most_times(double share)
{
    return share > 0.75 ? 11 : 5;
}

/* Returns the loads for a key that is got, and perhaps touched, twenty times a second. */
static int loads_within(oneflight_duration time, oneflight_loader *loader, double share,
                        oneflight_duration touch_ttl)
{
    options.nonblocking_loader = true;
    options.loader = loader;
    options.refresh_ahead = share;
    open_cache();
    loads = 0;
    for (int64_t end = now() + time; now() < end; jump(STEP_TIME)) {
        source_of(get("hot"));
        if (touch_ttl)
            CHECK_OK(touch("hot", touch_ttl));
    }
    return loads;
}

static void check_bound(oneflight_duration time, oneflight_loader *loader,
                        oneflight_duration touch_ttl)
{
    int plain = loads_within(time, loader, 0, touch_ttl);
    for (size_t i = 0; i < COUNT(shares); i++)
        CHECK_RANGE(loads_within(time, loader, shares[i], touch_ttl), 1,
                    most_times(shares[i]) * plain);
}

static int64_t next_full(oneflight_duration period)
{
    return (now() / period + 1) * period;
}

/* A login ends at the next full minute, however often it is touched or loaded. */
static oneflight_status load_login(oneflight_load *load, void *unused)
{
    (void)unused;
    if (loads++ && down)
        return oneflight_load_fail(load, 1, "down");
    oneflight_load_expire_by(load, next_full(MINUTE));
    return oneflight_load_set(load, "v", 1);
}

TEST(refresh_bound, holds_for_a_value_that_is_touched_up_to_its_deadline)
{
    check_bound(3 * MINUTE, load_login, 20 * SECOND);
    check_bound(3 * MINUTE, load_login, HOUR);
}

TEST(refresh_bound, a_touch_leaves_error_ttl_in_force)
{
    down = true;
    options.error_ttl = 10 * SECOND;
    open_cache();
    oneflight_duration life = next_full(MINUTE) - now();
    CHECK_RANGE(loads_within(life, load_login, 0.5, HOUR), 2, 2 + life / options.error_ttl);
}

TEST(refresh_bound, a_touch_that_changes_the_expiry_leaves_the_back_off_in_force)
{
    options.nonblocking_loader = true;
    options.refresh_ahead = 0.5;
    options.error_ttl = 10 * SECOND;
    origin.status = ONEFLIGHT_ELOAD;
    open_cache();
    set("a", "v", 2 * SECOND);
    for (int i = 0; i < 10; i++) {
        jump(SECOND);
        CHECK_VALUE(get("a"), HIT, "v");
        CHECK_OK(touch("a", 2 * SECOND));
    }
    CHECK_EQ(origin.calls, 1);
}

static oneflight_status load_long_then_short(oneflight_load *load, void *unused)
{
    (void)unused;
    oneflight_load_set_ttl(load, loads++ % 2 ? SECOND : MINUTE);
    return oneflight_load_set(load, "v", 1);
}

static oneflight_status load_late_then_early_deadline(oneflight_load *load, void *unused)
{
    (void)unused;
    oneflight_load_set_ttl(load, HOUR);
    oneflight_load_expire_by(load, now() + (loads++ % 2 ? SECOND : MINUTE));
    return oneflight_load_set(load, "v", 1);
}

TEST(refresh_bound, holds_for_lives_that_alternate)
{
    check_bound(5 * MINUTE, load_long_then_short, 0);
    check_bound(5 * MINUTE, load_late_then_early_deadline, 0);
}

/* A token lasts until the next full minute, and its server says so in whole units, rounding up. */
static oneflight_duration unit;

static oneflight_status load_rounded(oneflight_load *load, void *unused)
{
    (void)unused;
    loads++;
    oneflight_load_set_ttl(load, (next_full(MINUTE) - now() + unit - 1) / unit * unit);
    return oneflight_load_set(load, "v", 1);
}

TEST(refresh_bound, holds_for_ttls_that_are_rounded)
{
    const oneflight_duration units[] = {SECOND, 3 * SECOND, 10 * SECOND, 30 * SECOND};
    for (size_t i = 0; i < COUNT(units); i++) {
        unit = units[i];
        check_bound(5 * MINUTE, load_rounded, 0);
    }
}
