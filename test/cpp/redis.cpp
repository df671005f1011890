// Typed caches on the Redis tier.
#include "support.hpp"

#include <oneflight/redis.hpp>

extern "C" {
#include "redis/server.h"
}

static server shared_server;

static void start()
{
    server_start(&shared_server);
}

static void stop()
{
    server_remove(&shared_server);
}

TestSuite(redis, .init = start, .fini = stop, .timeout = 120);

using shared_names = oneflight::redis_cache<int, std::string, oneflight::string_codec>;

Test(redis, a_fleet_shares_values_invalidations_and_the_text_of_an_exception)
{
    std::atomic<int> queries{0};
    latch querying{}, may_fail{};
    auto query = [&](const int &id) {
        if (id < 0) {
            latch_open(&querying);
            latch_wait(&may_fail);
            throw outage("down");
        }
        return std::to_string(++queries);
    };
    oneflight_redis_options options = ONEFLIGHT_REDIS_OPTIONS_INIT;
    options.url = shared_server.url;
    options.prefix = "names";
    options.timeout = ONEFLIGHT_MINUTE;
    shared_names here(options, query), there(options, query);

    CHECK(*here.get(1) == "1");
    CHECK(*there.get(1) == "1");
    CHECK(there.invalidate_everywhere(1));
    oneflight::request tagged;
    tagged.tags = {"names"};
    CHECK(*there.get(1, tagged) == "2");
    CHECK(there.invalidate_tag_everywhere("names"));
    CHECK(*there.get(1) == "3");
    CHECK(there.clear_everywhere());
    CHECK(*there.get(1) == "4");
    EVENTUALLY(*here.get(1) == "4");

    there.invalidate(1);
    CHECK(*there.get(1) == "5");
    CHECK(there.flush(std::chrono::minutes(1)));
    there.forget_copies();
    CHECK(*there.get(1) == "5");
    EVENTUALLY(*here.get(1) == "5");

    std::string local = "from a local";
    CHECK(*here.get(2, [&](const int &) { return local; }) == local && *there.get(2) == local);

    auto waits = [&] {
        oneflight_redis_stats stats = ONEFLIGHT_REDIS_STATS_INIT;
        oneflight_redis_get_stats(there.tier(), &stats);
        return stats.waits;
    };
    std::uint64_t earlier_waits = waits();
    shared_names::result led, joined;
    std::thread leader([&] { led = here.try_get(-1); });
    latch_wait(&querying);
    std::thread joiner([&] { joined = there.try_get(-1); });
    EVENTUALLY(waits() > earlier_waits);
    latch_open(&may_fail);
    leader.join();
    joiner.join();
    CHECK(describe(led.exception()) == "outage: down");
    CHECK(describe(joined.exception()) == describe(ONEFLIGHT_ELOAD));
    CHECK(std::string(joined.native().error_message) == "down");

    options.url = "http://localhost";
    CHECK(THROWN(shared_names(options, query)) == describe(ONEFLIGHT_EINVAL));
}
