/* What comes through a save and a restore, for how long, and in what order. */
#include "two_caches.h"

#include <string.h>

#define expect_left(key, most)                                                                     \
    cr_expect(time_left(restorer, key) <= (most) && time_left(restorer, key) > (most)-SLACK,       \
              "%s has %lld", key, (long long)time_left(restorer, key))

SNAPSHOT_TEST(values, the_sample_of_version_1_restores)
{
    size_t count;
    CHECK_OK(oneflight_restore(restorer, SAMPLE_1, FOREVER, &count));
    CHECK_EQ(count, 4);
    CHECK(has(restorer, "user:42", "Ada") && has(restorer, "", ""));
    CHECK(has(restorer, "expired", NULL));
    CHECK_EQ(time_left(restorer, "forever"), FOREVER);
    oneflight_invalidate_tag(restorer, "row:42");
    CHECK(has(restorer, "user:42", NULL));
}

SNAPSHOT_TEST(values, the_sample_of_version_2_restores)
{
    options.stale_if_error = FOREVER;
    options.not_found_ttl = HOUR;
    renew(&restorer);
    size_t count;
    CHECK_OK(oneflight_restore(restorer, SAMPLE_2, FOREVER, &count));
    CHECK_EQ(count, 4);
    CHECK(has(restorer, "user:42", "Ada") && has(restorer, "", ""));
    CHECK_EQ(get_in(restorer, "stale", load_failure), STALE);
    CHECK_EQ(get_in(restorer, "missing", load_new), HIT);
}

SNAPSHOT_TEST(values, any_bytes_come_back)
{
    static char bytes[300000];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)(i * i);
    const size_t sizes[][2] = {{0, 1}, {1, 0}, {2, sizeof bytes}, {ONEFLIGHT_MAX_KEY_SIZE, 100}};
    for (size_t i = 0; i < 4; i++)
        oneflight_set(cache, bytes, sizes[i][0], bytes, sizes[i][1], 0);
    fill(cache, 10000);
    CHECK_EQ(save(), 10004);
    CHECK_EQ(restore(FOREVER), 10004);

    for (size_t i = 0; i < 4; i++) {
        oneflight_result result;
        CHECK_OK(oneflight_get(restorer, bytes, sizes[i][0], &result));
        CHECK(result.size == sizes[i][1] && memcmp(result.data, bytes, result.size) == 0);
        oneflight_release(&result);
    }
    size_t right = 0;
    for (size_t i = 0; i < 10000; i++)
        right += has(restorer, numbered(i), numbered(i));
    CHECK_EQ(right, 10000);
    CHECK_EQ(stats_of(restorer).bytes, stats_of(cache).bytes);
    CHECK_EQ(stats_of(cache).hits, 0);
}

SNAPSHOT_TEST(values, objects_failures_and_dead_values_are_left_out)
{
    options.error_ttl = 10 * HOUR;
    renew(&cache);
    set("fresh", "value", 0);
    set("dead", "value", HOUR);
    oneflight_set_object(cache, "object", 6, &options, 1, NULL, 0);
    get_in(cache, "failing", load_failure);
    jump(HOUR);
    CHECK_EQ(save(), 1);
    options.stale_if_error = FOREVER;
    renew(&restorer);
    CHECK_EQ(restore(FOREVER), 1);
    CHECK_EQ(stats_of(restorer).entries, 1);
    CHECK(has(restorer, "fresh", "value"));
}

SNAPSHOT_TEST(values, a_value_lives_for_what_the_wall_clock_has_left_of_it)
{
    set("long", "value", 10 * HOUR);
    set("short", "value", 3 * HOUR);
    set("forever", "value", FOREVER);
    jump(HOUR);
    save();
    backdate(2 * HOUR);
    jump(5000 * HOUR); /* a new process has another clock */
    CHECK_EQ(restore(FOREVER), 2);
    expect_left("long", 7 * HOUR);
    CHECK_EQ(time_left(restorer, "forever"), FOREVER);
    CHECK_EQ(stats_of(restorer).entries, 2);
}

