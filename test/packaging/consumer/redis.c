/* Exits 0 if the Redis tier refuses a bad URL, which takes no server. */
#include <oneflight/redis.h>

int main(void)
{
    oneflight_redis_options options = ONEFLIGHT_REDIS_OPTIONS_INIT;
    options.url = "nonsense://";
    options.prefix = "consumer";
    oneflight_redis *tier;
    return oneflight_redis_new(&options, NULL, &tier) != ONEFLIGHT_EINVAL;
}
