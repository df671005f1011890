/* A restart changes nothing that a get can see. */
#include "rig.h"

#include <stdlib.h>

TestSuite(restart, .init = rig_begin, .fini = rig_end, .timeout = 120);

#define HIT ONEFLIGHT_SOURCE_HIT
#define LED ONEFLIGHT_SOURCE_LED
#define STALE ONEFLIGHT_SOURCE_STALE

static void renew_both(void)
{
    renew(&rig.saver);
    renew(&rig.restorer);
}

static void pass(oneflight_duration duration)
{
    oneflight_fake_clock_advance(rig.clock, duration);
}

/* The saver goes on living through the downtime, and so shows what the restorer should do. */
static size_t restart_after(oneflight_duration downtime)
{
    save();
    backdate(downtime);
    pass(downtime);
    return restore(NEVER);
}

Test(restart, idle_time_runs_on_from_the_last_use)
{
    rig.options.idle_ttl = 16 * HOUR;
    rig.options.default_ttl = NEVER;
    renew_both();
    fill(rig.saver, 3);
    pass(10 * HOUR);
    get(rig.saver, "key-1", NULL);
    get(rig.saver, "key-2", NULL);
    pass(4 * HOUR);
    cr_expect_eq(restart_after(4 * HOUR), 2);
    cr_expect(has(rig.restorer, "key-0", NULL));
    pass(8 * HOUR - SLACK);
    cr_expect_eq(get(rig.restorer, "key-1", load_nothing), HIT);
    pass(HOUR + SLACK);
    cr_expect(has(rig.restorer, "key-1", "key-1") && has(rig.restorer, "key-2", NULL));
}

Test(restart, restarts_in_a_row_keep_no_unused_value_alive)
{
    rig.options.idle_ttl = 16 * HOUR;
    rig.options.default_ttl = NEVER;
    renew_both();
    fill(rig.saver, 1);
    int hours = 0;
    for (; hours < 100 && restart_after(HOUR); hours++) {
        oneflight_cache *restored = rig.restorer;
        rig.restorer = rig.saver;
        rig.saver = restored;
        renew(&rig.restorer);
    }
    cr_expect_eq(hours, 16);
}

Test(restart, a_last_use_that_is_unknown_counts_from_the_save)
{
    rig.options.idle_ttl = 4 * HOUR;
    renew(&rig.restorer);
    fill(rig.saver, 1);
    cr_expect_eq(restart_after(3 * HOUR), 1);
    pass(2 * HOUR);
    cr_expect(has(rig.restorer, "key-0", NULL));
}

Test(restart, stale_windows_end_when_they_would_have)
{
    rig.options.stale_while_revalidate = 4 * HOUR;
    rig.options.stale_if_error = 8 * HOUR;
    renew_both();
    set(rig.saver, "stale at the save", "v", HOUR);
    set(rig.saver, "stale at the restore", "v", 3 * HOUR);
    set(rig.saver, "expired by a call", "v", 0);
    oneflight_expire(rig.saver, "expired by a call", 17);
    pass(2 * HOUR);
    cr_expect_eq(restart_after(2 * HOUR), 3);
    cr_expect_eq(get(rig.restorer, "stale at the restore", load_new), STALE);
    cr_expect_eq(stats_of(rig.restorer).refreshes, 1);
    cr_expect_eq(get(rig.restorer, "expired by a call", load_new), LED);
    pass(5 * HOUR - SLACK);
    cr_expect_eq(get(rig.restorer, "stale at the save", load_failure), STALE);
    pass(SLACK);
    cr_expect_eq(get(rig.restorer, "stale at the save", load_failure), LED);
}

Test(restart, a_cache_without_stale_windows_takes_no_stale_value)
{
    rig.options.stale_if_error = NEVER;
    renew(&rig.saver);
    set(rig.saver, "key", "v", HOUR);
    pass(2 * HOUR);
    cr_expect_eq(save(), 1);
    cr_expect_eq(restore(NEVER), 0);
}

/* Whether a get in the restorer starts a refresh. */
static bool refreshes(const char *key, oneflight_loader *loader)
{
    uint64_t before = stats_of(rig.restorer).refreshes;
    get(rig.restorer, key, loader);
    return stats_of(rig.restorer).refreshes > before;
}

Test(restart, a_refresh_is_due_when_it_would_have_been)
{
    rig.options.refresh_ahead = 0.5;
    renew_both();
    set(rig.saver, "due", "v", 6 * HOUR);
    set(rig.saver, "not yet", "v", 10 * HOUR);
    pass(2 * HOUR);
    restart_after(2 * HOUR);
    cr_expect(refreshes("due", load_new));
    pass(HOUR - SLACK);
    cr_expect_not(refreshes("not yet", load_new));
    pass(SLACK);
    cr_expect(refreshes("not yet", load_new));
}

Test(restart, a_refresh_that_was_under_way_is_due_again)
{
    rig.options.refresh_ahead = 0.5;
    renew_both();
    fill(rig.saver, 1);
    pass(6 * HOUR);
    get(rig.saver, "key-0", load_later);
    restart_after(0);
    oneflight_load_finish(pending, ONEFLIGHT_NOT_FOUND);
    cr_expect(refreshes("key-0", load_new));
}

