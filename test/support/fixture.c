/* Sets up the cache of each test, and checks what the test leaves behind. */
#include "fixture.h"

#include "calls.h"
#include "heap.h"
#include "loaders.h"
#include "races.h"

#include <string.h>

oneflight_options options;
oneflight_cache *cache;
oneflight_fake_clock *fake_clock;
oneflight_fake_db *fake_db;

static int64_t read_clock(void *clock)
{
    int64_t time = oneflight_fake_clock_now(clock);
    reach_moment(CLOCK_READING);
    return time;
}

void run_test(void (*body)(void))
{
    fake_clock = oneflight_fake_clock_new(START_TIME);
    CHECK(fake_clock);
    options = (oneflight_options)ONEFLIGHT_OPTIONS_INIT;
    options.loader = run_script;
    options.loader_context = &origin;
    options.allocator = &heap_allocator;
    oneflight_use_fake_clock(&options, fake_clock);
    options.clock = read_clock;
    body();
    check_interrupted();
    free_cache();
    oneflight_fake_db_free(fake_db);
    oneflight_fake_clock_free(fake_clock);
}

void open_cache(void)
{
    free_cache();
    origin.calls = 0;
    origin.latch.open = false;
    CHECK_OK(oneflight_new(&options, &cache));
}

void free_cache(void)
{
    if (fake_db)
        oneflight_fake_db_drain(fake_db);
    oneflight_free(cache);
    cache = NULL;
    CHECK_RANGE(heap.live, 0, heap.may_lose);
}

void use_real_time(void)
{
    options.clock = NULL;
    options.manual_maintenance = false;
}

void open_cache_on_db(void (*use)(oneflight_options *, oneflight_fake_db *), size_t latency_steps)
{
    free_cache();
    oneflight_fake_db_free(fake_db);
    fake_db = oneflight_fake_db_new(latency_steps);
    CHECK(fake_db);
    put_row("a", "1");
    put_row("b", "2");
    put_row("c", "3");
    use(&options, fake_db);
    open_cache();
}

void put_row(const char *key, const char *value)
{
    CHECK_OK(oneflight_fake_db_put(fake_db, key, strlen(key), value, strlen(value)));
}

void check_options_refused(const char *file, int line, const oneflight_options *bad,
                           const char *field)
{
    oneflight_cache *made = (oneflight_cache *)&made;
    const char *why = oneflight_options_check(bad);
    if (!why || !strstr(why, field))
        fail_at(file, line, "a bad %s gave \"%s\"", field, why ? why : "(null)");
    check_equal(file, line, "oneflight_new", oneflight_new(bad, &made), ONEFLIGHT_EINVAL);
    CHECK(!made);
}

int64_t now(void)
{
    return oneflight_now(cache);
}

void jump(oneflight_duration by)
{
    oneflight_fake_clock_advance(fake_clock, by);
}

void advance(oneflight_duration by)
{
    jump(by);
    oneflight_maintain(cache);
}

void outlive(oneflight_duration duration)
{
    advance(duration);
    advance(2 * SECOND);
}

oneflight_stats stats(void)
{
    oneflight_stats figures = ONEFLIGHT_STATS_INIT;
    CHECK_OK(oneflight_get_stats(cache, &figures));
    return figures;
}

void settle(void)
{
    AWAIT(stats().unfinished == 0);
}
