/* record-outage FILE records two queries, and between them nine gets that find the origin down. */
#include <err.h>
#include <oneflight/oneflight.h>
#include <stdlib.h>

static int64_t now = ONEFLIGHT_HOUR;

static int64_t read_clock(void *context)
{
    return *(int64_t *)context;
}

static oneflight_status load_and_pause(oneflight_load *load, void *context)
{
    (void)context;
    oneflight_load_pause_origin(load, 10 * ONEFLIGHT_SECOND);
    oneflight_load_set_ttl(load, ONEFLIGHT_SECOND);
    return oneflight_load_set(load, "value", 5);
}

static void get_after(oneflight_cache *cache, oneflight_duration time, oneflight_status expected)
{
    oneflight_result result;
    now += time;
    if (oneflight_get(cache, "key", 3, &result) != expected)
        errx(EXIT_FAILURE, "a get gave: %s", oneflight_strerror(result.status));
    oneflight_release(&result);
}

int main(int count, char **arguments)
{
    oneflight_origin_options limits = ONEFLIGHT_ORIGIN_OPTIONS_INIT;
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = load_and_pause;
    options.nonblocking_loader = options.manual_maintenance = true;
    options.clock = limits.clock = read_clock;
    options.clock_context = limits.clock_context = &now;
    options.max_entries = 16;
    oneflight_cache *cache;
    if (count != 2 || oneflight_origin_new(&limits, &options.origin) != ONEFLIGHT_OK ||
        oneflight_new(&options, &cache) != ONEFLIGHT_OK)
        errx(EXIT_FAILURE, "usage: record-outage FILE");
    if (oneflight_record(cache, arguments[1], 1 << 20) != ONEFLIGHT_OK)
        err(EXIT_FAILURE, "%s", arguments[1]);

    get_after(cache, ONEFLIGHT_SECOND, ONEFLIGHT_OK);
    for (int i = 0; i < 9; i++)
        get_after(cache, ONEFLIGHT_SECOND, ONEFLIGHT_EUNAVAILABLE);
    get_after(cache, 2 * ONEFLIGHT_SECOND, ONEFLIGHT_OK);
    get_after(cache, ONEFLIGHT_MILLISECOND, ONEFLIGHT_OK);
    oneflight_free(cache);
    oneflight_origin_free(options.origin);
    return EXIT_SUCCESS;
}
