/* Prints the metrics of a used and an unused cache, which have awkward names and share an origin.
 */
#include <stdio.h>

#include <oneflight/oneflight.h>

static oneflight_status load_or_fail(oneflight_load *load, void *context)
{
    (void)context;
    if (*oneflight_load_key(load, NULL) == 'x')
        return oneflight_load_fail(load, 1, "origin down");
    return oneflight_load_set(load, "value", 5);
}

int main(void)
{
    static char text[2 * 20 * 1024];
    size_t size = sizeof text;
    oneflight_named_cache caches[] = {{NULL, "a\"} 1\nb\\ caf\xc3\xa9"}, {NULL, "idle\\"}};
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = load_or_fail;
    if (oneflight_origin_new(NULL, &options.origin) != ONEFLIGHT_OK)
        return 1;
    for (size_t i = 0; i < 2; i++)
        if (oneflight_new(&options, &caches[i].cache) != ONEFLIGHT_OK)
            return 1;
    for (const char *key = "aabx"; *key; key++) {
        oneflight_result result;
        oneflight_get(caches[0].cache, key, 1, &result);
        oneflight_release(&result);
    }
    oneflight_status status = oneflight_format_metrics(caches, 2, text, &size);
    for (size_t i = 0; i < 2; i++)
        oneflight_free(caches[i].cache);
    oneflight_origin_free(options.origin);
    return status != ONEFLIGHT_OK || size == 0 || fputs(text, stdout) == EOF;
}
