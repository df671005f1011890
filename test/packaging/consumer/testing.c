/* Exits 0 if a cache runs on the test kit's clock. */
#include <oneflight/testing.h>

int main(void)
{
    oneflight_fake_clock *clock = oneflight_fake_clock_new(42);
    oneflight_options options = ONEFLIGHT_OPTIONS_INIT;
    oneflight_use_fake_clock(&options, clock);
    oneflight_cache *cache;
    bool right = oneflight_new(&options, &cache) == ONEFLIGHT_OK && oneflight_now(cache) == 42;
    oneflight_free(cache);
    oneflight_fake_clock_free(clock);
    return !right;
}
