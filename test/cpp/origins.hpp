// Origins, and loads that share a call.
#include "support.hpp"

TestSuite(origins, .timeout = 120);

static oneflight::origin origin_with_one_call(const oneflight::options &for_clock)
{
    return oneflight::origin({1, 1, true, for_clock.native.clock, for_clock.native.clock_context});
}

static void ignore(const names::result &)
{
}

Test(origins, caches_share_the_limit_of_one_and_keep_it_alive)
{
    on_fake_clock options;
    std::optional<oneflight::origin> database = origin_with_one_call(options);
    options.origin = &*database;
    held_names first(options), second(options);
    first.cache.get_async(1, ignore);
    first.cache.get_async(1, ignore);
    second.cache.get_async(1, ignore);
    CHECK(database->stats().running == 1 && database->stats().queued == 1);
    database.reset();
    CHECK(first.promises.at(0).load().waiters() == 2 && second.promises.empty());
    first.promises[0].set_value("v");
    CHECK(second.promises.size() == 1);
    CHECK(mentions(THROWN_TEXT(oneflight::origin({2, 1})), "min_calls"));
}

Test(origins, a_loader_may_pause_its_origin)
{
    on_fake_clock options;
    const oneflight::origin service = origin_with_one_call(options);
    options.origin = &service;
    names cache(
        [](const int &id, names::load &load) {
            if (id == 1)
                load.pause_origin(10s);
            return "v";
        },
        options);
    cache.get(1);
    CHECK(cache.try_get(2).error() == ONEFLIGHT_EUNAVAILABLE);
    options.advance(10s);
    CHECK(*cache.get(2) == "v");
}

Test(origins, single_gets_share_a_call_in_a_cache_that_has_only_a_batch_loader)
{
    on_fake_clock options;
    options.nonblocking_loader = true;
    options.max_batch_size = 3;
    options.batch_delay = 1s;
    batched_names batched(options);
    latch answered{};
    std::string got;
    batched.cache.get_async(2, ignore);
    batched.cache.get_async(3, ignore);
    CHECK(batched.queries.empty());
    batched.cache.get_async(4, [&](const names::result &row) {
        got = *row;
        latch_open(&answered);
    });
    latch_wait(&answered);
    CHECK(got == "4" && batched.queries == std::vector<std::vector<int>>{{2, 3, 4}});
}
