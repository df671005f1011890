/* What comes through a save and a restore, for how long, and in what order. */
#include "rig.h"

#include <string.h>

TestSuite(values, .init = rig_begin, .fini = rig_end, .timeout = 120);

#define expect_left(key, most)                                                                     \
    cr_expect(time_left(rig.restorer, key) <= (most) &&                                            \
                  time_left(rig.restorer, key) > (most)-SLACK,                                     \
              "%s has %lld", key, (long long)time_left(rig.restorer, key))

Test(values, the_sample_of_version_1_restores)
{
    size_t count;
    cr_assert_eq(oneflight_restore(rig.restorer, SAMPLE_1, NEVER, &count), ONEFLIGHT_OK);
    cr_expect_eq(count, 4);
    cr_expect(has(rig.restorer, "user:42", "Ada") && has(rig.restorer, "", ""));
    cr_expect(has(rig.restorer, "expired", NULL));
    cr_expect_eq(time_left(rig.restorer, "forever"), NEVER);
    oneflight_invalidate_tag(rig.restorer, "row:42");
    cr_expect(has(rig.restorer, "user:42", NULL));
}

Test(values, the_sample_of_version_2_restores)
{
    rig.options.stale_if_error = NEVER;
    rig.options.not_found_ttl = HOUR;
    renew(&rig.restorer);
    size_t count;
    cr_assert_eq(oneflight_restore(rig.restorer, SAMPLE_2, NEVER, &count), ONEFLIGHT_OK);
    cr_expect_eq(count, 4);
    cr_expect(has(rig.restorer, "user:42", "Ada") && has(rig.restorer, "", ""));
    cr_expect_eq(get(rig.restorer, "stale", load_failure), ONEFLIGHT_SOURCE_STALE);
    cr_expect_eq(get(rig.restorer, "missing", load_new), ONEFLIGHT_SOURCE_HIT);
}

Test(values, any_bytes_come_back)
{
    static char bytes[300000];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)(i * i);
    const size_t sizes[][2] = {{0, 1}, {1, 0}, {2, sizeof bytes}, {ONEFLIGHT_MAX_KEY_SIZE, 100}};
    for (size_t i = 0; i < 4; i++)
        oneflight_set(rig.saver, bytes, sizes[i][0], bytes, sizes[i][1], 0);
    fill(rig.saver, 10000);
    cr_assert_eq(save(), 10004);
    cr_assert_eq(restore(NEVER), 10004);

    for (size_t i = 0; i < 4; i++) {
        oneflight_result result;
        cr_assert_eq(oneflight_get(rig.restorer, bytes, sizes[i][0], &result), ONEFLIGHT_OK);
        cr_expect(result.size == sizes[i][1] && memcmp(result.data, bytes, result.size) == 0);
        oneflight_release(&result);
    }
    size_t right = 0;
    for (size_t i = 0; i < 10000; i++)
        right += has(rig.restorer, numbered(i), numbered(i));
    cr_expect_eq(right, 10000);
    cr_expect_eq(stats_of(rig.restorer).bytes, stats_of(rig.saver).bytes);
    cr_expect_eq(stats_of(rig.saver).hits, 0);
}

Test(values, objects_failures_and_dead_values_are_left_out)
{
    rig.options.error_ttl = 10 * HOUR;
    renew(&rig.saver);
    set(rig.saver, "fresh", "value", 0);
    set(rig.saver, "dead", "value", HOUR);
    oneflight_set_object(rig.saver, "object", 6, &rig, 1, NULL, 0);
    get(rig.saver, "failing", load_failure);
    oneflight_fake_clock_advance(rig.clock, HOUR);
    cr_expect_eq(save(), 1);
    rig.options.stale_if_error = NEVER;
    renew(&rig.restorer);
    cr_expect_eq(restore(NEVER), 1);
    cr_expect_eq(stats_of(rig.restorer).entries, 1);
    cr_expect(has(rig.restorer, "fresh", "value"));
}

Test(values, a_value_lives_for_what_the_wall_clock_has_left_of_it)
{
    set(rig.saver, "long", "value", 10 * HOUR);
    set(rig.saver, "short", "value", 3 * HOUR);
    set(rig.saver, "forever", "value", NEVER);
    oneflight_fake_clock_advance(rig.clock, HOUR);
    save();
    backdate(2 * HOUR);
    oneflight_fake_clock_advance(rig.clock, 5000 * HOUR); /* a new process has another clock */
    cr_expect_eq(restore(NEVER), 2);
    expect_left("long", 7 * HOUR);
    cr_expect_eq(time_left(rig.restorer, "forever"), NEVER);
    cr_expect_eq(stats_of(rig.restorer).entries, 2);
}