SNAPSHOT_TEST(values, a_wall_clock_that_went_back_prolongs_nothing)
{
    set("key", "value", HOUR);
    save();
    backdate(-100 * HOUR);
    restore(FOREVER);
    CHECK_EQ(time_left(restorer, "key"), HOUR);
}

SNAPSHOT_TEST(values, max_ttl_only_shortens)
{
    set("short", "value", HOUR);
    set("long", "value", 10 * HOUR);
    set("forever", "value", FOREVER);
    save();
    restore(2 * HOUR);
    expect_left("short", HOUR);
    CHECK_EQ(time_left(restorer, "long"), 2 * HOUR);
    CHECK_EQ(time_left(restorer, "forever"), 2 * HOUR);
}

SNAPSHOT_TEST(values, jitter_spreads_the_expiries_that_max_ttl_would_align)
{
    enum { VALUES = 1000 };
    fill(cache, VALUES);
    save();
    options.ttl_jitter = 0.5;
    renew(&restorer);
    CHECK_EQ(restore(4 * HOUR), VALUES);
    size_t by_hour[5] = {0};
    for (size_t i = 0; i < VALUES; i++) {
        oneflight_duration left = time_left(restorer, numbered(i));
        CHECK(left >= 2 * HOUR && left <= 4 * HOUR);
        by_hour[left / HOUR]++;
    }
    CHECK(by_hour[2] > VALUES / 4 && by_hour[3] > VALUES / 4);
}

SNAPSHOT_TEST(values, a_restore_sets_off_no_refresh_before_its_time)
{
    options.refresh_ahead = 0.5;
    renew(&cache);
    renew(&restorer);
    set("key", "old", 100 * HOUR);
    save();
    restore(4 * HOUR);
    jump(HOUR);
    CHECK_EQ(get_in(restorer, "key", load_new), HIT);
    CHECK_EQ(stats_of(restorer).refreshes, 0);
    jump(2 * HOUR);
    CHECK_EQ(get_in(restorer, "key", load_new), HIT);
    CHECK_EQ(stats_of(restorer).refreshes, 1);
}

static oneflight_status load_credential(oneflight_load *load, void *context)
{
    (void)context;
    oneflight_load_set_ttl(load, HOUR);
    oneflight_load_expire_by(load, oneflight_fake_clock_now(fake_clock) + 3 * HOUR);
    oneflight_load_limit_stale(load, HOUR);
    return oneflight_load_set(load, "secret", 6);
}

SNAPSHOT_TEST(values, the_limits_of_a_load_still_bind)
{
    options.stale_if_error = 100 * HOUR;
    renew(&cache);
    renew(&restorer);
    get_in(cache, "key", load_credential);
    save();
    restore(FOREVER);
    expect_left("key", HOUR);
    CHECK_OK(oneflight_touch(restorer, "key", 3, 50 * HOUR));
    expect_left("key", 3 * HOUR);
    jump(3 * HOUR);
    CHECK_EQ(get_in(restorer, "key", load_failure), STALE);
    jump(HOUR);
    CHECK_EQ(get_in(restorer, "key", load_failure), LED);
}

static oneflight_status load_with_added_tag(oneflight_load *load, void *context)
{
    oneflight_load_add_tag(load, "added");
    return load_new(load, context);
}

SNAPSHOT_TEST(values, tags_come_back_and_added_ones_stay_added)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = "key";
    request.key_size = 3;
    request.tags = (const char *[]){"given"};
    request.tag_count = 1;
    request.loader = load_with_added_tag;
    oneflight_result result;
    oneflight_get_with(cache, &request, &result);
    oneflight_release(&result);
    save();

    for (int i = 0; i < 2; i++) {
        CHECK_EQ(restore(FOREVER), 1);
        oneflight_invalidate_tag(restorer, i ? "given" : "added");
        CHECK(has(restorer, "key", NULL));
    }

    restore(FOREVER);
    request.tag_count = 0;
    request.loader = load_new;
    CHECK_OK(oneflight_refresh(restorer, &request));
    oneflight_invalidate_tag(restorer, "added");
    CHECK(has(restorer, "key", "new"));
    oneflight_invalidate_tag(restorer, "given");
    CHECK(has(restorer, "key", NULL));
}

