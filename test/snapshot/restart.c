/* A restart changes nothing that a get can see. */
#include "two_caches.h"

#include <stdlib.h>

static void renew_both(void)
{
    renew(&cache);
    renew(&restorer);
}

/* The saver goes on living through the downtime, and so shows what the restorer should do. */
static size_t restart_after(oneflight_duration downtime)
{
    save();
    backdate(downtime);
    jump(downtime);
    return restore(FOREVER);
}

SNAPSHOT_TEST(restart, idle_time_runs_on_from_the_last_use)
{
    options.idle_ttl = 16 * HOUR;
    options.default_ttl = FOREVER;
    renew_both();
    fill(cache, 3);
    jump(10 * HOUR);
    get_in(cache, "k0000001", NULL);
    get_in(cache, "k0000002", NULL);
    jump(4 * HOUR);
    CHECK_EQ(restart_after(4 * HOUR), 2);
    CHECK(has(restorer, "k0000000", NULL));
    jump(8 * HOUR - SLACK);
    CHECK_EQ(get_in(restorer, "k0000001", load_nothing), HIT);
    jump(HOUR + SLACK);
    CHECK(has(restorer, "k0000001", "k0000001") && has(restorer, "k0000002", NULL));
}

SNAPSHOT_TEST(restart, restarts_in_a_row_keep_no_unused_value_alive)
{
    options.idle_ttl = 16 * HOUR;
    options.default_ttl = FOREVER;
    renew_both();
    fill(cache, 1);
    int hours = 0;
    for (; hours < 100 && restart_after(HOUR); hours++) {
        oneflight_cache *restored = restorer;
        restorer = cache;
        cache = restored;
        renew(&restorer);
    }
    CHECK_EQ(hours, 16);
}

SNAPSHOT_TEST(restart, a_last_use_that_is_unknown_counts_from_the_save)
{
    options.idle_ttl = 4 * HOUR;
    renew(&restorer);
    fill(cache, 1);
    CHECK_EQ(restart_after(3 * HOUR), 1);
    jump(2 * HOUR);
    CHECK(has(restorer, "k0000000", NULL));
}

SNAPSHOT_TEST(restart, stale_windows_end_when_they_would_have)
{
    options.stale_while_revalidate = 4 * HOUR;
    options.stale_if_error = 8 * HOUR;
    renew_both();
    set("stale at the save", "v", HOUR);
    set("stale at the restore", "v", 3 * HOUR);
    set("expired by a call", "v", 0);
    oneflight_expire(cache, "expired by a call", 17);
    jump(2 * HOUR);
    CHECK_EQ(restart_after(2 * HOUR), 3);
    CHECK_EQ(get_in(restorer, "stale at the restore", load_new), STALE);
    CHECK_EQ(stats_of(restorer).refreshes, 1);
    CHECK_EQ(get_in(restorer, "expired by a call", load_new), LED);
    jump(5 * HOUR - SLACK);
    CHECK_EQ(get_in(restorer, "stale at the save", load_failure), STALE);
    jump(SLACK);
    CHECK_EQ(get_in(restorer, "stale at the save", load_failure), LED);
}

SNAPSHOT_TEST(restart, a_cache_without_stale_windows_takes_no_stale_value)
{
    options.stale_if_error = FOREVER;
    renew(&cache);
    set("key", "v", HOUR);
    jump(2 * HOUR);
    CHECK_EQ(save(), 1);
    CHECK_EQ(restore(FOREVER), 0);
}

/* Whether a get in the restorer starts a refresh. */
static bool refreshes(const char *key, oneflight_loader *loader)
{
    uint64_t before = stats_of(restorer).refreshes;
    get_in(restorer, key, loader);
    return stats_of(restorer).refreshes > before;
}

SNAPSHOT_TEST(restart, a_refresh_is_due_when_it_would_have_been)
{
    options.refresh_ahead = 0.5;
    renew_both();
    set("due", "v", 6 * HOUR);
    set("not yet", "v", 10 * HOUR);
    jump(2 * HOUR);
    restart_after(2 * HOUR);
    CHECK(refreshes("due", load_new));
    jump(HOUR - SLACK);
    CHECK(!refreshes("not yet", load_new));
    jump(SLACK);
    CHECK(refreshes("not yet", load_new));
}

SNAPSHOT_TEST(restart, a_refresh_that_was_under_way_is_due_again)
{
    options.refresh_ahead = 0.5;
    renew_both();
    fill(cache, 1);
    jump(6 * HOUR);
    get_in(cache, "k0000000", load_later);
    restart_after(0);
    oneflight_load_finish(pending, ONEFLIGHT_NOT_FOUND);
    CHECK(refreshes("k0000000", load_new));
}

SNAPSHOT_TEST(restart, a_back_off_runs_on)
{
    options.refresh_ahead = 0.5;
    options.error_ttl = 2 * HOUR; /* the least pause */
    renew_both();
    fill(cache, 1);
    jump(6 * HOUR);
    get_in(cache, "k0000000", load_failure);
    restart_after(HOUR);
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = "k0000000";
    request.key_size = 8;
    request.loader = load_new;
    CHECK_OK(oneflight_refresh(restorer, &request));
    get_in(restorer, "k0000000", load_new);
    CHECK_EQ(stats_of(restorer).refreshes, 0);
    jump(HOUR);
    CHECK(refreshes("k0000000", load_new));
}