Test(values, a_wall_clock_that_went_back_prolongs_nothing)
{
    set(rig.saver, "key", "value", HOUR);
    save();
    backdate(-100 * HOUR);
    restore(NEVER);
    cr_expect_eq(time_left(rig.restorer, "key"), HOUR);
}

Test(values, max_ttl_only_shortens)
{
    set(rig.saver, "short", "value", HOUR);
    set(rig.saver, "long", "value", 10 * HOUR);
    set(rig.saver, "forever", "value", NEVER);
    save();
    restore(2 * HOUR);
    expect_left("short", HOUR);
    cr_expect_eq(time_left(rig.restorer, "long"), 2 * HOUR);
    cr_expect_eq(time_left(rig.restorer, "forever"), 2 * HOUR);
}

Test(values, jitter_spreads_the_expiries_that_max_ttl_would_align)
{
    enum { COUNT = 1000 };
    fill(rig.saver, COUNT);
    save();
    rig.options.ttl_jitter = 0.5;
    renew(&rig.restorer);
    cr_assert_eq(restore(4 * HOUR), COUNT);
    size_t by_hour[5] = {0};
    for (size_t i = 0; i < COUNT; i++) {
        oneflight_duration left = time_left(rig.restorer, numbered(i));
        cr_assert(left >= 2 * HOUR && left <= 4 * HOUR);
        by_hour[left / HOUR]++;
    }
    cr_expect(by_hour[2] > COUNT / 4 && by_hour[3] > COUNT / 4);
}

Test(values, a_restore_sets_off_no_refresh_before_its_time)
{
    rig.options.refresh_ahead = 0.5;
    renew(&rig.saver);
    renew(&rig.restorer);
    set(rig.saver, "key", "old", 100 * HOUR);
    save();
    restore(4 * HOUR);
    oneflight_fake_clock_advance(rig.clock, HOUR);
    cr_expect_eq(get(rig.restorer, "key", load_new), ONEFLIGHT_SOURCE_HIT);
    cr_expect_eq(stats_of(rig.restorer).refreshes, 0);
    oneflight_fake_clock_advance(rig.clock, 2 * HOUR);
    cr_expect_eq(get(rig.restorer, "key", load_new), ONEFLIGHT_SOURCE_HIT);
    cr_expect_eq(stats_of(rig.restorer).refreshes, 1);
}

static oneflight_status load_credential(oneflight_load *load, void *context)
{
    (void)context;
    oneflight_load_set_ttl(load, HOUR);
    oneflight_load_expire_by(load, oneflight_fake_clock_now(rig.clock) + 3 * HOUR);
    oneflight_load_limit_stale(load, HOUR);
    return oneflight_load_set(load, "secret", 6);
}

Test(values, the_limits_of_a_load_still_bind)
{
    rig.options.stale_if_error = 100 * HOUR;
    renew(&rig.saver);
    renew(&rig.restorer);
    get(rig.saver, "key", load_credential);
    save();
    restore(NEVER);
    expect_left("key", HOUR);
    cr_assert_eq(oneflight_touch(rig.restorer, "key", 3, 50 * HOUR), ONEFLIGHT_OK);
    expect_left("key", 3 * HOUR);
    oneflight_fake_clock_advance(rig.clock, 3 * HOUR);
    cr_expect_eq(get(rig.restorer, "key", load_failure), ONEFLIGHT_SOURCE_STALE);
    oneflight_fake_clock_advance(rig.clock, HOUR);
    cr_expect_eq(get(rig.restorer, "key", load_failure), ONEFLIGHT_SOURCE_LED);
}

static oneflight_status load_with_added_tag(oneflight_load *load, void *context)
{
    oneflight_load_add_tag(load, "added");
    return load_new(load, context);
}

