/* oneflight_format_metrics writes the stats in the text format of Prometheus. */
#include "support/rig.h"

#include <inttypes.h>

static char text[64 * 1024];

static size_t format(const char *name)
{
    size_t size = sizeof text;
    CHECK_OK(oneflight_format_metrics(&(oneflight_named_cache){cache, name}, 1, text, &size));
    CHECK_EQ(strlen(text), size);
    return size;
}

static void check_sample(const char *metric, const char *labels, const char *value)
{
    char line[256];
    (void)snprintf(line, sizeof line, "\noneflight_%s{cache=\"c\"%s} %s\n", metric, labels, value);
    if (!strstr(text, line))
        fail_at(HERE, "missing sample:%s", line);
}

static void check_count(const char *metric, uint64_t count)
{
    char value[24];
    (void)snprintf(value, sizeof value, "%" PRIu64, count);
    check_sample(metric, "", value);
}

/* Dashboards depend on these names. The figures differ, so that no two can be swapped. */
TEST(metrics, the_stats_appear_under_their_names)
{
    const oneflight_status outcomes[] = {ONEFLIGHT_OK, ONEFLIGHT_NOT_FOUND, ONEFLIGHT_ELOAD};
    options.max_entries = 4;
    open_cache();
    for (size_t i = 0; i < 23; i++) {
        origin.status = outcomes[(i >= 10) + (i >= 15)];
        CHECK_STATUS(get(numbered(i)), origin.status, LED);
        set("hot", "v", 0);
        for (int hit = 0; hit < 2; hit++)
            CHECK_VALUE(get("hot"), HIT, "v");
    }
    format("c");
    check_count("hits_total", 46);
    check_count("leads_total", 23);
    check_count("not_found_total", 5);
    check_count("load_errors_total", 8);
    check_count("entries", 4);
    check_count("evictions_total", stats().evictions);
    check_count("stored_bytes", stats().bytes);
    const char *const idle[] = {
        "joins_total",          "load_timeouts_total", "caller_timeouts_total",
        "caller_cancels_total", "expirations_total",   "stale_hits_total",
        "refreshes_total",      "rejected_total",      "unfinished_loads"};
    for (size_t i = 0; i < COUNT(idle); i++)
        check_count(idle[i], 0);
}

TEST(metrics, the_histogram_of_load_times_is_cumulative_and_includes_its_bounds)
{
    const oneflight_duration times[] = {ONEFLIGHT_MILLISECOND, SECOND,
                                        SECOND + ONEFLIGHT_MILLISECOND, ONEFLIGHT_HOUR};
    options.load_timeout = FOREVER;
    open_cache();
    for (size_t i = 0; i < COUNT(times); i++) {
        origin.takes = times[i];
        expiry_of(get(numbered(i)));
    }
    format("c");
    check_sample("load_duration_seconds_bucket", ",le=\"0.001\"", "1");
    check_sample("load_duration_seconds_bucket", ",le=\"1\"", "2");
    check_sample("load_duration_seconds_bucket", ",le=\"10\"", "3");
    check_sample("load_duration_seconds_bucket", ",le=\"+Inf\"", "4");
    check_sample("load_duration_seconds_sum", "", "3602.002");
    check_count("load_duration_seconds_count", 4);
}

TEST(metrics, a_name_is_escaped)
{
    open_cache();
    format("a\"b\\c\nd caf\xc3\xa9 %s");
    CHECK(strstr(text, "{cache=\"a\\\"b\\\\c\\nd caf\xc3\xa9 %s\""));
}

TEST(metrics, a_buffer_that_is_too_small_learns_the_size_it_needs)
{
    open_cache();
    const oneflight_named_cache named = {cache, "users"};
    const size_t length = format("users");
    const size_t capacities[] = {0, 1, length / 2, length};
    for (size_t i = 0; i < COUNT(capacities); i++) {
        size_t size = capacities[i];
        memset(text, '#', sizeof text);
        CHECK_EQ(oneflight_format_metrics(&named, 1, size ? text : NULL, &size), ONEFLIGHT_EINVAL);
        CHECK_EQ(size, length + 1);
        CHECK_EQ(text[capacities[i]], '#');
        CHECK_OK(oneflight_format_metrics(&named, 1, text, &size));
        CHECK_EQ(size, length);
    }
}

TEST(metrics, the_promised_16_kib_hold_a_name_of_100_bytes_that_all_need_escaping)
{
    char name[101] = "";
    size_t lines = 0;
    memset(name, '"', 100);
    open_cache();
    size_t length = format(name);
    for (const char *line = text; (line = strstr(line, "\noneflight_")); line++)
        lines++;
    /* Each figure may yet grow to 20 digits. */
    CHECK_RANGE(length + 20 * lines, 1, 16 * 1024 - 1);
}

TEST(metrics, bad_arguments_give_einval_and_a_size_of_zero)
{
    open_cache();
    const oneflight_named_cache bad[][2] = {
        {{cache, "a"}, {NULL, "b"}},
        {{cache, "a"}, {cache, NULL}},
        {{cache, "a"}, {cache, "a"}},
        {{cache, "a"}, {cache, "caf\xe9"}},
        {{cache, "a"}, {cache, "surrogate \xed\xa0\x80"}},
        {{cache, "a"}, {cache, "past U+10FFFF \xf4\x90\x80\x80"}}};
    for (size_t i = 0; i <= COUNT(bad); i++) {
        size_t size = sizeof text;
        CHECK_EQ(oneflight_format_metrics(i < COUNT(bad) ? bad[i] : NULL, 2, text, &size),
                 ONEFLIGHT_EINVAL);
        CHECK_EQ(size, 0);
    }
    CHECK_EQ(oneflight_format_metrics(bad[0], 1, text, NULL), ONEFLIGHT_EINVAL);
}
