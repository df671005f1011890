/* record-story FILE records a short story with every kind of event, and with a known number of
 * loads for each cause. version-1.recording is its output. */
#include <err.h>
#include <oneflight/oneflight.h>
#include <stdlib.h>
#include <string.h>

static oneflight_cache *cache;
static int64_t now = ONEFLIGHT_HOUR;

static int64_t read_clock(void *context)
{
    return *(int64_t *)context;
}

static oneflight_status load_row(oneflight_load *load, void *context)
{
    (void)context;
    const char *key = oneflight_load_key(load, NULL);
    now += strcmp(key, "slow") == 0 ? 2 * ONEFLIGHT_SECOND : ONEFLIGHT_MILLISECOND;
    if (strcmp(key, "failing") == 0)
        return oneflight_load_fail(load, 1, "down");
    if (strcmp(key, "uncached") == 0)
        oneflight_load_set_ttl(load, ONEFLIGHT_NO_CACHE);
    if (strcmp(key, "tagged") == 0)
        oneflight_load_add_tag(load, "tag");
    return oneflight_load_set(load, "value", 5);
}

static void get(const char *key, int times)
{
    for (oneflight_result result; times--; oneflight_release(&result)) {
        now += ONEFLIGHT_MILLISECOND;
        oneflight_get(cache, key, strlen(key), &result);
    }
}

static void tell_story(void)
{
    get("held", 9);
    get("slow", 2);
    get("failing", 3);
    get("uncached", 5);
    get("=1+1", 4);
    get("<script>alert(\"&\")</script>", 4);
    get("\x1b[2J\xc2\x9b\xe2\x80\xae caf\xc3\xa9\xff,\\\n", 4);

    /* Five loads after an invalidation, of which one is soft. */
    get("tagged", 1);
    oneflight_invalidate(cache, "tagged", 6);
    get("tagged", 1);
    oneflight_invalidate_tag(cache, "tag");
    get("tagged", 1);
    oneflight_expire_tag(cache, "tag");
    get("tagged", 1);
    oneflight_expire(cache, "tagged", 6);
    get("tagged", 1);
    oneflight_clear(cache);
    get("tagged", 1);

    /* One refresh, and one load after a value that was set and touched has expired. */
    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = "set";
    request.key_size = 3;
    oneflight_refresh(cache, &request);
    oneflight_set(cache, "set", 3, "value", 5, ONEFLIGHT_SECOND);
    oneflight_touch(cache, "set", 3, 10 * ONEFLIGHT_SECOND);
    now += 9 * ONEFLIGHT_SECOND;
    get("set", 1);
    now += ONEFLIGHT_SECOND;
    get("set", 1);

    /* Two keys evict each other, three times after their first loads. */
    oneflight_resize(cache, 1, 0);
    for (int i = 0; i < 5; i++)
        get(i % 2 ? "odd" : "even", 1);
    oneflight_result result;
    oneflight_get_if_present(cache, "odd", 3, &result);
}

int main(int count, char **arguments)
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = load_row;
    options.nonblocking_loader = options.manual_maintenance = true;
    options.clock = read_clock;
    options.clock_context = &now;
    options.max_entries = 16;
    if (count != 2 || oneflight_new(&options, &cache) != ONEFLIGHT_OK)
        errx(EXIT_FAILURE, "usage: record-story FILE");
    get("held", 1);
    if (oneflight_record(cache, arguments[1], 1 << 20) != ONEFLIGHT_OK)
        err(EXIT_FAILURE, "%s", arguments[1]);
    tell_story();
    oneflight_free(cache);
    return EXIT_SUCCESS;
}
