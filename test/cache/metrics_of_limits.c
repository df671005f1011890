/* The metrics of a cache's limits, its queue and its origin. */
#include "support/rig.h"

static char text[64 * KIB];

static size_t format(const oneflight_named_cache *caches, size_t count)
{
    size_t size = sizeof text;
    CHECK_OK(oneflight_format_metrics(caches, count, text, &size));
    return size;
}

#define CHECK_SAMPLE(sample) CHECK(strstr(text, "\noneflight_" sample "\n"))

TEST(metrics_of_limits, the_limits_the_queue_and_values_that_are_too_large)
{
    options.max_entries = 7;
    options.max_loads = 1;
    options.max_queued_loads = 5;
    origin.pending = options.nonblocking_loader = true;
    open_cache();
    struct call calls[3];
    for (size_t i = 0; i < COUNT(calls); i++)
        start(&calls[i], ASYNC, REQUEST((const char *[]){"a", "b", "c"}[i]));
    format(&(oneflight_named_cache){cache, "c"}, 1);
    CHECK_SAMPLE("max_entries{cache=\"c\"} 7");
    CHECK_SAMPLE("max_bytes{cache=\"c\"} 0");
    CHECK_SAMPLE("max_loads{cache=\"c\"} 1");
    CHECK_SAMPLE("max_queued_loads{cache=\"c\"} 5");
    CHECK_SAMPLE("queued_loads{cache=\"c\"} 2");
    CHECK(!strstr(text, "oneflight_origin"));

    CHECK_OK(oneflight_resize(cache, 0, 10));
    set("d", "v", 0);
    for (int i = 0; i < (int)COUNT(calls); i++) {
        finish_load(&origin, i);
        expiry_of(outcome(&calls[i]));
    }
    format(&(oneflight_named_cache){cache, "c"}, 1);
    CHECK_SAMPLE("max_entries{cache=\"c\"} 0");
    CHECK_SAMPLE("max_bytes{cache=\"c\"} 10");
    CHECK_SAMPLE("queued_loads{cache=\"c\"} 0");
    CHECK_SAMPLE("too_large_total{cache=\"c\"} 4");
}

static oneflight_origin *new_origin(size_t calls)
{
    oneflight_origin_options wanted = ONEFLIGHT_ORIGIN_OPTIONS_INIT;
    wanted.min_calls = wanted.max_calls = calls;
    wanted.clock = options.clock;
    wanted.clock_context = options.clock_context;
    oneflight_origin *made;
    CHECK_OK(oneflight_origin_new(&wanted, &made));
    return made;
}

TEST(metrics_of_limits, caches_that_share_an_origin_show_it_under_one_number)
{
    oneflight_origin *shared = new_origin(3), *own = new_origin(9);
    oneflight_origin *const origins[] = {NULL, shared, own, shared};
    oneflight_named_cache caches[] = {{NULL, "none"}, {NULL, "a"}, {NULL, "own"}, {NULL, "b"}};
    for (size_t i = 0; i < COUNT(caches); i++) {
        oneflight_result result;
        options.origin = origins[i];
        origin.status = i == 3 ? ONEFLIGHT_ELOAD : ONEFLIGHT_OK;
        CHECK_OK(oneflight_new(&options, &caches[i].cache));
        CHECK_EQ(oneflight_get(caches[i].cache, "k", 1, &result), origin.status);
        oneflight_release(&result);
    }
    format(caches, COUNT(caches));
    CHECK_SAMPLE("origin_limit{cache=\"a\",origin=\"1\"} 3");
    CHECK_SAMPLE("origin_limit{cache=\"own\",origin=\"2\"} 9");
    CHECK_SAMPLE("origin_calls_total{cache=\"b\",origin=\"1\"} 2");
    CHECK_SAMPLE("origin_failed_calls_total{cache=\"a\",origin=\"1\"} 1");
    CHECK_SAMPLE("origin_down{cache=\"a\",origin=\"1\"} 0");
    CHECK(!strstr(text, "{cache=\"none\",origin"));
    for (size_t i = 0; i < COUNT(caches); i++)
        oneflight_free(caches[i].cache);
    oneflight_origin_free(shared);
    oneflight_origin_free(own);
}

TEST(metrics_of_limits, the_promised_20_kib_hold_a_cache_with_an_origin)
{
    char name[101] = "";
    memset(name, '"', 100);
    options.origin = new_origin(1);
    open_cache();
    size_t length = format(&(oneflight_named_cache){cache, name}, 1);
    /* Each figure, and the number of the origin, may yet grow to 20 digits. */
    for (const char *line = text; (line = strstr(line, "\noneflight_")); line++)
        length += 40;
    CHECK_RANGE(length, 1, 20 * KIB - 1);
    free_cache();
    oneflight_origin_free(options.origin);
}
