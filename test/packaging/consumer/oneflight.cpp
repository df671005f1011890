// Exits 0 if a loader's exception unwinds through the library and leaves the key usable.
#include <oneflight/oneflight.h>
#include <stdexcept>
#include <string>

int main()
{
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    options.loader = [](oneflight_load *, void *) -> oneflight_status {
        throw std::runtime_error("no database");
    };
    oneflight_cache *cache;
    if (oneflight_new(&options, &cache) != ONEFLIGHT_OK)
        return 1;

    oneflight_result result;
    std::string caught;
    try {
        oneflight_get(cache, "key", 3, &result);
    } catch (const std::runtime_error &error) {
        caught = error.what();
    }

    oneflight_request request = ONEFLIGHT_REQUEST_INIT;
    request.key = "key";
    request.key_size = 3;
    request.timeout = 30 * ONEFLIGHT_SECOND;
    request.loader = [](oneflight_load *load, void *) { return oneflight_load_set(load, "v", 1); };
    bool loaded = oneflight_get_with(cache, &request, &result) == ONEFLIGHT_OK;
    oneflight_release(&result);

    oneflight_stats stats = ONEFLIGHT_STATS_INIT;
    oneflight_get_stats(cache, &stats);
    oneflight_free(cache);
    return !(caught == "no database" && loaded && stats.leads == 2);
}