Test(restart, a_back_off_runs_on)
{
    rig.options.refresh_ahead = 0.5;
    rig.options.error_ttl = 2 * HOUR; /* the least pause */
    renew_both();
    fill(rig.saver, 1);
    pass(6 * HOUR);
    get(rig.saver, "key-0", load_failure);
    restart_after(HOUR);
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = "key-0";
    request.key_size = 5;
    request.loader = load_new;
    cr_assert_eq(oneflight_refresh(rig.restorer, &request), ONEFLIGHT_OK);
    get(rig.restorer, "key-0", load_new);
    cr_expect_eq(stats_of(rig.restorer).refreshes, 0);
    pass(HOUR);
    cr_expect(refreshes("key-0", load_new));
}

Test(restart, refresh_ahead_can_be_turned_on_and_off)
{
    fill(rig.saver, 1);
    rig.options.refresh_ahead = 0.5;
    renew(&rig.restorer);
    restart_after(0);
    pass(4 * HOUR);
    cr_expect_not(refreshes("key-0", load_new));
    pass(2 * HOUR);
    cr_expect(refreshes("key-0", load_new));

    renew(&rig.saver);
    fill(rig.saver, 1);
    rig.options.refresh_ahead = 0;
    rig.options.stale_while_revalidate = HOUR;
    renew(&rig.restorer);
    restart_after(9 * HOUR);
    cr_expect_not(refreshes("key-0", load_new));
}

Test(restart, jitter_is_not_taken_from_a_life_twice)
{
    rig.options.ttl_jitter = 0.5;
    renew_both();
    fill(rig.saver, 50);
    restart_after(HOUR);
    for (size_t i = 0; i < 50; i++) {
        oneflight_duration lost =
            time_left(rig.saver, numbered(i)) - time_left(rig.restorer, numbered(i));
        cr_assert(lost >= 0 && lost < SLACK, "key-%zu", i);
    }
}

static oneflight_status load_nothing_with_a_tag(oneflight_load *load, void *context)
{
    oneflight_load_add_tag(load, "tag");
    return load_nothing(load, context);
}

Test(restart, a_missing_row_stays_missing_with_its_tags)
{
    rig.options.not_found_ttl = 4 * HOUR;
    renew_both();
    get(rig.saver, "plain", load_nothing);
    get(rig.saver, "tagged", load_nothing_with_a_tag);
    cr_expect_eq(restart_after(2 * HOUR), 0, "only values are counted");
    cr_expect_eq(stats_of(rig.restorer).bytes, stats_of(rig.saver).bytes);
    oneflight_invalidate_tag(rig.restorer, "tag");
    cr_expect_eq(get(rig.restorer, "tagged", load_new), LED);
    pass(2 * HOUR - SLACK);
    cr_expect_eq(get(rig.restorer, "plain", load_new), HIT);
    cr_expect(has(rig.restorer, "plain", NULL));
    pass(SLACK);
    cr_expect_eq(get(rig.restorer, "plain", load_new), LED);
}

Test(restart, a_missing_row_keeps_to_max_ttl_and_to_the_new_not_found_ttl)
{
    const oneflight_duration limits[][2] = {{HOUR, NEVER}, {NEVER, HOUR}, {0, NEVER}};
    rig.options.not_found_ttl = NEVER;
    renew(&rig.saver);
    get(rig.saver, "key", load_nothing);
    save();
    for (size_t i = 0; i < 3; i++) {
        rig.options.not_found_ttl = limits[i][0];
        renew(&rig.restorer);
        restore(limits[i][1]);
        cr_expect_eq(stats_of(rig.restorer).entries, limits[i][0] > 0);
        pass(HOUR);
        cr_expect_eq(get(rig.restorer, "key", load_new), LED);
    }
}

/* Every time here is a whole number of hours, and the gets after the restart come on the half hour.
 * So the moments that a real save and restore take cannot make the two caches differ. */
Test(restart, a_restored_cache_answers_as_the_one_that_ran_on)
{
    enum { KEYS = 40, SEEDS = 32 };
    oneflight_loader *const loaders[] = {load_new, load_new, load_nothing, load_failure};
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        rig.options.default_ttl = 16 * HOUR;
        rig.options.idle_ttl = seed & 1 ? 16 * HOUR : 0;
        rig.options.refresh_ahead = seed & 2 ? 0.5 : 0;
        rig.options.stale_while_revalidate = seed & 4 ? 4 * HOUR : 0;
        rig.options.stale_if_error = seed & 8 ? 12 * HOUR : 0;
        rig.options.not_found_ttl = seed & 16 ? 8 * HOUR : 0;
        renew_both();
        unsigned state = seed;
        for (int hour = 0; hour < 30; hour++, pass(HOUR))
            for (int i = 0; i < 3; i++)
                get(rig.saver, numbered(rand_r(&state) % KEYS), loaders[rand_r(&state) % 4]);
        restart_after(rand_r(&state) % 6 * HOUR);
        pass(HOUR / 2);
        uint64_t refreshed = stats_of(rig.saver).refreshes;
        for (size_t key = 0; key < KEYS; key++) {
            oneflight_loader *loader = loaders[rand_r(&state) % 4];
            cr_assert_eq(get(rig.restorer, numbered(key), loader),
                         get(rig.saver, numbered(key), loader), "seed %u, key %zu", seed, key);
            cr_assert_eq(stats_of(rig.restorer).refreshes,
                         stats_of(rig.saver).refreshes - refreshed, "seed %u, key %zu", seed, key);
            pass(key % 4 ? 0 : HOUR);
        }
    }
}