enum { MANY = 2000, FEW = 100 };

static size_t count_every_twentieth(void)
{
    size_t count = 0;
    for (size_t i = 0; i < MANY; i += MANY / FEW)
        count += !has(restorer, numbered(i), NULL);
    return count;
}

SNAPSHOT_TEST(values, a_smaller_cache_gets_the_values_that_were_read_most)
{
    for (int bounded = 0; bounded < 2; bounded++) {
        options.max_entries = bounded ? MANY : 0;
        renew(&cache);
        fill(cache, MANY);
        for (int round = 0; round < 4; round++)
            for (size_t i = 0; i < MANY; i += MANY / FEW)
                get_in(cache, numbered(i), NULL);
        CHECK_EQ(save(), MANY);

        options.max_entries = FEW + 1;
        renew(&restorer);
        set_in(restorer, "resident", "value", 0);
        CHECK_EQ(restore(FOREVER), FEW);
        CHECK_EQ(count_every_twentieth(), FEW);
        CHECK(has(restorer, "resident", "value"));
        CHECK_EQ(stats_of(restorer).evictions, 0);
    }
}

SNAPSHOT_TEST(values, a_value_that_does_not_fit_keeps_no_smaller_one_out)
{
    static char large[100000];
    oneflight_set(cache, "large", 5, large, sizeof large, 0);
    get_in(cache, "large", NULL);
    fill(cache, 10);
    save();
    options.max_bytes = sizeof large;
    renew(&restorer);
    CHECK_EQ(restore(FOREVER), 10);

    /* The reader's buffer has to hold it, but no entry is made of it. */
    options.max_bytes = sizeof large / 2;
    renew(&restorer);
    take_peak_bytes();
    CHECK_EQ(restore(FOREVER), 10);
    CHECK_RANGE(take_peak_bytes(), sizeof large, sizeof large * 3 / 2);

    options.cache_nothing = true;
    renew(&restorer);
    CHECK_EQ(restore(FOREVER), 0);
}

SNAPSHOT_TEST(values, extra_memory_does_not_follow_the_number_of_values)
{
    static char value[100];
    size_t saving[2], restoring[2];
    for (int run = 0; run < 2; run++) {
        for (uint32_t key = 0; key < (run ? 40000 : 4000); key++)
            oneflight_set(cache, &key, sizeof key, value, sizeof value, 0);
        take_peak_bytes();
        save();
        saving[run] = take_peak_bytes();
        /* Each key has its value there already, so what is taken is not the cache's own. */
        CHECK_OK(oneflight_restore(cache, PATH, FOREVER, NULL));
        restoring[run] = take_peak_bytes();
    }
    cr_expect_lt(saving[1], saving[0] + 36000, "%zu, %zu", saving[0], saving[1]);
    cr_expect_lt(restoring[1], restoring[0] + 36000, "%zu, %zu", restoring[0], restoring[1]);
}

SNAPSHOT_TEST(values, the_most_valued_outlast_the_others_after_a_restore_too)
{
    enum { KEYS = 1000, HOT = 100 };
    options.max_entries = KEYS;
    for (uint64_t eviction = 0; eviction <= ONEFLIGHT_EVICTION_RECENCY; eviction++) {
        options.eviction = eviction;
        renew(&cache);
        renew(&restorer);
        fill(cache, KEYS);
        for (size_t i = 0; i < HOT; i++)
            get_in(cache, numbered(i * 10), NULL);
        save();
        CHECK_EQ(restore(FOREVER), KEYS);
        for (size_t i = 0; i < 2 * (size_t)HOT; i++)
            set_in(restorer, numbered(KEYS + i), "new", 0);
        size_t kept = 0;
        for (size_t i = 0; i < HOT; i++)
            kept += time_left(restorer, numbered(i * 10)) > 0;
        cr_expect_geq(kept, HOT - 5, "%zu under policy %d", kept, (int)eviction);
    }
}
