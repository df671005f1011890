/* A value lives exactly as long as its TTL says, and maintenance then sweeps it out. */
#include "support/rig.h"

#include <time.h>

TEST(expiry, a_value_is_a_hit_until_the_nanosecond_before_it_expires)
{
    open_cache();
    CHECK_EQ(expiry_of(get("a")), now() + 300 * SECOND);
    jump(300 * SECOND - 1);
    CHECK_VALUE(get("a"), HIT, "v1");
    CHECK_EQ(expiry_of(peek("a")), now() + 1);
    jump(1);
    CHECK_ABSENT("a");
    CHECK_VALUE(get("a"), LED, "v2");
    CHECK_EQ(stats().expirations, 1);
}

TEST(expiry, the_boundary_is_exact_on_the_real_clock_too)
{
    use_real_time();
    open_cache();
    for (int round = 0; round < 10; round++) {
        origin.ttl = 2 * ONEFLIGHT_MILLISECOND;
        int64_t expires_at = expiry_of(get("a"));
        for (bool cached = true; cached;) {
            int64_t before = now();
            cached = is_cached("a");
            CHECK(cached ? before < expires_at : now() >= expires_at);
        }
    }
}

static int64_t monotonic(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

TEST(expiry, the_default_clock_is_the_monotonic_one)
{
    use_real_time();
    open_cache();
    int64_t before = monotonic();
    int64_t reading = now();
    CHECK_RANGE(reading, before, monotonic());
}

TEST(expiry, the_ttl_counts_from_the_end_of_the_load)
{
    origin.ttl = SECOND;
    origin.takes = 5 * SECOND;
    FOR_EACH_WAY (way) {
        struct call call;
        int64_t began = now();
        start(&call, way, REQUEST("a"));
        CHECK_EQ(expiry_of(outcome(&call)), began + 6 * SECOND);
        jump(SECOND - 1);
        CHECK_VALUE(get("a"), HIT, "v1");
    }
}

TEST(expiry, the_loader_outranks_the_request_and_the_request_the_default)
{
    enum { UNCACHED = 0 };
    static const struct {
        oneflight_duration by_default, by_request, by_loader, lifetime;
    } cases[] = {
        {10, 0, 0, 10},
        {10, 20, 0, 20},
        {10, 20, 30, 30},
        {10, 0, 5, 5},
        {0, 0, 0, FOREVER},
        {-1, 0, 0, FOREVER},
        {FOREVER, 0, 0, FOREVER},
        {0, 20, 0, 20},
        {10, FOREVER, 0, FOREVER},
        {10, 20, FOREVER, FOREVER},
        {10, -1, 0, UNCACHED},
        {10, ONEFLIGHT_NO_CACHE, 0, UNCACHED},
        {10, ONEFLIGHT_NO_CACHE, 30, 30},
        {10, 20, -1, UNCACHED},
        {0, FOREVER, ONEFLIGHT_NO_CACHE, UNCACHED},
        /* The sum with the present time saturates. */
        {FOREVER - 1, 0, 0, FOREVER},
        {10, FOREVER - 1, 0, FOREVER},
        {10, 0, FOREVER - 1, FOREVER},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        oneflight_duration lifetime = cases[i].lifetime;
        options.default_ttl = cases[i].by_default;
        origin.ttl = cases[i].by_loader;
        open_cache();
        int64_t expected = lifetime == FOREVER ? FOREVER : now() + lifetime;
        int64_t loaded = expiry_of(get_with(REQUEST("loaded", .ttl = cases[i].by_request)));
        CHECK_RANGE(loaded, lifetime == UNCACHED ? INT64_MIN : expected, expected);
        CHECK_EQ(is_cached("loaded"), lifetime != UNCACHED);
        if (cases[i].by_loader)
            continue;
        set("set", "v", cases[i].by_request);
        set_with(REQUEST("set_with", .ttl = cases[i].by_request), "v");
        CHECK_EQ(stats().entries, lifetime == UNCACHED ? 0 : 3);
        if (lifetime != UNCACHED) {
            CHECK_EQ(expiry_of(peek("set")), expected);
            CHECK_EQ(expiry_of(peek("set_with")), expected);
        }
    }
}

static int64_t read_clock(void *time)
{
    return *(const int64_t *)time;
}

TEST(expiry, a_clock_may_start_anywhere)
{
    const int64_t starts[] = {INT64_MIN, -5 * SECOND, 0, FOREVER - 20 * SECOND};
    static int64_t time;
    options.clock = read_clock;
    options.clock_context = &time;
    options.cleanup_interval = SECOND;
    options.default_ttl = 10 * SECOND;
    for (size_t i = 0; i < COUNT(starts); i++) {
        time = starts[i];
        open_cache();
        CHECK_EQ(now(), starts[i]);
        CHECK_EQ(expiry_of(get("a")), starts[i] + 10 * SECOND);
        CHECK_EQ(expiry_of(get_with(REQUEST("b", .ttl = FOREVER))), FOREVER);
        time += 10 * SECOND - 1;
        CHECK(oneflight_maintain(cache) > 0);
        CHECK_VALUE(get("a"), HIT, "v1");
        time += 1;
        CHECK_ABSENT("a");
        time += SECOND;
        oneflight_maintain(cache);
        CHECK_EQ(stats().entries, 1);
        CHECK_VALUE(get("b"), HIT, "v2");
    }
}

TEST(expiry, maintenance_sweeps_once_in_each_cleanup_interval)
{
    enum { KEYS = 5000 };
    options.cleanup_interval = 10 * SECOND;
    open_cache();
    for (size_t i = 0; i < KEYS; i++)
        set(numbered(i), "v", i % 2 ? SECOND : 15 * SECOND);
    set("lasting", "v", FOREVER);
    CHECK_RANGE(oneflight_maintain(cache), 1, 10 * SECOND);
    advance(10 * SECOND);
    CHECK_EQ(stats().expirations, KEYS / 2);
    CHECK_EQ(stats().entries, KEYS / 2 + 1);
    CHECK_RANGE(oneflight_maintain(cache), 1, 10 * SECOND);
    advance(10 * SECOND);
    CHECK_EQ(stats().expirations, KEYS);
    CHECK_EQ(stats().entries, 1);
    CHECK_CACHED("lasting", "v");
}

TEST(expiry, the_timer_thread_sweeps_and_frees_unasked)
{
    struct object object = {0};
    use_real_time();
    options.default_ttl = options.cleanup_interval = ONEFLIGHT_MILLISECOND;
    open_cache();
    for (size_t i = 0; i < 1000; i++)
        set(numbered(i), "v", 0);
    set_object("object", &object, 1);
    AWAIT(stats().expirations == 1001 && object.destroyed);
    CHECK_EQ(stats().entries + stats().bytes, 0);
}

TEST(expiry, jitter_spreads_ttls_over_its_share_and_only_shortens_them)
{
    enum { KEYS = 1000, BANDS = 4 };
    int bands[2][BANDS] = {{0}};
    options.default_ttl = 100 * SECOND;
    options.ttl_jitter = 0.2;
    open_cache();
    for (size_t i = 0; i < KEYS; i++) {
        if (i % 2)
            set(numbered(i), "v", 0);
        int64_t expires_at = expiry_of(get(numbered(i)));
        int64_t cut = now() + 100 * SECOND - expires_at;
        CHECK_RANGE(cut, 0, 20 * SECOND);
        CHECK_EQ(expiry_of(peek(numbered(i))), expires_at);
        bands[i % 2][cut * BANDS / (20 * SECOND + 1)]++;
    }
    /* 125 are expected in each band, with a standard deviation under 10. */
    for (size_t band = 0; band < BANDS; band++) {
        CHECK_RANGE(bands[0][band], 50, 200);
        CHECK_RANGE(bands[1][band], 50, 200);
    }
}

TEST(expiry, full_jitter_spares_forever_and_leaves_every_value_some_life)
{
    options.ttl_jitter = 1;
    open_cache();
    for (size_t i = 0; i < 100; i++) {
        set("a", "v", FOREVER);
        CHECK_EQ(expiry_of(peek("a")), FOREVER);
        set("a", "v", 2);
        CHECK_RANGE(expiry_of(peek("a")), now() + 1, now() + 2);
        set("a", "v", FOREVER - 1);
        CHECK(expiry_of(peek("a")) > now());
    }
}
