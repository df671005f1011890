/* Exits 0 if two gets of one key make one load. */
#include <oneflight/oneflight.h>
#include <string.h>

static oneflight_status echo_key(oneflight_load *load, void *loads)
{
    size_t size;
    const char *key = oneflight_load_key(load, &size);
    ++*(int *)loads;
    return oneflight_load_set(load, key, size);
}

int main(void)
{
    int loads = 0;
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = echo_key;
    options.loader_context = &loads;
    oneflight_cache *cache;
    if (oneflight_new(&options, &cache) != ONEFLIGHT_OK)
        return 1;

    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = "key";
    request.key_size = 3;
    int right = 0;
    for (int i = 0; i < 2; i++) {
        oneflight_result result;
        if (oneflight_get_with(cache, &request, &result) == ONEFLIGHT_OK)
            right += strcmp(result.data, "key") == 0;
        oneflight_release(&result);
    }

    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    oneflight_get_stats(cache, &stats);
    oneflight_free(cache);
    return !(right == 2 && loads == 1 && stats.hits == 1);
}