Test(values, tags_come_back_and_added_ones_stay_added)
{
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = "key";
    request.key_size = 3;
    request.tags = (const char *[]){"given"};
    request.tag_count = 1;
    request.loader = load_with_added_tag;
    oneflight_result result;
    oneflight_get_with(rig.saver, &request, &result);
    oneflight_release(&result);
    save();

    for (int i = 0; i < 2; i++) {
        cr_assert_eq(restore(NEVER), 1);
        oneflight_invalidate_tag(rig.restorer, i ? "given" : "added");
        cr_expect(has(rig.restorer, "key", NULL));
    }

    restore(NEVER);
    request.tag_count = 0;
    request.loader = load_new;
    cr_assert_eq(oneflight_refresh(rig.restorer, &request), ONEFLIGHT_OK);
    oneflight_invalidate_tag(rig.restorer, "added");
    cr_expect(has(rig.restorer, "key", "new"));
    oneflight_invalidate_tag(rig.restorer, "given");
    cr_expect(has(rig.restorer, "key", NULL));
}

enum { MANY = 2000, FEW = 100 };

static size_t count_every_twentieth(void)
{
    size_t count = 0;
    for (size_t i = 0; i < MANY; i += MANY / FEW)
        count += !has(rig.restorer, numbered(i), NULL);
    return count;
}

Test(values, a_smaller_cache_gets_the_values_that_were_read_most)
{
    for (int bounded = 0; bounded < 2; bounded++) {
        rig.options.max_entries = bounded ? MANY : 0;
        renew(&rig.saver);
        fill(rig.saver, MANY);
        for (int round = 0; round < 4; round++)
            for (size_t i = 0; i < MANY; i += MANY / FEW)
                get(rig.saver, numbered(i), NULL);
        cr_assert_eq(save(), MANY);

        rig.options.max_entries = FEW + 1;
        renew(&rig.restorer);
        set(rig.restorer, "resident", "value", 0);
        cr_expect_eq(restore(NEVER), FEW);
        cr_expect_eq(count_every_twentieth(), FEW);
        cr_expect(has(rig.restorer, "resident", "value"));
        cr_expect_eq(stats_of(rig.restorer).evictions, 0);
    }
}

Test(values, a_value_that_does_not_fit_keeps_no_smaller_one_out)
{
    static char large[100000];
    oneflight_set(rig.saver, "large", 5, large, sizeof large, 0);
    get(rig.saver, "large", NULL);
    fill(rig.saver, 10);
    save();
    rig.options.max_bytes = sizeof large;
    renew(&rig.restorer);
    cr_expect_eq(restore(NEVER), 10);

    rig.options.cache_nothing = true;
    renew(&rig.restorer);
    cr_expect_eq(restore(NEVER), 0);
}

Test(values, extra_memory_does_not_follow_the_number_of_values)
{
    static char value[100];
    size_t saving[2], restoring[2];
    for (int run = 0; run < 2; run++) {
        for (uint32_t key = 0; key < (run ? 40000 : 4000); key++)
            oneflight_set(rig.saver, &key, sizeof key, value, sizeof value, 0);
        take_peak_bytes();
        save();
        saving[run] = take_peak_bytes();
        /* Each key has its value there already, so what is taken is not the cache's own. */
        cr_assert_eq(oneflight_restore(rig.saver, PATH, NEVER, NULL), ONEFLIGHT_OK);
        restoring[run] = take_peak_bytes();
    }
    cr_expect_lt(saving[1], saving[0] + 36000, "%zu, %zu", saving[0], saving[1]);
    cr_expect_lt(restoring[1], restoring[0] + 36000, "%zu, %zu", restoring[0], restoring[1]);
}

Test(values, the_most_valued_outlast_the_others_after_a_restore_too)
{
    enum { KEYS = 1000, HOT = 100 };
    rig.options.max_entries = KEYS;
    for (uint64_t eviction = 0; eviction <= ONEFLIGHT_EVICTION_RECENCY; eviction++) {
        rig.options.eviction = eviction;
        renew(&rig.saver);
        renew(&rig.restorer);
        fill(rig.saver, KEYS);
        for (size_t i = 0; i < HOT; i++)
            get(rig.saver, numbered(i * 10), NULL);
        save();
        cr_assert_eq(restore(NEVER), KEYS);
        for (size_t i = 0; i < 2 * (size_t)HOT; i++)
            set(rig.restorer, numbered(KEYS + i), "new", 0);
        size_t kept = 0;
        for (size_t i = 0; i < HOT; i++)
            kept += time_left(rig.restorer, numbered(i * 10)) > 0;
        cr_expect_geq(kept, HOT - 5, "%zu under policy %d", kept, (int)eviction);
    }
}