SNAPSHOT_TEST(restart, refresh_ahead_can_be_turned_on_and_off)
{
    fill(cache, 1);
    options.refresh_ahead = 0.5;
    renew(&restorer);
    restart_after(0);
    jump(4 * HOUR);
    CHECK(!refreshes("k0000000", load_new));
    jump(2 * HOUR);
    CHECK(refreshes("k0000000", load_new));

    renew(&cache);
    fill(cache, 1);
    options.refresh_ahead = 0;
    options.stale_while_revalidate = HOUR;
    renew(&restorer);
    restart_after(9 * HOUR);
    CHECK(!refreshes("k0000000", load_new));
}

SNAPSHOT_TEST(restart, jitter_is_not_taken_from_a_life_twice)
{
    options.ttl_jitter = 0.5;
    renew_both();
    fill(cache, 50);
    restart_after(HOUR);
    for (size_t i = 0; i < 50; i++) {
        oneflight_duration lost = time_left(cache, numbered(i)) - time_left(restorer, numbered(i));
        cr_assert(lost >= 0 && lost < SLACK, "key %zu", i);
    }
}

static oneflight_status load_nothing_with_a_tag(oneflight_load *load, void *context)
{
    oneflight_load_add_tag(load, "tag");
    return load_nothing(load, context);
}

SNAPSHOT_TEST(restart, a_missing_row_stays_missing_with_its_tags)
{
    options.not_found_ttl = 4 * HOUR;
    renew_both();
    get_in(cache, "plain", load_nothing);
    get_in(cache, "tagged", load_nothing_with_a_tag);
    cr_expect_eq(restart_after(2 * HOUR), 0, "only values are counted");
    CHECK_EQ(stats_of(restorer).bytes, stats_of(cache).bytes);
    oneflight_invalidate_tag(restorer, "tag");
    CHECK_EQ(get_in(restorer, "tagged", load_new), LED);
    jump(2 * HOUR - SLACK);
    CHECK_EQ(get_in(restorer, "plain", load_new), HIT);
    CHECK(has(restorer, "plain", NULL));
    jump(SLACK);
    CHECK_EQ(get_in(restorer, "plain", load_new), LED);
}

SNAPSHOT_TEST(restart, a_missing_row_keeps_to_max_ttl_and_to_the_new_not_found_ttl)
{
    const oneflight_duration limits[][2] = {{HOUR, FOREVER}, {FOREVER, HOUR}, {0, FOREVER}};
    options.not_found_ttl = FOREVER;
    renew(&cache);
    get_in(cache, "key", load_nothing);
    save();
    for (size_t i = 0; i < 3; i++) {
        options.not_found_ttl = limits[i][0];
        renew(&restorer);
        restore(limits[i][1]);
        CHECK_EQ(stats_of(restorer).entries, limits[i][0] > 0);
        jump(HOUR);
        CHECK_EQ(get_in(restorer, "key", load_new), LED);
    }
}

/* Every time here is a whole number of hours, and the gets after the restart come on the half hour.
 * So the moments that a real save and restore take cannot make the two caches differ. */
SNAPSHOT_TEST(restart, a_restored_cache_answers_as_the_one_that_ran_on)
{
    enum { KEYS = 40, SEEDS = 32 };
    oneflight_loader *const loaders[] = {load_new, load_new, load_nothing, load_failure};
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        options.default_ttl = 16 * HOUR;
        options.idle_ttl = seed & 1 ? 16 * HOUR : 0;
        options.refresh_ahead = seed & 2 ? 0.5 : 0;
        options.stale_while_revalidate = seed & 4 ? 4 * HOUR : 0;
        options.stale_if_error = seed & 8 ? 12 * HOUR : 0;
        options.not_found_ttl = seed & 16 ? 8 * HOUR : 0;
        renew_both();
        unsigned state = seed;
        for (int hour = 0; hour < 30; hour++, jump(HOUR))
            for (int i = 0; i < 3; i++)
                get_in(cache, numbered(rand_r(&state) % KEYS), loaders[rand_r(&state) % 4]);
        restart_after(rand_r(&state) % 6 * HOUR);
        jump(HOUR / 2);
        uint64_t refreshed = stats_of(cache).refreshes;
        for (size_t key = 0; key < KEYS; key++) {
            oneflight_loader *loader = loaders[rand_r(&state) % 4];
            cr_assert_eq(get_in(restorer, numbered(key), loader),
                         get_in(cache, numbered(key), loader), "seed %u, key %zu", seed, key);
            cr_assert_eq(stats_of(restorer).refreshes, stats_of(cache).refreshes - refreshed,
                         "seed %u, key %zu", seed, key);
            jump(key % 4 ? 0 : HOUR);
        }
    }
}
